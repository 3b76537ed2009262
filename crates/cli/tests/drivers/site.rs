//! A new proxy and database for each program, on servers that all tests share.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use pgtally_testkit::{Config, Installation, Postgres, Proxy, Witness, network, run};

pub struct Site {
    pub postgres: &'static Postgres,
    pub proxy: Proxy,
    /// Has the empty table `fruit`.
    pub database: String,
    witness: Witness,
}

/// Runs `check` on the newest server and on the oldest, with one I/O driver each.
pub fn on_both_servers(check: impl Fn(&Site)) {
    check(&Site::on_newest());
    if !network::is_isolated() {
        check(&Site::new(&OLDEST, "epoll"));
    }
}

/// A file in `programs`.
pub fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/drivers/programs").join(name)
}

impl Site {
    pub fn on_newest() -> Site {
        Site::new(&NEWEST, "auto")
    }

    /// Runs `command` with libpq's variables set for the proxy.
    #[track_caller]
    pub fn run(&self, command: &mut Command) -> String {
        self.run_at(self.proxy.port(), command)
    }

    #[track_caller]
    pub fn run_at(&self, port: u16, command: &mut Command) -> String {
        run(self.postgres.aim(command, port).env("PGDATABASE", &self.database))
    }

    /// One of the server's own client programs.
    pub fn tool(&self, name: &str) -> Command {
        self.postgres.command(name, self.proxy.port())
    }

    pub fn psql(&self) -> Command {
        self.postgres.psql(self.proxy.port())
    }

    /// Runs `sql` past the proxy.
    #[track_caller]
    pub fn direct(&self, sql: &str) -> String {
        self.run_at(self.postgres.port(), self.psql().args(["-c", sql])).trim().to_owned()
    }

    fn new(postgres: &'static Postgres, io: &str) -> Site {
        println!("PostgreSQL {}, io = {io}", postgres.installation().major());
        let database = format!("site_{}", postgres.sql("SELECT txid_current()"));
        postgres.sql(&format!("CREATE DATABASE {database} TEMPLATE template0"));
        let witness = Witness::start(env!("CARGO_BIN_EXE_pgtally"), postgres, "");
        let config = Config::new(witness.upstream()).io(io);
        let proxy = Proxy::start(env!("CARGO_BIN_EXE_pgtally"), config);
        let site = Site { postgres, proxy, database, witness };
        site.direct("CREATE TABLE fruit (id int PRIMARY KEY, name text)");
        site
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.witness.assert_agrees_with(&self.proxy);
        }
    }
}

pub fn server(installation: Installation) -> Postgres {
    let builder = Witness::server().installation(installation).setting("wal_level", "logical");
    builder.setting("max_wal_senders", 10).setting("max_replication_slots", 10).start()
}

static NEWEST: LazyLock<Postgres> = LazyLock::new(|| server(Installation::newest()));
static OLDEST: LazyLock<Postgres> = LazyLock::new(|| server(Installation::oldest()));
