//! Callers, requests, transactions and loops, on the wire.

use pgtally_testkit::{Batch, Proxy, Script, Signal, Startup, Value, eventually, json, run};

use crate::*;

const LOOKUP: &str = "SELECT abalance FROM pgbench_accounts WHERE aid = 1";
const WRITE: &str = "UPDATE pgbench_history SET delta = 0 WHERE false";
const LIST: &str = "SELECT aid FROM pgbench_accounts ORDER BY aid LIMIT 20";

fn traced(sql: &str, route: &str, id: u32) -> String {
    format!("{sql} /*route='{route}',traceparent='00-{id:032x}-00f067aa0ba902b7-01'*/")
}

fn loops(proxy: &Proxy) -> Vec<Value> {
    proxy.findings().into_iter().filter(|found| found["kind"] == "n_plus_one").collect()
}

fn pick(rows: &Value, fields: &[&str]) -> Value {
    let row = |row: &Value| Value::from_iter(fields.iter().map(|field| row[field].clone()));
    let mut rows = Vec::from_iter(rows.as_array().unwrap().iter().map(row));
    rows.sort_by_key(Value::to_string);
    rows.into()
}

#[test]
fn routes_have_their_own_figures_in_every_view() {
    let password = secret_file("secret");
    let proxy = start(with_console(config(), &password));
    let as_web = Startup::new().parameter("application_name", "web");
    let mut client = Script::connect_with(proxy.port(), &as_web);
    for id in 1..=4 {
        client.query([(); 3].map(|()| traced(LOOKUP, "/list", id)).join(";"));
    }
    client.query(traced(LOOKUP, "/one", 5));
    client.try_query(traced("SELECT 1 / 0", "/one", 5)).fails("22012");
    Script::connect(proxy.port()).query(LOOKUP);

    for span in ["", "&since=1h"] {
        let get = |path: &str| proxy.json(&format!("/api/v1/{path}{span}"));
        let fields = ["value", "calls", "errors", "requests", "calls_per_request", "inferred"];
        assert_eq!(
            pick(&get("callers?by=route")["callers"], &fields),
            json!([
                ["(none)", 1, 0, 1, 1.0, true],
                ["/list", 12, 0, 4, 3.0, false],
                ["/one", 2, 1, 1, 2.0, false]
            ])
        );
        let first = get("callers?by=route&limit=1");
        assert_eq!(first["callers"][1]["value"], "(other)");
        assert_eq!((0..2).map(|row| number(&first["callers"][row]["calls"])).sum::<f64>(), 15.0);
        let own = get("statements?tag=route:/one&application=web");
        assert_eq!(pick(&own["statements"], &["calls", "errors"]), json!([[1, 0], [1, 1]]));
        assert_eq!(own["totals"]["calls"], 2);
        assert_eq!(get("statements?application=nobody")["statements"], json!([]));
    }
    for refused in ["callers?by=team", "callers?by=database", "statements?tag=route"] {
        assert_eq!(proxy.get(&format!("/api/v1/{refused}")).status, 400, "{refused}");
    }
    let series = |name| proxy.metric(name, &[("tag", "route"), ("value", "/list")]);
    assert_eq!(series("pgtally_tag_calls_total"), Some(12.0));
    assert_eq!(series("pgtally_tag_requests_total"), Some(4.0));
    let table = run(&mut console_psql(proxy.console_port(), "secret", "show callers by route"));
    assert!(table.contains("/list|12|12|0|"), "{table}");
}

