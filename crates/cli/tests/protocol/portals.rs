//! Portals that are read in batches, and cursors.

use pgtally_testkit::{Batch, Reply, Script};

use crate::ledger::Ledger;
use crate::rig::{Rig, everywhere, on_newest};

const SELECT: &str = "SELECT id FROM items";
const OTHER: &str = "SELECT -id FROM items";

#[test]
fn all_executes_of_a_portal_are_one_call_from_the_first_suspension() {
    everywhere(|rig| {
        let mut client = suspended(rig, "p");
        rig.expect(Ledger::new().ran("BEGIN", 1, 0).ran(SELECT, 1, 4));
        assert_eq!(fetch(&mut client, "p", 4).kinds(), "DDDDsZ");
        assert_eq!(fetch(&mut client, "p", 4).tags(), ["SELECT 2"]);
        rig.expect(Ledger::new().ran("BEGIN", 1, 0).ran(SELECT, 1, 10));

        assert_eq!(fetch(&mut client, "p", 4).tags(), ["SELECT 0"]);
        rig.expect(Ledger::new().ran("BEGIN", 1, 0).ran(SELECT, 1, 10));
    });
}

#[test]
fn batches_in_one_pipeline_are_one_call() {
    everywhere(|rig| {
        let batch = Batch::new().parse("", SELECT).bind("", "", &[]);
        let reply =
            rig.connect().exchange(batch.execute("", 5).execute("", 5).execute("", 5).sync());
        assert_eq!(reply.kinds(), "12DDDDDsDDDDDsCZ");
        rig.expect(Ledger::new().ran(SELECT, 1, 10));
    });
}

#[test]
fn a_portal_that_never_gets_a_tag_counts_the_rows_sent() {
    everywhere(|rig| {
        let mut client = rig.connect();
        client.exchange(Batch::new().parse("s", SELECT).sync()).ok();
        for _ in 0..3 {
            let first_row = Batch::new().bind("", "s", &[]).execute("", 1).sync();
            assert_eq!(client.exchange(first_row).kinds(), "2DsZ");
        }
        rig.expect(Ledger::new().ran(SELECT, 3, 3));
    });
}

#[test]
fn a_write_that_returns_its_rows_in_batches_counts_each_once() {
    everywhere(|rig| {
        let update = "UPDATE items SET id = id RETURNING id";
        let batch = Batch::new().parse("", update).bind("", "", &[]).execute("", 4).execute("", 0);
        assert_eq!(rig.connect().exchange(batch.sync()).ok().rows().len(), 10);
        rig.expect(Ledger::new().ran(update, 1, 10));
    });
}

#[test]
fn an_error_in_a_later_batch_is_the_same_call_s() {
    everywhere(|rig| {
        let late = "SELECT 1 / (4 - id) FROM items";
        let batch = Batch::new().parse("", late).bind("", "", &[]).execute("", 2).execute("", 2);
        assert_eq!(rig.connect().exchange(batch.sync()).fails("22012").kinds(), "12DDsDEZ");
        rig.expect(Ledger::new().failed(late, "22012").ran(late, 0, 3));
    });
}

#[test]
fn portals_interleave_and_outlive_their_statement_s_name() {
    everywhere(|rig| {
        let mut client = suspended(rig, "p");
        let other = Batch::new().parse("", OTHER).bind("q", "", &[]).execute("q", 1);
        client.exchange(other.execute("p", 2).execute("q", 2).execute("p", 1).sync()).ok();
        rig.expect(Ledger::new().ran("BEGIN", 1, 0).ran(SELECT, 1, 7).ran(OTHER, 1, 3));
    });
}

#[test]
fn bind_replaces_the_unnamed_portal() {
    everywhere(|rig| {
        let mut client = suspended(rig, "");
        client.exchange(Batch::new().bind("", "", &[]).execute("", 1).sync()).ok();
        rig.expect(Ledger::new().ran("BEGIN", 1, 0).ran(SELECT, 2, 5));
    });
}

#[test]
fn bind_does_not_replace_a_named_portal() {
    everywhere(|rig| {
        let mut client = suspended(rig, "p");
        client.query("SAVEPOINT a");
        client.exchange(Batch::new().parse("", OTHER).bind("p", "", &[]).sync()).fails("42P03");
        client.query("ROLLBACK TO a");
        assert_eq!(fetch(&mut client, "p", 1).value(), "5");
        let ledger = Ledger::new().ran("BEGIN", 1, 0).ran("SAVEPOINT a", 1, 0);
        rig.expect(ledger.ran("ROLLBACK TO a", 1, 0).failed(OTHER, "42P03").ran(SELECT, 1, 5));
    });
}

