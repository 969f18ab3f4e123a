//! `tickwire key` and `tickwire token`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use tickwire::transport::{ConnectToken, ServerKey, TokenKey};
use tickwire::{Client, ClientState, Protocol, Reason, Server};

use crate::support::{fails, succeeds, tickwire};

fn within(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = tickwire(arguments);
    command.current_dir(folder);
    command
}

#[test]
fn keys_and_a_token_from_the_command_line_admit_a_player_once() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| succeeds(&mut within(folder.path(), arguments));
    let public = run(&["key", "new", "server.key"]);
    assert_eq!(run(&["key", "public", "server.key"]), public);
    assert_eq!(run(&["key", "new", "--for-tokens", "token.key"]), "");

    let protocol = Protocol::builder("test").build().unwrap();
    let mut server = Server::builder(protocol.clone())
        .key(ServerKey::load(folder.path().join("server.key")).unwrap())
        .require_tokens(TokenKey::load(folder.path().join("token.key")).unwrap())
        .listen("127.0.0.1:0")
        .unwrap();
    let issue = ["token", "--key", "token.key", "--server", &public, "--player", "42"];
    let printed: ConnectToken = run(&[&issue[..], &["--data", "red"]].concat()).parse().unwrap();
    run(&[&issue[..], &["--valid-for", "10m", "--out", "player.token"]].concat());
    let saved = ConnectToken::load(folder.path().join("player.token")).unwrap();

    let used = Reason::BadToken("it has been used".into());
    for (token, outcome) in [(&printed, Ok("red")), (&printed, Err(used)), (&saved, Ok(""))] {
        let builder = Client::builder(protocol.clone()).token(token.clone());
        let mut client = builder.connect(server.local_addr()).unwrap();
        while client.state() == ClientState::Connecting {
            server.update().unwrap();
            client.wait_for_event(Duration::from_millis(1)).unwrap();
        }
        let info = client.id().and_then(|id| server.client_info(id));
        let seen = info.map(|info| (info.player_id(), info.token_data()));
        let seen = seen.ok_or_else(|| client.reason().unwrap().clone());
        assert_eq!(seen, outcome.map(|data| (Some(42), data.as_bytes())));
    }
    #[cfg(unix)]
    for name in ["server.key", "token.key", "player.token"] {
        let metadata = fs::metadata(folder.path().join(name)).unwrap();
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&metadata) & 0o777, 0o600, "{name}");
    }
}

#[test]
fn a_key_file_survives_editors_and_powershell() {
    let folder = tempfile::tempdir().unwrap();
    let key = ServerKey::generate();
    let text = key.to_secret_text();
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}\r\n").encode_utf16().flat_map(to_bytes).collect()
    };
    let plain = [format!("\u{feff}{text}\r\n"), format!("\n  {text}  \n\n"), text.clone()];
    let wide: [Vec<u8>; 2] = [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)];
    for bytes in plain.map(String::into_bytes).into_iter().chain(wide) {
        fs::write(folder.path().join("key"), bytes).unwrap();
        let public = succeeds(&mut within(folder.path(), &["key", "public", "key"]));
        assert_eq!(public, key.public_key().to_string());
    }
}

#[test]
fn mistakes_are_named_and_never_show_or_destroy_a_secret() {
    let folder = tempfile::tempdir().unwrap();
    let key = ServerKey::generate();
    let (text, public) = (key.to_secret_text(), key.public_key().to_string());
    let secret = &text[text.len() - 40..text.len() - 10];
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    write("server.key", &text);
    write("token.key", &TokenKey::generate().to_secret_text());
    write("cut", &text[..text.len() - 4]);
    write("newer", &text.replace("-v1:", "-v2:"));
    write("empty", "");
    write("other", "ssh-ed25519 AAAA");
    write("huge", &text.repeat(1000));
    let (token, long) = (["token", "--player", "1", "--key"], "x".repeat(1025));
    let cases: [(&[&str], &[&str], &str); 12] = [
        (&["key", "new"], &["server.key"], "never overwritten"),
        (&["key", "public"], &["missing"], "cannot read missing"),
        (&["key", "public"], &["token.key"], "it is a token key"),
        (&["key", "public"], &["cut"], "damaged or incomplete"),
        (&["key", "public"], &["newer"], "only version v1"),
        (&["key", "public"], &["empty"], "it is empty"),
        (&["key", "public"], &["other"], "it should start with"),
        (&["key", "public"], &["huge"], "far too large"),
        (&["key", "public"], &[&text], "itself a key"),
        (&token, &["token.key", "--server", &text], "it is a server key"),
        (&token, &["server.key", "--server", &public], "not a token key"),
        (&token, &["token.key", "--server", &public, "--data", &long], "the limit is 1024"),
    ];
    for (command, arguments, cause) in cases {
        let error = fails(within(folder.path(), command).args(arguments), cause);
        assert!(!error.contains(secret), "{error}");
    }
    assert_eq!(fs::read_to_string(folder.path().join("server.key")).unwrap(), text);
}
