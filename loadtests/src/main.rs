//! pgtally's benchmarks, memory checks and fault run. docs/performance.md describes the method.

mod capture;
mod case;
mod contender;
mod endpoint;
mod experiments;
mod faults;
mod framing;
mod instructions;
mod kind;
mod load;
mod memory;
mod peers;
mod perf;
mod pgtally;
mod procfs;
mod race;
mod report;
mod results;
mod rig;
mod stubs;
mod suite;

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, Subcommand};
use pgtally_testkit::tools::workspace;
use pgtally_testkit::{build_release_proxy, network};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::kind::Kind;
use crate::pgtally::Pgtally;
use crate::report::Report;

/// Runs pgtally's benchmarks, or with a command its memory checks or its fault run.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    suite: suite::Options,
    /// The pgtally to measure [default: a release build of this checkout]
    #[arg(long, global = true, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// The folder for tables and plots [default: target/bench]
    #[arg(long, global = true, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Runs only these contenders
    #[arg(long, global = true, value_delimiter = ',', value_name = "NAMES")]
    contenders: Vec<Kind>,
}

#[derive(Subcommand)]
enum Command {
    /// Lists the experiments and their cases
    List,
    /// Checks memory under huge statements, slow readers, idle connections and distinct statements
    Memory,
    /// Runs a mixed load through reloads, killed clients, server restarts, upgrades and a stalled scraper
    Faults {
        #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
        duration: Duration,
    },
    /// Copies the latest tables into loadtests/RESULTS.md
    Publish,
    #[command(subcommand, hide = true)]
    Stub(stubs::Role),
}

fn main() -> Result<()> {
    let Arguments { command, suite, binary, out, contenders } = Arguments::parse();
    let out = out.unwrap_or_else(|| workspace().join("target/bench"));
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    if command.is_none() && !network::is_isolated() {
        return start_again_isolated(binary.is_none());
    }
    let pgtally = || Pgtally::find(binary, contenders);
    match command {
        None => suite::run(&suite, pgtally()?, Report::new(&out, "report")?),
        Some(Command::List) => suite::list(),
        Some(Command::Memory) => memory::run(&pgtally()?, Report::new(&out, "memory-report")?),
        Some(Command::Faults { duration }) => {
            faults::run(&pgtally()?, duration, Report::new(&out, "faults-report")?)
        }
        Some(Command::Publish) => report::publish(&out, &workspace().join("docs")),
        Some(Command::Stub(role)) => role.serve(),
    }
}

/// Taps must see only the benchmarks' own traffic. The build comes first, as it may need the network.
fn start_again_isolated(needs_binary: bool) -> Result<()> {
    let mut again = network::command(env::current_exe()?);
    again.args(env::args_os().skip(1));
    if needs_binary {
        again.arg("--binary").arg(build_release_proxy()?);
    }
    Err(again.exec().into())
}
