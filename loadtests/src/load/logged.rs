//! pgbench and sysbench. Each runs once per arm and is paused by SIGSTOP between its slices; its log
//! of transactions says afterwards what happened in each. A paused transaction would keep its locks
//! from the other arms, so every transaction here is one round trip.

use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::{available_parallelism, sleep};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use pgtally_testkit::{DATABASE, PASSWORD, PATIENCE, Postgres, Process, Signal, USER};
use pgtally_testkit::{poll, tools, try_run};

use super::{Outcome, Running, Slice};
use crate::endpoint::Endpoint;

#[derive(Clone)]
pub struct Pgbench {
    /// `None` is `pgbench -S`.
    pub script: Option<String>,
    pub statements_per_script: u64,
    pub mode: &'static str,
    pub clients: usize,
    /// A new connection for each transaction.
    pub reconnect: bool,
}

#[derive(Clone)]
pub struct Sysbench {
    pub test: &'static str,
    pub options: &'static [&'static str],
    pub clients: usize,
}

pub struct Logged {
    process: Process,
    folder: PathBuf,
    /// What ends the tool after its current transactions. sysbench looks for a file instead.
    last_signal: Option<Signal>,
    statements_per_line: u64,
    own_statements: u64,
    /// Microseconds since the epoch.
    windows: Vec<Range<u64>>,
}

impl Pgbench {
    pub fn select_only(mode: &'static str, clients: usize) -> Pgbench {
        Pgbench { script: None, statements_per_script: 1, mode, clients, reconnect: false }
    }

    pub fn script(script: impl ToString, mode: &'static str, clients: usize) -> Pgbench {
        Pgbench { script: Some(script.to_string()), ..Pgbench::select_only(mode, clients) }
    }

    /// Without a duration or a count.
    pub fn command(
        &self,
        postgres: &Postgres,
        endpoint: &Endpoint,
        folder: &Path,
    ) -> Result<Command> {
        let mut command = postgres.command("pgbench", endpoint.port);
        endpoint.aim(&mut command);
        command.current_dir(folder).args(["-n", "-M", self.mode]);
        command.args([format!("--client={}", self.clients), format!("--jobs={}", self.threads())]);
        command.args(self.reconnect.then_some("--connect"));
        if let Some(script) = &self.script {
            fs::write(folder.join("script.sql"), script)?;
        }
        command.arg(if self.script.is_some() { "--file=script.sql" } else { "--select-only" });
        Ok(command)
    }

    pub fn start(&self, postgres: &Postgres, endpoint: &Endpoint, folder: &Path) -> Result<Logged> {
        let mut command = self.command(postgres, endpoint, folder)?;
        command.args([LONGEST_RUN, "--log", "--log-prefix=log"]);
        // With reconnects there are no logins to wait for, and the log's buffer fills slowly.
        let mut logged =
            Logged::start(command, folder, if self.reconnect { 0 } else { self.threads() })?;
        logged.last_signal = Some(Signal::ALARM);
        logged.statements_per_line = self.statements_per_script;
        // The built-in script asks for the scale and the partitions.
        logged.own_statements = if self.script.is_none() { 2 } else { 0 };
        Ok(logged)
    }

    fn threads(&self) -> usize {
        self.clients.min(available_parallelism().map_or(1, usize::from))
    }
}

impl Sysbench {
    pub fn start(&self, postgres: &Postgres, endpoint: &Endpoint, folder: &Path) -> Result<Logged> {
        let script = folder.join("logged.lua");
        fs::write(&script, include_str!("../../sysbench.lua"))?;
        let mut command = sysbench(postgres, endpoint);
        command.current_dir(folder).env("SYSBENCH_TEST", self.test).arg(script).args(self.options);
        command.args([&format!("--threads={}", self.clients), LONGEST_RUN, "run"]);
        Logged::start(command, folder, self.clients)
    }
}

pub fn prepare_sysbench(postgres: &Postgres) -> Result<()> {
    let mut command = sysbench(postgres, &Endpoint::tcp(postgres.port()));
    try_run(command.args(["oltp_point_select", "prepare"])).map(drop)
}

