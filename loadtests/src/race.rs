//! Runs one case: all arms are started, then take turns in short slices, in a new order each round.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use pgtally_tap::Ring;
use pgtally_testkit::{Batch, Proxy, Script, Startup};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use tempfile::TempDir;

use crate::case::{Arm, Case};
use crate::contender::Contender;
use crate::endpoint::Upstream;
use crate::kind::Kind;
use crate::load::{Load, Outcome, Running, Slice};
use crate::perf::{self, Counters, Perf};
use crate::pgtally::{Counts, unobserved_connections};
use crate::procfs::{Threads, Usage};
use crate::report::{self, quantile};
use crate::results::{ArmResult, Kept, Round};
use crate::rig::Rig;
use crate::stubs::Stub;

pub struct Pace<'a> {
    pub slice: Duration,
    /// Rounds go on until this is spent, but there are at least `min_rounds`.
    pub budget: Duration,
    pub min_rounds: usize,
    /// Flame graphs of pgtally go to files whose paths begin like this.
    pub flame: Option<&'a Path>,
}

pub fn run(rig: &Rig, case: &Case, pace: &Pace<'_>) -> Result<Vec<ArmResult>> {
    let start = Instant::now();
    let stand_in = matches!(case.load, Load::Generator(_)).then(Stub::stand_in).transpose()?;
    let upstream = Upstream {
        port: stand_in.as_ref().map_or(rig.postgres.port(), |stub| stub.port),
        tls: case.tls,
        is_stand_in: stand_in.is_some(),
    };
    rig.postgres.sql("SELECT pg_stat_statements_reset()");
    let arms = case.arms.iter().filter(|arm| rig.pgtally.competes(arm.kind));
    let start_arm =
        |arm| Runner::start(rig, case, arm, upstream).with_context(|| arm.label.clone());
    let mut runners = arms.map(start_arm).collect::<Result<Vec<_>>>()?;

    // Two rounds are not timed: one warms up, and one counts system calls, which slows them.
    runners.iter_mut().try_for_each(|runner| runner.slice(pace.slice))?;
    let counters = counted_round(&mut runners, pace.slice)?;
    let mut order: Vec<usize> = (0..runners.len()).collect();
    let mut random = StdRng::seed_from_u64(1);
    let mut rounds = 0;
    while rounds < pace.min_rounds || start.elapsed() < pace.budget {
        order.shuffle(&mut random);
        for &index in &order {
            runners[index].timed_slice(pace.slice)?;
        }
        rounds += 1;
    }
    if let Some(prefix) = pace.flame {
        runners.iter_mut().try_for_each(|runner| runner.profile(prefix))?;
    }
    runners
        .into_iter()
        .zip(counters)
        .map(|(runner, counted)| runner.finish(rig, case, counted))
        .collect()
}

const PROFILE_LENGTH: Duration = Duration::from_secs(3);

/// Dropped in this order, so that no load complains of a vanished proxy.
struct Runner<'a> {
    load: Box<dyn Running>,
    contender: Contender,
    folder: TempDir,
    arm: &'a Arm,
    /// One for each timed slice.
    usage: Vec<Option<Usage>>,
}

