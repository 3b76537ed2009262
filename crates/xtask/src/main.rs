//! The project's own commands: `cargo xtask help` lists them.

mod apps;
mod demo;
mod dist;
mod lint;
mod orms;
mod regress;
mod setup;
mod systemd;

use std::ffi::OsString;

use anyhow::Result;
use clap::Parser;
use pgtally_testkit::{cargo, show};

/// Each command first installs the tools that it needs and the machine lacks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run a workload through the proxy on a scratch server, and print what it found
    Demo(demo::Options),
    /// Run all tests
    #[command(disable_help_flag = true)]
    Test(PassedOn),
    /// Check formatting, lints and types in every language
    Lint,
    /// Play a folder of psql scripts directly and through the proxy, and compare the output
    Regress(regress::Options),
    /// Count the entries that the code paths of real ORMs make
    Orms(orms::Options),
    /// Measure the precision and recall of N+1 findings on Wagtail and Redmine
    Apps(apps::Options),
    /// Run the load tests
    #[command(disable_help_flag = true)]
    Bench(PassedOn),
    /// Build a tarball and a Debian package
    Dist(dist::Options),
    /// Install the packages in a container, and take their units through a service's whole life
    Systemd(systemd::Options),
    /// Only install what the tests need
    Setup,
}

#[derive(clap::Args)]
struct PassedOn {
    /// Passed on as they are
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

fn main() -> Result<()> {
    // From the process and not from clap, which would swallow a leading `--`.
    let passed_on = std::env::args_os().skip(2);
    match Task::parse() {
        Task::Demo(options) => {
            setup::for_demo()?;
            demo::run(&options)
        }
        Task::Test(_) => {
            setup::for_tests()?;
            show(cargo().args(["test", "--workspace", "--no-fail-fast"]).args(passed_on))
        }
        Task::Lint => {
            setup::for_lints()?;
            lint::run()
        }
        Task::Orms(options) => {
            setup::for_tests()?;
            orms::run(&options)
        }
        Task::Regress(options) => {
            setup::for_regress()?;
            regress::run(&options)
        }
        Task::Apps(options) => apps::run(&options),
        Task::Bench(_) => {
            setup::for_bench()?;
            let run = ["run", "--release", "--package", "pgtally-loadtests", "--"];
            show(cargo().args(run).args(passed_on))
        }
        Task::Dist(options) => {
            setup::for_dist()?;
            dist::run(options)
        }
        Task::Systemd(options) => {
            setup::for_systemd()?;
            systemd::run(options)
        }
        Task::Setup => setup::for_tests(),
    }
}