impl Running for Logged {
    fn slice(&mut self, length: Duration) -> Result<()> {
        self.check()?;
        let start = now()?;
        self.process.signal(Signal::CONT);
        sleep(length);
        self.process.signal(Signal::STOP);
        self.windows.push(start..now()?);
        sleep(SETTLING);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Outcome> {
        self.check()?;
        fs::write(self.folder.join("stop"), "")?;
        for signal in self.last_signal.into_iter().chain([Signal::CONT]) {
            self.process.signal(signal);
        }
        ensure!(self.process.exit_status().success(), "the load failed:\n{}", self.output());

        let seconds = |window: &Range<u64>| (window.end - window.start) as f64 / 1e6;
        let empty = |window| Slice { seconds: seconds(window), ..Slice::default() };
        let mut slices: Vec<Slice> = self.windows.iter().map(empty).collect();
        let mut statements = 0;
        for log in self.logs() {
            for line in fs::read_to_string(log)?.lines() {
                let (latency, end) =
                    parse(line).with_context(|| format!("bad log line {line:?}"))?;
                statements += self.statements_per_line;
                let index = self.windows.partition_point(|window| window.end <= end);
                if let Some(window) = self.windows.get(index).filter(|window| window.contains(&end))
                {
                    slices[index].queries += self.statements_per_line;
                    if end - latency >= window.start {
                        slices[index].latencies.push(latency as f64);
                    }
                }
            }
        }
        Ok(Outcome { slices, statements: statements..=statements + self.own_statements })
    }
}

/// Both tools' option. It ends a load whose parent has died.
const LONGEST_RUN: &str = "--time=3600";
/// For the answers that are under way when a load is paused.
const SETTLING: Duration = Duration::from_millis(4);

impl Logged {
    /// Returns once `threads` of its threads have logged, which they do when all clients are connected.
    fn start(mut command: Command, folder: &Path, threads: usize) -> Result<Logged> {
        let output = File::create(folder.join("load.out"))?;
        let mut logged = Logged {
            process: Process::try_spawn(command.stdout(output.try_clone()?).stderr(output))?,
            folder: folder.to_owned(),
            last_signal: None,
            statements_per_line: 1,
            own_statements: 0,
            windows: Vec::new(),
        };
        let settled = poll(PATIENCE, || {
            let begun = logged.logs().filter(|log| log.metadata().is_ok_and(|file| file.len() > 0));
            (begun.count() >= threads || !logged.process.is_running()).then_some(())
        });
        settled.with_context(|| format!("the load makes no progress:\n{}", logged.output()))?;
        logged.check()?;
        logged.process.signal(Signal::STOP);
        Ok(logged)
    }

    fn check(&mut self) -> Result<()> {
        ensure!(self.process.is_running(), "the load ended early:\n{}", self.output());
        Ok(())
    }

    fn output(&self) -> String {
        fs::read_to_string(self.folder.join("load.out")).unwrap_or_default()
    }

    fn logs(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        files
            .filter(|file| file.file_name().to_string_lossy().starts_with("log."))
            .map(|file| file.path())
    }
}

fn sysbench(postgres: &Postgres, endpoint: &Endpoint) -> Command {
    let mut command = tools::command("sysbench");
    endpoint.aim(postgres.aim(&mut command, endpoint.port));
    command.args(["--db-driver=pgsql", "--table-size=100000", "--rand-type=uniform"]);
    command.args(["--pgsql-host=127.0.0.1", &format!("--pgsql-port={}", endpoint.port)]);
    command.args([format!("--pgsql-user={USER}"), format!("--pgsql-password={PASSWORD}")]);
    command.arg(format!("--pgsql-db={DATABASE}"));
    command
}

/// The latency and the end of `client transaction latency script seconds microseconds`.
fn parse(line: &str) -> Option<(u64, u64)> {
    let mut fields = line.split(' ').map(|field| field.parse::<u64>().ok());
    Some((fields.nth(2)??, fields.nth(1)?? * 1_000_000 + fields.next()??))
}

fn now() -> Result<u64> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH)?.as_micros() as u64)
}
