//! COPY in both directions, and replication.

use pgtally_testkit::{Batch, Script, eventually};

use crate::ledger::Ledger;
use crate::rig::{Rig, everywhere, everywhere_with};

const COPY_IN: &str = "COPY items FROM STDIN";
const NEXT: &str = "TABLE deferred";

#[test]
fn copy_out_counts_its_rows_and_bytes() {
    everywhere(|rig| {
        let copy = "COPY (SELECT repeat('x', 99) FROM generate_series(1, 2000)) TO STDOUT";
        let mut client = rig.connect();
        assert_eq!(client.query(format!("{copy}; {NEXT}")).tags(), ["COPY 2000", "SELECT 1"]);
        client.exchange(Batch::new().extended(copy, &[]).sync()).ok();
        rig.expect(Ledger::new().ran(copy, 2, 4000).ran(NEXT, 1, 1));
        assert!(rig.figure(copy, "bytes_out") >= 400_000.0);
    });
}

#[test]
fn copy_in_within_a_query_counts_its_rows_and_bytes() {
    everywhere(|rig| {
        let mut client = rig.connect();
        client.send(Batch::new().query(format!("{COPY_IN}; {NEXT}; {COPY_IN}")));
        client.until(b'G');
        client.send(Batch::new().copy_data("11\n".repeat(2000)).copy_done());
        client.until(b'G');
        assert_eq!(client.exchange(Batch::new().copy_data("12\n").copy_done()).tags(), ["COPY 1"]);
        rig.expect(Ledger::new().ran(COPY_IN, 2, 2001).ran(NEXT, 1, 1));
        assert!(rig.figure(COPY_IN, "bytes_in") >= 6003.0);
    });
}

#[test]
fn syncs_and_flushes_during_copy_in_get_no_answer() {
    for stats in ["", "track_planning = true\ntrack_pipelines = true"] {
        everywhere_with(stats, |rig| {
            let mut client = copying(rig);
            let data = Batch::new().copy_data("11\n").sync().flush().copy_data("12\n").sync();
            assert_eq!(client.exchange(data.copy_done().sync()).kinds(), "CZ");
            assert_goes_on(rig, &mut client, Ledger::new().ran(COPY_IN, 1, 2));
        });
    }
}

#[test]
fn a_whole_copy_in_may_be_sent_at_once() {
    everywhere(|rig| {
        let mut client = rig.connect();
        let extended =
            Batch::new().extended(COPY_IN, &[]).sync().copy_data("11\n").copy_done().sync();
        client.send(extended.query(COPY_IN).copy_data("12\n13\n").copy_done());
        assert_eq!(client.until_ready().kinds(), "12GCZ");
        assert_eq!(client.until_ready().kinds(), "GCZ");
        assert_goes_on(rig, &mut client, Ledger::new().ran(COPY_IN, 2, 3));
    });
}

#[test]
fn copy_fail_is_an_error_whose_reason_stays_private() {
    everywhere(|rig| {
        let mut client = copying(rig);
        client.exchange(Batch::new().copy_data("11\n").copy_fail("hunter2").sync()).fails("57014");
        assert_goes_on(rig, &mut client, Ledger::new().failed(COPY_IN, "57014"));
        assert!(!rig.proxy.get("/api/v1/snapshot").success().body.contains("hunter2"));
    });
}

#[test]
fn after_a_bad_row_the_first_sync_is_never_answered() {
    everywhere(|rig| {
        let mut client = copying(rig);
        client.send(Batch::new().copy_data("eleven\n"));
        client.until(b'E').fails("22P02");
        let rest = Batch::new().copy_data("12\n").copy_done().sync();
        assert_eq!(client.exchange(rest).kinds(), "Z");
        assert_goes_on(rig, &mut client, Ledger::new().failed(COPY_IN, "22P02"));
    });
}

#[test]
fn after_a_bad_row_in_a_query_the_rest_of_the_data_is_dropped() {
    everywhere(|rig| {
        let mut client = rig.connect();
        client.exchange(Batch::new().query(COPY_IN).copy_data("eleven\n")).fails("22P02");
        client.send(Batch::new().copy_data("12\n").copy_done());
        assert_goes_on(rig, &mut client, Ledger::new().failed(COPY_IN, "22P02"));
    });
}

