//! `pgtally check`: is this configuration file good, and do its upstreams answer?

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use pgtally_proxy::settings::Settings;
use pgtally_proxy::{Verdict, service};

use crate::{escape, output, serve};

/// Check a configuration file and the files it names, without starting anything
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pgtally check pgtally.toml && systemctl reload pgtally
  pgtally check pgtally.toml --connect")]
pub struct Check {
    /// The TOML file
    file: PathBuf,
    /// Also connect to each upstream, and diagnose TLS on both legs
    #[arg(long)]
    connect: bool,
}

impl Check {
    pub fn execute(self) -> Result<ExitCode> {
        let settings = Settings::load(&self.file).map_err(output::whole)?;
        service::check(&settings).map_err(output::whole)?;
        say(format!("{} is valid", self.file.display()))?;

        for tap in &settings.taps {
            say(format!("{}: a tap on {}, {}", tap.name, tap.interface, tap.server()))?;
        }
        let runtime = serve::runtime()?;
        let mut failed = Vec::new();
        for proxy in &settings.proxies {
            say(format!("{}: {} -> {}", proxy.name, proxy.listen, proxy.upstream))?;
            if !self.connect {
                continue;
            }
            for diagnosis in runtime.block_on(service::diagnose(proxy)) {
                let verdict = match diagnosis.verdict {
                    Verdict::Ok => "ok",
                    Verdict::Warning => "warning",
                    Verdict::Failure => {
                        failed.push(format!("{}: {}", proxy.name, diagnosis.text));
                        "FAILED"
                    }
                };
                say(format!("  {verdict:<8} {}", diagnosis.text))?;
            }
        }
        runtime.shutdown_background();
        ensure!(failed.is_empty(), "{}", failed.join("; "));
        Ok(ExitCode::SUCCESS)
    }
}

fn say(line: String) -> Result<()> {
    output::print(escape::visible(&line) + "\n")
}
