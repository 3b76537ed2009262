//! Spans, samples and the history file. The history crate's own tests cover days, on a simulated clock.

use std::path::Path;
use std::time::SystemTime;

use pgtally_testkit::{Config, Proxy, Script, Signal, Value, eventually, json, run};

use crate::*;

fn in_file(path: &Path) -> Config {
    config().set("history", &format!("path = {path:?}"))
}

fn now() -> String {
    humantime::format_rfc3339_nanos(SystemTime::now()).to_string()
}

fn calls(proxy: &Proxy, span: &str) -> f64 {
    number(&proxy.json(&format!("/api/v1/statements?{span}"))["totals"]["calls"])
}

fn pgtally(proxy: &Proxy, arguments: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments).env("PGTALLY_URL", proxy.url());
    command
}

#[test]
fn history_outlives_a_reset_a_restart_an_upgrade_and_a_crash() {
    let folder = tempfile::tempdir().unwrap();
    let config = in_file(&folder.path().join("history.db"));
    let (mut proxy, from) = (start(&config), format!("from={}", now()));
    Script::connect(proxy.port()).query("SELECT 1 AS before_the_reset");
    proxy.reset();
    for _ in 0..3 {
        Script::connect(proxy.port()).try_query("SELECT 1 / 0").fails("22012");
    }
    proxy.signal(Signal::TERM);
    assert!(proxy.exit_status().success());

    let proxy = start(&config);
    assert_eq!(
        [calls(&proxy, ""), calls(&proxy, "since=12h"), calls(&proxy, &from)],
        [0.0, 3.0, 4.0]
    );
    let findings = proxy.json("/api/v1/findings?since=12h")["findings"].take();
    assert!(findings[0]["kind"] == "errors" && findings[0]["last_seen"].is_string(), "{findings}");

    let (successors, mut client) = (proxy.successors(), Script::connect(proxy.port()));
    client.query("SELECT 1 AS before_the_upgrade");
    let pid = number(&proxy.post("/api/v1/upgrade").success().json()["pid"]) as u32;
    client.query("SELECT 1 AS through_the_old_process");
    assert_eq!(calls(&proxy, &from), 6.0);
    // A reset ends the open period, so the next turn of the writer stores it.
    proxy.reset();
    eventually("the file has it", || {
        let file = fs::read(folder.path().join("history.db")).unwrap();
        String::from_utf8_lossy(&file).contains("through_the_old_process")
    });
    successors.signal(pid, Signal::KILL);
    drop(client);
    assert_eq!(calls(&start(&config), &from), 6.0);
}

#[test]
fn an_upgrade_keeps_history_that_is_in_memory() {
    let proxy = start(config());
    let _successors = proxy.successors();
    Script::connect(proxy.port()).query("SELECT 1");
    proxy.post("/api/v1/upgrade").success();
    Script::connect(proxy.port()).query("SELECT 1");
    assert_eq!(calls(&proxy, "since=1h"), 2.0);
}

#[test]
fn a_full_disk_is_told_and_costs_neither_traffic_nor_totals() {
    let folder = tempfile::tempdir().unwrap();
    let mut limited = Command::new("prlimit");
    limited.args(["--fsize=250000", BINARY]);
    let proxy = Proxy::try_start(limited, in_file(&folder.path().join("history.db"))).unwrap();
    let mut client = Script::connect(proxy.port());
    for number in 0..300 {
        client.query(format!("SELECT {}1 AS n{number}", "1 AS a_long_name, ".repeat(100)));
    }
    eventually("the write fails", || {
        proxy.metric("pgtally_history_last_write_successful", &[]) == Some(0.0)
    });
    assert!(
        proxy.json("/api/v1/status")["history"]["problem"].as_str().unwrap().contains("history.db")
    );
    eventually("it is logged", || proxy.events("history cannot be written").len() == 1);
    client.query("SELECT 1");
    assert_eq!([calls(&proxy, ""), calls(&proxy, "since=1h")], [301.0; 2]);
    assert!(!folder.path().join("history.db.aside-1").exists());
}

#[test]
fn a_slow_call_leads_to_its_backend_route_and_trace() {
    let proxy = start(config());
    let mut client = Script::connect(proxy.port());
    let trace_id = "4bf92f3577b34da6a3ce929d0e0e4736";
    (0..50).for_each(|_| drop(client.query("SELECT pg_sleep(0) /*route='/fast'*/")));
    client.query(format!(
        "SELECT pg_sleep(0.5) /*route='/slow',traceparent='00-{trace_id}-00f067aa0ba902b7-01'*/"
    ));
    let statement = proxy.statement("SELECT pg_sleep($1)");
    assert!(statement.get("samples").is_none());

    for span in ["", "&since=1h"] {
        let path = format!("/api/v1/statements?fingerprint={}{span}", fingerprint(&statement));
        let sample = proxy.json(&path)["statements"][0]["samples"][0].take();
        assert!(
            number(&sample["ms"]) >= 500.0 && sample["time"] == statement["last_seen"],
            "{sample}"
        );
        let facts =
            ["pid", "tags", "trace_id", "rows", "sqlstate"].map(|field| sample[field].clone());
        assert_eq!(
            Value::from(facts.to_vec()),
            json!([client.backend_pid(), {"route": "/slow"}, trace_id, 1, null])
        );
    }
    let report = run(&mut pgtally(
        &proxy,
        &["report", "--since", "2d", "--fingerprint", fingerprint(&statement)],
    ));
    assert!(
        report.contains(trace_id) && report.contains("EXPLAIN (GENERIC_PLAN) SELECT pg_sleep($1);"),
        "{report}"
    );
}

