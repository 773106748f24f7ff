//! The `eywa-broker` command, as other programs meet it.

#![cfg(unix)]

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

struct Running {
    child: Child,
    address: String,
}

fn command() -> Command {
    Command::new(env!("CARGO_BIN_EXE_eywa-broker"))
}

fn start(command: &mut Command) -> Running {
    let command = command.args(["--listen", "127.0.0.1:0"]).stderr(Stdio::piped());
    let mut running = Running { child: command.spawn().unwrap(), address: String::new() };
    let mut line = String::new();
    BufReader::new(running.child.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
    running.address = line.split_once("listening on ").unwrap().1.trim().into();
    running
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn a_signal_ends_it_cleanly() {
    for signal in ["INT", "TERM"] {
        let mut broker = start(&mut command());
        let kill = format!("kill -{signal} {}", broker.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert_eq!(broker.child.wait().unwrap().code(), Some(0));
    }
}

#[test]
fn a_port_in_use_is_named() {
    let first = start(&mut command());
    let second = command().args(["--listen", &first.address]).output().unwrap();
    let error = String::from_utf8(second.stderr).unwrap();
    assert_eq!(second.status.code(), Some(1));
    assert!(error.starts_with(&format!("error: cannot listen on {}", first.address)), "{error}");
}

#[cfg(feature = "outside-tests")]
#[test]
fn libzmq_talks_to_it_with_and_without_keys() {
    let folder = tempfile::tempdir().unwrap();
    let [key, peer, allow] = ["key", "peer", "allow"].map(|name| folder.path().join(name));
    eywa_link::Secret::create(&key).unwrap();
    std::fs::write(&allow, eywa_link::Secret::create(&peer).unwrap().public().to_string()).unwrap();
    for broker in
        [start(&mut command()), start(command().arg("--key").arg(key).arg("--allow").arg(allow))]
    {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/broker/peer.py");
        let status = Command::new("python3").arg(script).arg(&broker.address).arg(&peer).status();
        assert!(status.unwrap().success());
    }
}