#[test]
fn a_query_destroys_the_unnamed_portal_only() {
    everywhere(|rig| {
        let mut client = suspended(rig, "");
        client.exchange(Batch::new().parse("", OTHER).bind("q", "", &[]).sync()).ok();
        client.query("TABLE deferred");
        fetch(&mut client, "q", 2).ok();
        assert_eq!(rig.entry(OTHER)["rows"], 2);
        assert_is_gone(rig, &mut client, "");
    });
}

#[test]
fn a_portal_ends_with_its_transaction_or_a_close() {
    everywhere(|rig| {
        let endings = ["COMMIT", "ROLLBACK; BEGIN", "CLOSE p", "CLOSE ALL"]
            .map(|sql| Batch::new().query(sql));
        for ending in endings.into_iter().chain([Batch::new().close_portal("p").sync()]) {
            rig.reset();
            let mut client = suspended(rig, "p");
            client.exchange(ending).ok();
            assert_is_gone(rig, &mut client, "p");
        }
    });
}

#[test]
fn commit_and_chain_ends_portals_though_the_state_stays() {
    on_newest(|rig| {
        let mut client = suspended(rig, "p");
        assert_eq!(client.query("COMMIT AND CHAIN").state(), Some('T'));
        assert_is_gone(rig, &mut client, "p");
    });
}

#[test]
fn fetch_counts_for_the_cursor_s_query() {
    everywhere(|rig| {
        let mut client = rig.connect();
        let declare = format!("DECLARE Items_Cursor CURSOR FOR {SELECT}");
        client.query(format!("BEGIN; {declare}; FETCH 3 FROM items_cursor"));
        client.exchange(Batch::new().extended("FETCH ALL IN \"items_cursor\"", &[]).sync()).ok();
        client.query("COMMIT");
        client.try_query("FETCH 3 FROM items_cursor").fails("34000");
        let ledger = Ledger::new().ran("BEGIN", 1, 0).ran(&declare, 1, 0).ran("COMMIT", 1, 0);
        rig.expect(ledger.ran(SELECT, 2, 10).failed("FETCH 3 FROM items_cursor", "34000"));
    });
}

#[test]
fn a_held_cursor_outlives_its_transaction() {
    everywhere(|rig| {
        let mut client = rig.connect();
        let declare = format!("DECLARE c CURSOR WITH HOLD FOR {SELECT}");
        client.query(&declare);
        client.query("FETCH 3 FROM c");
        client.query("CLOSE c");
        client.try_query("FETCH 3 FROM c").fails("34000");
        let ledger = Ledger::new().ran(&declare, 1, 0).ran(SELECT, 1, 3).ran("CLOSE c", 1, 0);
        rig.expect(ledger.failed("FETCH 3 FROM c", "34000"));
    });
}

#[test]
fn fetch_from_a_cursor_that_a_function_opened_counts_for_itself() {
    everywhere(|rig| {
        let open = "DO $$ DECLARE c refcursor := 'c'; BEGIN OPEN c FOR SELECT * FROM items; END $$";
        rig.connect().query(format!("BEGIN; {open}; FETCH 3 FROM c"));
        rig.expect(Ledger::new().ran("BEGIN", 1, 0).ran(open, 1, 0).ran("FETCH 3 FROM c", 1, 3));
    });
}

/// A connection in a transaction, whose `portal` has sent 4 of the 10 rows of [`SELECT`].
fn suspended(rig: &Rig, portal: &str) -> Script {
    let mut client = rig.connect();
    client.query("BEGIN");
    let batch = Batch::new().parse("", SELECT).bind(portal, "", &[]).execute(portal, 4);
    assert_eq!(client.exchange(batch.sync()).kinds(), "12DDDDsZ");
    client
}

fn fetch(client: &mut Script, portal: &str, rows: u32) -> Reply {
    client.exchange(Batch::new().execute(portal, rows).sync())
}

/// The server no longer knows `portal`, and that error is not its former statement's.
#[track_caller]
fn assert_is_gone(rig: &Rig, client: &mut Script, portal: &str) {
    fetch(client, portal, 1).fails("34000");
    let counts = ["calls", "rows", "errors"].map(|field| rig.figure(SELECT, field));
    assert_eq!(counts, [1.0, 4.0, 0.0]);
    rig.proxy.assert_all_observed();
}
