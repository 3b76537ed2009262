//! The accuracy of N+1 findings on Wagtail and Redmine. The scripts are in `crates/xtask/apps`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use pgtally_testkit::{Postgres, build_proxy, network, show, tools};

use crate::setup;

#[derive(clap::Args)]
pub struct Options {
    /// Score the last recordings again, without running the applications
    #[arg(long)]
    rescore: bool,
    /// Score the pages that are kept back while the detector is tuned
    #[arg(long)]
    held_out: bool,
    /// Score this pgtally, instead of building one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let folder = tools::workspace().join("target/apps");
    if network::is_isolated() {
        return record(&folder);
    }
    if !options.rescore {
        setup::for_apps()?;
        show(network::command(env::current_exe()?).arg("apps"))?;
    }
    let binary = options.binary.clone().map_or_else(build_proxy, Ok)?;
    let pages = if options.held_out { "held-out" } else { "development" };
    show(script("score.py").arg(binary).arg(folder.join(pages)))
}

fn record(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let postgres = Postgres::builder().try_start()?;
    for application in ["wagtail", "redmine"] {
        let mut record = script("record.py");
        let mut path = tools::search_path();
        path.insert(0, postgres.installation().program(""));
        postgres.aim(&mut record, postgres.port()).env("PATH", env::join_paths(path)?);
        show(record.arg(folder).arg(application))?;
    }
    Ok(())
}

fn script(name: &str) -> Command {
    let mut python = tools::command("python3");
    python.env("PYTHONPYCACHEPREFIX", tools::workspace().join("target/pycache"));
    python.arg(tools::workspace().join("crates/xtask/apps").join(name));
    python
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_truth_follows_its_definition() {
        pgtally_testkit::run(&mut super::script("test_truth.py"));
    }
}
