//! Clients that never retry, to run across an upgrade.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{ChildStdout, Stdio};

use anyhow::{Context, Result, ensure};
use pgtally_testkit::{PATIENCE, Process, Value, poll};

use super::container::Container;

pub const PROXY: &str = "postgresql://postgres:scratch@127.0.0.1:6433/postgres";

/// Runs pgbench for two seconds at a time until `/run/enough` exists, and prints each summary.
const LOAD: &str = "until [ -e /run/enough ]; do \
    echo 'SELECT 1 AS load' | pgbench --no-vacuum --file - --client 2 --rate 100 --time 2";

/// Pooled connections, a login for each statement, and a transaction that stays open.
pub struct Traffic {
    loads: Vec<Process>,
    transaction: Transaction,
    calls_before: u64,
}

pub struct Transaction {
    psql: Process,
    answers: BufReader<ChildStdout>,
}

impl Traffic {
    pub fn start(container: &Container) -> Result<Traffic> {
        container.run("rm -f /run/enough")?;
        let calls_before = calls(container)?;
        let transaction = Transaction::begin(container)?;
        let mut loads = Vec::new();
        for option in ["", "--connect"] {
            let mut load = container.command(&format!("{LOAD} {option} {PROXY} 2>&1; done"));
            loads.push(Process::try_spawn(load.stdout(Stdio::piped()))?);
        }
        let flowing =
            poll(PATIENCE, || calls(container).ok().filter(|&now| now > calls_before + 50));
        flowing.context("the load did not start")?;
        Ok(Traffic { loads, transaction, calls_before })
    }

    /// Fails unless no client saw an error and the proxy counted exactly their calls.
    pub fn finish(self, container: &Container) -> Result<u64> {
        container.run("sleep 1; touch /run/enough")?;
        let mut sent = 0;
        for mut load in self.loads {
            let mut summaries = String::new();
            load.stdout.take().context("a pipe")?.read_to_string(&mut summaries)?;
            ensure!(load.wait()?.success(), "a client failed:\n{summaries}");
            let label = "number of transactions actually processed: ";
            for count in summaries.lines().filter_map(|line| line.strip_prefix(label)) {
                sent += count.parse::<u64>()?;
            }
        }
        self.transaction.commit()?;
        let counted = || calls(container).map(|calls| calls - self.calls_before);
        poll(PATIENCE, || counted().ok().filter(|&counted| counted == sent));
        ensure!(
            counted()? == sent,
            "the clients made {sent} calls, but {} were counted",
            counted()?
        );
        Ok(sent)
    }
}

impl Transaction {
    pub fn begin(container: &Container) -> Result<Transaction> {
        let mut psql = container.command(&format!("psql -XAt -v ON_ERROR_STOP=1 {PROXY}"));
        let mut psql = Process::try_spawn(psql.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let answers = BufReader::new(psql.stdout.take().context("a pipe")?);
        let mut transaction = Transaction { psql, answers };
        transaction.exchange("BEGIN")?;
        Ok(transaction)
    }

    pub fn commit(mut self) -> Result<()> {
        self.exchange("COMMIT")
    }

    fn exchange(&mut self, command: &str) -> Result<()> {
        writeln!(self.psql.stdin.as_mut().context("a pipe")?, "{command};")?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer)?;
        ensure!(answer.trim() == command, "{command} failed");
        Ok(())
    }
}

impl Drop for Transaction {
    /// Killing nsenter would leave psql, which ends with its input.
    fn drop(&mut self) {
        let _ = self.psql.wait();
    }
}

/// Of the load's statement.
pub fn calls(container: &Container) -> Result<u64> {
    let report: Value = container.run("pgtally report --json --search 'AS load'")?.parse()?;
    Ok(report["statements"][0]["calls"].as_u64().unwrap_or(0))
}
