//! Seeded conversations that no driver would hold. The answers are the oracle: each row names the
//! statement that made it, and each ErrorResponse is one error.

use std::collections::BTreeMap;

use pgtally_testkit::{Batch, Reply, Script};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::ledger::fingerprint;
use crate::rig::{Rig, everywhere_with};

/// Each returns its own index in every row. The last fails at its third row.
const SELECTS: [&str; 3] = [
    "SELECT 0 AS first FROM items WHERE id <= 3",
    "SELECT 1 AS second FROM items WHERE id <= 5",
    "SELECT 2 AS third, 1 / (3 - id) FROM items",
];
const NAMES: [&str; 3] = ["", "a", "b"];

#[test]
fn rows_and_errors_add_up_and_the_answers_are_those_of_a_direct_connection() {
    let seeds = std::env::var("PGTALLY_TEST_SEEDS").map_or(15, |count| count.parse().unwrap());
    for stats in ["", "track_planning = true\ntrack_pipelines = true"] {
        everywhere_with(stats, |rig| (0..seeds).for_each(|seed| check(rig, seed)));
    }
}

fn check(rig: &Rig, seed: u64) {
    let mut random = StdRng::seed_from_u64(seed);
    let conversation = (0..60).fold(Batch::new(), |batch, _| step(batch, &mut random));
    let conversation = conversation.sync().terminate();
    rig.proxy.reset();
    let reply = play(rig.connect(), &conversation, &mut random);
    let direct = play(rig.connect_directly(), &conversation, &mut random);
    let context = format!("seed {seed}: {conversation:?} was answered by {}", reply.kinds());
    assert!(reply == direct, "{context}, and directly by {}", direct.kinds());
    rig.wait_for_no_connection();

    let entries = rig.proxy.statements();
    let rows = reply.rows();
    for (index, select) in SELECTS.iter().enumerate() {
        let sent = rows.iter().filter(|row| row[0] == index.to_string()).count() as u64;
        let entry = entries.iter().find(|entry| entry["fingerprint"] == fingerprint(select));
        let counted = entry.map_or(0, |entry| entry["rows"].as_u64().unwrap());
        assert_eq!(counted, sent, "rows of {select}, {context}");
    }

    let (mut sent, mut counted) = (BTreeMap::new(), BTreeMap::new());
    for error in reply.of_kind(b'E') {
        *sent.entry(error.field(b'C').unwrap()).or_insert(0) += 1;
    }
    for errors in entries.iter().map(|entry| entry["errors_by_sqlstate"].as_object().unwrap()) {
        for (sqlstate, count) in errors {
            *counted.entry(sqlstate.clone()).or_insert(0) += count.as_u64().unwrap();
        }
    }
    assert_eq!(counted, sent, "errors, {context}");
    let unobserved = rig.proxy.metric("pgtally_unobserved_connections_total", &[]);
    assert_eq!(unobserved, Some(0.0), "{context}");
}

/// Sends the conversation in pieces that are cut anywhere.
fn play(mut client: Script, conversation: &Batch, random: &mut StdRng) -> Reply {
    conversation
        .as_ref()
        .chunks(random.random_range(20..2000))
        .for_each(|piece| client.send(piece));
    client.until_closed()
}

fn step(batch: Batch, random: &mut StdRng) -> Batch {
    let (statement, portal) = (pick(&NAMES, random), pick(&NAMES, random));
    let limit = random.random_range(0..3);
    match random.random_range(0..20) {
        0..=1 => batch.parse(statement, sql(random)),
        2..=3 => batch.parse(statement, pick(&SELECTS, random)).bind(portal, statement, &[]),
        4 => batch.bind(portal, statement, &[]).execute(portal, limit),
        5 => batch.execute(portal, limit),
        6..=7 => batch.parse("", sql(random)).bind(portal, "", &[]).execute(portal, limit),
        8 => batch.describe_statement(statement).describe_portal(portal),
        9 => batch.close_statement(statement).close_portal(portal),
        10 => batch.flush(),
        11 => copy_in(batch, random),
        12..=14 => batch.query((0..=limit).map(|_| sql(random) + ";").collect::<String>()),
        _ => batch.sync(),
    }
}

fn sql(random: &mut StdRng) -> String {
    let (name, select) = (pick(&NAMES[1..], random), pick(&SELECTS, random));
    match random.random_range(0..20) {
        0..=1 => format!("PREPARE {name} AS {select}"),
        2..=3 => format!("EXECUTE {name}"),
        4 => format!("DEALLOCATE {name}"),
        5 => format!(
            "DECLARE {name} CURSOR {} HOLD FOR {select}",
            pick(&["WITH", "WITHOUT"], random)
        ),
        6..=7 => format!("FETCH 2 FROM {name}"),
        8 => format!("CLOSE {name}"),
        9..=13 => {
            pick(&["BEGIN", "BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT s", "ROLLBACK TO s"], random)
                .into()
        }
        14..=15 => pick(
            &["", "SELECT FROM FROM", "DISCARD ALL", "INSERT INTO deferred VALUES (1)"],
            random,
        )
        .into(),
        _ => select.into(),
    }
}

/// No row is ever copied, so the tables stay as they are.
fn copy_in(batch: Batch, random: &mut StdRng) -> Batch {
    let copy = pick(&["COPY items FROM STDIN", "COPY items FROM STDIN (FREEZE)"], random);
    let batch = if random.random() { batch.query(copy) } else { batch.extended(copy, &[]).sync() };
    let batch = batch.copy_data(pick(&["", "not a number\n"], random));
    if random.random() { batch.copy_done().sync() } else { batch.copy_fail("no").sync() }
}

fn pick(choices: &[&'static str], random: &mut StdRng) -> &'static str {
    choices.choose(random).unwrap()
}
