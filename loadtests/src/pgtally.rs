//! The binary under test: building it, starting it on a given driver, and reading its totals.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use pgtally_testkit::{Config, Proxy, Value, build_release_proxy, network};

use crate::case::Arm;
use crate::kind::Kind;

pub struct Pgtally {
    binary: PathBuf,
    /// Those asked for, without io_uring where the kernel refuses it.
    contenders: Vec<Kind>,
}

/// One reading of `/api/v1/statements`.
pub struct Counts {
    pub entries: Vec<Value>,
    other: Value,
}

impl Pgtally {
    pub fn find(binary: Option<PathBuf>, mut contenders: Vec<Kind>) -> Result<Pgtally> {
        let binary = binary.map_or_else(build_release_proxy, Ok)?;
        let binary = binary.canonicalize().with_context(|| binary.display().to_string())?;
        let chosen = !contenders.is_empty();
        if !chosen {
            contenders = Kind::value_variants().to_vec();
        }
        let mut pgtally = Pgtally { binary, contenders };
        // No client connects, so the upstream is never tried.
        if !chosen && let Err(error) = pgtally.start(Kind::IoUring, Config::new("127.0.0.1:1")) {
            eprintln!("Leaving io_uring out: {error:#}");
            pgtally.contenders.retain(|kind| ![Kind::IoUring, Kind::RingFloor].contains(kind));
        }
        Ok(pgtally)
    }

    pub fn binary(&self) -> &Path {
        &self.binary
    }

    pub fn competes(&self, kind: Kind) -> bool {
        self.contenders.contains(&kind)
    }

    pub fn drivers(&self) -> Vec<Kind> {
        self.contenders.iter().copied().filter(|kind| kind.is_driver()).collect()
    }

    /// Fails unless the proxy's log says that it runs on `driver`.
    pub fn start(&self, driver: Kind, config: Config) -> Result<Proxy> {
        let proxy = Proxy::try_start(Command::new(&self.binary), config.io(driver.name()))?;
        let ready = proxy.events("ready");
        let running = ready.first().map(|line| &line["io"]);
        ensure!(
            running.is_some_and(|io| io == driver.name()),
            "pgtally does not run on {}:\n{}",
            driver.name(),
            proxy.log()
        );
        Ok(proxy)
    }

    pub fn tap(&self, host: &str, port: u16, arm: &Arm) -> Result<Proxy> {
        ensure!(network::is_isolated(), "a tap needs a network namespace of its own");
        let Arm { workers, stats, .. } = arm;
        let tap = format!("[[tap]]\ninterface = 'lo'\nhost = '{host}'\nport = {port}");
        let rest = format!("[http]\nlisten = '127.0.0.1:0'\n[stats]\n{stats}");
        Proxy::try_start(Command::new(&self.binary), format!("workers = {workers}\n{tap}\n{rest}"))
    }
}

impl Counts {
    pub fn read(proxy: &Proxy) -> Counts {
        let mut answer = proxy.json("/api/v1/statements");
        let entries = answer["statements"].as_array_mut().map(std::mem::take).unwrap_or_default();
        Counts { entries, other: answer["other"].take() }
    }

    /// A field summed over all entries and `other`.
    pub fn total(&self, field: &str) -> u64 {
        self.entries.iter().chain([&self.other]).filter_map(|entry| entry[field].as_u64()).sum()
    }

    /// A field summed over the entries whose text contains `marker`.
    pub fn of(&self, marker: &str, field: &str) -> u64 {
        let marked = |entry: &&Value| entry["query"].as_str().is_some_and(|q| q.contains(marker));
        self.entries.iter().filter(marked).filter_map(|entry| entry[field].as_u64()).sum()
    }
}

pub fn unobserved_connections(proxy: &Proxy) -> Result<u64> {
    let name = "pgtally_unobserved_connections_total";
    Ok(proxy.metric(name, &[]).with_context(|| format!("no {name} in /metrics"))? as u64)
}
