//! The files of `deploy/`, each checked by the program that reads it.

mod dashboard;
mod prometheus;
mod systemd;
mod tap;

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use pgtally_testkit::{Config, Postgres, Proxy, Script, eventually, run, tools};
use tempfile::TempDir;

const PGTALLY: &str = env!("CARGO_BIN_EXE_pgtally");

#[test]
fn the_rules_pass_their_unit_tests() {
    let promtool = || tools::command("promtool");
    run(promtool().args(["check", "rules", "--lint-fatal"]).arg(path("prometheus/rules.yml")));
    run(promtool().args(["test", "rules"]).arg(path("prometheus/rules.test.yml")));
}

#[test]
fn every_alert_has_a_unit_test_and_is_in_the_manual() {
    let (rules, tests) = (read("prometheus/rules.yml"), read("prometheus/rules.test.yml"));
    let manual = read("../docs/deployment.md");
    let alerts: Vec<_> =
        rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert!(!alerts.is_empty());
    for alert in alerts {
        assert!(tests.contains(&format!("alertname: {alert}\n")), "{alert} has no test");
        assert!(manual.contains(&format!("`{alert}`")), "{alert} is not in the manual");
    }
}

#[test]
fn every_proxy_configuration_passes_check() {
    let folder = TempDir::new().unwrap();
    for platform in ["systemd", "compose", "kubernetes"] {
        let file = localized(&format!("{platform}/pgtally.toml"), &folder);
        run(Command::new(PGTALLY).arg("check").arg(file));
    }
}

#[test]
fn every_proxy_configuration_keeps_history_in_a_file() {
    for platform in ["systemd", "compose", "kubernetes"] {
        let folder = TempDir::new().unwrap();
        let _proxy = start(platform, &folder);
        eventually(platform, || folder.path().join("history.db").exists());
    }
}

#[test]
fn the_compose_stack_has_a_valid_prometheus_configuration() {
    let folder = TempDir::new().unwrap();
    let file = localized("compose/prometheus.yml", &folder);
    let verdict = run(tools::command("promtool").args(["check", "config"]).arg(file));
    assert!(verdict.contains("1 rule files found"), "{verdict}");
}

#[test]
fn commands_in_the_compose_container_have_the_token() {
    let folder = TempDir::new().unwrap();
    let proxy = start("compose", &folder);
    let stack = fs::read_to_string(localized("compose/compose.yaml", &folder)).unwrap();
    let file = stack.lines().find_map(|line| line.trim().strip_prefix("PGTALLY_TOKEN_FILE: "));
    let mut report = Command::new(PGTALLY);
    report.env_clear().args(["report", "--url", &format!("127.0.0.1:{}", http_port(&proxy))]);
    assert!(!report.output().unwrap().status.success());
    run(report.env("PGTALLY_TOKEN_FILE", file.unwrap()));
}

#[test]
fn the_sidecar_answers_probes_over_both_ip_versions() {
    let folder = TempDir::new().unwrap();
    let proxy = start("kubernetes", &folder);
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    for host in ["127.0.0.1", "[::1]"] {
        let url = format!("http://{host}:{}/readyz", http_port(&proxy));
        assert_eq!(agent.get(url).call().unwrap().status(), 200);
    }
}

#[test]
fn the_manuals_formula_gives_the_number_of_series() {
    let postgres = Postgres::start();
    let config = Config::new(postgres.address()).set("stats", "save = 'stats.pgtally'");
    let proxy =
        Proxy::start(PGTALLY, config.set("metrics", "max_statements = 7\nmax_histograms = 3"));
    let mut client = Script::connect(proxy.port());
    client.try_query("SELECT 1 / 0").fails("22012");
    for column in 0..6 {
        client.query(format!("SELECT 1 AS column_{column}"));
    }

    let formula =
        "15 + (37 + 4 × tags) × upstreams + 21 × max_statements + 19 × max_histograms + errors";
    assert!(read("../docs/fleets.md").contains(formula));
    let series = proxy.metrics().lines().filter(|line| !line.starts_with('#')).count();
    // There is one application and no tag, so 12 of each statement's 21 are unused.
    assert_eq!(series, 15 + 37 + 9 * 7 + 19 * 3 + 1);
}

/// A proxy with a platform's configuration, on free ports and without a server.
fn start(platform: &str, folder: &TempDir) -> Proxy {
    let config = fs::read_to_string(localized(&format!("{platform}/pgtally.toml"), folder));
    let config = config.unwrap().replace(":6433", ":0").replace(":6434", ":0");
    Proxy::start(
        PGTALLY,
        config.replace("0.0.0.0", "127.0.0.1").replace("postgres:5432", "127.0.0.1:1"),
    )
}

fn http_port(proxy: &Proxy) -> u16 {
    proxy.http_address().parse::<SocketAddr>().unwrap().port()
}

/// A copy in `folder` whose paths lead to files that exist here.
fn localized(name: &str, folder: &TempDir) -> PathBuf {
    fs::write(folder.path().join("token"), "a-token-for-this-test-only\n").unwrap();
    let here = folder.path().to_str().unwrap();
    let text = read(name)
        .replace("/run/secrets", here)
        .replace("/var/lib/pgtally", here)
        .replace("/etc/prometheus", path("prometheus").to_str().unwrap())
        .replace("/usr/local/bin/pgtally", PGTALLY);
    let copy = folder.path().join(path(name).file_name().unwrap());
    fs::write(&copy, text).unwrap();
    copy
}

fn path(name: &str) -> PathBuf {
    tools::workspace().join("deploy").join(name)
}

fn read(name: &str) -> String {
    fs::read_to_string(path(name)).unwrap()
}
