//! Routes and transactions in `report` and `top`.

use pgtally_testkit::{Proxy, Script, Startup};

use crate::harness::*;
use crate::terminal::Terminal;

/// `/list` loops over 96 rows in a transaction, and `/one` makes two calls of the same lookup.
fn shop() -> Proxy {
    let proxy = proxy();
    let mut client = Script::connect(proxy.port());
    client.query("BEGIN; SELECT generate_series(1, 96) /*route='/list'*/");
    (0..96).for_each(|_| drop(client.query("SELECT 1 AS lookup /*route='/list'*/")));
    client.query("COMMIT");
    (0..2).for_each(|_| drop(client.query("SELECT 1 AS lookup /*route='/one',request_id='a'*/")));
    Script::connect_with(proxy.port(), &Startup::new().parameter("database", "template1"))
        .query("SELECT 1 AS elsewhere");
    proxy
}

#[test]
fn a_report_names_routes_and_is_narrowed_by_them() {
    let proxy = shop();
    let report = |options: &[&str]| stdout(&[&["report", "--url", &proxy.url()], options].concat());
    for format in ["table", "markdown"] {
        let parts =
            ["Calls/req", "~98.0", "inferred", "1 transaction open for", "· /list · postgres"];
        assert_has(&report(&["--format", format]), &parts);
    }
    assert_has(
        &report(&["--tag", "route:/one"]),
        &["2 calls of 1 statement", "100.0%", "No findings"],
    );
    assert_has(&report(&["--database", "template1"]), &["1 call of 1 statement", "100.0%"]);
    assert_has(&report(&["--application", "nobody"]), &["No statement matches"]);
    assert_has(&report(&["--by", "rout"]), &["No call has the tag rout"]);
    let own = json(&report(&["--tag", "route:/one", "--json"]));
    assert_eq!([&own["statements"][0]["calls"], &own["callers"][0]["calls"]], [2, 2]);
    outcome(&mut pgtally(&["report", "--tag", "route"])).fails_with(&["KEY:VALUE"]);
}

#[test]
fn top_shows_a_route_with_only_its_own_calls() {
    let proxy = shop();
    let terminal = Terminal::start(&pgtally(&["top", "--url", &proxy.url()]), 160, 30);
    let calls_of_lookup = |calls: &'static str| {
        move |screen: &str| {
            let line = screen.lines().find(|line| line.contains("AS lookup"));
            line.is_some_and(|line| line.split_whitespace().any(|cell| cell == calls))
        }
    };
    terminal.wait_until(calls_of_lookup("98"));
    terminal.press(&["/", "/one", "Enter"]);
    terminal.wait_until(calls_of_lookup("2"));
    terminal.press(&["5"]);
    terminal.wait_until(|screen| screen.contains("route=/one") && calls_of_lookup("2")(screen));
    terminal.press(&["Escape"]);
    terminal.wait_for("/list");
    terminal.press(&["6"]);
    terminal.wait_for("waiting for the client");
    terminal.press(&["3"]);
    terminal.wait_until(|screen| screen.contains("Route") && screen.contains("/list"));
}
