//! Incidents and load. What is inferred is checked against the server's `pg_blocking_pids`.

use std::collections::BTreeSet;

use pgtally_testkit::{
    Batch, Config, Proxy, Script, Signal, Startup, Value, eventually, free_port, run,
};

use crate::*;

fn connect(proxy: &Proxy, application: &str) -> Script {
    Script::connect_with(proxy.port(), &Startup::new().parameter("application_name", application))
}

/// Sends `sql`, and does not wait for the answer.
fn send(proxy: &Proxy, application: &str, sql: &str) -> Script {
    let mut client = connect(proxy, application);
    client.send(Batch::new().query(sql));
    client
}

/// Each is sent when the one before waits for a lock, so that their order is certain.
fn queue(proxy: &Proxy, application: &str, sql: &str, count: usize) -> Vec<Script> {
    let one = |_| {
        let client = send(proxy, application, sql);
        eventually("it waits for a lock", || !blocking(client.backend_pid()).is_empty());
        client
    };
    (0..count).map(one).collect()
}

fn blocking(pid: i32) -> Vec<i32> {
    let pids = POSTGRES.sql(&format!("SELECT unnest(pg_blocking_pids({pid}))"));
    pids.lines().map(|pid| pid.parse().unwrap()).collect()
}

/// The backends that the server says these wait for in the end.
fn roots(waiters: &[Script]) -> BTreeSet<i32> {
    let (mut roots, mut open) = (BTreeSet::new(), blocking(waiters[0].backend_pid()));
    while let Some(pid) = open.pop() {
        let further = blocking(pid);
        roots.extend(further.is_empty().then_some(pid));
        open.extend(further);
    }
    roots
}

fn incidents(proxy: &Proxy) -> Vec<Value> {
    proxy.json("/api/v1/incidents")["incidents"].as_array().unwrap().clone()
}

fn pile_up(proxy: &Proxy, waiting: u64) -> Value {
    eventually("all are in a pile-up", || {
        incidents(proxy).first().is_some_and(|one| one["waiting"] == waiting)
    });
    let [incident] = &incidents(proxy)[..] else { panic!("{:?}", incidents(proxy)) };
    assert!(incident["kind"] == "pile_up" && incident["ended"].is_null(), "{incident}");
    incident.clone()
}

fn blockers(incident: &Value) -> Vec<i32> {
    incident["blockers"].as_array().unwrap().iter().map(|one| number(&one["pid"]) as i32).collect()
}

fn table(name: &str) {
    POSTGRES.sql(&format!("CREATE TABLE {name} AS SELECT 1 AS id, 0 AS n"));
}

