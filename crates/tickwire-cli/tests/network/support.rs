//! Running programs and servers from a test.

use std::io::{BufRead, BufReader, Read};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

/// Only keeps a failure from hanging.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub fn tickwire(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tickwire"));
    command.args(arguments);
    command
}

/// Builds one of the library's examples, if the test run has not, and returns its path.
pub fn example(name: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    let messages =
        succeeds(cargo.args(["build", "--message-format=json", "--workspace", "--example", name]));
    let mut messages = messages.lines().flat_map(serde_json::from_str::<serde_json::Value>);
    messages.find_map(|it| it["executable"].as_str().map(PathBuf::from)).expect("an executable")
}

/// Returns its standard output.
#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

/// Checks that it fails with `cause`, and returns its standard error.
#[track_caller]
pub fn fails(command: &mut Command, cause: &str) -> String {
    let output = command.output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && error.contains(cause), "wanted {cause:?}, got {error:?}");
    error
}

/// As Ctrl-C does.
pub fn interrupt(process: &Running) {
    succeeds(Command::new("kill").args(["-INT", &process.child.id().to_string()]));
}

/// A process that ends with the test.
pub struct Running {
    pub child: Child,
    pub output: Receiver<String>,
    errors: Receiver<String>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (output, errors) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        Self { child, output: lines(output), errors: lines(errors) }
    }

    pub fn listening_on(&self) -> SocketAddr {
        self.next_note("listening on ").parse().unwrap()
    }

    /// What follows `prefix` on the next line of its standard error.
    pub fn next_note(&self, prefix: &str) -> String {
        let line = self.errors.recv_timeout(PATIENCE).unwrap();
        line.strip_prefix(prefix).expect(&line).into()
    }

    pub fn wait_for_note(&self, line: &str) {
        while self.errors.recv_timeout(PATIENCE).unwrap() != line {}
    }

    pub fn next_line(&self) -> String {
        self.output.recv_timeout(PATIENCE).unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn lines(stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    std::thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
    receiver
}
