//! `pgtally run`: one command through a private proxy, then the report.

mod child;
mod database_url;
mod dotenv;
mod environment;
mod passfile;
mod tls;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use pgtally_proxy::service::Service;
use pgtally_proxy::settings::{ListenAddress, Settings};
use pgtally_stats::Snapshot;

use self::environment::Environment;
use crate::logging::{Log, LogFormat, LogLevel};
use crate::normalize::FoldingOptions;
use crate::output::{self, Destination};
use crate::report::Layout;
use crate::upstream::{self, UpstreamOptions};
use crate::{serve, snapshot};

/// As in a shell.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Run a command through a private proxy, then print the report
///
/// PGHOST, PGPORT and DATABASE_URL point the command at the proxy; the user, password, database
/// and options of your DATABASE_URL, or of the one in ./.env, are kept. Its sslmode, or PGSSLMODE,
/// is the default of --upstream-tls. pgtally exits with the command's status.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pgtally run --upstream localhost:5432 -- pytest
  pgtally run --upstream db:5432 --snapshot branch.json -- npm test
  pgtally run --upstream db:5432 --format markdown -o report.md -- bin/rails test")]
pub struct Run {
    /// The PostgreSQL server: a host and port, or the path of a Unix socket
    #[arg(long, value_name = "HOST:PORT")]
    upstream: String,
    #[command(flatten)]
    options: UpstreamOptions,
    /// Also save the snapshot, for `diff`
    #[arg(long, value_name = "FILE", alias = "save")]
    snapshot: Option<PathBuf>,
    #[command(flatten)]
    folding: FoldingOptions,
    /// The program and its arguments, after --
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    layout: Layout,
}

impl Run {
    pub fn execute(self) -> Result<ExitCode> {
        let report = self.layout.destination()?;
        let saved =
            self.snapshot.as_deref().map(|file| Destination::new(Some(file))).transpose()?;
        let mut environment = Environment::read()?;
        let config = self.config(&environment)?;
        let upstream = config.proxies[0].upstream.clone();

        let log = Log::start(LogFormat::Text, LogLevel::Warn)?;
        let runtime = serve::runtime()?;
        let service = runtime.block_on(Service::start(config, None)).map_err(output::whole)?;
        let [(_, ListenAddress::Tcp(proxy))] = service.listeners()[..] else {
            bail!("the private proxy has no TCP address");
        };

        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        let passfiles = passfile::redirect(&mut command, &mut environment, &upstream, proxy)
            .context("cannot adapt the password file to the proxy's address")?;
        environment.redirect(&mut command, proxy);
        let status = child::run(&mut command);
        drop(passfiles);

        let snapshot = runtime.block_on(service.finish()).map_err(output::whole);
        runtime.shutdown_background();
        drop(log);
        let status = match status {
            Ok(status) => status,
            Err(error) => {
                output::complain(format_args!("cannot run {}: {error}", self.command[0].display()));
                let missing = error.kind() == ErrorKind::NotFound;
                return Ok(if missing { NOT_FOUND } else { NOT_EXECUTABLE }.into());
            }
        };
        match snapshot.and_then(|snapshot| self.deliver(snapshot, &report, saved.as_ref())) {
            Err(error) if status == 0 => return Err(error),
            Err(error) => output::complain(format_args!("{error:#}")),
            Ok(()) => {}
        }
        Ok(status.into())
    }

    fn config(&self, environment: &Environment) -> Result<Settings> {
        let mut proxy = self.options.proxy(upstream::address(&self.upstream)?);
        proxy.listen = ListenAddress::Tcp(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)));
        if self.options.upstream_tls.is_none() {
            tls::hand_over(environment, &mut proxy)?;
        }
        let mut config = Settings::new(proxy);
        config.http.listen = None;
        config.stats.folding = self.folding.folding()?;
        Ok(config)
    }

    /// A snapshot that cannot be saved does not cost the report.
    fn deliver(
        &self,
        snapshot: Snapshot,
        report: &Destination,
        saved: Option<&Destination>,
    ) -> Result<()> {
        if snapshot.totals().calls == 0 {
            output::complain(
                "no statement came through the proxy. \
                 Does the command connect by PGHOST and PGPORT, or by DATABASE_URL?",
            );
        }
        let saving = saved.map_or(Ok(()), |saved| snapshot::write(&snapshot, saved));
        self.layout.write(snapshot, report).and(saving)
    }
}