fn counted_round(runners: &mut [Runner<'_>], length: Duration) -> Result<Vec<Counters>> {
    let attach = |runner: &Runner<'_>| Perf::count(runner.contender.pid()?).ok();
    let attached: Vec<_> = runners.iter().map(attach).collect();
    for runner in runners {
        runner.slice(length)?;
    }
    // Each perf waits for the kernel to release its events, so they end side by side.
    Ok(thread::scope(|scope| {
        let read = |perf: Option<Perf>| scope.spawn(|| perf?.counters().ok());
        let readers: Vec<_> = attached.into_iter().map(read).collect();
        readers.into_iter().map(|reader| reader.join().ok().flatten().unwrap_or_default()).collect()
    }))
}

impl<'a> Runner<'a> {
    fn start(rig: &Rig, case: &Case, arm: &'a Arm, upstream: Upstream) -> Result<Runner<'a>> {
        // Not TMPDIR, which may be too long for a socket's path.
        let folder = TempDir::with_prefix_in("pgtally-bench-", "/tmp")?;
        let contender = Contender::start(rig, arm, upstream, folder.path())?;
        if arm.kind.is_pgtally() && case.rare_statements > 0 {
            let mut script = Script::open_tcp((&*contender.endpoint.host, contender.endpoint.port));
            script.login(&Startup::new()).ok();
            for number in 0..case.rare_statements {
                script.exchange(Batch::new().query(format!("SELECT 1 AS rare_{number}"))).ok();
            }
        }
        let load = arm.load.as_ref().unwrap_or(&case.load);
        let load = load.start(&rig.postgres, &contender.endpoint, folder.path())?;
        Ok(Runner { load, contender, folder, arm, usage: Vec::new() })
    }

    fn slice(&mut self, length: Duration) -> Result<()> {
        thread::scope(|scope| {
            if let Some(proxy) = self.contender.pgtally().filter(|_| self.arm.scraped) {
                scope.spawn(|| proxy.metrics());
            }
            self.load.slice(length).with_context(|| self.arm.label.clone())
        })?;
        wait_for_last_packets(self.arm);
        Ok(())
    }

    fn timed_slice(&mut self, length: Duration) -> Result<()> {
        let pid = self.contender.pid();
        let before = pid.map(Threads::read).transpose()?;
        self.slice(length)?;
        let after = pid.map(Threads::read).transpose()?;
        self.usage.push(after.zip(before).map(|(after, before)| after.since(&before)));
        Ok(())
    }

    fn profile(&mut self, prefix: &Path) -> Result<()> {
        let Some(proxy) = self.contender.pgtally() else { return Ok(()) };
        let recording = self.folder.path().join("perf.data");
        let perf = Perf::record(proxy.pid(), &recording)?;
        self.slice(PROFILE_LENGTH)?;
        perf.finish()?;
        let label = self.arm.label.replace(", ", "-").replace(' ', "-");
        let path = format!("{}-{label}.flame.svg", prefix.display());
        std::fs::write(&path, report::flame_graph(&perf::stacks(&recording)?))?;
        eprintln!("Flame graph: {path}");
        Ok(())
    }

    fn finish(self, rig: &Rig, case: &Case, counted: Counters) -> Result<ArmResult> {
        let Runner { load, contender, arm, usage, .. } = self;
        let outcome = load.finish().with_context(|| arm.label.clone())?;
        wait_for_last_packets(arm);
        let kept = contender.pgtally().map(|proxy| {
            let counts = Counts::read(proxy);
            let (calls, recorded) = (counts.total("calls"), counts.total("recorded"));
            Kept { entries: counts.entries.len(), calls, recorded }
        });
        let check = match contender.pgtally().zip(kept.as_ref()) {
            Some((proxy, kept)) => check_counts(proxy, kept, case, arm, &outcome),
            None if arm.kind == Kind::Pgss => check_pg_stat_statements(rig),
            None => Ok(()),
        };
        let mut slices = outcome.slices.into_iter().skip(1);
        let queries = slices.next().map(|slice| slice.queries as f64).filter(|count| *count > 0.0);
        let per_query = |count: Option<f64>| Some(count? / queries?);
        Ok(ArmResult {
            label: arm.label.clone(),
            is_pgtally: arm.kind.is_pgtally(),
            rounds: slices.zip(usage).map(|(slice, usage)| Round::new(slice, usage)).collect(),
            counters: Counters {
                system_calls: per_query(counted.system_calls),
                instructions: per_query(counted.instructions),
            },
            kept,
            fault: check.err().map(|error| format!("{}: {error}", arm.label)),
        })
    }
}

impl Round {
    fn new(mut slice: Slice, usage: Option<Usage>) -> Round {
        slice.latencies.sort_by(f64::total_cmp);
        let latency = |share, needed| {
            quantile(&slice.latencies, share).filter(|_| slice.latencies.len() >= needed)
        };
        let queries = slice.queries as f64;
        let usage = usage.filter(|_| slice.queries > 0);
        Round {
            queries_per_second: queries / slice.seconds,
            p50: latency(0.5, 10),
            p99: latency(0.99, 100),
            cpu_per_query: usage.map(|usage| usage.cpu_nanos as f64 / 1e3 / queries),
            switches_per_query: usage.map(|usage| usage.context_switches as f64 / queries),
        }
    }
}

/// The work on a slice's last packets belongs to that slice.
fn wait_for_last_packets(arm: &Arm) {
    if arm.kind.captures() {
        thread::sleep(Ring::LATENCY);
    }
}

fn check_counts(
    proxy: &Proxy,
    kept: &Kept,
    case: &Case,
    arm: &Arm,
    outcome: &Outcome,
) -> Result<()> {
    let dropped = proxy.metric("pgtally_tap_dropped_packets_total", &[]).unwrap_or(0.0);
    ensure!(dropped == 0.0, "the tap dropped {dropped} packets");
    let rare = case.rare_statements;
    let run = outcome.statements.start() + rare..=outcome.statements.end() + rare;
    let expected = if arm.tracks() { run } else { 0..=0 };
    ensure!(expected.contains(&kept.calls), "counted {} calls, not {expected:?}", kept.calls);
    let unobserved = unobserved_connections(proxy)?;
    ensure!(unobserved == 0, "{unobserved} connections went unobserved");
    Ok(())
}

fn check_pg_stat_statements(rig: &Rig) -> Result<()> {
    let entries = rig.postgres.sql("SELECT count(*) FROM pg_stat_statements");
    ensure!(entries != "0", "pg_stat_statements counted nothing");
    Ok(())
}
