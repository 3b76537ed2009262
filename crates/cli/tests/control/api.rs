//! The routes and their parameters.

use pgtally_stats::Snapshot;
use pgtally_testkit::{Batch, PATIENCE, Proxy, Script, Startup, eventually, json, poll, run};

use crate::{POSTGRES, config, fingerprint, number, project_file, start};

fn with_traffic() -> Proxy {
    let proxy = start(config());
    let mut client = Script::connect(proxy.port());
    for _ in 0..3 {
        client.query("SELECT 1 AS often");
    }
    client.query("SELECT generate_series(1, 50) AS wide");
    let elsewhere = Startup::new().parameter("database", "template1");
    Script::connect_with(proxy.port(), &elsewhere).query("SELECT 1 AS often; SELECT 2 AS often");
    proxy
}

#[test]
fn statements_are_filtered_sorted_and_limited() {
    let proxy = with_traffic();
    let calls = |parameters: &str| -> Vec<f64> {
        let answer = proxy.json(&format!("/api/v1/statements?{parameters}"));
        assert_eq!((&answer["totals"]["calls"], &answer["other"]["calls"]), (&json!(6), &json!(0)));
        answer["statements"].as_array().unwrap().iter().map(|s| number(&s["calls"])).collect()
    };
    let often = proxy.statement("SELECT $1 AS often");
    assert_eq!(calls("sort=calls"), [3.0, 2.0, 1.0]);
    assert_eq!(calls("sort=calls&order=asc&limit=2"), [1.0, 2.0]);
    assert_eq!(calls("sort=rows&limit=1"), [1.0]);
    assert_eq!(calls("database=template1"), [2.0]);
    assert_eq!(calls("search=AS+WIDE&user=postgres&upstream=main"), [1.0]);
    assert_eq!(
        calls(&format!("fingerprint={}&sort=calls&since=15m", fingerprint(&often))),
        [3.0, 2.0]
    );
    assert_eq!(calls("user=nobody"), [0.0; 0]);
    assert_eq!(proxy.json("/api/v1/statements?limit=0")["matched"], 3);
    for (field, _) in often.as_object().unwrap().iter().filter(|(_, value)| value.is_number()) {
        assert_eq!(calls(&format!("sort={field}")).len(), 3);
    }
}

#[test]
fn history_distribution_and_snapshot_agree_with_the_statements() {
    let proxy = with_traffic();
    let sum = |path: &str, list: &str| -> f64 {
        proxy.json(path)[list].as_array().unwrap().iter().map(|item| number(&item["calls"])).sum()
    };
    assert_eq!(sum("/api/v1/history", "points"), 6.0);
    assert_eq!(sum("/api/v1/history?database=template1", "points"), 2.0);
    assert_eq!(sum("/api/v1/distribution?search=often&since=1h", "buckets"), 5.0);
    for path in ["/api/v1/snapshot", "/api/v1/snapshot?since=5m"] {
        let snapshot = Snapshot::from_json(proxy.get(path).body.as_bytes()).unwrap();
        assert_eq!((snapshot.statements().len(), snapshot.totals().calls), (3, 6));
    }
    assert_eq!(proxy.json("/api/v1/status")["proxies"][0]["listen"], proxy.address());
}

#[test]
fn a_reset_empties_the_statements_but_not_the_metrics() {
    let proxy = with_traffic();
    proxy.reset();
    assert_eq!(proxy.json("/api/v1/statements")["totals"]["calls"], 0);
    assert_eq!(proxy.metric("pgtally_statement_calls_total", &[]), Some(6.0));
}

