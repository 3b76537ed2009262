//! `pgtally top`, in a real terminal.

use std::cell::RefCell;

use pgtally_testkit::{Proxy, Script, Startup, free_port, run, tools};

use crate::harness::*;
use crate::terminal::Terminal;

fn top(urls: &str) -> Terminal {
    Terminal::start(&pgtally(&["top", "--interval", "200ms", "--url", urls]), 160, 30)
}

fn comes_first(screen: &str, first: &str, second: &str) -> bool {
    screen.split_once(first).is_some_and(|(_, rest)| rest.contains(second))
}

#[test]
fn statements_are_sorted_filtered_and_shown_in_detail() {
    let proxy = proxy();
    let mut client = Script::connect(proxy.port());
    client.query("SELECT pg_sleep(0.2)");
    for _ in 0..3 {
        client.try_query("SELECT 1 / 0 AS broken").fails("22012");
    }
    let terminal = top(&proxy.url());
    terminal.wait_until(|screen| comes_first(screen, "pg_sleep", "broken"));
    terminal.press(&["Left"]);
    terminal.wait_until(|s| s.contains("Errors▾") && comes_first(s, "broken", "pg_sleep"));
    terminal.press(&["Enter"]);
    terminal.wait_for("22012 × 3");
    terminal.press(&["Down"]);
    terminal.wait_until(|screen| screen.contains("Latency") && !screen.contains("22012"));
    terminal.press(&["/", "BROK", "Enter"]);
    terminal.wait_until(|screen| screen.contains("broken") && !screen.contains("pg_sleep"));

    terminal.press(&["q"]);
    assert_has(&terminal.wait_for("exited with 0"), &["modes restored"]);
    assert_eq!(terminal.variable("alternate_on"), "0");
    assert_eq!(terminal.variable("cursor_flag"), "1");
}

#[test]
fn rates_follow_the_traffic() {
    let proxy = proxy();
    let client = RefCell::new(Script::connect(proxy.port()));
    let terminal = top(&proxy.url());
    terminal.wait_for("No statements yet");
    terminal.wait_until(|screen| {
        client.borrow_mut().query("SELECT 1");
        screen.contains("SELECT $1") && !screen.starts_with("0 calls/s")
    });
    terminal.wait_until(|screen| screen.contains("SELECT $1") && screen.starts_with("0 calls/s"));
}

#[test]
fn the_connections_of_several_proxies_are_listed() {
    let proxies = [proxy(), proxy()];
    let _clients = [(&proxies[0], "billing"), (&proxies[1], "search")].map(|(proxy, name)| {
        let startup = Startup::new().parameter("application_name", name);
        let mut client = Script::connect_with(proxy.port(), &startup);
        client.query("BEGIN");
        client
    });
    let terminal = top(&format!("{},{}", proxies[0].url(), proxies[1].url()));
    terminal.press(&["Tab"]);
    let parts = ["2 of 2 proxies", "2 idle in transaction", "Statements (1)", "billing", "search"];
    terminal.wait_until(|screen| parts.iter().all(|part| screen.contains(part)));
}

#[test]
fn it_survives_a_reset_a_restart_and_a_tiny_terminal() {
    let config = config().set("http", &format!("listen = '127.0.0.1:{}'", free_port()));
    let proxy = Proxy::start(BINARY, &config);
    Script::connect(proxy.port()).query("SELECT 1 AS before");
    let terminal = top(&proxy.url());
    terminal.wait_for("AS before");
    proxy.reset();
    terminal.wait_for("No statements yet");

    drop(proxy);
    terminal.wait_for("cannot reach");
    let proxy = Proxy::start(BINARY, &config);
    Script::connect(proxy.port()).query("SELECT 1 AS after");
    terminal.wait_until(|screen| screen.contains("AS after") && !screen.contains("cannot reach"));

    terminal.press(&["Enter"]);
    for (width, height, shown) in [(1, 1, "…"), (12, 3, "Statement"), (30, 6, "calls/s")] {
        terminal.resize(width, height);
        terminal.press(&["PageDown", "End"]);
        terminal.wait_for(shown);
    }
    terminal.resize(100, 30);
    terminal.wait_for("Latency");
    terminal.press(&["C-c"]);
    assert_has(&terminal.wait_for("exited with 0"), &["modes restored"]);
}

#[test]
fn it_refuses_a_pipe_and_a_proxy_that_is_not_there() {
    let nobody = format!("127.0.0.1:{}", free_port());
    outcome(&mut pgtally(&["top", "--url", &nobody])).fails_with(&["terminal", "pgtally report"]);
    assert_has(&top(&nobody).wait_for("exited with 2"), &["cannot reach", "modes restored"]);
}

#[test]
fn a_hangup_restores_the_terminal() {
    let proxy = proxy();
    let terminal = top(&proxy.url());
    terminal.wait_for("No statements yet");
    let shell = terminal.variable("pane_pid");
    let child = std::fs::read_to_string(format!("/proc/{shell}/task/{shell}/children")).unwrap();
    run(tools::command("sh").args(["-c", &format!("kill -HUP {child}")]));
    assert_has(&terminal.wait_for("exited with 0"), &["modes restored"]);
    assert_eq!(terminal.variable("alternate_on"), "0");
}

#[test]
fn a_pile_up_shows_as_load_and_as_an_incident() {
    let proxy = proxy();
    let mut holder = Script::connect(proxy.port());
    holder.query("SELECT pg_advisory_lock(1800)");
    let _victims = [(); 8].map(|()| {
        let mut client = Script::connect(proxy.port());
        client.send(pgtally_testkit::Batch::new().query("SELECT pg_advisory_xact_lock(1800)"));
        client
    });
    let terminal = top(&proxy.url());
    let is_loaded = |screen: &str| screen.contains("· load 7.9") || screen.contains("· load 8.0");
    terminal.wait_until(|screen| {
        is_loaded(screen) && screen.contains("Pile-up on main: 8 connections")
    });
    terminal.press(&["4"]);
    terminal.wait_for(&format!("Likely blocker: pid {}", holder.backend_pid()));
}
