//! What SIGTERM does, step by step.

use pgtally_stats::Snapshot;
use pgtally_testkit::{Batch, Proxy, Script, Signal, Startup, eventually};

use crate::{config, start};

fn terminate(proxy: &Proxy, signal: Signal) {
    proxy.signal(signal);
    eventually("/readyz fails", || proxy.get("/readyz").status == 503);
}

fn saved_calls(proxy: &Proxy) -> u64 {
    Snapshot::from_json(&std::fs::read(proxy.folder().join("saved")).unwrap())
        .unwrap()
        .totals()
        .calls
}

#[test]
fn transactions_finish_before_the_exit_and_are_saved() {
    let mut proxy = start(config().top("drain_timeout = '1h'").set("stats", "save = 'saved'"));
    let [mut idle, mut working, mut sleeping] = [(); 3].map(|()| Script::connect(proxy.port()));
    working.query("BEGIN");
    sleeping.send(Batch::new().query("SELECT pg_sleep(600)"));
    let is_asleep =
        format!("SELECT wait_event FROM pg_stat_activity WHERE pid = {}", sleeping.backend_pid());
    eventually("the sleep runs", || crate::POSTGRES.sql(&is_asleep) == "PgSleep");

    terminate(&proxy, Signal::TERM);
    idle.until_closed().fails("57P01");
    Script::open(proxy.port()).login(&Startup::new()).fails("57P03");
    assert_eq!(proxy.get("/healthz").status, 200);
    assert_eq!(proxy.post("/api/v1/reload").status, 409);
    sleeping.cancel(proxy.port());
    sleeping.until_ready().fails("57014");
    working.query("SELECT 1");
    working.query("COMMIT");
    working.until_closed().fails("57P01");

    assert!(proxy.exit_status().success());
    assert_eq!(saved_calls(&proxy), 4);
}

#[test]
fn the_delay_serves_on_until_a_second_signal() {
    let mut proxy = start(config().top("drain_delay = '1h'").set("stats", "save = 'saved'"));
    terminate(&proxy, Signal::INT);
    let mut late = Script::connect(proxy.port());
    late.query("BEGIN");
    proxy.signal(Signal::TERM);
    assert!(proxy.exit_status().success());
    assert_eq!(saved_calls(&proxy), 1);
}

#[test]
fn the_timeout_ends_a_transaction_that_never_finishes() {
    let mut proxy = start(config());
    proxy.reload(config().top("drain_delay = '20ms'\ndrain_timeout = '100ms'")).success();
    let mut stuck = Script::connect(proxy.port());
    stuck.query("BEGIN");
    proxy.signal(Signal::TERM);
    stuck.until_closed();
    assert!(proxy.exit_status().success());
    assert!(proxy.log().contains("drain_timeout is over"));
}
