//! How long a prepared statement's name means its text.

use pgtally_testkit::{Batch, Reply, Script};

use crate::ledger::Ledger;
use crate::rig::{Rig, everywhere};

const OLD: &str = "SELECT id AS old FROM items WHERE id <= 1";
const NEW: &str = "SELECT id AS new FROM items WHERE id <= 2";
const MISSING: &str = "SELECT id FROM missing";

#[test]
fn a_bind_may_name_a_statement_whose_parse_then_fails() {
    everywhere(|rig| {
        let mut client = rig.connect();
        let first = Batch::new().parse("s", MISSING).prepared("s", &[]).sync();
        client.send(first.parse("s", NEW).prepared("s", &[]).sync());
        client.until_ready().fails("42P01");
        client.until_ready().ok();
        rig.expect(Ledger::new().failed(MISSING, "42P01").ran(NEW, 1, 2));
    });
}

#[test]
fn a_failed_parse_of_a_name_in_use_leaves_the_old_statement() {
    everywhere(|rig| {
        let mut client = prepared(rig, "s");
        client.send(Batch::new().parse("s", NEW).sync().prepared("s", &[]).sync());
        client.until_ready().fails("42P05");
        client.until_ready().ok();
        rig.expect(Ledger::new().failed(NEW, "42P05").ran(OLD, 1, 1));
    });
}

#[test]
fn a_failed_unnamed_parse_destroys_the_old_one() {
    everywhere(|rig| {
        let mut client = prepared(rig, "");
        execute(&mut client, "").ok();
        client.exchange(Batch::new().parse("", MISSING).sync()).fails("42P01");
        assert_is_gone(rig, &mut client, "", 1);
        assert_eq!(rig.entry(MISSING)["calls"], 1);
    });
}

#[test]
fn names_compare_on_63_bytes() {
    everywhere(|rig| {
        let stem = "n".repeat(62);
        let mut client = prepared(rig, &format!("{stem}a_first"));
        client.exchange(Batch::new().parse(&format!("{stem}b"), NEW).sync()).ok();
        execute(&mut client, &format!("{stem}a_second")).ok();
        execute(&mut client, &format!("{stem}b_third")).ok();
        rig.expect(Ledger::new().ran(OLD, 1, 1).ran(NEW, 1, 2));
    });
}

#[test]
fn discarded_parses_and_closes_never_happened() {
    everywhere(|rig| {
        let mut client = prepared(rig, "s");
        client.exchange(Batch::new().parse("", OLD).sync()).ok();
        let discarded = Batch::new().parse("bad", MISSING).close_statement("s").parse("s", NEW);
        client.send(discarded.parse("", NEW).sync().prepared("s", &[]).prepared("", &[]).sync());
        client.until_ready().fails("42P01");
        client.until_ready().ok();
        rig.expect(Ledger::new().failed(MISSING, "42P01").ran(OLD, 2, 2));
    });
}

#[test]
fn the_unnamed_statement_lasts_until_its_next_parse() {
    everywhere(|rig| {
        let mut client = prepared(rig, "");
        client.exchange(Batch::new().parse("other", NEW).prepared("", &[]).sync()).ok();
        client.exchange(Batch::new().prepared("", &[]).extended(NEW, &[]).sync()).ok();
        execute(&mut client, "").ok();
        rig.expect(Ledger::new().ran(OLD, 2, 2).ran(NEW, 2, 4));
    });
}

#[test]
fn any_query_destroys_the_unnamed_statement() {
    everywhere(|rig| {
        let mut client = prepared(rig, "");
        execute(&mut client, "").ok();
        client.query("");
        assert_is_gone(rig, &mut client, "", 1);
    });
}

