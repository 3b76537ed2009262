//! The control plane, through the real binary in front of a real PostgreSQL.

mod api;
mod check;
mod console;
mod counts;
mod drain;
mod guards;
mod history;
mod incidents;
mod manual;
mod reload;
mod requests;
mod save;
mod scraping;
mod settings;
mod systemd;
mod upgrade;

use std::fmt::Display;
use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use pgtally_testkit::{Config, Postgres, Proxy, Value, run};
use tempfile::NamedTempFile;

const BINARY: &str = env!("CARGO_BIN_EXE_pgtally");

/// Shared by all tests, each of which has its own proxy. It has pgbench's tables.
static POSTGRES: LazyLock<Postgres> = LazyLock::new(|| {
    let postgres = Postgres::builder().setting("max_connections", 200).start();
    run(postgres.command("pgbench", postgres.port()).args(["-i", "-q", "--unlogged-tables"]));
    postgres
});

fn config() -> Config {
    Config::new(POSTGRES.address())
}

fn start(config: impl Display) -> Proxy {
    Proxy::start(BINARY, config)
}

/// A file such as a token's, saved the way Windows saves it.
fn secret_file(secret: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, format!("\u{feff}{secret}\r\n")).unwrap();
    file
}

fn with_console(config: Config, password: &NamedTempFile) -> Config {
    config.set("console", &format!("listen = '127.0.0.1:0'\npassword_file = {:?}", password.path()))
}

fn console_psql(port: u16, password: &str, command: &str) -> Command {
    let mut psql = POSTGRES.psql(port);
    psql.env("PGPASSWORD", password).args(["-c", command]);
    psql
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn fingerprint(statement: &Value) -> &str {
    statement["fingerprint"].as_str().unwrap()
}

fn project_file(path: &str) -> String {
    fs::read_to_string(pgtally_testkit::tools::workspace().join(path)).unwrap()
}
