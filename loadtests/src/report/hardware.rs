//! The machine and the versions that a run's figures belong to.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread::available_parallelism;
use std::time::SystemTime;

use anyhow::Result;
use pgtally_testkit::{tools, try_run};

use crate::procfs::{field, number};
use crate::rig::Rig;

pub fn hardware(rig: &Rig) -> Result<String> {
    let cpu = fs::read_to_string("/proc/cpuinfo")?;
    let model = field(&cpu, "model name").unwrap_or(std::env::consts::ARCH);
    let clock =
        number(&cpu, "cpu MHz").map(|mhz| format!(" at {:.1} GHz", mhz / 1e3)).unwrap_or_default();
    let is_virtual = field(&cpu, "flags").is_some_and(|flags| flags.contains("hypervisor"));
    let cores =
        format!("{}{} cores", available_parallelism()?, if is_virtual { " virtual" } else { "" });
    let memory =
        number(&fs::read_to_string("/proc/meminfo")?, "MemTotal").unwrap_or(0.0) / 1048576.0;
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;

    let peers = [("haproxy", "-v"), ("pgbouncer", "--version"), ("sysbench", "--version")];
    let peers = peers.into_iter().filter_map(|(name, flag)| version(&tools::find(name)?, flag));
    let server = format!("PostgreSQL {}", rig.postgres.sql("SHOW server_version"));
    let versions: Vec<_> = version(rig.pgtally.binary(), "--version")
        .into_iter()
        .chain([server])
        .chain(peers)
        .collect();
    let today = humantime::format_rfc3339(SystemTime::now()).to_string();
    Ok(format!(
        "{model}{clock}, {cores}, {memory:.0} GiB, Linux {}. Client, proxy and server share the cores, over loopback.\n{}. Measured on {}.\n",
        kernel.trim(),
        versions.join(", "),
        &today[..10]
    ))
}

/// The name and the number from a program's first line.
fn version(program: &Path, flag: &str) -> Option<String> {
    let output = try_run(Command::new(program).arg(flag)).ok()?;
    let mut words = output.split_whitespace();
    let name = words.next()?;
    Some(format!("{name} {}", words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()))?))
}