#[test]
fn a_transaction_has_one_shape_whatever_the_length_of_its_loop() {
    let folder = tempfile::tempdir().unwrap();
    let config = config()
        .set("stats", &format!("save = {:?}", folder.path().join("saved.json")))
        .set("history", &format!("path = {:?}", folder.path().join("history.db")));
    let mut proxy = start(&config);
    let mut client = Script::connect(proxy.port());
    client.query(LOOKUP);
    client.query(format!("{LOOKUP}; {WRITE}"));
    // Four round trips, then seven with a savepoint, then two in a pipeline.
    for sql in ["BEGIN", &traced(LOOKUP, "/pay", 1), WRITE, "COMMIT"] {
        client.query(sql);
    }
    for sql in ["START TRANSACTION", LOOKUP, "SAVEPOINT a", WRITE, LOOKUP, "RELEASE a"] {
        client.query(sql);
    }
    assert!(client.is_silent_for(std::time::Duration::from_millis(150)));
    client.query("ROLLBACK");
    client.exchange(
        Batch::new().extended("BEGIN", &[]).extended(LOOKUP, &[]).extended(WRITE, &[]).sync(),
    );
    client.query("COMMIT AND CHAIN");
    // The chained one fails, and its client leaves.
    client.try_query("SELECT 1 / 0").fails("22012");
    drop(client);
    eventually("it is closed", || proxy.activity().is_empty());

    let check = |proxy: &Proxy| {
        for span in ["", "since=1h"] {
            let all = proxy.json(&format!("/api/v1/transactions?{span}"))["transactions"].take();
            assert_eq!(
                pick(&all, &["count", "rollbacks", "round_trips"]),
                json!([[1, 1, 1], [3, 1, 13]])
            );
            let shape = all.as_array().unwrap().iter().find(|one| one["count"] == 3).unwrap();
            let steps = &shape["statements"];
            assert_eq!(
                [&steps[0]["calls"], &steps[1]["calls"], &steps[2]],
                [&json!(4), &json!(3), &Value::Null]
            );
            assert!(steps[1]["query"].as_str().unwrap().starts_with("UPDATE"));
            let [idle, total, p99] =
                ["idle_ms", "total_ms", "p99_ms"].map(|key| number(&shape[key]));
            assert!(150.0 <= idle && idle < total && p99 >= 147.0, "{shape}");
            let own = proxy.json(&format!("/api/v1/transactions?tag=route:/pay&{span}"));
            assert_eq!(pick(&own["transactions"], &["count", "round_trips"]), json!([[1, 4]]));
        }
    };
    check(&proxy);
    proxy.signal(Signal::TERM);
    assert!(proxy.exit_status().success());
    let proxy = start(&config);
    check(&proxy);
    let _successors = proxy.successors();
    proxy.post("/api/v1/upgrade").success();
    check(&proxy);
}

#[test]
fn a_loop_over_a_pool_is_one_finding_with_its_route() {
    let proxy = start(config().top("workers = 2"));
    let mut pool = [(); 4].map(|()| Script::connect(proxy.port()));
    pool[0].query(traced(LIST, "/users", 1));
    for row in 0..20 {
        pool[row % 4].query(traced(LOOKUP, "/users", 1));
        pool[(row + 1) % 4].query(traced(WRITE, "/users", 1));
    }
    let [found] = &loops(&proxy)[..] else { panic!("{:?}", proxy.findings()) };
    assert_eq!(
        pick(&json!([found]), &["route", "count", "inferred"]),
        json!([["/users", 20, null]])
    );
    assert_eq!(found["parent_query"], "SELECT aid FROM pgbench_accounts ORDER BY aid LIMIT $1");
    assert!(found["body"][0]["query"].as_str().unwrap().starts_with("UPDATE"));
    let count = |filter| {
        proxy.json(&format!("/api/v1/findings?{filter}"))["findings"].as_array().unwrap().len()
    };
    assert_eq!(["tag=route:/users", "tag=route:/other"].map(count), [1, 0]);
}

#[test]
fn other_requests_and_fetches_are_no_loop() {
    let proxy = start(config());
    let mut client = Script::connect(proxy.port());
    client.query(traced(LIST, "/users", 1));
    (2..22).for_each(|id| drop(client.query(traced(LOOKUP, "/users", id))));
    client.query(LIST);
    (0..20).for_each(|route| drop(client.query(format!("{LOOKUP} /*route='/{route}'*/"))));

    client.query("BEGIN; SELECT generate_series(1, 10)");
    client.query("DECLARE rows CURSOR FOR SELECT generate_series(1, 1000) AS n");
    (0..10).for_each(|_| drop(client.query("FETCH 2 FROM rows")));
    assert_eq!(loops(&proxy), [] as [Value; 0]);
}

#[test]
fn a_migration_may_pause_and_an_aborted_transaction_holds_no_locks() {
    let proxy = start(config());
    let [mut migration, mut failed] = [(); 2].map(|()| Script::connect(proxy.port()));
    migration.query("BEGIN; CREATE TABLE migrated (a int)");
    failed.try_query("BEGIN; SELECT 1 / 0 /*route='/pay'*/").fails("22012");
    eventually("both pauses are long", || proxy.findings().len() == 2);
    migration.query("ROLLBACK");
    for _ in ["while it lasts", "and afterwards"] {
        let [found] = &proxy.findings()[..] else { panic!("{:?}", proxy.findings()) };
        let summary = found["summary"].as_str().unwrap();
        assert!(summary.contains("had failed") && !summary.contains("locks"), "{summary}");
        assert_eq!(found["route"], "/pay");
        failed.query("ROLLBACK");
    }
}

#[test]
fn a_loop_on_a_connection_of_the_old_process_is_found() {
    let proxy = start(config());
    let (_successors, mut client) = (proxy.successors(), Script::connect(proxy.port()));
    proxy.post("/api/v1/upgrade").success();
    for (id, repeats) in [(1, 20), (2, 40)] {
        client.query(traced(LIST, "/users", id));
        (0..20).for_each(|_| drop(client.query(traced(LOOKUP, "/users", id))));
        eventually("it has all repeats", || {
            pick(&loops(&proxy).into(), &["count"]) == json!([[repeats]])
        });
    }
}
