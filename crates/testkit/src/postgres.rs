//! A scratch PostgreSQL server.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, bail};
use rustix::process::Signal;

use crate::certificates::Leaf;
use crate::installation::Installation;
use crate::process::{Process, free_port, or_panic, run};
use crate::scratch::{Scratch, as_server_account, without_libpq_settings};
use crate::tools;
use crate::wait::{PATIENCE, poll};

/// The superuser of every scratch server.
pub const USER: &str = "postgres";
pub const PASSWORD: &str = "scratch-password";
pub const DATABASE: &str = "postgres";

/// A server on a free loopback port and a Unix socket, stopped and removed on drop.
#[derive(Debug)]
pub struct Postgres {
    // Dropped in this order: the server goes before its folder.
    server: Option<Process>,
    scratch: Scratch,
    installation: Installation,
    port: u16,
}

#[derive(Clone, Debug, Default)]
pub struct PostgresBuilder {
    installation: Option<Installation>,
    settings: String,
    hba: String,
    certificate_and_key: Option<(String, String)>,
}

impl Postgres {
    /// The newest installed version, with SCRAM passwords and without fsync.
    #[track_caller]
    pub fn start() -> Postgres {
        Postgres::builder().start()
    }

    pub fn builder() -> PostgresBuilder {
        PostgresBuilder::default()
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// `127.0.0.1:PORT`
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// The socket's folder, for `PGHOST`. The server may read and write files here.
    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// The Unix socket's full path.
    pub fn socket(&self) -> PathBuf {
        self.folder().join(format!(".s.PGSQL.{}", self.port))
    }

    /// A connection URL for the superuser at `port`: the server's own, or a proxy's.
    pub fn url(&self, port: u16) -> String {
        format!("postgresql://{USER}:{PASSWORD}@127.0.0.1:{port}/{DATABASE}")
    }

    pub fn installation(&self) -> &Installation {
        &self.installation
    }

    /// The postmaster's process id.
    #[track_caller]
    pub fn pid(&self) -> u32 {
        self.server.as_ref().expect("the server is running").pid()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    /// Sets libpq's variables so that `command` logs in as the superuser at `port`.
    pub fn aim<'a>(&self, command: &'a mut Command, port: u16) -> &'a mut Command {
        without_libpq_settings(command);
        command.env("PGHOST", "127.0.0.1").env("PGPORT", port.to_string());
        command.env("PGUSER", USER).env("PGPASSWORD", PASSWORD).env("PGDATABASE", DATABASE)
    }

    /// One of this version's client programs (`pgbench`, `pg_dump`, …), aimed at `port`.
    pub fn command(&self, program: &str, port: u16) -> Command {
        let mut command = tools::with_search_path(self.installation.program(program));
        self.aim(&mut command, port).env("LC_ALL", "C").env("PGCLIENTENCODING", "UTF8");
        command
    }

    /// psql aimed at `port`: no psqlrc, bare unaligned rows, and it stops at the first error.
    pub fn psql(&self, port: u16) -> Command {
        let mut psql = self.command("psql", port);
        psql.args(["-X", "-A", "-t", "-q", "-w", "-v", "ON_ERROR_STOP=1"]);
        psql
    }

    /// Runs `sql` directly on the server, past any proxy, and returns what psql prints, trimmed.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        run(self.psql(self.port).arg("-c").arg(sql)).trim().to_owned()
    }

    /// A fast shutdown: clients get 57P01. The data stays, for [`Postgres::restart`].
    #[track_caller]
    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.signal(Signal::INT);
            server.exit_status();
        }
    }

    /// Stops the server if it runs, and starts it on the same port.
    #[track_caller]
    pub fn restart(&mut self) {
        self.stop();
        or_panic(self.launch());
    }

    fn launch(&mut self) -> Result<()> {
        let seen = self.log().len();
        let log = File::options().create(true).append(true).open(self.log_path())?;
        let mut command = as_server_account(&self.installation.program("postgres"));
        command.arg("-D").arg(self.folder().join("data")).arg("-k").arg(self.folder());
        // Connections that the server opens itself, such as a subscription's, default to itself.
        command.env("PGHOST", self.folder()).env("PGPORT", self.port.to_string());
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let mut server = Process::try_spawn(&mut command)?.ended_by(Signal::QUIT);
        let ready = poll(PATIENCE, || {
            let ready = self.log()[seen..].contains("ready to accept connections");
            (ready || !server.is_running()).then_some(ready)
        });
        if ready != Some(true) {
            bail!("PostgreSQL did not start:\n{}", &self.log()[seen..]);
        }
        self.server = Some(server);
        Ok(())
    }

    fn log_path(&self) -> PathBuf {
        self.folder().join("server.log")
    }
}

impl PostgresBuilder {
    pub fn installation(mut self, installation: Installation) -> Self {
        self.installation = Some(installation);
        self
    }

    /// A line of postgresql.conf; it overrides the defaults.
    pub fn setting(mut self, name: &str, value: impl ToString) -> Self {
        self.settings += &format!("{name} = '{}'\n", value.to_string().replace('\'', "''"));
        self
    }

    /// A line of pg_hba.conf, ahead of those that ask everyone for a password.
    pub fn hba(mut self, line: &str) -> Self {
        self.hba += &format!("{line}\n");
        self
    }

    /// Offers TLS. To force it, add `.hba("hostnossl all all all reject")`.
    pub fn tls(mut self, leaf: &Leaf) -> Self {
        self.certificate_and_key = Some((leaf.certificate_pem(), leaf.key_pem()));
        self.setting("ssl", "on")
    }

    #[track_caller]
    pub fn start(self) -> Postgres {
        or_panic(self.try_start())
    }

    pub fn try_start(self) -> Result<Postgres> {
        let installation = self.installation.map_or_else(Installation::try_newest, Ok)?;
        let scratch = Scratch::for_server()?;
        installation.create_cluster(&scratch)?;
        let method = installation.password_method();
        let encryption = if method == "md5" { "on" } else { method };
        let settings = format!("{DEFAULT_SETTINGS}password_encryption = '{encryption}'\n");
        scratch.write("data/postgresql.conf", &(settings + &self.settings))?;
        let everyone = ["local all all", "host all all all"]
            .into_iter()
            .chain(["local replication all", "host replication all all"])
            .map(|who| format!("{who} {method}\n"));
        scratch.write("data/pg_hba.conf", &(self.hba + &everyone.collect::<String>()))?;
        if let Some((certificate, key)) = &self.certificate_and_key {
            scratch.write("data/server.crt", certificate)?;
            scratch.write("data/server.key", key)?;
        }

        let mut postgres = Postgres { server: None, scratch, installation, port: free_port() };
        // Another process can take the port before the server binds it.
        while let Err(error) = postgres.launch() {
            if !error.to_string().contains("Address already in use") {
                return Err(error);
            }
            postgres.port = free_port();
        }
        Ok(postgres)
    }
}

const DEFAULT_SETTINGS: &str = "\
listen_addresses = '127.0.0.1'
fsync = off
full_page_writes = off
shared_buffers = 32MB
max_connections = 100
lc_messages = 'C'
timezone = 'UTC'
";
