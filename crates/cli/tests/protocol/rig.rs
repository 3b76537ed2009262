//! A new proxy and schema for each conversation, on servers that all tests share.

use std::sync::LazyLock;

use pgtally_testkit::{
    Config, Installation, PASSWORD, Postgres, Proxy, Script, Startup, USER, Value, Witness,
    eventually, network,
};

use crate::ledger::{Ledger, fingerprint};

pub struct Rig {
    pub postgres: &'static Postgres,
    pub proxy: Proxy,
    /// A connection that goes past the proxy.
    pub direct: Script,
    startup: Startup,
    witness: Witness,
}

/// Holds the conversation on the newest server with each I/O driver, and on the oldest.
pub fn everywhere(conversation: impl Fn(&mut Rig)) {
    everywhere_with("", conversation);
}

/// The same, with lines for the proxy's `[stats]`.
pub fn everywhere_with(stats: &str, conversation: impl Fn(&mut Rig)) {
    for (postgres, io) in [(&NEWEST, "epoll"), (&NEWEST, "auto"), (&OLDEST, "auto")] {
        Rig::hold(&conversation, postgres, io, stats);
    }
}

/// For what old servers lack, or do differently.
pub fn on_newest(conversation: impl Fn(&mut Rig)) {
    for io in ["epoll", "auto"] {
        Rig::hold(&conversation, &NEWEST, io, "");
    }
}

impl Rig {
    /// A connection through the proxy.
    pub fn connect(&self) -> Script {
        Script::connect_with(self.proxy.port(), &self.startup)
    }

    /// A second connection past the proxy, set up like those through it.
    pub fn connect_directly(&self) -> Script {
        Script::connect_with(self.postgres.port(), &self.startup)
    }

    pub fn connect_with(&self, parameter: &str, value: &str) -> Script {
        Script::connect_with(self.proxy.port(), &self.startup.clone().parameter(parameter, value))
    }

    #[track_caller]
    pub fn expect(&self, ledger: Ledger) {
        ledger.assert_is_all(&self.proxy);
    }

    #[track_caller]
    pub fn entry(&self, sql: &str) -> Value {
        let entries = self.proxy.statements();
        let entry = entries.iter().find(|entry| entry["fingerprint"] == fingerprint(sql));
        assert!(entry.is_some(), "no entry for {sql} in {entries:#?}");
        entry.unwrap().clone()
    }

    #[track_caller]
    pub fn figure(&self, sql: &str, field: &str) -> f64 {
        self.entry(sql)[field].as_f64().unwrap()
    }

    pub fn reset(&self) {
        self.witness.reset_with(&self.proxy);
    }

    /// For ends that the client does not see: the proxy is done with its last connection.
    pub fn wait_for_no_connection(&self) {
        eventually("the connection is gone", || self.proxy.activity().is_empty());
    }

    pub fn wait_until_blocked(&mut self, client: &Script) {
        let pid = client.backend_pid();
        let waiting = format!("SELECT count(*) FROM pg_locks WHERE pid = {pid} AND NOT granted");
        eventually("the client waits for a lock", || self.direct.query(&waiting).value() == "1");
    }

    /// Locks `items` until the direct connection commits.
    pub fn lock_items(&mut self) {
        self.direct.query("BEGIN; LOCK items");
    }

    /// A tap is the same with any driver and server, so it is given one pair.
    fn hold(
        conversation: impl Fn(&mut Rig),
        postgres: &'static LazyLock<Postgres>,
        io: &str,
        stats: &str,
    ) {
        if !network::is_isolated() || (io != "epoll" && std::ptr::eq(postgres, &NEWEST)) {
            let mut rig = Rig::new(postgres, io, stats);
            conversation(&mut rig);
            rig.witness.assert_agrees_with(&rig.proxy);
        }
    }

    fn new(postgres: &'static Postgres, io: &str, stats: &str) -> Rig {
        println!("PostgreSQL {}, io = {io}", postgres.installation().major());
        let mut direct = Script::connect(postgres.port());
        let schema = format!("test_{}", direct.query("SELECT txid_current()").value());
        direct.query(format!("CREATE SCHEMA {schema}; SET search_path = {schema}; {TABLES}"));
        let witness = Witness::start(env!("CARGO_BIN_EXE_pgtally"), postgres, stats);
        let config = Config::new(witness.upstream()).io(io).set("stats", stats);
        let proxy = Proxy::start(env!("CARGO_BIN_EXE_pgtally"), config);
        let startup = Startup::new().parameter("search_path", &schema);
        Rig { postgres, proxy, direct, startup, witness }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.postgres.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "The server's log ends:\n{}",
                lines[lines.len().saturating_sub(12)..].join("\n")
            );
        }
    }
}

/// `items` has the ids 1 to 10. A second 1 in `deferred` fails at commit.
const TABLES: &str = "
    CREATE TABLE items AS SELECT generate_series(1, 10) AS id;
    CREATE TABLE deferred (id int UNIQUE DEFERRABLE INITIALLY DEFERRED);
    INSERT INTO deferred VALUES (1)";

static NEWEST: LazyLock<Postgres> = LazyLock::new(|| start(Installation::newest()));
static OLDEST: LazyLock<Postgres> = LazyLock::new(|| start(Installation::oldest()));

fn start(installation: Installation) -> Postgres {
    let postgres = Witness::server().installation(installation).setting("wal_level", "logical");
    let postgres = postgres.setting("max_wal_senders", 10).start();
    if postgres.installation().major() >= 16 {
        // Unoptimised, the usual 4,096 rounds would be most of each test's time.
        postgres.sql(&format!("SET scram_iterations = 1; ALTER ROLE {USER} PASSWORD '{PASSWORD}'"));
    }
    postgres
}
