//! How fast a capture is read, beside tshark.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use pgtally_testkit::{Process, Signal, Value, eventually, network, tools, try_run};
use tempfile::TempDir;

use crate::case::Bound;
use crate::endpoint::Endpoint;
use crate::load::Pgbench;
use crate::report::{Summary, Table, Targets, figure};
use crate::rig::Rig;

pub const NAME: &str = "tap-file";
pub const TITLE: &str = "Reading a capture";

const CLIENTS: usize = 16;
const QUERIES: usize = 160_000;
const ROUNDS: usize = 3;

pub fn run(rig: &Rig, targets: &mut Targets) -> Result<String> {
    if tools::find("tcpdump").and(tools::find("tshark")).is_none() {
        return Ok("Not measured: tcpdump and tshark are not both installed.".to_owned());
    }
    let folder = TempDir::new()?;
    let (file, port) = (folder.path().join("pgbench.pcap"), rig.postgres.port());
    record(rig, &file, folder.path())?;

    let mut pgtally = Command::new(rig.pgtally.binary());
    pgtally.args(["report", "--json", "--port", &port.to_string()]).arg(&file);
    let mut tshark = tools::command("tshark");
    tshark.args(["-d", &format!("tcp.port=={port},pgsql"), "-Y", "pgsql.query"]);
    tshark.args(["-T", "fields", "-e", "pgsql.query", "-r"]).arg(&file);

    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let ((ours, report), (theirs, list)) = (timed(&mut pgtally)?, timed(&mut tshark)?);
        let calls = report.parse::<Value>()?["totals"]["calls"].as_u64().context("no totals")?;
        let listed = list.lines().count() as u64;
        ensure!(calls == listed && calls >= QUERIES as u64, "{calls} calls; tshark lists {listed}");
        rounds.push([ours, theirs]);
    }

    let median = |of: &dyn Fn(&[f64; 2]) -> f64| {
        Summary::of(rounds.iter().map(of)).map_or(f64::NAN, |all| all.median)
    };
    let mut table = Table::new(&["reader", "seconds", "µs per query"]);
    for (index, name) in ["pgtally report", "tshark"].into_iter().enumerate() {
        let seconds = median(&|round| round[index]);
        table.row([name.to_owned(), figure(seconds), figure(seconds * 1e6 / QUERIES as f64)]);
    }
    let ratio = median(&|[ours, theirs]| theirs / ours);
    targets.add_ratio(NAME, "speed: pgtally report / tshark", ratio, Bound::AtLeast(50.0));
    let megabytes = fs::metadata(&file)?.len() / 1_000_000;
    Ok(format!(
        "{QUERIES} queries of pgbench -S in {megabytes} MB (`{NAME}`, {ROUNDS} rounds)\n\n{table}"
    ))
}

fn record(rig: &Rig, file: &Path, folder: &Path) -> Result<()> {
    ensure!(network::is_isolated(), "a capture needs a network namespace of its own");
    let (port, log) = (rig.postgres.port(), folder.join("tcpdump.log"));
    let mut tcpdump = tools::command("tcpdump");
    tcpdump
        .args(["-i", "lo", "-B", "262144", "-U", "-w"])
        .arg(file)
        .arg(format!("tcp port {port}"));
    let mut tcpdump = Process::try_spawn(tcpdump.stderr(File::create(&log)?))?;
    eventually("tcpdump listens", || {
        fs::read_to_string(&log).is_ok_and(|log| log.contains("listening"))
    });

    let pgbench = Pgbench::select_only("simple", CLIENTS);
    let mut pgbench = pgbench.command(&rig.postgres, &Endpoint::tcp(port), folder)?;
    try_run(pgbench.arg(format!("--transactions={}", QUERIES / CLIENTS)))?;
    // tcpdump has the last packets once its own timeout of a second has passed.
    std::thread::sleep(std::time::Duration::from_secs(2));
    tcpdump.signal(Signal::INT);
    ensure!(tcpdump.exit_status().success(), "tcpdump failed:\n{}", fs::read_to_string(log)?);
    Ok(())
}

/// Seconds on the wall, and what it printed.
fn timed(command: &mut Command) -> Result<(f64, String)> {
    let start = Instant::now();
    try_run(command).map(|output| (start.elapsed().as_secs_f64(), output))
}
