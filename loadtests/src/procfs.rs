//! What the kernel knows about another process.

use std::collections::HashMap;
use std::fs;

use anyhow::{Context, Result};

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu_nanos: u64,
    pub context_switches: u64,
}

/// The usage of each thread so far.
pub struct Threads(HashMap<String, Usage>);

impl Threads {
    pub fn read(pid: u32) -> Result<Threads> {
        let mut threads = HashMap::new();
        for task in fs::read_dir(format!("/proc/{pid}/task")).context("the proxy is gone")? {
            let task = task?.path().display().to_string();
            // A thread may end while it is being read.
            if let Some(usage) = thread_usage(&task) {
                threads.insert(task, usage);
            }
        }
        Ok(Threads(threads))
    }

    pub fn since(&self, earlier: &Threads) -> Usage {
        self.0.iter().fold(Usage::default(), |sum, (task, now)| {
            let before = earlier.0.get(task).copied().unwrap_or_default();
            Usage {
                cpu_nanos: sum.cpu_nanos + now.cpu_nanos - before.cpu_nanos,
                context_switches: sum.context_switches + now.context_switches
                    - before.context_switches,
            }
        })
    }
}

pub fn resident_bytes(pid: u32) -> Result<u64> {
    status_bytes(pid, "VmRSS")
}

/// Without the pages of the program's file, which the kernel takes back when it likes.
pub fn anonymous_bytes(pid: u32) -> Result<u64> {
    status_bytes(pid, "RssAnon")
}

pub fn peak_resident_bytes(pid: u32) -> Result<u64> {
    status_bytes(pid, "VmHWM")
}

pub fn descriptors(pid: u32) -> Result<usize> {
    Ok(fs::read_dir(format!("/proc/{pid}/fd")).context("the proxy is gone")?.count())
}

/// The value of the first `name: value` line, as in /proc/cpuinfo and /proc/PID/status.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

/// The number that begins [`field`]'s value.
pub fn number(text: &str, name: &str) -> Option<f64> {
    field(text, name)?.split(' ').next()?.parse().ok()
}

fn status_bytes(pid: u32, name: &str) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    Ok(number(&status, name).context("the proxy is gone")? as u64 * 1024)
}

/// schedstat counts nanoseconds on the CPU, where stat samples ticks.
fn thread_usage(task: &str) -> Option<Usage> {
    let schedstat = fs::read_to_string(format!("{task}/schedstat")).ok()?;
    let status = fs::read_to_string(format!("{task}/status")).ok()?;
    let switches = number(&status, "voluntary_ctxt_switches")?
        + number(&status, "nonvoluntary_ctxt_switches")?;
    Some(Usage {
        cpu_nanos: schedstat.split(' ').next()?.parse().ok()?,
        context_switches: switches as u64,
    })
}
