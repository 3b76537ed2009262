//! `pgtally --upstream`, `pgtally tap` and `pgtally --config`: the service itself.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;

use anyhow::{Context, Result};
use pgtally_proxy::service;
use pgtally_proxy::settings::{ListenAddress, Settings, TapSettings, http_address};
use tokio::runtime::{Builder, Runtime};

use crate::capture::ServerOptions;
use crate::logging::{Log, LogFormat, LogLevel};
use crate::output;
use crate::upstream::{self, UpstreamOptions};

#[derive(clap::Args)]
pub struct Serve {
    /// The PostgreSQL server: a host and port, or the path of a Unix socket
    #[arg(long, value_name = "HOST:PORT", required_unless_present = "config")]
    upstream: Option<String>,
    /// Where clients connect: an address, or the path of a Unix socket [default: 127.0.0.1:6433]
    #[arg(long, value_name = "ADDR")]
    listen: Option<ListenAddress>,
    /// Where the metrics, the API and the web page are served [default: 127.0.0.1:6434]
    #[arg(long, value_name = "ADDR", value_parser = http_address)]
    http: Option<SocketAddr>,
    #[command(flatten)]
    options: UpstreamOptions,
    /// Take all settings from a TOML file, in place of the options above
    #[arg(short, long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["upstream", "listen", "http", "UpstreamOptions"])]
    config: Option<PathBuf>,
    #[command(flatten)]
    log: LogOptions,
}

/// Read PostgreSQL's traffic from a network interface, without standing in its way
///
/// It needs CAP_NET_RAW, and gives that up at once. It cannot read TLS or Unix sockets.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sudo pgtally tap --interface any                   On the server's host, or the application's
  sudo pgtally tap --interface lo --port 6432        In front of a local pooler
  sudo pgtally tap --interface eth0 --host 10.0.0.5  One server among several

Then use `pgtally top`, `pgtally report` or the page at http://127.0.0.1:6434.
A [[tap]] table in the file of pgtally --config does the same, with all other settings.")]
pub struct Tap {
    /// The network interface, or `any` for all
    #[arg(short, long, value_name = "NAME")]
    interface: String,
    #[command(flatten)]
    server: ServerOptions,
    /// Where the metrics, the API and the web page are served [default: 127.0.0.1:6434]
    #[arg(long, value_name = "ADDR", value_parser = http_address)]
    http: Option<SocketAddr>,
    #[command(flatten)]
    log: LogOptions,
}

#[derive(clap::Args)]
struct LogOptions {
    /// The form of the log, which goes to stderr
    #[arg(long, value_name = "FORMAT", env = "PGTALLY_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// The least severe messages to log
    #[arg(long, value_name = "LEVEL", env = "PGTALLY_LOG_LEVEL", default_value = "info")]
    log_level: LogLevel,
}

/// The runtime for logins and HTTP. Established connections have threads of their own.
pub fn runtime() -> Result<Runtime> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    Builder::new_multi_thread()
        .worker_threads(cores.clamp(2, 8))
        .thread_name("pgtally-control")
        .enable_all()
        .build()
        .context("cannot start the proxy's threads")
}

/// Runs the service until a signal stops it.
fn serve(settings: Result<Settings>, file: Option<PathBuf>, log: &LogOptions) -> Result<ExitCode> {
    // Before the first thread, the log's, so that none inherits the privilege to capture.
    let prepared = settings
        .and_then(|settings| Ok((service::prepare(&settings).map_err(output::whole)?, settings)));
    let _log = Log::start(log.log_format, log.log_level)?;
    let outcome = prepared.and_then(|(prepared, settings)| {
        let runtime = runtime()?;
        let outcome = runtime.block_on(service::serve_with(settings, file, prepared));
        // A name look-up that hangs must not hold up the exit.
        runtime.shutdown_background();
        outcome.map_err(output::whole)
    });
    // The last error goes through the log too: it may be JSON, and its reader may have stalled.
    Ok(match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            service::refuse_upgrade(format_args!("{error:#}"));
            ExitCode::from(output::FAILURE)
        }
    })
}

impl Tap {
    pub fn execute(self) -> Result<ExitCode> {
        let (mut tap, server) = (TapSettings::default(), self.server.server());
        (tap.interface, tap.host, tap.port) = (self.interface, server.host, server.port);
        let mut settings = Settings::default();
        settings.taps.push(tap);
        settings.http.listen = self.http.or(settings.http.listen);
        serve(Ok(settings), None, &self.log)
    }
}

impl Serve {
    pub fn execute(self) -> Result<ExitCode> {
        serve(self.load(), self.config, &self.log)
    }

    fn load(&self) -> Result<Settings> {
        if let Some(file) = &self.config {
            return Settings::load(file).map_err(output::whole);
        }
        let address = upstream::address(self.upstream.as_deref().unwrap_or_default())?;
        let mut proxy = self.options.proxy(address);
        if let Some(listen) = &self.listen {
            proxy.listen = listen.clone();
        }
        let mut settings = Settings::new(proxy);
        settings.http.listen = self.http.or(settings.http.listen);
        Ok(settings)
    }
}
