//! The extended query protocol: what is a call, and errors in pipelines.

use pgtally_testkit::Batch;

use crate::ledger::Ledger;
use crate::rig::{everywhere, everywhere_with};

const SELECT: &str = "SELECT id FROM items WHERE id <= $1";
const UPDATE: &str = "UPDATE items SET id = id WHERE id <= $1";
const DIVIDE: &str = "SELECT id / $1 FROM items";
const MISSING: &str = "SELECT id FROM missing";

#[test]
fn only_execute_is_a_call() {
    everywhere(|rig| {
        let mut client = rig.connect();
        let prepare = Batch::new().parse("s", SELECT).describe_statement("s");
        let bind = prepare.bind("p", "s", &["3"]).describe_portal("p").close_portal("p");
        assert_eq!(client.exchange(bind.sync()).kinds(), "1tT2T3Z");
        assert_eq!(client.exchange(Batch::new().sync()).kinds(), "Z");
        rig.expect(Ledger::new());

        client.exchange(Batch::new().prepared("s", &["3"]).prepared("s", &["4"]).sync()).ok();
        rig.expect(Ledger::new().ran(SELECT, 2, 7));
    });
}

#[test]
fn a_failed_parse_is_one_call_with_one_error() {
    everywhere(|rig| {
        let reply = rig.connect().exchange(Batch::new().extended(MISSING, &[]).sync());
        assert_eq!(reply.fails("42P01").kinds(), "EZ");
        rig.expect(Ledger::new().failed(MISSING, "42P01"));
    });
}

#[test]
fn a_failed_bind_is_one_call_with_one_error() {
    everywhere(|rig| {
        let reply = rig.connect().exchange(Batch::new().extended(SELECT, &["hunter2"]).sync());
        assert_eq!(reply.fails("22P02").kinds(), "1EZ");
        rig.expect(Ledger::new().failed(SELECT, "22P02"));
        assert!(!rig.proxy.get("/api/v1/snapshot").success().body.contains("hunter2"));
    });
}

#[test]
fn a_failed_describe_is_one_call_with_one_error() {
    everywhere(|rig| {
        let mut client = rig.connect();
        client.exchange(Batch::new().parse("s", SELECT).sync()).ok();
        rig.direct.query("DROP TABLE items");
        let describe = Batch::new().describe_statement("s").prepared("s", &["1"]);
        client.exchange(describe.sync()).fails("42P01");
        rig.expect(Ledger::new().failed(SELECT, "42P01"));
    });
}

#[test]
fn an_empty_statement_is_no_call() {
    everywhere(|rig| {
        let batch =
            Batch::new().extended("", &[]).extended("-- ping", &[]).extended(UPDATE, &["2"]);
        assert_eq!(rig.connect().exchange(batch.sync()).kinds(), "12I12I12CZ");
        rig.expect(Ledger::new().ran(UPDATE, 1, 2));
    });
}

#[test]
fn after_an_error_nothing_up_to_the_sync_is_a_call() {
    for stats in ["", "track_planning = true\ntrack_pipelines = true"] {
        everywhere_with(stats, |rig| {
            let mut client = rig.connect();
            let failing = Batch::new().extended(UPDATE, &["2"]).extended(DIVIDE, &["0"]);
            let discarded = failing.extended(SELECT, &["9"]).flush().query("TABLE items").sync();
            client.send(discarded.extended(SELECT, &["4"]).sync());
            assert_eq!(client.until_ready().fails("22012").kinds(), "12C12EZ");
            assert_eq!(client.until_ready().kinds(), "12DDDDCZ");
            rig.expect(Ledger::new().ran(UPDATE, 1, 2).failed(DIVIDE, "22012").ran(SELECT, 1, 4));
        });
    }
}

#[test]
fn messages_sent_after_the_error_arrived_are_discarded_too() {
    everywhere(|rig| {
        let mut client = rig.connect();
        client.send(Batch::new().extended(DIVIDE, &["0"]).flush());
        client.until(b'E');
        assert_eq!(client.exchange(Batch::new().extended(SELECT, &["9"]).sync()).kinds(), "Z");
        client.exchange(Batch::new().extended(SELECT, &["4"]).sync()).ok();
        rig.expect(Ledger::new().failed(DIVIDE, "22012").ran(SELECT, 1, 4));
    });
}

