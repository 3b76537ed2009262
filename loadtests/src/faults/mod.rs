//! The fault run: a mixed load through cycles of reloads, killed clients, stalled scrapers, a
//! server restart and upgrades. Each driver has its own server and load, and they run side by side.

mod audit;
mod clients;
mod injuries;

use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use pgtally_testkit::{Config, Postgres, Proxy, Signal, Successors};

use self::audit::Audit;
use self::clients::Crowd;
use self::injuries::wait;
use crate::kind::Kind;
use crate::pgtally::{Counts, Pgtally, unobserved_connections};
use crate::procfs::{anonymous_bytes, descriptors};
use crate::report::{Report, Summary, Table, figure};

pub fn run(pgtally: &Pgtally, duration: Duration, mut report: Report) -> Result<()> {
    let mut table = Table::new(&[
        "driver",
        "transactions",
        "calls",
        "reloads",
        "upgrades",
        "killed clients",
        "restarts",
        "transactions and logins ended by restarts",
        "calls cut off",
        "memory MB, early and late",
        "descriptors, before and after",
    ]);
    thread::scope(|scope| {
        let start = |driver| (driver, scope.spawn(move || endure(pgtally, driver, duration)));
        for (driver, thread) in pgtally.drivers().into_iter().map(start).collect::<Vec<_>>() {
            match thread.join().unwrap_or_else(|_| Err(anyhow!("panicked, see above"))) {
                Ok(row) => table.row(row),
                Err(error) => report.fail(format!("{}: {error:#}", driver.name())),
            }
        }
    });
    let text = format!("A run of {}:\n\n{table}", humantime::format_duration(duration));
    report.section("faults", "The fault run", &text)?;
    report.finish()
}

const CLIENTS: u64 = 8;
const CYCLE: Duration = Duration::from_secs(10);
/// Fewer could not show whether memory is flat.
const MIN_CYCLES: usize = 4;
/// What the last quarter's median memory may have over the second quarter's.
const MEMORY_SLACK_MB: f64 = 2.0;

struct Run<'a> {
    driver: Kind,
    postgres: Postgres,
    proxy: &'a Proxy,
    config: Config,
    crowd: &'a Crowd,
    audit: Audit,
    reloads: u64,
    upgrades: u64,
    /// Of the newest process.
    pid: u32,
    killed: u64,
    /// Megabytes, once in each cycle.
    memory: Vec<f64>,
}

/// Lets the clients end also when the run fails.
struct Dismissal<'a>(&'a Crowd);

fn endure(pgtally: &Pgtally, driver: Kind, duration: Duration) -> Result<Vec<String>> {
    let postgres = Postgres::builder().try_start()?;
    postgres.sql(clients::SCHEMA);
    let config = Config::new(postgres.address()).io(driver.name());
    // A small table and a small history are soon full, so that any later growth is a leak.
    let config = config.set("stats", "max = 300\nsave = 'stats.pgtally'\nsave_interval = '5s'");
    let config = config.set("history", "max_size = '1MiB'");
    let (proxy, crowd) = (&pgtally.start(driver, config.clone())?, &Crowd::default());
    let successors = proxy.successors();
    let descriptors_before = descriptors(proxy.pid())?;
    let audit = Audit::default();
    let mut run = Run {
        driver,
        postgres,
        proxy,
        config,
        crowd,
        audit,
        reloads: 0,
        upgrades: 0,
        pid: proxy.pid(),
        killed: 0,
        memory: Vec::new(),
    };

    let start = Instant::now();
    thread::scope(|scope| {
        let _dismissal = Dismissal(crowd);
        for seed in 0..CLIENTS {
            scope.spawn(move || crowd.work(proxy.port(), seed));
        }
        while start.elapsed() < duration || run.memory.len() < MIN_CYCLES {
            let cycle = run.memory.len() as u64;
            let length = CYCLE.min(duration / MIN_CYCLES as u32);
            run.cycle(cycle, length).with_context(|| format!("in cycle {cycle}"))?;
        }
        // Last, since a new process would hide a leak of memory from the cycles before it.
        for round in 0..(run.memory.len() / 4).max(MIN_CYCLES) {
            run.upgrade_twice(&successors)
                .with_context(|| format!("in round {round} of upgrades"))?;
        }
        anyhow::Ok(())
    })?;
    run.audit(0)?;
    run.verdict(descriptors_before)
}