#[test]
fn a_migration_behind_a_reader_is_told_everywhere_and_kept() {
    ["orders", "elsewhere"].into_iter().for_each(table);
    let (password, folder) = (secret_file("secret"), tempfile::tempdir().unwrap());
    let config = with_console(config(), &password)
        .set("history", &format!("path = {:?}", folder.path().join("h.db")));
    let mut proxy = start(&config);
    let (mut bystander, mut reader) = (connect(&proxy, "bystander"), connect(&proxy, "reader"));
    bystander.query("BEGIN; UPDATE elsewhere SET n = 1");
    ["BEGIN", "SELECT count(*) FROM orders", "SELECT 1 AS later"]
        .into_iter()
        .for_each(|sql| drop(reader.query(sql)));
    let mut migration = queue(
        &proxy,
        "migration",
        "ALTER TABLE orders ADD note text DEFAULT 'zq-secret' NOT NULL",
        1,
    );
    let mut victims = queue(&proxy, "web", "SELECT n FROM orders WHERE id = 1", 7);

    let incident = pile_up(&proxy, 8);
    assert_eq!(roots(&victims), [reader.backend_pid()].into());
    assert_eq!(blockers(&incident), [reader.backend_pid(), migration[0].backend_pid()]);
    assert_eq!(blocking(victims[0].backend_pid()), [migration[0].backend_pid()]);
    let statements = ["BEGIN", "SELECT count(*) FROM orders", "SELECT $1 AS later"];
    assert_eq!(incident["blockers"][0]["statements"], Value::from(statements.to_vec()));
    assert_eq!(incident["victims"][0]["connections"], 7);
    assert!(
        !incident.to_string().contains("NOT NULL"),
        "a statement that waits is cut: {incident}"
    );

    let blamed =
        format!("likely blocker is pid {} (reader), idle in a transaction", reader.backend_pid());
    let report = |proxy: &Proxy, span: &[&str]| {
        run(Command::new(BINARY).args(["report", "--url", &proxy.url()]).args(span))
    };
    let console = run(&mut console_psql(proxy.console_port(), "secret", "SHOW INCIDENTS"));
    for told in [proxy.log(), report(&proxy, &[]), console] {
        assert!(told.contains(&blamed) && !told.contains("zq-secret"), "{told}");
    }
    for name in ["pgtally_incident_open", "pgtally_incidents_total"] {
        assert_eq!(proxy.metric(name, &[("kind", "pile_up")]), Some(1.0));
    }
    assert!(proxy.metric("pgtally_load_seconds_total", &[]).unwrap() > 8.0 * 0.3);
    let points = proxy.json("/api/v1/history?by=application")["points"].take();
    let last =
        points.as_array().unwrap().iter().rfind(|point| number(&point["load"]) > 0.0).unwrap();
    assert!(number(&last["load_by"]["web"]) > 0.0 && number(&last["load"]) <= 8.1, "{points}");

    reader.query("COMMIT");
    migration.iter_mut().chain(&mut victims).for_each(|client| drop(client.until_ready()));
    eventually("it has ended", || incidents(&proxy)[0]["ended"].is_string());
    drop((bystander, reader, migration, victims));
    proxy.signal(Signal::TERM);
    assert!(proxy.exit_status().success());

    let proxy = start(&config);
    let whole = "ALTER TABLE orders ADD note text DEFAULT $1 NOT NULL";
    assert_eq!(incidents(&proxy)[0]["blockers"][1]["statements"][0], whole);
    assert!(report(&proxy, &["--since", "12h"]).contains(&blamed));
    let chart = proxy.json("/api/v1/history?by=statement");
    let texts: Vec<_> =
        chart["values"].as_array().unwrap().iter().take(2).map(|value| &value["query"]).collect();
    assert_eq!(texts, ["SELECT n FROM orders WHERE id = $1", whole]);
    assert!(
        !String::from_utf8_lossy(&fs::read(folder.path().join("h.db")).unwrap())
            .contains("zq-secret")
    );
}

#[test]
fn a_reader_that_goes_on_reading_stays_the_root_and_many_others_hide_no_migration() {
    table("ledger");
    let proxy = start(config());
    let mut readers = [(); 20].map(|()| connect(&proxy, "reader"));
    readers.iter_mut().for_each(|reader| drop(reader.query("BEGIN; SELECT id FROM ledger")));
    let migration = queue(&proxy, "migration", "ALTER TABLE ledger ADD note text", 1);
    readers[0].query("SELECT pg_sleep(0) FROM ledger");
    readers[0].send(Batch::new().query("SELECT pg_sleep(60) FROM ledger"));
    let victims = queue(&proxy, "web", "SELECT n FROM ledger", 3);

    let incident = pile_up(&proxy, 4);
    let blockers = blockers(&incident);
    let (last, holders) = blockers.split_last().unwrap();
    assert_eq!([holders[0], *last], [readers[0].backend_pid(), migration[0].backend_pid()]);
    assert!(roots(&victims).is_superset(&holders.iter().copied().collect()), "{incident}");
    assert!(incident["blockers"][0]["blocked_by"].is_null(), "{incident}");
    let statements = ["BEGIN", "SELECT id FROM ledger", "SELECT pg_sleep($1) FROM ledger"];
    assert_eq!(incident["blockers"][0]["statements"], Value::from(statements.to_vec()));
    readers[0].cancel(proxy.port());
}

