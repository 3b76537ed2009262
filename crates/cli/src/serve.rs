//! `pgtally --upstream` and `pgtally --config`: the proxy itself.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;

use anyhow::{Context, Result};
use pgtally_proxy::settings::{ListenAddress, Settings, http_address};
use tokio::runtime::{Builder, Runtime};

use crate::logging::{Log, LogFormat, LogLevel};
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

impl Serve {
    pub fn execute(self) -> Result<ExitCode> {
        let _log = Log::start(self.log_format, self.log_level)?;
        // The last error goes through the log too: it may be JSON, and its reader may have stalled.
        Ok(match self.serve() {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                tracing::error!("{error:#}");
                pgtally_proxy::service::refuse_upgrade(format_args!("{error:#}"));
                ExitCode::from(crate::output::FAILURE)
            }
        })
    }

    fn serve(self) -> Result<()> {
        let settings = self.load()?;
        let runtime = runtime()?;
        let outcome = runtime.block_on(pgtally_proxy::service::serve(settings, self.config));
        // A name look-up that hangs must not hold up the exit.
        runtime.shutdown_background();
        outcome.map_err(crate::output::whole)
    }

    fn load(&self) -> Result<Settings> {
        if let Some(file) = &self.config {
            return Settings::load(file).map_err(crate::output::whole);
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
