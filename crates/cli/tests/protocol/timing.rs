//! Which time belongs to which call.
//!
//! A lower bound is a wait that the server was made to take, and an upper bound is what the
//! client's own clock saw, so a slow machine cannot break either.

use std::time::{Duration, Instant};

use pgtally_testkit::{Batch, Script};

use crate::ledger::Ledger;
use crate::rig::{Rig, everywhere, everywhere_with};

const SLEEP: &str = "SELECT pg_sleep(0.05)";
const SELECT: &str = "SELECT id FROM items WHERE id = 1";
const WAIT_MS: f64 = 50.0;

#[test]
fn a_lone_call_has_its_own_time_and_none_of_the_client_s() {
    everywhere(|rig| {
        let mut client = rig.connect();
        let mut seen = timed(&mut client, Batch::new().query(SLEEP));
        stay_quiet(&mut client);
        seen += timed(&mut client, Batch::new().extended(SLEEP, &[]).sync());
        assert_between(rig.figure(SLEEP, "total_ms"), 2.0 * WAIT_MS, seen);
        assert_eq!(rig.entry(SLEEP)["shared_time_calls"], 0);
        assert_eq!(rig.figure(SLEEP, "plan_ms"), 0.0);
        rig.expect(Ledger::new().ran(SLEEP, 2, 2));
    });
}

#[test]
fn completions_that_arrive_together_share_the_interval_equally() {
    everywhere(|rig| {
        let mut client = rig.connect();
        let pipeline = Batch::new().extended(SLEEP, &[]).extended(SELECT, &[]).sync();
        for batch in [Batch::new().query(format!("{SLEEP}; {SELECT}")), pipeline] {
            rig.reset();
            let seen = timed(&mut client, batch);
            let [sleep, select] = [SLEEP, SELECT].map(|sql| rig.figure(sql, "total_ms"));
            assert!((sleep - select).abs() < 0.01, "{sleep} and {select}");
            assert_between(sleep + select, WAIT_MS, seen);
            assert_eq!([SLEEP, SELECT].map(|sql| rig.figure(sql, "shared_time_calls")), [1.0; 2]);
            rig.expect(Ledger::new().ran(SLEEP, 1, 1).ran(SELECT, 1, 1));
        }
    });
}

#[test]
fn begin_savepoint_and_set_take_no_share() {
    everywhere(|rig| {
        let light = ["BEGIN", "SAVEPOINT a", "SET work_mem = '8MB'"];
        let batch = light.iter().fold(Batch::new(), |batch, sql| batch.extended(sql, &[]));
        let seen = timed(&mut rig.connect(), batch.extended(SLEEP, &[]).sync());
        assert_between(rig.figure(SLEEP, "total_ms"), WAIT_MS, seen);
        assert_eq!(light.map(|sql| rig.figure(sql, "total_ms")), [0.0; 3]);
        assert_eq!(rig.entry(SLEEP)["shared_time_calls"], 0);
        rig.expect(
            light.iter().fold(Ledger::new().ran(SLEEP, 1, 1), |all, sql| all.ran(sql, 1, 0)),
        );
    });
}

#[test]
fn a_begin_on_its_own_has_its_time() {
    everywhere(|rig| {
        let seen = timed(&mut rig.connect(), Batch::new().query("BEGIN"));
        assert_between(rig.figure("BEGIN", "total_ms"), 0.001, seen);
    });
}

#[test]
fn a_queued_call_starts_at_the_previous_completion() {
    everywhere(|rig| {
        let mut client = rig.connect();
        let start = Instant::now();
        client.send(Batch::new().query(SLEEP).query(SELECT));
        client.until_ready().ok();
        client.until_ready().ok();
        let seen = milliseconds(start.elapsed());
        assert_between(
            rig.figure(SLEEP, "total_ms") + rig.figure(SELECT, "total_ms"),
            WAIT_MS,
            seen,
        );
    });
}

#[test]
fn a_lock_wait_in_a_parse_of_its_own_goes_to_the_next_call_only() {
    everywhere(|rig| {
        let mut client = rig.connect();
        let mut seen =
            timed_behind_a_lock(rig, &mut client, Batch::new().parse("s", SELECT).sync());
        stay_quiet(&mut client);
        seen += timed(&mut client, Batch::new().prepared("s", &[]).sync());
        assert_between(rig.figure(SELECT, "total_ms"), WAIT_MS, seen);
        seen += timed(&mut client, Batch::new().prepared("s", &[]).sync());
        assert_between(rig.figure(SELECT, "total_ms"), WAIT_MS, seen);
        rig.expect(Ledger::new().ran(SELECT, 2, 2));
    });
}

#[test]
fn a_portal_has_the_time_of_its_batches_without_the_waits_between_them() {
    everywhere(|rig| {
        let mut client = rig.connect();
        let slow_rows = "SELECT pg_sleep(0.05) FROM items";
        client.query("BEGIN");
        let first = Batch::new().parse("", slow_rows).bind("p", "", &[]).execute("p", 1);
        let mut seen = timed(&mut client, first.sync());
        stay_quiet(&mut client);
        seen += timed(&mut client, Batch::new().execute("p", 1).sync());
        assert_between(rig.figure(slow_rows, "total_ms"), 2.0 * WAIT_MS, seen);
        rig.expect(Ledger::new().ran("BEGIN", 1, 0).ran(slow_rows, 1, 2));
    });
}