#[test]
fn a_named_statement_lasts_until_it_is_closed_deallocated_or_discarded() {
    everywhere(|rig| {
        let mut client = rig.connect();
        let endings = [
            Batch::new().close_statement("s").sync(),
            Batch::new().query("DEALLOCATE s"),
            Batch::new().query(r#"deallocate prepare "s""#),
            Batch::new().query("DEALLOCATE ALL"),
            Batch::new().query("DISCARD ALL"),
            Batch::new().extended("DEALLOCATE S", &[]).sync(),
        ];
        for (earlier, ending) in (0..).zip(endings) {
            client.exchange(Batch::new().parse("s", OLD).sync()).ok();
            client.query("BEGIN; DISCARD PLANS; ROLLBACK");
            execute(&mut client, "s").ok();
            client.exchange(ending).ok();
            assert_is_gone(rig, &mut client, "s", earlier + 1);
        }
    });
}

#[test]
fn a_deallocate_that_never_ran_leaves_the_statement() {
    everywhere(|rig| {
        let mut client = prepared(rig, "s");
        client.try_query(format!("{MISSING}; DEALLOCATE s")).fails("42P01");
        execute(&mut client, "s").ok();
        rig.expect(Ledger::new().failed(MISSING, "42P01").ran(OLD, 1, 1));
    });
}

#[test]
fn parse_and_sql_prepare_share_one_namespace() {
    everywhere(|rig| {
        let mut client = prepared(rig, "by_parse");
        let prepare = format!("PREPARE By_Sql AS {NEW}");
        client.query(&prepare);
        execute(&mut client, "by_sql").ok();
        client.query("EXECUTE by_parse");
        client.try_query(format!("PREPARE by_parse AS {NEW}")).fails("42P05");
        client.query("EXECUTE by_parse");
        let ledger = Ledger::new().ran(&prepare, 1, 0).failed(&prepare, "42P05");
        rig.expect(ledger.ran(NEW, 1, 2).ran(OLD, 2, 2));
    });
}

#[test]
fn sql_execute_counts_for_the_prepared_text() {
    everywhere(|rig| {
        let mut client = rig.connect();
        let update = "UPDATE items SET id = id / $2 WHERE id <= $1";
        let prepare = format!("PREPARE \"Up\" (int, int) AS {update}");
        client.query(format!("{prepare}; EXECUTE \"Up\"(2, 1)"));
        client.exchange(Batch::new().extended("EXECUTE \"Up\"(3, 1)", &[]).sync()).ok();
        client.try_query("EXECUTE \"Up\"(3, 0)").fails("22012");
        client.try_query("EXECUTE up(3, 1)").fails("26000");
        let ledger = Ledger::new().ran(&prepare, 1, 0).ran(update, 2, 5).failed(update, "22012");
        rig.expect(ledger.failed("EXECUTE up(3, 1)", "26000"));
    });
}

#[test]
fn each_connection_has_its_own_names() {
    everywhere(|rig| {
        let (mut first, mut second) = (prepared(rig, "s"), rig.connect());
        second.exchange(Batch::new().parse("s", NEW).prepared("s", &[]).sync()).ok();
        execute(&mut first, "s").ok();
        rig.expect(Ledger::new().ran(OLD, 1, 1).ran(NEW, 1, 2));
    });
}

/// A connection on which `name` means [`OLD`].
fn prepared(rig: &Rig, name: &str) -> Script {
    let mut client = rig.connect();
    client.exchange(Batch::new().parse(name, OLD).sync()).ok();
    client
}

fn execute(client: &mut Script, name: &str) -> Reply {
    client.exchange(Batch::new().prepared(name, &[]).sync())
}

/// The server no longer knows `name`. That error is counted, but not for the text it once meant.
#[track_caller]
fn assert_is_gone(rig: &Rig, client: &mut Script, name: &str, old_calls: u64) {
    let total = || rig.proxy.metric("pgtally_statements_total", &[]).unwrap();
    let before = total();
    execute(client, name).fails("26000");
    assert_eq!(total(), before + 1.0);
    let old = rig.entry(OLD);
    assert_eq!((&old["calls"], &old["errors"]), (&old_calls.into(), &0.into()));
    rig.proxy.assert_all_observed();
}