impl Run<'_> {
    fn cycle(&mut self, number: u64, length: Duration) -> Result<()> {
        let start = Instant::now();
        let stalled = injuries::stall_scrapers(self.proxy)?;
        self.reloads += injuries::reload(self.proxy, &self.config, number)?;
        let (killed, their_calls) = injuries::kill_clients(&self.postgres, self.proxy)?;
        self.killed += killed;
        while start.elapsed() < length {
            self.proxy.metrics();
            sleep(Duration::from_millis(500));
        }
        self.audit(their_calls).context("before the restart")?;

        self.crowd.recovered.store(0, SeqCst);
        self.crowd.epoch.fetch_add(1, SeqCst);
        self.postgres.restart();
        self.crowd.epoch.fetch_add(1, SeqCst);
        wait("all clients are back", || self.crowd.recovered.load(SeqCst) == CLIENTS)?;
        self.audit(0).context("across the restart")?;
        drop(stalled);

        let megabytes = anonymous_bytes(self.proxy.pid())? as f64 / 1e6;
        self.memory.push(megabytes);
        let (driver, calls, open) =
            (self.driver.name(), self.audit.calls, descriptors(self.proxy.pid())?);
        eprintln!("{driver}, cycle {number}: {calls} calls, {megabytes:.1} MB, {open} descriptors");
        Ok(())
    }

    /// By the API and then by signal, so that three generations have clients at once.
    fn upgrade_twice(&mut self, successors: &Successors) -> Result<()> {
        let stalled = injuries::stall_scrapers(self.proxy)?;
        let answer = self.proxy.post("/api/v1/upgrade");
        ensure!(answer.status == 200, "an upgrade answered {answer:?}");
        let pid = || self.proxy.json("/api/v1/status")["pid"].as_u64().unwrap_or_default() as u32;
        sleep(Duration::from_secs(1));
        let middle = pid();
        successors.signal(middle, Signal::USR2);
        wait("a new process answers", || pid() != middle)?;
        (self.pid, self.upgrades) = (pid(), self.upgrades + 2);

        let (killed, their_calls) = injuries::kill_clients(&self.postgres, self.proxy)?;
        self.killed += killed;
        drop(stalled);
        self.audit(their_calls)
    }

    fn audit(&mut self, calls_of_killed_clients: u64) -> Result<()> {
        let _floor = self.crowd.floor.write().ok().context("a client panicked")?;
        let mut ledger = self.crowd.ledger.lock().ok().context("a client panicked")?;
        if let Some(first) = ledger.failures.first() {
            return Err(anyhow!("{} transactions failed, first {first}", ledger.failures.len()));
        }
        let tallies = std::mem::take(&mut ledger.tallies);
        self.audit.close_period(Counts::read(self.proxy), &tallies, calls_of_killed_clients)?;
        let unobserved = unobserved_connections(self.proxy)?;
        ensure!(unobserved == 0, "{unobserved} connections went unobserved");
        Ok(())
    }

    /// After the last client has left.
    fn verdict(&self, descriptors_before: usize) -> Result<Vec<String>> {
        let (pid, status) = (self.pid, || self.proxy.json("/api/v1/status"));
        wait("the old processes exit", || status()["predecessors"][0].is_null())?;
        let mut after = usize::MAX;
        let settled = wait("descriptors are closed", || {
            after = descriptors(pid).unwrap_or(usize::MAX);
            after <= descriptors_before
        });
        settled.with_context(|| format!("{descriptors_before} descriptors became {after}"))?;

        let cycles = self.memory.len();
        let quarter = |index: usize| {
            let samples = &self.memory[cycles * index / 4..cycles * (index + 1) / 4];
            Summary::of(samples.iter().copied()).map(|summary| summary.median).context("no sample")
        };
        let (early, late) = (quarter(1)?, quarter(3)?);
        ensure!(late <= early + MEMORY_SLACK_MB, "memory grew from {early:.1} to {late:.1} MB");

        let ledger = self.crowd.ledger.lock().ok().context("a client panicked")?;
        let counts = [
            ledger.transactions,
            self.audit.calls,
            self.reloads,
            self.upgrades,
            self.killed,
            cycles as u64,
            ledger.ended_by_restarts,
            self.audit.unknown,
        ];
        let levels = [
            format!("{}, {}", figure(early), figure(late)),
            format!("{descriptors_before}, {after}"),
        ];
        let counts = counts.map(|count| count.to_string());
        Ok([self.driver.name().to_owned()].into_iter().chain(counts).chain(levels).collect())
    }
}

impl Drop for Dismissal<'_> {
    fn drop(&mut self) {
        self.0.stop.store(true, SeqCst);
    }
}