#[test]
fn a_bad_request_is_told_why() {
    let proxy = start(config());
    for (method, path, status, cause) in [
        ("GET", "/api/v1/statements?limt=1", 400, "limit"),
        ("GET", "/api/v1/statements?limit=-1", 400, "whole number"),
        ("GET", "/api/v1/statements?sort=speed", 400, "total_ms"),
        ("GET", "/api/v1/statements?order=up", 400, "asc or desc"),
        ("GET", "/api/v1/statements?fingerprint=12", 400, "16 hex digits"),
        ("GET", "/api/v1/snapshot?since=0s", 400, "such as 15m"),
        ("GET", "/api/v1/snapshot?from=02:55", 400, "RFC 3339"),
        ("GET", "/api/v1/snapshot?since=1h&to=2026-12-24T02:55:00+01:00", 400, "either since"),
        (
            "GET",
            "/api/v1/incidents?from=2026-12-24T02:55:00Z&to=2026-12-24T02:55:00%2B01:00",
            400,
            "before to",
        ),
        ("GET", "/api/v1/history?by=rout", 400, "stats.tags"),
        ("POST", "/api/v1/reset?user=app", 400, "takes none"),
        ("GET", "/api/v1/reset", 405, "method"),
        ("GET", "/api/v2/statements", 404, "route"),
    ] {
        let response = proxy.request(method, path, &[]).unwrap();
        assert_eq!(response.status, status, "{path}");
        assert!(response.json()["error"].as_str().unwrap().contains(cause), "{response:?}");
    }
}

#[test]
fn the_manuals_join_shows_who_blocks_whom() {
    let proxy = start(config());
    let (mut blocker, mut waiter) = (Script::connect(proxy.port()), Script::connect(proxy.port()));
    blocker.query("BEGIN");
    blocker.query("SELECT pg_advisory_xact_lock(77) AS held");
    waiter.send(Batch::new().query("SELECT pg_advisory_xact_lock(77) AS wanted"));
    let blocked = format!("SELECT cardinality(pg_blocking_pids({}))", waiter.backend_pid());
    eventually("the waiter waits", || POSTGRES.sql(&blocked) == "1");
    // A new statement's text is held back while the server may yet reject it.
    eventually("both statements are shown", || {
        proxy.activity().iter().all(|connection| connection["query"].is_string())
    });

    let manual = project_file("docs/api.md");
    let sql = manual.split("```sql").nth(1).unwrap().split("```").next().unwrap();
    let script = proxy.folder().join("join.sql");
    std::fs::write(&script, sql.replace("http://127.0.0.1:6434", &proxy.url())).unwrap();
    let row = run(POSTGRES.psql(POSTGRES.port()).arg("-f").arg(script));
    let cells: Vec<_> = row.trim().split('|').collect();
    assert_eq!(
        cells[1..4],
        [
            "SELECT pg_advisory_xact_lock($1) AS wanted",
            "advisory",
            &blocker.backend_pid().to_string()
        ]
    );
    assert_eq!(cells[5..], ["idle_in_transaction", "SELECT pg_advisory_xact_lock($1) AS held"]);

    assert!(proxy.metric("pgtally_oldest_statement_seconds", &[]) > Some(0.0));
    assert!(proxy.metric("pgtally_oldest_transaction_seconds", &[]) > Some(0.0));
    assert_eq!(proxy.metric("pgtally_connections", &[("state", "idle_in_transaction")]), Some(1.0));
}

#[test]
fn a_transaction_that_is_still_idle_is_a_finding() {
    let proxy = start(config().set("stats", "fold_names = ['post*']"));
    let mut client = Script::connect(proxy.port());
    client.query("BEGIN");
    client.query("SELECT 1 AS forgotten");
    let found = poll(PATIENCE, || proxy.findings().pop()).expect("a finding");
    assert_eq!(
        [&found["kind"], &found["query"], &found["user"]],
        [&json!("idle_in_transaction"), &json!("SELECT $1 AS forgotten"), &json!("post*")]
    );
    let count = |path| proxy.json(path)["findings"].as_array().unwrap().len();
    assert_eq!(count("/api/v1/snapshot"), 1);
    assert_eq!(count("/api/v1/snapshot?search=begin"), 0);
}
