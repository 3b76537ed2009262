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
    let seeds = std::env::var("PGTALLY_TEST_SEEDS").map_or(8, |count| count.parse().unwrap());
    for stats in ["", "track_planning = true\ntrack_pipelines = true"] {
        everywhere_with(stats, |rig| {
            (0..seeds).for_each(|seed| check(rig, seed));
            rig.proxy.assert_all_observed();
        });
    }
}

fn check(rig: &Rig, seed: u64) {
    let mut random = StdRng::seed_from_u64(seed);
    let mut steps: Vec<_> = (0..60).map(|_| step(Batch::new(), &mut random)).collect();
    let piece = random.random_range(20..2000);
    let Some(mut fault) = find_fault(rig, &steps, piece) else { return };
    for index in (0..steps.len()).rev() {
        let without = [&steps[..index], &steps[index + 1..]].concat();
        if let Some(still) = find_fault(rig, &without, piece) {
            (steps, fault) = (without, still);
        }
    }
    panic!("seed {seed}, shortened to {steps:#?}: {fault}");
}

/// Sends the steps in writes of `piece` bytes, through the proxy and past it.
fn find_fault(rig: &Rig, steps: &[Batch], piece: usize) -> Option<String> {
    let conversation = steps.iter().fold(Batch::new(), |all, step| all.raw(step.as_ref()));
    let conversation = conversation.sync().terminate();
    let play = |mut client: Script| {
        // The server may close first: in 9.5, a `ROLLBACK TO` outside a block can be FATAL.
        _ = conversation.as_ref().chunks(piece).try_for_each(|bytes| client.try_send(bytes));
        client.until_closed()
    };
    rig.reset();
    let (reply, direct) = (play(rig.connect()), play(rig.connect_directly()));
    if reply != direct {
        return Some(format!("the answer was {reply:?}, but directly {direct:?}"));
    }
    rig.wait_for_no_connection();
    let (sent, counted) = (Totals::sent(&reply), Totals::counted(rig));
    (sent != counted).then(|| format!("{} has {sent:?}, but the proxy {counted:?}", reply.kinds()))
}

#[derive(Debug, Default, PartialEq)]
struct Totals {
    rows: [u64; SELECTS.len()],
    errors: BTreeMap<String, u64>,
}

impl Totals {
    fn sent(reply: &Reply) -> Totals {
        let mut totals = Totals::default();
        for row in reply.rows() {
            totals.rows[row[0].parse::<usize>().unwrap()] += 1;
        }
        for error in reply.of_kind(b'E') {
            *totals.errors.entry(error.field(b'C').unwrap()).or_default() += 1;
        }
        totals
    }

    fn counted(rig: &Rig) -> Totals {
        let mut totals = Totals::default();
        let selects = SELECTS.map(fingerprint);
        for entry in rig.proxy.statements() {
            if let Some(index) = selects.iter().position(|select| entry["fingerprint"] == *select) {
                totals.rows[index] = entry["rows"].as_u64().unwrap();
            }
            for (sqlstate, count) in entry["errors_by_sqlstate"].as_object().unwrap() {
                *totals.errors.entry(sqlstate.clone()).or_default() += count.as_u64().unwrap();
            }
        }
        totals
    }
}

fn step(batch: Batch, random: &mut StdRng) -> Batch {
    let (statement, portal) = (pick(&NAMES, random), pick(&NAMES, random));
    let limit = random.random_range(0..3);
    match random.random_range(0..20) {
        0..=1 => batch.parse(statement, pick(&SELECTS, random)),
        2..=3 => batch.parse(statement, pick(&SELECTS, random)).bind(portal, statement, &[]),
        4 => batch.bind(portal, statement, &[]).execute(portal, limit),
        5 => batch.execute(portal, limit),
        // Unnamed and run once, as drivers send utility statements.
        6..=7 => batch.extended(sql(random), &[]).close_portal("").close_statement(""),
        8 => batch.describe_statement(statement).describe_portal(portal),
        9 => batch.close_statement(statement).close_portal(portal),
        10 => batch.flush(),
        11 => copy_in(batch, random),
        12..=14 => {
            let statements = random.random_range(0..4);
            batch.query((0..statements).map(|_| sql(random) + ";").collect::<String>())
        }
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
        14..=15 => {
            pick(&["SELECT FROM FROM", "DISCARD ALL", "INSERT INTO deferred VALUES (1)"], random)
                .into()
        }
        _ => select.into(),
    }
}

/// No row is ever copied, so the tables stay as they are.
fn copy_in(batch: Batch, random: &mut StdRng) -> Batch {
    let copy = pick(&["COPY items FROM STDIN", "COPY items FROM STDIN (FREEZE)"], random);
    let batch = if random.random() {
        batch.query(copy)
    } else {
        // Names of its own: another step would run it again without ending the data.
        let parsed = batch.close_statement("copy").parse("copy", copy);
        parsed.bind("copy", "copy", &[]).execute("copy", 0).sync()
    };
    let batch = batch.copy_data(pick(&["", "not a number\n"], random));
    if random.random() { batch.copy_done().sync() } else { batch.copy_fail("no").sync() }
}

fn pick(choices: &[&'static str], random: &mut StdRng) -> &'static str {
    choices.choose(random).unwrap()
}
