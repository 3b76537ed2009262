//! The mixed load of the fault run, and the clients' own count of it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, RwLock};
use std::thread::sleep;
use std::time::Duration;

use pgtally_testkit::{Batch, Reply, Script, Startup};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

pub const SCHEMA: &str = "
    CREATE TABLE accounts AS SELECT n AS id, 0::bigint AS balance FROM generate_series(1, 1000) n;
    ALTER TABLE accounts ADD PRIMARY KEY (id);
    CREATE TABLE copy_target (line text);";

/// The marker of statements that are all different, and so end up in `other`.
pub const DISTINCT: &str = "distinct_";

#[derive(Default)]
pub struct Crowd {
    /// Clients hold it for reading during a transaction, so a writer finds all of them between two.
    pub floor: RwLock<()>,
    pub ledger: Mutex<Ledger>,
    /// Odd while the server restarts.
    pub epoch: AtomicU64,
    /// Clients that have finished a transaction in this epoch.
    pub recovered: AtomicU64,
    pub stop: AtomicBool,
}

#[derive(Default)]
pub struct Ledger {
    /// By a word that only that statement's text has.
    pub tallies: BTreeMap<&'static str, Tally>,
    pub transactions: u64,
    pub ended_by_restarts: u64,
    pub failures: Vec<String>,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub calls: u64,
    pub errors: u64,
    pub rows: u64,
    /// Calls that a restart cut off. The client cannot know whether they reached the proxy in time.
    pub unknown: u64,
    pub unknown_rows: u64,
}

impl Crowd {
    /// One client, until `stop` is set.
    pub fn work(&self, port: u16, seed: u64) {
        let mut random = StdRng::seed_from_u64(seed);
        let mut connection: Option<(Script, u64)> = None;
        let mut recovered_in = 0;
        while !self.stop.load(SeqCst) {
            let floor = self.floor.read().expect("no audit panics");
            let epoch = connection.as_ref().map_or_else(|| self.epoch.load(SeqCst), |open| open.1);
            let script = connection.take().map_or_else(|| log_in(port), |open| Ok(open.0));
            let outcome = script.and_then(|mut script| {
                transaction(&mut random)
                    .iter()
                    .try_for_each(|step| self.take(&mut script, step))?;
                Ok(script)
            });
            let mut ledger = self.ledger.lock().expect("no client panics");
            match outcome {
                Ok(mut script) => {
                    ledger.transactions += 1;
                    if epoch > recovered_in && epoch.is_multiple_of(2) {
                        recovered_in = epoch;
                        self.recovered.fetch_add(1, SeqCst);
                    }
                    // A connection from a restart's epoch is replaced, so that it has no excuse later.
                    if random.random_ratio(1, 500) || !epoch.is_multiple_of(2) {
                        let _ = script.try_send(Batch::new().terminate());
                    } else {
                        connection = Some((script, epoch));
                    }
                }
                Err(_) if !epoch.is_multiple_of(2) || epoch != self.epoch.load(SeqCst) => {
                    ledger.ended_by_restarts += 1;
                }
                Err(failure) => ledger.failures.push(failure),
            }
            drop((ledger, floor));
            // Two loads and their faults share the machine.
            sleep(Duration::from_millis(if connection.is_some() { 1 } else { 20 }));
        }
    }

    fn take(&self, script: &mut Script, step: &Step) -> Result<(), String> {
        let reply = exchange(script, &step.request);
        let completed = reply.as_ref().map_or(0, |reply| reply.tags().len() as u64);
        let as_planned = reply.as_ref().is_ok_and(|reply| {
            let rows = reply.of_kind(b'D').count() as u64;
            reply.sqlstate().as_deref() == step.sqlstate
                && completed == step.calls - u64::from(step.sqlstate.is_some())
                && (rows == 0 || rows == step.rows)
        });
        let mut ledger = self.ledger.lock().expect("no client panics");
        let tally = ledger.tallies.entry(step.marker).or_default();
        if !as_planned {
            tally.unknown += step.calls;
            tally.unknown_rows += step.rows;
            let cause = reply.map_or_else(|cause| cause, |reply| format!("{:?}", reply.error()));
            return Err(format!("{}: {cause}", step.marker));
        }
        tally.calls += step.calls;
        tally.errors += u64::from(step.sqlstate.is_some());
        tally.rows += step.rows;
        Ok(())
    }
}

/// One round trip, and what it must come to.
struct Step {
    marker: &'static str,
    request: Batch,
    calls: u64,
    rows: u64,
    sqlstate: Option<&'static str>,
}

fn transaction(random: &mut StdRng) -> Vec<Step> {
    let step = |marker, request, rows| Step { marker, request, calls: 1, rows, sqlstate: None };
    let simple = |marker, sql: &str, rows| step(marker, Batch::new().query(sql), rows);
    let id = random.random_range(1..=1000).to_string();
    match random.random_range(0..100) {
        0..25 => {
            let sql = format!(
                "SELECT balance AS simple_read FROM accounts WHERE id = {id} /*route='/{id}'*/"
            );
            vec![simple("simple_read", &sql, 1)]
        }
        25..45 => vec![step("prepared_read", Batch::new().prepared("read", &[&id]).sync(), 1)],
        45..65 => {
            let update =
                "UPDATE accounts AS extended_write SET balance = balance + 1 WHERE id = $1";
            let update = step("extended_write", Batch::new().extended(update, &[&id]).sync(), 1);
            vec![simple("BEGIN", "BEGIN", 0), update, simple("COMMIT", "COMMIT", 0)]
        }
        65..75 => {
            let sql = "SELECT balance AS pipelined_read FROM accounts WHERE id = $1";
            let pipeline = (0..10).fold(Batch::new(), |batch, _| batch.extended(sql, &[&id]));
            vec![Step { calls: 10, ..step("pipelined_read", pipeline.sync(), 10) }]
        }
        75..80 => {
            let division = simple("planned_error", &format!("SELECT {id} / 0 AS planned_error"), 0);
            vec![Step { sqlstate: Some("22012"), ..division }]
        }
        80..84 => {
            let copy = Batch::new().query("COPY copy_target FROM STDIN WHERE false");
            vec![step("copy_target", copy.copy_data("a line\n".repeat(2000)).copy_done(), 0)]
        }
        84..86 => {
            let sql = "SELECT repeat('x', 1000) AS large_result FROM accounts WHERE id <= 300";
            vec![simple("large_result", sql, 300)]
        }
        _ => {
            vec![simple(DISTINCT, &format!("SELECT 1 AS {DISTINCT}{}", random.random::<u64>()), 1)]
        }
    }
}

fn log_in(port: u16) -> Result<Script, String> {
    let mut script = Script::open(port);
    let greeting = script.login(&Startup::new());
    if greeting.state().is_none() {
        return Err(format!("login: {:?}", greeting.error()));
    }
    let sql = "SELECT balance AS prepared_read FROM accounts WHERE id = $1";
    exchange(&mut script, &Batch::new().parse("read", sql).sync())?;
    Ok(script)
}

fn exchange(script: &mut Script, request: &Batch) -> Result<Reply, String> {
    script.try_send(request).map_err(|error| error.to_string())?;
    let mut reply = Reply::default();
    while reply.messages.last().is_none_or(|message| message.kind != b'Z') {
        let message =
            script.read_message().map_err(|error| format!("{error} after {:?}", reply.error()))?;
        reply.messages.push(message);
    }
    Ok(reply)
}
