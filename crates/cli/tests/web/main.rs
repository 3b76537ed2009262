//! The web page in a real Chromium. Each script gets a proxy of its own and makes its own traffic.

use std::fs;
use std::sync::LazyLock;

use pgtally_testkit::{Config, Postgres, Proxy, run, tools};
use tempfile::NamedTempFile;

static POSTGRES: LazyLock<Postgres> = LazyLock::new(Postgres::start);

#[test]
fn a_visit_from_the_empty_page_to_the_proxys_end() {
    browse("visit.mjs", &proxy(config()), "");
}

#[test]
fn names_stay_text_behind_a_token() {
    let token = "a-token-for-this-test-only";
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, token).unwrap();
    let config = config().set("http", &format!("token_file = {:?}", file.path()));
    browse("guarded.mjs", &proxy(config), token);
}

#[test]
fn a_full_sampled_and_folded_table() {
    let config = config().set("stats", "max = 5000\nsample_rate = 0.1\nfold_names = ['p*g*s']");
    browse("crowded.mjs", &proxy(config), "");
}

fn config() -> Config {
    Config::new(POSTGRES.address())
}

fn proxy(config: Config) -> Proxy {
    Proxy::start(env!("CARGO_BIN_EXE_pgtally"), config)
}

fn browse(script: &str, proxy: &Proxy, token: &str) {
    let mut node = tools::node();
    node.arg(tools::workspace().join("crates/cli/tests/web").join(script));
    node.env("CHROMIUM", tools::program("chromium")).env("PAGE_URL", proxy.url());
    node.env("PROXY_PID", proxy.pid().to_string()).env("TOKEN", token);
    run(POSTGRES.aim(&mut node, proxy.port()));
}