#[test]
fn the_implicit_commit_s_time_is_the_last_statement_s() {
    everywhere(|rig| {
        rig.direct.query(
            "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql
                 AS 'BEGIN PERFORM pg_sleep(0.05); RETURN NULL; END';
             CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON items
                 INITIALLY DEFERRED FOR EACH ROW EXECUTE PROCEDURE slow()",
        );
        let (mut client, insert) = (rig.connect(), "INSERT INTO items VALUES (11)");
        // The Flush sends the completion ahead of the commit.
        let seen = timed(&mut client, Batch::new().extended(insert, &[]).flush().sync());
        assert_between(rig.figure(insert, "total_ms"), WAIT_MS, seen);
        rig.expect(Ledger::new().ran(insert, 1, 1));
    });
}

#[test]
fn idle_time_in_a_transaction_goes_to_the_statement_before_it() {
    everywhere(|rig| {
        let mut client = rig.connect();
        client.query("BEGIN");
        let start = Instant::now();
        client.query(SELECT);
        stay_quiet(&mut client);
        client.query("COMMIT");
        let seen = milliseconds(start.elapsed());
        stay_quiet(&mut client);
        client.query(SELECT);
        assert_between(rig.figure(SELECT, "idle_in_transaction_ms"), WAIT_MS, seen);
        assert_eq!(rig.figure("COMMIT", "idle_in_transaction_ms"), 0.0);
    });
}

#[test]
fn track_planning_separates_parse_and_bind_unseen_by_the_client() {
    everywhere_with("track_planning = true", |rig| {
        let mut client = rig.connect();
        // The second lock holds the execution back until the proxy has seen the plan's end.
        let gated = "SELECT pg_advisory_xact_lock($1), pg_sleep(0.05) FROM items WHERE id = 1";
        let key = client.backend_pid().to_string();
        rig.direct.query(format!("SELECT pg_advisory_lock({key})"));
        rig.lock_items();
        let start = Instant::now();
        client.send(Batch::new().extended(gated, &[&key]).sync());
        rig.wait_until_blocked(&client);
        stay_quiet(&mut client);
        rig.direct.query("COMMIT");
        assert_eq!(client.until(b'2').kinds(), "12");
        let planned = milliseconds(start.elapsed());
        rig.direct.query("SELECT pg_advisory_unlock_all()");
        assert_eq!(client.until_ready().kinds(), "DCZ");
        let seen = milliseconds(start.elapsed());

        let plan_ms = rig.figure(gated, "plan_ms");
        assert_between(plan_ms, WAIT_MS, planned);
        assert_between(rig.figure(gated, "total_ms"), plan_ms + WAIT_MS, seen);

        client.query(SELECT);
        assert_eq!(rig.figure(SELECT, "plan_ms"), 0.0);
        rig.expect(Ledger::new().ran(gated, 1, 1).ran(SELECT, 1, 1));
    });
}

#[test]
fn track_pipelines_times_each_execute_on_its_own() {
    everywhere_with("track_pipelines = true", |rig| {
        let mut client = rig.connect();
        let quick = "TABLE deferred";
        rig.lock_items();
        let start = Instant::now();
        client.send(Batch::new().extended(quick, &[]).extended(SELECT, &[]).sync());
        // Without the added Flush, the server would keep this back until the lock is free.
        assert_eq!(client.until(b'C').kinds(), "12DC");
        let first_seen = milliseconds(start.elapsed());
        stay_quiet(&mut client);
        rig.direct.query("COMMIT");
        assert_eq!(client.until_ready().kinds(), "12DCZ");

        assert_between(rig.figure(quick, "total_ms"), 0.001, first_seen);
        assert_between(rig.figure(SELECT, "total_ms"), WAIT_MS, milliseconds(start.elapsed()));
        assert_eq!([quick, SELECT].map(|sql| rig.figure(sql, "shared_time_calls")), [0.0; 2]);
        rig.expect(Ledger::new().ran(quick, 1, 1).ran(SELECT, 1, 1));
    });
}

#[test]
fn by_default_the_proxy_adds_no_flush() {
    everywhere(|rig| {
        let batch = Batch::new().extended("TABLE deferred", &[]).extended(SELECT, &[]).sync();
        let mut client = rig.connect();
        timed_behind_a_lock(rig, &mut client, batch);
        assert_eq!(rig.entry(SELECT)["shared_time_calls"], 1);
    });
}

/// The milliseconds that the client saw an exchange take.
fn timed(client: &mut Script, batch: Batch) -> f64 {
    let start = Instant::now();
    client.exchange(batch).ok();
    milliseconds(start.elapsed())
}

/// The same for an exchange that waits for `items`, in silence, at least [`WAIT_MS`].
fn timed_behind_a_lock(rig: &mut Rig, client: &mut Script, batch: Batch) -> f64 {
    rig.lock_items();
    let start = Instant::now();
    client.send(batch);
    rig.wait_until_blocked(client);
    stay_quiet(client);
    rig.direct.query("COMMIT");
    client.until_ready().ok();
    milliseconds(start.elapsed())
}

/// A socket's time-out may end a clock tick early, hence the margin.
fn stay_quiet(client: &mut Script) {
    assert!(client.is_silent_for(Duration::from_millis(WAIT_MS as u64 + 10)));
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

#[track_caller]
fn assert_between(milliseconds: f64, least: f64, most: f64) {
    assert!((least..=most).contains(&milliseconds), "{milliseconds} ms is not {least} to {most}");
}
