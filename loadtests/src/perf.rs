//! `perf` attached to a running proxy.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use pgtally_testkit::{Process, tools, try_run};

/// Each is `None` where the machine or our privileges do not allow it.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    pub system_calls: Option<f64>,
    pub instructions: Option<f64>,
}

/// perf watches for as long as its command lives. That is `cat`, which echoes once perf has
/// attached and ends when its input closes.
pub struct Perf(Process);

impl Perf {
    /// Counting system calls slows every process's, so no timing may run meanwhile.
    pub fn count(pid: u32) -> Result<Perf> {
        Perf::attach(perf()?.args(["stat", "-x,", "-e", SYSTEM_CALLS, "-e", INSTRUCTIONS]), pid)
    }

    pub fn record(pid: u32, file: &Path) -> Result<Perf> {
        let options =
            ["record", "-N", "-e", "cpu-clock", "-F", "999", "--call-graph", "dwarf", "-o"];
        Perf::attach(perf()?.args(options).arg(file), pid)
    }

    pub fn counters(self) -> Result<Counters> {
        let output = self.finish()?;
        let count = |event: &str| {
            let line = output.lines().find(|line| line.contains(event))?;
            line.split(',').next()?.parse().ok()
        };
        Ok(Counters { system_calls: count(SYSTEM_CALLS), instructions: count(INSTRUCTIONS) })
    }

    /// Returns what perf printed.
    pub fn finish(mut self) -> Result<String> {
        drop(self.0.stdin.take());
        let mut output = String::new();
        self.0.stderr.take().context("no pipe from perf")?.read_to_string(&mut output)?;
        ensure!(self.0.wait()?.success(), "perf failed:\n{output}");
        Ok(output)
    }

    fn attach(command: &mut Command, pid: u32) -> Result<Perf> {
        command.args(["-p", &pid.to_string(), "--", "cat"]).env("LC_ALL", "C");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = Process::try_spawn(command)?;
        process.stdin.as_mut().context("no pipe to perf")?.write_all(b"\n")?;
        let echo = process.stdout.as_mut().context("no pipe from perf")?.read_exact(&mut [0]);
        echo.context("perf cannot attach; see kernel.perf_event_paranoid")?;
        Ok(Perf(process))
    }
}

/// The stacks of a recording, outermost frame first, with the number of samples of each.
pub fn stacks(file: &Path) -> Result<BTreeMap<Vec<String>, u64>> {
    let script =
        try_run(perf()?.args(["script", "--no-inline", "-F", "comm,ip,sym", "-i"]).arg(file))?;
    let mut stacks = BTreeMap::new();
    for sample in script.split("\n\n") {
        let mut lines = sample.lines().map(str::trim).filter(|line| !line.is_empty());
        let Some(thread) = lines.next() else { continue };
        let frames = lines.rev().filter_map(|line| Some(line.split_once(' ')?.1));
        let stack = [thread].into_iter().chain(frames).map(str::to_owned).collect();
        *stacks.entry(stack).or_default() += 1;
    }
    Ok(stacks)
}

const SYSTEM_CALLS: &str = "raw_syscalls:sys_enter";
const INSTRUCTIONS: &str = "instructions";

fn perf() -> Result<Command> {
    Ok(Command::new(tools::find("perf").context("perf is not installed")?))
}
