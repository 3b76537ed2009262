//! psql. A slice is one whole run of a script, timed by `\timing`, which leaves the login out.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use pgtally_testkit::{Postgres, try_run};

use super::{Outcome, Running, Slice};
use crate::endpoint::Endpoint;

#[derive(Clone)]
pub struct Psql {
    /// `WIDE_FILE` stands for [`wide_file`].
    pub line: &'static str,
    pub repeats: usize,
}

pub struct Runs {
    command: Command,
    repeats: usize,
    slices: Vec<Slice>,
}

/// The table `wide` in COPY's text format.
pub fn wide_file(postgres: &Postgres) -> PathBuf {
    postgres.folder().join("wide.copy")
}

impl Psql {
    pub fn start(&self, postgres: &Postgres, endpoint: &Endpoint, folder: &Path) -> Result<Runs> {
        let line =
            self.line.replace("WIDE_FILE", &wide_file(postgres).display().to_string()) + "\n";
        let script = folder.join("script.sql");
        fs::write(&script, format!("\\timing on\n\\o /dev/null\n{}", line.repeat(self.repeats)))?;
        let mut command = postgres.psql(endpoint.port);
        endpoint.aim(command.arg("-f").arg(script));
        Ok(Runs { command, repeats: self.repeats, slices: Vec::new() })
    }
}

impl Running for Runs {
    fn slice(&mut self, _: Duration) -> Result<()> {
        let output = try_run(&mut self.command)?;
        let millis =
            |line: &str| line.strip_prefix("Time: ")?.split(' ').next()?.parse::<f64>().ok();
        let latencies: Vec<f64> = output.lines().filter_map(millis).map(|ms| ms * 1e3).collect();
        ensure!(latencies.len() == self.repeats, "psql timed {} statements", latencies.len());
        let seconds = latencies.iter().sum::<f64>() / 1e6;
        self.slices.push(Slice { queries: self.repeats as u64, seconds, latencies });
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Outcome> {
        let statements = (self.repeats * self.slices.len()) as u64;
        Ok(Outcome { slices: self.slices, statements: statements..=statements })
    }
}
