//! The web page in real browsers. Each script gets a proxy of its own and makes its own traffic.

use std::fs;
use std::sync::LazyLock;

use pgtally_testkit::{Config, Postgres, Proxy, free_port, run, tools};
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

#[test]
fn a_pile_up_under_live_traffic() {
    browse("pile-up.mjs", &proxy(config()), "");
}

#[test]
fn a_server_that_no_login_reaches() {
    browse("unreachable.mjs", &proxy(Config::new(format!("127.0.0.1:{}", free_port()))), "");
}

#[test]
fn periods_with_two_thousand_statements() {
    browse("periods.mjs", &proxy(config()), "");
}

#[test]
fn routes_and_transactions() {
    browse("routes.mjs", &proxy(config()), "");
}

#[test]
fn a_visit_in_firefox() {
    browse_with("firefox-esr", "firefox.mjs", &proxy(config()), "");
}

fn config() -> Config {
    Config::new(POSTGRES.address())
}

fn proxy(config: Config) -> Proxy {
    Proxy::start(env!("CARGO_BIN_EXE_pgtally"), config)
}

fn browse(script: &str, proxy: &Proxy, token: &str) {
    browse_with("chromium", script, proxy, token);
}

fn browse_with(browser: &str, script: &str, proxy: &Proxy, token: &str) {
    let mut node = tools::node();
    node.arg(tools::workspace().join("crates/cli/tests/web").join(script));
    node.env("BROWSER", tools::program(browser)).env("PAGE_URL", proxy.url());
    node.env("PROXY_PID", proxy.pid().to_string()).env("TOKEN", token);
    run(POSTGRES.aim(&mut node, proxy.port()));
}
