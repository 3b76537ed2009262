//! The proxy from flags, and its log.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use pgtally_testkit::{Process, Proxy, Script, Signal, eventually, free_port};

use crate::harness::*;

fn start(listen: &str, log: impl Into<Stdio>, options: &[&str]) -> Process {
    let mut command = pgtally(&["--upstream", &POSTGRES.address(), "--listen", listen]);
    Process::spawn(command.args(["--http", "127.0.0.1:0"]).args(options).stderr(log))
}

#[test]
fn flags_alone_start_a_proxy() {
    let mut command = pgtally(&["--upstream", &POSTGRES.address(), "--upstream-tls", "disable"]);
    command.args(["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]);
    let mut proxy = Proxy::spawn(command);
    Script::connect(proxy.port()).query("SELECT 1");
    assert_eq!(proxy.statement("SELECT $1")["calls"], 1);

    proxy.signal(Signal::TERM);
    assert_eq!(proxy.exit_status().code(), Some(0));
    for line in proxy.log().lines() {
        assert!(json(line)["timestamp"].is_string() && json(line)["level"].is_string());
    }
}

#[test]
fn the_text_log_says_where_it_listens() {
    let (reader, writer) = io::pipe().unwrap();
    let _proxy = start("127.0.0.1:0", writer, &[]);
    let mut lines = BufReader::new(reader).lines().map(Result::unwrap);
    let line = lines.find(|line| line.contains("listening")).unwrap();
    assert_has(&line, &["INFO", "127.0.0.1:"]);
}

#[test]
fn a_failed_start_is_logged_in_the_format_and_at_every_level() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let mut command = pgtally(&["--upstream", &POSTGRES.address(), "--listen", &address]);
    command.args(["--http", "127.0.0.1:0", "--log-format", "json", "--log-level", "error"]);
    let outcome = outcome(&mut command).fails_with(&[&address, "in use"]);
    assert_eq!(json(&outcome.stderr)["level"], "ERROR");
}

#[test]
fn flags_do_not_mix_with_a_file() {
    outcome(&mut pgtally(&["--config", "a.toml", "--upstream-tls", "require"]))
        .fails_with(&["--config", "--upstream-tls"]);
}

#[test]
fn a_root_certificate_needs_a_mode_that_uses_it() {
    outcome(pgtally_run(&["--upstream-ca", "root.pem"]).arg("true"))
        .fails_with(&["--upstream-tls"]);
}

fn assert_serves_and_stops(log: impl Into<Stdio>) {
    let port = free_port();
    let mut proxy = start(&format!("127.0.0.1:{port}"), log, &["--log-level", "debug"]);
    eventually("it listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    assert_eq!(Script::connect(port).query("SELECT 7").value(), "7");
    proxy.signal(Signal::TERM);
    assert_eq!(proxy.exit_status().code(), Some(0));
}

#[test]
fn a_log_reader_that_has_gone_does_no_harm() {
    let (_, writer) = io::pipe().unwrap();
    assert_serves_and_stops(writer);
}

#[test]
fn a_log_reader_that_has_stalled_does_no_harm() {
    let (_reader, mut writer) = UnixStream::pair().unwrap();
    writer.set_nonblocking(true).unwrap();
    while writer.write(b"full").is_ok() {}
    writer.set_nonblocking(false).unwrap();
    assert_serves_and_stops(OwnedFd::from(writer));
}