#[test]
fn a_copy_that_fails_before_reading_has_both_syncs_answered() {
    everywhere(|rig| {
        rig.direct.query(
            "CREATE VIEW item_view AS TABLE items;
             CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END';
             CREATE TRIGGER refuse BEFORE INSERT ON deferred EXECUTE PROCEDURE refuse()",
        );
        let failures = [
            ("COPY item_view FROM STDIN", "42809"),
            ("COPY deferred FROM STDIN", "P0001"),
            ("COPY items FROM STDIN (FREEZE)", "55000"),
            ("COPY missing FROM STDIN", "42P01"),
        ];
        let mut client = rig.connect();
        for (copy, sqlstate) in failures {
            rig.reset();
            client.exchange(Batch::new().extended(copy, &[]).sync()).fails(sqlstate);
            let rest = Batch::new().copy_data("11\n").copy_done().sync();
            assert_eq!(client.exchange(rest).kinds(), "Z");
            assert_goes_on(rig, &mut client, Ledger::new().failed(copy, sqlstate));
        }
    });
}

#[test]
fn a_pipeline_stays_paired_whichever_way_its_copy_fails() {
    everywhere(|rig| {
        rig.direct.query("CREATE VIEW item_view AS TABLE items");
        for (copy, sqlstate, answers) in [
            (COPY_IN, "22P02", "12GEZ12DCZ"),
            ("COPY item_view FROM STDIN", "42809", "12GEZZ12DCZ"),
        ] {
            rig.reset();
            let mut client = rig.connect();
            let failing = Batch::new().extended(copy, &[]).sync().copy_data("eleven\n").copy_done();
            client.send(failing.sync().extended(NEXT, &[]).sync());
            assert_eq!(client.until(b'C').kinds() + &client.until_ready().kinds(), answers);
            assert_goes_on(rig, &mut client, Ledger::new().failed(copy, sqlstate).ran(NEXT, 1, 1));
        }
    });
}

#[test]
fn replication_is_relayed_and_only_its_bytes_are_counted() {
    everywhere(|rig| {
        let mut standby = rig.connect_with("replication", "true");
        let position = standby.query("IDENTIFY_SYSTEM").rows()[0][2].clone();
        standby.send(Batch::new().query(format!("START_REPLICATION {position}")));
        standby.until(b'W');
        rig.direct.query("INSERT INTO items SELECT generate_series(1, 1000)");
        let mut streamed = 0;
        while streamed < 20_000 {
            streamed += standby.read_message().unwrap().body.len();
        }
        standby.exchange(Batch::new().copy_done()).ok();

        let relayed = || rig.proxy.metric("pgtally_bytes_total", &[]).unwrap();
        eventually("the stream's bytes are counted", || relayed() > streamed as f64);
        rig.expect(Ledger::new().ran("IDENTIFY_SYSTEM", 1, 1));
    });
}

/// A connection whose server waits for rows, after an Execute and a Sync as drivers send them.
fn copying(rig: &Rig) -> Script {
    let mut client = rig.connect();
    client.send(Batch::new().extended(COPY_IN, &[]).sync());
    assert_eq!(client.until(b'G').kinds(), "12G");
    client
}

/// Later statements in both protocols are paired with their own answers, and then nothing is open.
#[track_caller]
fn assert_goes_on(rig: &Rig, client: &mut Script, so_far: Ledger) {
    let later = "SELECT 1 FROM deferred, generate_series(1, 3)";
    assert_eq!(client.exchange(Batch::new().extended(later, &[]).sync()).kinds(), "12DDDCZ");
    assert_eq!(client.query(later).kinds(), "TDDDCZ");
    rig.expect(so_far.ran(later, 2, 6));
    let connections = rig.proxy.activity();
    let connection = connections.iter().find(|entry| entry["pid"] == client.backend_pid());
    assert_eq!(connection.unwrap()["state"], "idle");
}