#[test]
fn the_server_takes_each_explain_as_it_is() {
    let proxy = start(config());
    let mut client = Script::connect(proxy.port());
    client.query("SET application_name = 'no plan'");
    for sql in [
        "SELECT abalance FROM pgbench_accounts WHERE aid IN (1, 2, 3) ORDER BY 1 LIMIT 5",
        "SELECT 1 AS \"date $1\" FROM pgbench_history WHERE mtime > now() - INTERVAL '1' DAY AND mtime < date '2026-01-01'",
        "(SELECT mtime AT TIME ZONE 'UTC' FROM pgbench_history WHERE mtime < timestamp with time zone '2026-01-01')",
        "UPDATE pgbench_tellers SET tbalance = tbalance + 0 WHERE tid = -1",
        "SELECT tid FROM pgbench_history WHERE tid = ANY (ARRAY[1, 2]) AND mtime <> all(array[date '2026-01-01']) AND ARRAY[aid] && ARRAY[3, 4]",
        "SELECT unnest(ARRAY['a', 'b']), bid = any(array[1, 2]::int[]) FROM pgbench_branches",
        "SELECT date_trunc('day', mtime), coalesce(nullif(tid, 1), 2) AS \"a)\", count(*) FROM pgbench_history WHERE aid = any('{1}') AND mtime = any('{}') GROUP BY date_trunc('day', mtime), coalesce(nullif(tid, 1), 2)",
        "SELECT DISTINCT to_char(mtime, 'YYYY') FROM pgbench_history ORDER BY to_char(mtime, 'YYYY')",
    ] {
        client.query(sql);
    }
    for statement in proxy.statements() {
        let path = format!("/api/v1/statements?fingerprint={}", fingerprint(&statement));
        match proxy.json(&path)["statements"][0]["explain"].as_str() {
            Some(explain) => assert!(POSTGRES.sql(explain).contains("cost="), "{explain}"),
            None => assert!(statement["query"].as_str().unwrap().starts_with("SET")),
        }
    }
}

#[test]
fn diff_compares_before_and_after_a_moment() {
    let proxy = start(config());
    let (mut client, start) = (Script::connect(proxy.port()), now());
    (0..25).for_each(|_| drop(client.query("SELECT pg_sleep(0)")));
    // This ends the open period, which would otherwise take ten seconds.
    proxy.reset();
    let deploy = now();
    (0..25).for_each(|_| drop(client.query("SELECT pg_sleep(0.05)")));

    let (before, after) = (format!("{start}..{deploy}"), format!("{deploy}.."));
    let output =
        pgtally(&proxy, &["diff", "--before", &before, "--after", &after, "--json", "--check"])
            .output()
            .unwrap();
    let change = serde_json::from_slice::<Value>(&output.stdout).unwrap()["changes"][0].take();
    assert_eq!((output.status.code(), &change["kind"]), (Some(1), &json!("slower")));
    assert_eq!([&change["before"]["calls"], &change["after"]["calls"]], [25, 25]);
    let too_early = ["diff", "--before", "..2020-01-01", "--after", &after, "--check"];
    let refused = pgtally(&proxy, &too_early).output().unwrap();
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("does not reach that span"));
    let report = run(&mut pgtally(&proxy, &["report", "--from", &start, "--to", &deploy]));
    assert!(report.starts_with("25 calls"), "{report}");
}

#[test]
fn a_period_that_lost_statements_says_so() {
    let proxy = start(config());
    let mut client = Script::connect(proxy.port());
    client.query("SELECT 1");
    assert_eq!(proxy.json("/api/v1/statements?since=1h")["partial"], false);
    let (folder, broken) = (tempfile::tempdir().unwrap(), "cannot be read");
    proxy.reload(in_file(folder.path())).success();
    eventually("the answer is partial", || {
        proxy.json("/api/v1/statements?since=1h")["partial"] == true
    });
    assert!(proxy.json("/api/v1/history")["partial_causes"][0].as_str().unwrap().contains(broken));
    let spans = ["diff", "--before", "..2020-01-01", "--after", "2020-01-01..", "--json"];
    assert!(run(&mut pgtally(&proxy, &spans)).contains(broken));
    for format in ["table", "markdown", "json", "csv"] {
        let output =
            pgtally(&proxy, &["report", "--since", "1h", "--format", format]).output().unwrap();
        assert!(
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).contains(broken),
            "{format}"
        );
    }
}
