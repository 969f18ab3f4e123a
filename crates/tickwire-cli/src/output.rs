//! The file that a command's `--out` names. None is overwritten unless the user asks for that.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};

/// It is made only once there is something to put in it.
pub struct OutputFile {
    path: PathBuf,
    may_exist: bool,
    file: Option<File>,
    written: Arc<OnceLock<()>>,
}

impl OutputFile {
    /// Fails now, before any work is done, if a file would be lost.
    pub fn new(path: &Path, force: bool) -> Result<Self> {
        ensure!(force || !path.is_file(), "{path:?} exists already; --force overwrites it");
        // A pipe or a device, such as /dev/null, has nothing to lose.
        Ok(Self {
            path: path.to_owned(),
            may_exist: force || path.exists(),
            file: None,
            written: Arc::default(),
        })
    }

    /// It is set once the file has been made.
    pub fn written(&self) -> Arc<OnceLock<()>> {
        self.written.clone()
    }

    pub fn save(mut self, text: &str) -> Result<()> {
        self.write_all(text.as_bytes()).with_context(|| format!("cannot write to {:?}", self.path))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let file = match self.file.take() {
            Some(file) => file,
            None if self.may_exist => File::create(&self.path)?,
            None => File::create_new(&self.path)?,
        };
        self.written.get_or_init(|| ());
        self.file.insert(file).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