#[test]
fn an_error_at_sync_belongs_to_the_last_statement() {
    everywhere(|rig| {
        let insert = "INSERT INTO deferred VALUES ($1)";
        let batch = Batch::new().extended(insert, &["1"]).extended(UPDATE, &["0"]);
        assert_eq!(rig.connect().exchange(batch.sync()).fails("23505").kinds(), "12C12CEZ");
        rig.expect(Ledger::new().ran(insert, 1, 1).failed(UPDATE, "23505"));
    });
}

#[test]
fn an_error_at_a_sync_of_its_own_still_belongs_to_the_last_statement() {
    everywhere(|rig| {
        let mut client = rig.connect();
        let insert = "INSERT INTO deferred VALUES ($1)";
        client.send(Batch::new().extended(insert, &["1"]).close_portal("").flush());
        assert_eq!(client.until(b'3').kinds(), "12C3");
        assert_eq!(client.exchange(Batch::new().sync()).fails("23505").kinds(), "EZ");
        // The tag's count stands, as it does for any statement that is rolled back later.
        rig.expect(Ledger::new().failed(insert, "23505").ran(insert, 0, 1));
    });
}

#[test]
fn a_query_may_follow_an_execute_without_a_sync() {
    everywhere(|rig| {
        let batch = Batch::new().extended(UPDATE, &["2"]).query("TABLE deferred");
        assert_eq!(rig.connect().exchange(batch).kinds(), "12CTDCZ");
        rig.expect(Ledger::new().ran(UPDATE, 1, 2).ran("TABLE deferred", 1, 1));
    });
}

#[test]
fn a_deep_pipeline_with_errors_in_it_is_counted_exactly() {
    everywhere(|rig| {
        let mut client = rig.connect();
        let mut batch = Batch::new().parse("select", SELECT).parse("divide", DIVIDE);
        let mut ledger = Ledger::new();
        for round in 0..100 {
            batch = batch.prepared("select", &["1"]);
            ledger = ledger.ran(SELECT, 1, 1);
            if round % 10 == 0 {
                batch = batch.prepared("divide", &["0"]);
                ledger = ledger.failed(DIVIDE, "22012");
            } else {
                ledger = ledger.ran(SELECT, 1, 2);
            }
            batch = batch.prepared("select", &["2"]).sync();
        }
        client.send(batch);
        let failures = (0..100).filter(|_| client.until_ready().error().is_some()).count();
        assert_eq!(failures, 10);
        rig.expect(ledger);
    });
}

#[test]
fn messages_may_arrive_a_byte_at_a_time() {
    everywhere_with("track_planning = true\ntrack_pipelines = true", |rig| {
        let mut client = rig.connect();
        let batch = Batch::new().extended(SELECT, &["1"]).extended(UPDATE, &["2"]).sync();
        batch.as_ref().iter().for_each(|byte| client.send([*byte]));
        assert_eq!(client.until_ready().kinds(), "12DC12CZ");
        rig.expect(Ledger::new().ran(SELECT, 1, 1).ran(UPDATE, 1, 2));
    });
}

#[test]
fn large_parameters_and_rows_pass_between_calls() {
    everywhere(|rig| {
        let (echo, value) = ("SELECT $1::text", "Z".repeat(300_000));
        let batch = Batch::new().extended(echo, &[&value]).extended(UPDATE, &["2"]);
        assert!(rig.connect().exchange(batch.sync()).ok().value() == value);
        rig.expect(Ledger::new().ran(echo, 1, 1).ran(UPDATE, 1, 2));
        for direction in ["bytes_in", "bytes_out"] {
            assert!((300_000.0..300_200.0).contains(&rig.figure(echo, direction)), "{direction}");
            assert!(rig.figure(UPDATE, direction) < 200.0, "{direction}");
        }
    });
}
