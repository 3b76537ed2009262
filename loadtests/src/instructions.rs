//! Counts pgtally's instructions with callgrind, for differences that timing noise hides.

use std::fs;
use std::thread::available_parallelism;
use std::time::Duration;

use anyhow::{Context, Result};
use pgtally_testkit::{Config, Proxy, tools, try_run};
use tempfile::TempDir;

use crate::case::{Bound, OFF};
use crate::endpoint::Endpoint;
use crate::experiments::{CALL, ORM, SET, with_argument};
use crate::kind::Kind;
use crate::load::{Load, Pgbench};
use crate::procfs;
use crate::report::{Table, Targets, figure};
use crate::rig::Rig;

pub const NAME: &str = "instructions";
pub const TITLE: &str = "Instructions per query";

pub fn run(rig: &Rig, targets: &mut Targets) -> Result<String> {
    if tools::find("valgrind").is_none() {
        return Ok("Not measured: valgrind is not installed.".to_owned());
    }
    // A load with unique arguments follows its fixed twin.
    let loads = [
        ("SELECT now()", Pgbench::script("SELECT now()", "simple", 16)),
        ("-S -M simple", Pgbench::select_only("simple", 16)),
        ("-S -M extended", Pgbench::select_only("extended", 16)),
        ("-S -M prepared", Pgbench::select_only("prepared", 16)),
        ("ORM join", Pgbench::script(ORM, "simple", 16)),
        ("CALL, fixed", with_argument(CALL, false)),
        ("CALL, unique", with_argument(CALL, true)),
        ("SET, fixed", with_argument(SET, false)),
        ("SET, unique", with_argument(SET, true)),
    ];
    let mut counters = [OFF, "", "sample_rate = 0.0"]
        .map(|stats| Callgrind::start(rig, stats))
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    let native = rig.pgtally.start(Kind::Epoll, config(rig, OFF))?;
    let mut table = Table::new(&["load", "off", "on", "on, rate 0", "machine's cycles per query"]);
    let mut previous = 0.0;
    for (name, pgbench) in loads {
        let counts = std::thread::scope(|scope| {
            let counting =
                counters.iter_mut().map(|counter| scope.spawn(|| counter.per_query(rig, &pgbench)));
            let counting: Vec<_> = counting.collect();
            let joined = counting
                .into_iter()
                .map(|thread| thread.join().ok().context("callgrind failed")?);
            joined.collect::<Result<Vec<f64>>>()
        })?;
        let (off, on) = (counts[0], counts[1]);
        let cycles = cycles_per_query(rig, &native, pgbench)?;
        table.row(
            [name.to_owned()].into_iter().chain(counts.into_iter().chain([cycles]).map(figure)),
        );
        let mut estimate = |what: &str, extra: f64| {
            let what = format!("throughput: {what}");
            targets.add_estimate(
                &format!("{NAME}: {name}"),
                &what,
                cycles / (cycles + extra),
                Bound::AtLeast(0.99),
            );
        };
        estimate("on / off", on - off);
        if name.ends_with("unique") {
            estimate("unique / fixed", on - previous);
        }
        previous = on;
    }
    Ok(table.to_string())
}

/// The difference between two runs leaves out the login and the first call. The long one must
/// outweigh the work that is done once a second or once a period.
const RUNS: [u32; 2] = [100, 10_100];

struct Callgrind {
    proxy: Proxy,
    folder: TempDir,
    dumps: u32,
}

impl Callgrind {
    fn start(rig: &Rig, stats: &str) -> Result<Callgrind> {
        let folder = TempDir::new()?;
        let mut valgrind = tools::command("valgrind");
        valgrind.args(["--tool=callgrind", "--quiet"]);
        valgrind.arg(format!("--callgrind-out-file={}/dump", folder.path().display()));
        valgrind.arg(format!("--vgdb-prefix={}/vgdb", folder.path().display()));
        valgrind.arg(rig.pgtally.binary());
        let proxy = Proxy::try_start(valgrind, config(rig, stats).io("epoll"))?;
        Ok(Callgrind { proxy, folder, dumps: 0 })
    }

    /// With one client, so that every query takes the same turns of the event loop.
    fn per_query(&mut self, rig: &Rig, pgbench: &Pgbench) -> Result<f64> {
        let pgbench = Pgbench { clients: 1, ..pgbench.clone() };
        let endpoint = Endpoint::tcp(self.proxy.port());
        let mut run = |transactions: u32| {
            let mut command = pgbench.command(&rig.postgres, &endpoint, self.folder.path())?;
            try_run(command.arg(format!("--transactions={transactions}")))?;
            self.dump()
        };
        // The first run also pays for whatever happens once in a process.
        let [_, short, long] = [run(RUNS[0])?, run(RUNS[0])?, run(RUNS[1])?];
        Ok((long - short) / f64::from(RUNS[1] - RUNS[0]))
    }

    /// The instructions since the last dump.
    fn dump(&mut self) -> Result<f64> {
        let prefix = format!("--vgdb-prefix={}/vgdb", self.folder.path().display());
        try_run(tools::command("vgdb").args([&prefix, "--max-invoke-ms=10", "dump"]))?;
        self.dumps += 1;
        let dump = fs::read_to_string(self.folder.path().join(format!("dump.{}", self.dumps)))?;
        procfs::number(&dump, "totals").context("callgrind's dump has no total")
    }
}

fn config(rig: &Rig, stats: &str) -> Config {
    let config = Config::new(rig.postgres.address()).top("workers = 1");
    config.proxy("upstream_tls = 'disable'").set("stats", stats)
}

/// What client, proxy, server and kernel spend together when they fill the machine.
fn cycles_per_query(rig: &Rig, proxy: &Proxy, pgbench: Pgbench) -> Result<f64> {
    let folder = TempDir::new()?;
    let mut load =
        Load::Pgbench(pgbench).start(&rig.postgres, &Endpoint::tcp(proxy.port()), folder.path())?;
    load.slice(Duration::from_millis(700))?;
    let slice = load.finish()?.slices.remove(0);
    let megahertz = procfs::number(&fs::read_to_string("/proc/cpuinfo")?, "cpu MHz");
    let hertz = megahertz.context("/proc/cpuinfo gives no clock rate")? * 1e6;
    Ok(hertz * available_parallelism()?.get() as f64 * slice.seconds / slice.queries as f64)
}
