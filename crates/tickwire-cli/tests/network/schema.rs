//! `tickwire schema`.

use std::process::Command;
use std::time::Duration;

use tickwire::{Caller, Protocol, Server, Wire};

use crate::support::{Running, fails, succeeds, tickwire};

mod old {
    #[derive(tickwire::Wire)]
    pub struct Ship {
        pub hull: u8,
        pub paint: u8,
    }
}

mod broken {
    #[derive(tickwire::Wire)]
    pub struct Ship {
        pub hull: String,
    }
}

#[derive(Wire)]
struct Ship {
    #[wire(was = "hull", owner_only)]
    health: u16,
    #[wire(name = "\u{1b}[2J")]
    fuel: Option<bool>,
}

fn verdict(command: &mut Command) -> (Option<i32>, String) {
    let output = command.output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn a_servers_schema_is_printed_saved_and_compared() {
    let protocol = Protocol::builder("duel").component::<Ship>().operator("say", Caller::Anyone);
    let builder = Server::builder(protocol.build().unwrap()).password("secret");
    let mut server = builder.listen("127.0.0.1:0").unwrap();
    let (address, folder) = (server.local_addr().to_string(), tempfile::tempdir().unwrap());
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let mut ask = |flags: &[&str]| {
        let mut asker = Running::start(tickwire(&["schema", &address]).args(flags));
        while asker.child.try_wait().unwrap().is_none() {
            server.wait_for_event(Duration::from_millis(5)).unwrap();
            while server.poll_event().is_some() {}
        }
        (asker.child.wait().unwrap().code(), asker.output.iter().collect::<Vec<_>>().join("\n"))
    };
    assert_eq!(ask(&[]), (Some(2), String::new()));
    let (code, text) = ask(&["--password", "secret"]);
    let listing = "Ship: a component\n  health: u16, owner_only\n  \\u{1b}[2J: Option<bool>\nsay: an operator from anyone\n";
    assert!(code == Some(0) && text.starts_with(listing), "{text}");
    std::fs::write(path("new"), text).unwrap();
    assert_eq!(ask(&["--password", "secret", "--json", "--out", &path("json")]).0, Some(0));

    let bytes = |protocol: tickwire::ProtocolBuilder| protocol.build().unwrap().schema().to_bytes();
    std::fs::write(path("old"), bytes(Protocol::builder("duel").component::<old::Ship>())).unwrap();
    std::fs::write(path("bad"), bytes(Protocol::builder("duel").component::<broken::Ship>()))
        .unwrap();
    let compare = |old, new| tickwire(&["schema", &path(old), &path(new)]);
    assert_eq!(succeeds(compare("new", "json").arg("--strict")), "The schemas are the same.");
    let text = succeeds(&mut compare("old", "new"));
    for line in [
        "renamed       Ship.hull: now `health`",
        "from u8 to u16",
        "removed       Ship.paint",
        "added         say",
    ] {
        assert!(text.contains(line), "{line} is not in:\n{text}");
    }
    assert_eq!(verdict(compare("old", "new").arg("--strict")).0, Some(1));
    let (code, text) = verdict(compare("old", "bad").arg("--json"));
    let json: serde_json::Value = serde_json::from_str(&text).unwrap();
    assert_eq!((code, &json["compatible"]), (Some(1), &false.into()));
    assert!(text.contains(r#""path":"Ship.hull","kind":"incompatible""#), "{text}");

    std::fs::write(path("cut"), "tickwire-schema:AQ").unwrap();
    fails(&mut compare("old", "cut"), "the schema is damaged");
    assert_eq!(verdict(&mut compare("old", "missing")).0, Some(2));
}