#[test]
fn a_pile_up_and_its_load_go_on_across_an_upgrade() {
    table("parcels");
    let proxy = start(config());
    let (_successors, mut holder) = (proxy.successors(), connect(&proxy, "holder"));
    holder.query("BEGIN; LOCK parcels");
    let mut victims = queue(&proxy, "web", "SELECT n FROM parcels", 3);
    let before = pile_up(&proxy, 3);
    proxy.post("/api/v1/upgrade").success();
    victims.extend(queue(&proxy, "web", "SELECT n FROM parcels", 2));

    let after = pile_up(&proxy, 5);
    assert_eq!((&after["started"], blockers(&after)), (&before["started"], blockers(&before)));
    holder.query("COMMIT");
    victims.iter_mut().for_each(|client| drop(client.until_ready()));
    let total_ms = number(&proxy.json("/api/v1/statements")["totals"]["total_ms"]);
    let points = proxy.json("/api/v1/history")["points"].take();
    let busy = |point: &Value| number(&point["load"]) * number(&point["seconds"]) * 1e3;
    let busy_ms: f64 = points.as_array().unwrap().iter().map(busy).sum();
    assert!((busy_ms - total_ms).abs() < 1.0, "{total_ms} {points}");
}

#[test]
fn a_row_lock_is_laid_to_the_busy_transaction_that_took_it() {
    table("stock");
    let proxy = start(config());
    let mut reader = connect(&proxy, "reader");
    reader.query("BEGIN; SELECT * FROM stock");
    let holder = send(&proxy, "holder", "BEGIN; UPDATE stock SET n = 9; SELECT pg_sleep(60)");
    let sleeps =
        format!("SELECT wait_event FROM pg_stat_activity WHERE pid = {}", holder.backend_pid());
    eventually("it has the row", || POSTGRES.sql(&sleeps) == "PgSleep");
    let victims = queue(&proxy, "web", "UPDATE stock SET n = n + 1 WHERE id = 1", 4);

    let incident = pile_up(&proxy, 4);
    assert_eq!(Vec::from_iter(roots(&victims)), blockers(&incident));
    let statements = ["BEGIN", "UPDATE stock SET n = $1", "SELECT pg_sleep($1)"];
    assert_eq!(incident["blockers"][0]["statements"], Value::from(statements.to_vec()));
    holder.cancel(proxy.port());
}

#[test]
fn locks_that_were_given_back_or_never_taken_are_not_blamed() {
    table("seats");
    let proxy = start(config());
    let [mut undone, mut empty, mut holder] = [""; 3].map(|name| connect(&proxy, name));
    undone.query("BEGIN; SAVEPOINT a; LOCK seats; UPDATE seats SET n = 1; ROLLBACK TO a");
    empty.query("BEGIN; UPDATE seats SET n = 2 WHERE id = 0");
    holder.query("BEGIN; UPDATE seats SET n = 3 WHERE id = 1");
    let victims = queue(&proxy, "web", "UPDATE seats SET n = n + 1", 3);
    assert_eq!(blockers(&pile_up(&proxy, 3)), Vec::from_iter(roots(&victims)));
}

