//! Messages that answer no statement, and the transaction state.

use pgtally_testkit::Batch;

use crate::ledger::Ledger;
use crate::rig::everywhere;

const SELECT: &str = "SELECT id FROM items";

#[test]
fn function_calls_are_answered_between_statements() {
    everywhere(|rig| {
        let oid_of = "SELECT 'int4div'::regproc::oid";
        let divide = rig.direct.query(oid_of).value().parse().unwrap();
        let mut client = rig.connect();
        let calls =
            Batch::new().function_call(divide, &["6", "3"]).function_call(divide, &["6", "0"]);
        client.send(calls.query(SELECT));
        assert_eq!(client.until_ready().kinds(), "VZ");
        assert_eq!(client.until_ready().fails("22012").kinds(), "EZ");
        client.until_ready().ok();
        rig.expect(Ledger::new().ran(SELECT, 1, 10));
    });
}

#[test]
fn notices_come_between_rows_and_are_no_errors() {
    everywhere(|rig| {
        rig.direct.query(
            "CREATE FUNCTION noisy() RETURNS int LANGUAGE plpgsql
             AS 'BEGIN RAISE WARNING ''hunter2'' USING ERRCODE = ''22012''; RETURN 1; END'",
        );
        let noisy = "SELECT noisy() FROM items WHERE id <= 2";
        let mut client = rig.connect();
        assert_eq!(client.query(noisy).kinds(), "TNDNDCZ");
        assert_eq!(client.exchange(Batch::new().extended(noisy, &[]).sync()).kinds(), "12NDNDCZ");
        rig.expect(Ledger::new().ran(noisy, 2, 4));
        assert!(!rig.proxy.get("/api/v1/snapshot").success().body.contains("hunter2"));
    });
}

#[test]
fn notifications_come_while_idle_and_with_an_answer() {
    everywhere(|rig| {
        let mut client = rig.connect();
        let channel = format!("news_{}", client.backend_pid());
        let (listen, notify) = (format!("LISTEN {channel}"), format!("NOTIFY {channel}, 'hello'"));
        client.query(&listen);
        rig.direct.query(&notify);
        assert_eq!(client.until(b'A').kinds(), "A");
        assert_eq!(rig.proxy.activity()[0]["state"], "idle");

        let reply = client.exchange(Batch::new().extended(&notify, &[]).sync());
        assert_eq!(reply.kinds(), "12CAZ");
        client.query(SELECT);
        rig.expect(Ledger::new().ran(&listen, 1, 0).ran(&notify, 1, 0).ran(SELECT, 1, 10));
    });
}

#[test]
fn a_parameter_status_renames_the_caller() {
    everywhere(|rig| {
        let mut client = rig.connect_with("application_name", "before");
        client.query(SELECT);
        let set = "SET application_name = 'after'";
        assert_eq!(client.query(set).parameter("application_name").unwrap(), "after");
        client.query(SELECT);
        rig.expect(Ledger::new().ran(set, 1, 0).ran(SELECT, 2, 20));
        let callers = rig.entry(SELECT)["callers"].as_array().unwrap().clone();
        let mut names: Vec<_> =
            callers.iter().map(|caller| caller["application"].as_str()).collect();
        names.sort();
        assert_eq!(names, [Some("after"), Some("before")]);
    });
}

#[test]
fn the_state_follows_ready_for_query_and_a_failed_commit_is_a_rollback() {
    everywhere(|rig| {
        let mut client = rig.connect();
        let state = || rig.proxy.activity()[0]["state"].clone();
        client.query("BEGIN");
        assert_eq!(state(), "idle_in_transaction");
        client.try_query("SELECT 1 / 0").fails("22012");
        client.try_query(SELECT).fails("25P02");
        assert_eq!(state(), "idle_in_transaction_aborted");
        assert_eq!(client.query("COMMIT").tags(), ["ROLLBACK"]);
        assert_eq!(state(), "idle");

        let ledger = Ledger::new().ran("BEGIN", 1, 0).ran("COMMIT", 1, 0);
        rig.expect(ledger.failed("SELECT 1 / 0", "22012").failed(SELECT, "25P02"));
        let ended =
            |outcome| rig.proxy.metric("pgtally_transactions_total", &[("outcome", outcome)]);
        assert_eq!([ended("commit"), ended("rollback")], [Some(0.0), Some(1.0)]);
    });
}
