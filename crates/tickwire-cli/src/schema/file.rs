//! A saved schema: text that reads well in a diff, with the exact schema in one word of it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use data_encoding::BASE64URL_NOPAD;
use serde_json::{Value as Json, json};
use tickwire::schema::{ComponentType, Schema};

use super::listing;
use crate::trace::write_type;

/// What follows is `Schema::to_bytes`, which has the version.
const MARK: &str = "tickwire-schema:";
const MAX_FILE_BYTES: u64 = 256 << 20;

fn exact(schema: &Schema) -> String {
    format!("{MARK}{}", BASE64URL_NOPAD.encode(&schema.to_bytes()))
}

pub fn to_text(schema: &Schema) -> String {
    format!("{}\n{}\n", listing::of(schema), exact(schema))
}

pub fn to_json(schema: &Schema) -> String {
    let describe = |it: &ComponentType| {
        json!({
            "name": it.name(),
            "role": it.role_in_words(),
            "type": (!it.is_operator()).then(|| write_type(it.ty())),
            "reply": it.reply_type().map(write_type),
        })
    };
    let types: Json = schema.descriptions().iter().map(describe).collect();
    format!("{}\n", json!({"types": types, "exact": exact(schema)}))
}

pub fn load(path: &Path) -> Result<Schema> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over {MAX_FILE_BYTES} bytes");
        parse(&bytes)
    };
    read().with_context(|| format!("cannot read the schema {path:?}"))
}

fn parse(bytes: &[u8]) -> Result<Schema> {
    // A game's own test may have written the bytes as they are.
    if let Ok(schema) = Schema::from_bytes(bytes) {
        return Ok(schema);
    }
    // Windows PowerShell's `>` writes UTF-16, in which the word has a zero beside each letter.
    let text = String::from_utf8_lossy(bytes).replace('\0', "");
    let (_, word) = text.rsplit_once(MARK).ok_or_else(|| {
        anyhow!("it has no `{MARK}` line; save it with `tickwire schema ADDR --out FILE`")
    })?;
    let word = word.split(|c: char| c.is_whitespace() || c == '"').next().unwrap_or_default();
    let bytes = BASE64URL_NOPAD.decode(word.as_bytes());
    Ok(Schema::from_bytes(&bytes.with_context(|| format!("its `{MARK}` line is damaged"))?)?)
}