#[test]
fn an_open_pile_up_names_who_blocks_now_and_its_record_who_began_it() {
    table("invoices");
    let proxy = start(config());
    let (mut reader, mut migration) = (connect(&proxy, "reader"), connect(&proxy, "migration"));
    reader.query("BEGIN; TABLE invoices");
    migration.query("BEGIN");
    migration.send(Batch::new().query("ALTER TABLE invoices ADD note text"));
    eventually("it waits", || !blocking(migration.backend_pid()).is_empty());
    let victims = queue(&proxy, "web", "TABLE invoices", 3);
    let [first, second] = [reader.backend_pid(), migration.backend_pid()];
    assert_eq!(blockers(&pile_up(&proxy, 4)), [first, second]);

    reader.query("COMMIT");
    migration.until_ready();
    assert_eq!(roots(&victims), [second].into());
    eventually("the migration is first", || blockers(&incidents(&proxy)[0]) == [second, first]);
    let open = &incidents(&proxy)[0];
    let summary = open["summary"].as_str().unwrap();
    assert!(summary.contains(&format!("blocker is pid {second} (migration), idle")), "{summary}");
    assert_eq!(open["blockers"][1]["gone"], true);

    migration.query("COMMIT");
    eventually("it has ended", || incidents(&proxy)[0]["ended"].is_string());
    assert_eq!(blockers(&incidents(&proxy)[0]), [first, second]);
}

#[test]
fn an_advisory_lock_is_laid_to_the_session_that_still_holds_one() {
    let proxy = start(config());
    let (mut earlier, mut holder) = (connect(&proxy, "earlier"), connect(&proxy, "holder"));
    earlier.query("SELECT pg_advisory_lock(18)");
    earlier.query("SELECT pg_advisory_unlock(18)");
    earlier.query("BEGIN");
    holder.query("SELECT pg_advisory_lock(18)");
    holder.query("SELECT 1");
    let victims = queue(&proxy, "job", "SELECT pg_advisory_xact_lock(18)", 3);
    assert_eq!(Vec::from_iter(roots(&victims)), blockers(&pile_up(&proxy, 3)));
}

#[test]
fn a_slow_server_is_a_pile_up_without_a_blocker() {
    POSTGRES.sql("CREATE TABLE slow AS SELECT generate_series(0, 3) AS id, 0 AS n");
    let proxy = start(config());
    let update = |id, seconds| {
        format!("UPDATE slow SET n = 1 WHERE id = {id} AND pg_sleep({seconds}) IS NOT NULL")
    };
    let mut reader = connect(&proxy, "reader");
    reader.query(update(0, 0));
    reader.query("BEGIN; SELECT * FROM slow");
    let clients = [0, 1, 2, 3].map(|id| send(&proxy, "web", &update(id, 60)));

    let incident = pile_up(&proxy, 4);
    assert!(clients.iter().all(|client| blocking(client.backend_pid()).is_empty()));
    assert_eq!(blockers(&incident), [0; 0], "{incident}");
    clients.iter().for_each(|client| client.cancel(proxy.port()));
}

#[test]
fn full_speed_and_usual_slowness_raise_none() {
    let proxy = start(config());
    let mut sleepers = [(); 4].map(|()| send(&proxy, "report", "SELECT pg_sleep(4)"));
    // Other tests count the rows of the shared tables.
    POSTGRES.sql("CREATE DATABASE busy");
    run(POSTGRES.command("pgbench", POSTGRES.port()).args([
        "-i",
        "-q",
        "--unlogged-tables",
        "busy",
    ]));
    run(POSTGRES.command("pgbench", proxy.port()).args(["-n", "-c", "16", "-T", "4", "busy"]));
    sleepers.iter_mut().for_each(|client| drop(client.until_ready()));
    assert_eq!(incidents(&proxy), Vec::<Value>::new());
}

#[test]
fn logins_that_cannot_reach_the_server_are_an_incident_until_one_does() {
    let proxy = start(Config::new(format!("127.0.0.1:{}", free_port())));
    for _ in 0..2 {
        Script::open(proxy.port()).login(&Startup::new()).fails("08001");
    }
    eventually("it is open", || {
        incidents(&proxy).first().is_some_and(|one| one["failed_logins"] == 2)
    });
    assert!(
        incidents(&proxy)[0]["kind"] == "unreachable" && incidents(&proxy)[0]["ended"].is_null()
    );
    proxy.reload(config()).success();
    drop(Script::connect(proxy.port()));
    eventually("it has ended", || incidents(&proxy)[0]["ended"].is_string());
}
