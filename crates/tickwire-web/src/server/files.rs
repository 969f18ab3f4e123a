//! The game's page. It is read into memory at the start, so no request ever reaches the disk.

use std::collections::HashMap;
use std::path::Path;
use std::{fs, io};

use bytes::Bytes;
use percent_encoding::percent_decode_str;
use tickwire::Error;
use walkdir::{DirEntry, WalkDir};

use crate::limits::MAX_FILE_BYTES;

#[derive(Default)]
pub(super) struct Files(HashMap<String, File>);

#[derive(Clone)]
pub(super) struct File {
    pub media_type: &'static str,
    pub content: Bytes,
}

impl Files {
    pub fn load(folder: &Path) -> Result<Self, Error> {
        Self::read(folder)
            .map_err(|cause| Error::io(format!("serve the files in {folder:?}"), cause))
    }

    fn read(folder: &Path) -> io::Result<Self> {
        if !fs::metadata(folder)?.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        let is_shown = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
        let (mut files, mut total_bytes) = (HashMap::new(), 0);
        for entry in WalkDir::new(folder).min_depth(1).into_iter().filter_entry(is_shown) {
            let entry = entry?;
            if !entry.file_type().is_file() {
                continue;
            }
            total_bytes += entry.metadata()?.len();
            if total_bytes > MAX_FILE_BYTES {
                return Err(io::Error::other(format!(
                    "they take more than {} MiB",
                    MAX_FILE_BYTES >> 20
                )));
            }
            let parts = entry.path().strip_prefix(folder).map_err(io::Error::other)?.iter();
            let path = parts.map(|part| format!("/{}", part.to_string_lossy())).collect();
            let media_type = mime_guess::from_path(entry.path())
                .first_raw()
                .unwrap_or("application/octet-stream");
            files.insert(path, File { media_type, content: fs::read(entry.path())?.into() });
        }
        Ok(Self(files))
    }

    pub fn get(&self, path: &str) -> Option<&File> {
        let index = if path.ends_with('/') { "index.html" } else { "" };
        self.0.get(&format!("{}{index}", percent_decode_str(path).decode_utf8_lossy()))
    }
}
