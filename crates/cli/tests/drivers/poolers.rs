//! PgBouncer in transaction mode, on either side of the proxy.

use std::fs;
use std::process::Command;

use pgtally_testkit::{Batch, Config, Installation, PgBouncer, Proxy, Script, Startup, eventually};
use tempfile::TempDir;

use crate::ledger::Ledger;
use crate::site::{Site, on_both_servers};

const SELECT: &str = "SELECT id FROM fruit";
const UPDATE: &str = "UPDATE fruit SET name = 'fig' WHERE id = 1";
const SLEEP: &str = "SELECT pg_sleep(600) FROM fruit";

#[test]
fn pgbouncer_in_front_of_the_proxy() {
    on_both_servers(|site| {
        let pooler = PgBouncer::start(site.proxy.port(), SETTINGS);
        work(site, pooler.port()).assert_is_all_with(&site.proxy, "fruit");
    });
}

#[test]
fn pgbouncer_behind_the_proxy() {
    on_both_servers(|site| {
        let pooler = PgBouncer::start(site.postgres.port(), SETTINGS);
        let config = Config::new(format!("127.0.0.1:{}", pooler.port()));
        let proxy = Proxy::start(env!("CARGO_BIN_EXE_pgtally"), config);
        work(site, proxy.port()).assert_is_all_with(&proxy, "fruit");
    });
}

const SETTINGS: &str = "pool_mode = transaction\ndefault_pool_size = 2";

/// Six clients share two server connections; then an error, and a statement that is cancelled.
fn work(site: &Site, port: u16) -> Ledger {
    site.direct("INSERT INTO fruit SELECT generate_series(1, 3)");
    let folder = TempDir::new().unwrap();
    let script = folder.path().join("transaction.sql");
    fs::write(&script, format!("BEGIN;\n{SELECT};\n{UPDATE};\nCOMMIT;\n")).unwrap();
    for mode in ["simple", "extended"] {
        // The oldest pgbench lacks SCRAM, which PgBouncer asks for.
        let mut pgbench = Command::new(Installation::newest().program("pgbench"));
        site.run_at(
            port,
            pgbench.args(["-n", "-c", "6", "-t", "20", "-M", mode, "-f"]).arg(&script),
        );
    }

    let mut client =
        Script::connect_with(port, &Startup::new().parameter("database", &site.database));
    client.try_query("SELECT colour FROM fruit").fails("42703");
    client.send(Batch::new().query(SLEEP));
    let running = format!(
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query = '{SLEEP}'"
    );
    eventually("the statement runs", || site.direct(&running) == "1");
    client.cancel(port);
    client.until_ready().fails("57014");

    let ledger = Ledger::new().ran(SELECT, 240, 720).ran(UPDATE, 240, 240);
    ledger.failed("SELECT colour FROM fruit", "42703").failed(SLEEP, "57014")
}
