//! `pgtally reload` and `pgtally upgrade`, which unlike signals wait and report the outcome.

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use pgtally_proxy::service::{Request, Upgraded, request};
use serde_json::Value;

use crate::api::Proxies;
use crate::{escape, output};

/// Have a running pgtally read its file again, and say if it refuses
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pgtally reload
  pgtally reload --pid $(systemctl show --value -p MainPID pgtally)")]
pub struct Reload {
    #[command(flatten)]
    target: Target,
}

/// Replace a running pgtally by the binary that is now at its path, and drop no connection
///
/// The old process keeps its connections until they end. If the new one cannot start, nothing changes.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  install pgtally /usr/local/bin/ && pgtally upgrade
  pgtally upgrade --pid $(systemctl show --value -p MainPID pgtally)")]
pub struct Upgrade {
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
struct Target {
    #[command(flatten)]
    proxies: Proxies,
    /// A process on this machine, in place of a URL; this needs no token, but its user or root
    #[arg(long, conflicts_with = "urls")]
    pid: Option<u32>,
}

impl Reload {
    pub fn execute(self) -> Result<ExitCode> {
        self.target.ask(Request::Reload, "reload", |name, _| Ok(format!("Reloaded {name}")))
    }
}

impl Upgrade {
    pub fn execute(self) -> Result<ExitCode> {
        self.target.ask(Request::Upgrade, "upgrade", |name, answer| {
            let Upgraded { pid, version, previous_pid, .. } = serde_json::from_value(answer)?;
            Ok(format!(
                "Upgraded {name} to {}, pid {pid}. Pid {previous_pid} exits with its last connection.",
                escape::visible(&version)
            ))
        })
    }
}

impl Target {
    /// Stops at the first that fails, so that a bad release or file does not go round a fleet.
    fn ask(
        self,
        what: Request,
        route: &str,
        describe: fn(&str, Value) -> Result<String>,
    ) -> Result<ExitCode> {
        let report = |name: &str, answer| output::print(describe(name, answer)? + "\n");
        match self.pid {
            Some(pid) => {
                let unreachable = || format!("cannot reach a pgtally with the pid {pid}");
                let outcome = request(pid, what).with_context(unreachable)?;
                report(&format!("pid {pid}"), outcome.map_err(|cause| anyhow!(cause))?)?;
            }
            None => {
                self.proxies.apis()?.iter().try_for_each(|api| report(&api.url, api.act(route)?))?
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
