//! The statistics of packet captures, with progress and with what is wrong with them.

use std::io::{self, IsTerminal, Read, Write};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use pgtally_history::CaptureWatch;
use pgtally_proxy::settings::Settings;
use pgtally_stats::Snapshot;
use pgtally_tap::{CaptureFile, Diagnosis, Replay, Server};
use signal_hook::consts::SIGINT;

use crate::input::Input;
use crate::output::{complain, whole};
use crate::view::units::{bytes, counted};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);
const ERASE_LINE: &str = "\r\x1b[K";

/// The options that pick a server's traffic out of packets.
#[derive(clap::Args)]
pub struct ServerOptions {
    /// The server's port in the captured packets
    #[arg(long, value_name = "PORT", default_value_t = 5432)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// Only the packets of the server with this address
    #[arg(long, value_name = "IP")]
    host: Option<IpAddr>,
}

/// The options for reading captures.
#[derive(clap::Args)]
pub struct CaptureOptions {
    #[command(flatten)]
    server: ServerOptions,
    /// Group the statements of captures as the service with this configuration file does
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ServerOptions {
    pub fn server(&self) -> Server {
        Server { host: self.host, port: self.port }
    }
}

/// Reads the captures in the order of their first packets, whatever their names.
pub fn read(mut captures: Vec<Input>, options: &CaptureOptions) -> Result<Snapshot> {
    let name = match &captures[..] {
        [] => return Ok(Snapshot::default()),
        [only] => only.name(),
        all => counted(all.len() as u64, "capture"),
    };
    let server = options.server.server();
    let settings = options.config.as_deref().map(Settings::load).transpose().map_err(whole)?;
    let size = captures.iter().map(Input::size).sum();
    if captures.iter().any(|capture| capture.size().is_none()) {
        outlive_one_interrupt()?;
    }
    captures.sort_by_cached_key(start);

    let mut progress = Progress::new(size);
    let mut replay = Replay::new(server, settings.unwrap_or_default().for_sessions());
    let (mut is_whole, mut pile_ups) = (true, CaptureWatch::default());
    for capture in captures {
        let name = capture.name();
        let source = Watched { source: capture.into_reader()?, progress: &mut progress };
        let flaw = CaptureFile::open(source).and_then(|mut file| {
            replay.read_watching(&mut file, |registry, work, now| pile_ups.see(registry, work, now))
        });
        progress.erase();
        if let Some(flaw) = flaw.map_err(|error| anyhow!("cannot read {name}: {error}"))? {
            complain(format_args!("warning: {name}: {flaw}"));
            is_whole = false;
        }
    }

    let (mut snapshot, figures) = replay.finish();
    snapshot.set_incidents(pile_ups.finish().iter().flat_map(serde_json::to_value).collect());
    // What a cut file lacks may have come after the cut.
    let is_useless = is_whole && snapshot.totals().calls == 0;
    match figures.diagnose(server) {
        None if is_useless && figures.joined_connections > 0 => complain(format_args!(
            "warning: {name}: no call was seen whole on the connections that began earlier: check the port, or capture for longer"
        )),
        None => {}
        Some(fault) if is_useless && fault != Diagnosis::OnlyEncrypted => {
            bail!("{name}: {fault}")
        }
        Some(fault) => complain(format_args!("warning: {name}: {fault}")),
    }
    let missed = [
        (figures.dropped_packets, "dropped packet"),
        (figures.counts.gaps, "gap"),
        (figures.encrypted_connections, "encrypted connection"),
    ];
    let missed = missed.iter().filter(|(count, _)| *count > 0);
    let missed: Vec<_> = missed.map(|&(count, noun)| counted(count, noun)).collect();
    if !missed.is_empty() {
        complain(format_args!("warning: {name}: the figures are partial: {}", missed.join(", ")));
    }
    Ok(snapshot)
}

/// `None` for a pipe, which cannot be read twice.
fn start(capture: &Input) -> Option<u64> {
    CaptureFile::open(capture.reopen()?).ok()?.next_time().ok()?
}

/// Ctrl-C ends the tcpdump that writes the pipe, and that is when the report is wanted.
fn outlive_one_interrupt() -> Result<()> {
    let interrupted = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_default(SIGINT, Arc::clone(&interrupted))
        .and_then(|_| signal_hook::flag::register(SIGINT, interrupted))
        .map(drop)
        .context("cannot handle signals")
}

/// A line on stderr, if that is a terminal.
struct Progress {
    read: u64,
    size: Option<u64>,
    due: Option<Instant>,
    is_shown: bool,
}

struct Watched<'a, R> {
    source: R,
    progress: &'a mut Progress,
}

impl Progress {
    fn new(size: Option<u64>) -> Progress {
        let due = io::stderr().is_terminal().then(|| Instant::now() + PROGRESS_INTERVAL);
        Progress { read: 0, size, due, is_shown: false }
    }

    fn add(&mut self, length: usize) {
        self.read += length as u64;
        if self.due.is_some_and(|due| due <= Instant::now()) {
            let rest = match self.size {
                Some(size) => format!(" of {} ({}%)", bytes(size), 100 * self.read / size.max(1)),
                None => "; Ctrl-C ends the capture".to_owned(),
            };
            let _ = write!(io::stderr(), "{ERASE_LINE}Read {}{rest}", bytes(self.read));
            (self.due, self.is_shown) = (Some(Instant::now() + PROGRESS_INTERVAL), true);
        }
    }

    fn erase(&mut self) {
        if std::mem::take(&mut self.is_shown) {
            let _ = write!(io::stderr(), "{ERASE_LINE}");
        }
    }
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.source.read(buffer).inspect(|&length| self.progress.add(length))
    }
}
