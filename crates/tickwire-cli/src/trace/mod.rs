//! Traces: a game's state as JSON Lines, one snapshot to a line. `docs/traces.md` has the format.

mod header;
mod lines;
mod moment;
mod reader;
mod stage;
mod types;
mod values;
mod writer;

pub use moment::Moment;
pub use reader::{Line, Reader};
pub use stage::{Stage, is_received};
pub use types::write_type;
pub use writer::Writer;

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::value::RawValue;

/// A JSON object whose values are not parsed yet, so that each number is rounded only once.
type Object<'a> = std::collections::BTreeMap<String, &'a RawValue>;

/// Parses one value. `wanted` says what it should have been.
fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue, wanted: &str) -> Result<T> {
    serde_json::from_str(json.get()).map_err(|_| unexpected(json, wanted))
}

/// A whole number, which some languages write as `1.0`.
fn whole(json: &RawValue, wanted: &str) -> Result<u32> {
    let number: f64 = parse(json, wanted)?;
    Some(number as u32)
        .filter(|&whole| f64::from(whole) == number)
        .ok_or_else(|| unexpected(json, wanted))
}

fn unexpected(json: &RawValue, wanted: &str) -> anyhow::Error {
    anyhow!("expected {wanted}, found {}", excerpt(json.get()))
}

/// The start of a file's text, safe to print.
fn excerpt(text: &str) -> String {
    let printable = text
        .chars()
        .take(60)
        .map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.into() });
    printable.chain(text.chars().nth(60).map(|_| "...".into())).collect()
}

/// A name from a file, safe to print.
fn quoted(name: &str) -> String {
    format!("`{}`", excerpt(name))
}
