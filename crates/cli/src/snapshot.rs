//! `pgtally snapshot`: save the statistics of running proxies or of captures.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use pgtally_stats::Snapshot;

use crate::api::Proxies;
use crate::capture::CaptureOptions;
use crate::escape;
use crate::output::Destination;
use crate::source::{self, Source};
use crate::window::WindowOptions;

/// Save the statistics of running proxies or of captures, for `report` and `diff`
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pgtally snapshot -o before.json
  pgtally snapshot --since 10m -o incident.json
  pgtally snapshot --url app1:6434 --url app2:6434 > fleet.json
  pgtally snapshot prod.pcap -o prod.json    Keeps the statistics, and none of the values")]
pub struct Save {
    /// Captures (pcap, pcapng) or snapshots to read in place of the default proxy; - is stdin
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write to this file, whole or not at all [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    window: WindowOptions,
    #[command(flatten)]
    proxies: Proxies,
    #[command(flatten)]
    captures: CaptureOptions,
}

pub fn write(snapshot: &Snapshot, destination: &Destination) -> Result<()> {
    destination.write(&escape::json_lines(&snapshot.to_json()))
}

impl Save {
    pub fn execute(self) -> Result<ExitCode> {
        let destination = Destination::new(self.output.as_deref())?;
        let sources = Source::all(&self.files, &self.proxies)?;
        write(&source::merged(sources, self.window.window()?, &self.captures)?, &destination)?;
        Ok(ExitCode::SUCCESS)
    }
}
