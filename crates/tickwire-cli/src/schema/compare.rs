//! Whether two builds can play together, with each as the server.

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value as Json, json};
use tickwire::schema::{Difference, DifferenceKind, Schema};

struct Finding {
    path: String,
    kind: &'static str,
    detail: String,
}

const INCOMPATIBLE: &str = "incompatible";

fn findings(old: &Schema, new: &Schema) -> Vec<Finding> {
    let describe = |Difference { path, kind, .. }, server: &str| {
        let (kind, detail) = match kind {
            DifferenceKind::OnlyOnServer => ("removed", String::new()),
            DifferenceKind::OnlyOnClient => ("added", String::new()),
            DifferenceKind::Renamed(name) => ("renamed", format!("now `{}`", name.escape_debug())),
            DifferenceKind::Changed { server, client, .. } => {
                ("changed", format!("from {server} to {client}"))
            }
            DifferenceKind::Incompatible(cause) => {
                (INCOMPATIBLE, format!("with the {server} build as the server, {cause}"))
            }
            _ => ("changed", String::new()),
        };
        Finding { path, kind, detail }
    };
    let forward = old.differences(new).into_iter().map(|it| describe(it, "old"));
    let backward = new.differences(old).into_iter().map(|it| describe(it, "new"));
    forward.chain(backward.filter(|it| it.kind == INCOMPATIBLE)).collect()
}

pub fn run(old: &Schema, new: &Schema, as_json: bool, is_strict: bool) -> Result<ExitCode> {
    let findings = findings(old, new);
    let is_compatible = findings.iter().all(|it| it.kind != INCOMPATIBLE);
    let text = if as_json {
        let object = |it: &Finding| json!({"path": it.path, "kind": it.kind, "detail": it.detail});
        let differences: Json = findings.iter().map(object).collect();
        json!({"compatible": is_compatible, "differences": differences}).to_string()
    } else {
        let line = |Finding { path, kind, detail }: &Finding| {
            let colon = if detail.is_empty() { "" } else { ": " };
            format!("{kind:12}  {}{colon}{detail}\n", path.escape_debug())
        };
        findings.iter().map(line).collect::<String>()
            + match (findings.is_empty(), is_compatible) {
                (true, _) => "The schemas are the same.",
                (_, true) => "Each build can join the other.",
                (_, false) => "These builds cannot always play together.",
            }
    };
    // The verdict stands even if nobody reads the text.
    writeln!(stdout(), "{text}").map_err(Into::into).or_else(crate::ignore_closed_pipe)?;
    Ok(u8::from(!is_compatible || is_strict && !findings.is_empty()).into())
}
