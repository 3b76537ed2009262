//! `report`, `snapshot` and `reset`.

use std::fs;
use std::os::unix::fs::symlink;

use pgtally_testkit::{Proxy, Script, Value, free_port};
use unicode_width::UnicodeWidthStr;

use crate::harness::*;

const SLOW: &str = "SELECT pg_sleep($1)";
const FREQUENT: &str = "SELECT $1 AS 頻繁に呼ばれる長い名前の列, $2 AS もう一つの列";
const FAILING: &str = "SELECT $1 / $2";

fn with_traffic(proxy: Proxy) -> Proxy {
    let mut client = Script::connect(proxy.port());
    client.query("SELECT pg_sleep(0.2)");
    for _ in 0..3 {
        client.query("SELECT 1 AS 頻繁に呼ばれる長い名前の列, 2 AS もう一つの列");
    }
    client.try_query("SELECT 1 / 0").fails("22012");
    proxy
}

fn report(proxy: &Proxy, options: &[&str]) -> String {
    stdout(&[&["report", "--url", &proxy.url()], options].concat())
}

fn queries(report: &str) -> Vec<Value> {
    json(report)["statements"].as_array().unwrap().iter().map(|s| s["query"].clone()).collect()
}

#[test]
fn the_table_fits_any_width() {
    let proxy = with_traffic(proxy());
    assert_has(&report(&proxy, &[]), &["5 calls of 3 statements", "1 error", SLOW, FREQUENT]);
    for width in [1, 20, 57, 80, 132] {
        let mut command = pgtally(&["report", "--details", "--url", &proxy.url()]);
        let text = outcome(command.env("COLUMNS", width.to_string())).success();
        assert!(text.lines().all(|line| line.width() <= width.max(2)), "at {width}:\n{text}");
        assert!(width < 57 || text.contains(SLOW));
    }
}

#[test]
fn json_is_the_apis_rows_sorted_filtered_and_limited() {
    let proxy = with_traffic(proxy());
    assert_eq!(json(&report(&proxy, &["--json"]))["statements"], Value::from(proxy.statements()));
    let selected = |options: &[&str]| queries(&report(&proxy, &[&["--json"], options].concat()));
    assert_eq!(selected(&["-n", "1"]), [SLOW]);
    assert_eq!(selected(&["-n", "1", "--sort", "calls"]), [FREQUENT]);
    assert_eq!(selected(&["-n", "1", "--sort", "errors"]), [FAILING]);
    assert_eq!(selected(&["--search", "PG_SLEEP", "--user", "postgres"]), [SLOW]);
    assert_eq!(selected(&["--database", "absent"]).len(), 0);
    assert_eq!(selected(&["--since", "15m"]).len(), 3);
}

#[test]
fn what_has_no_row_is_summed() {
    let proxy = with_traffic(proxy());
    let text = report(&proxy, &["-n", "1"]);
    let rest = text.lines().find(|line| line.contains("2 more statements")).unwrap();
    assert_eq!(rest.split_whitespace().nth(3), Some("4"), "{text}");
}

#[test]
fn a_fingerprint_gives_the_details() {
    let proxy = with_traffic(proxy());
    let entry = proxy.statement(FAILING);
    let text = report(&proxy, &["--fingerprint", entry["fingerprint"].as_str().unwrap()]);
    assert_has(&text, &["22012 × 1", "postgres@postgres on main", "Caller"]);
    assert!(!text.contains(SLOW));
}

#[test]
fn evictions_show_as_other_in_every_format() {
    let proxy = Proxy::start(BINARY, config().set("stats", "max = 10"));
    let mut client = Script::connect(proxy.port());
    for number in 0..200 {
        client.query(format!("SELECT 1 AS name_{number}"));
    }
    pgtally_testkit::eventually("entries are evicted", || proxy.statements().len() <= 10);
    assert_has(&report(&proxy, &[]), &["200 calls", "other (evicted"]);
    assert_has(&report(&proxy, &["--format", "markdown"]), &["other (evicted"]);
    let text = report(&proxy, &["--format", "csv"]);
    let records = csv::Reader::from_reader(text.as_bytes()).into_records();
    let calls = records.map(|record| record.unwrap()[5].parse::<u64>().unwrap());
    assert_eq!(calls.sum::<u64>(), 200);
}

#[test]
fn only_estimates_are_marked() {
    let sampled = Proxy::start(BINARY, config().set("stats", "sample_rate = 0\nslow = '1h'"));
    let sampled = with_traffic(sampled);
    let text = report(&sampled, &["--details"]);
    let is_marked = |query| text.lines().find(|line| line.contains(query)).unwrap().contains('~');
    assert!(is_marked(FREQUENT) && !is_marked(SLOW), "{text}");
    assert_has(&text, &["~ is an estimate", "95% confidence"]);
}

#[test]
fn files_stdin_and_proxies_merge() {
    let (first, second) = (with_traffic(proxy()), with_traffic(proxy()));
    let folder = tempfile::tempdir().unwrap();
    let both = ["snapshot", "--url", &first.url(), "--url", &second.http_address(), "-o", "a.json"];
    assert_eq!(outcome(pgtally(&both).current_dir(&folder)).success(), "");
    let piped = format!("\u{feff}{}\r\n", stdout(&["snapshot", "--url", &first.url()]));

    let mut command = pgtally(&["report", "--json", "a.json", "-", "--url", &second.url()]);
    let report = json(&outcome_with_input(command.current_dir(&folder), piped).success());
    assert_eq!(report["totals"]["calls"], 20);
    assert_eq!(report["statements"].as_array().unwrap().len(), 3);
    assert_eq!(report["statements"][0]["calls"], 4);
}

#[test]
fn a_failed_snapshot_keeps_the_old_file_and_a_good_one_keeps_its_link() {
    let folder = tempfile::tempdir().unwrap();
    let (file, link) = (folder.path().join("file"), folder.path().join("link"));
    fs::write(&file, "old").unwrap();
    symlink(&file, &link).unwrap();
    let save = |url: &str| outcome(pgtally(&["snapshot", "--url", url, "-o"]).arg(&link));

    let nobody = format!("127.0.0.1:{}", free_port());
    save(&nobody).fails_with(&[&nobody, "refused", "Is pgtally running"]);
    assert_eq!(fs::read_to_string(&file).unwrap(), "old");

    save(&proxy().url()).success();
    assert_has(&stdout(&["report", file.to_str().unwrap()]), &["No statement"]);
    assert!(link.is_symlink());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn bad_sources_are_named() {
    let proxy = proxy();
    let (url, toml) = (proxy.url(), proxy.config_file().display().to_string());
    let fails = |arguments: &[&str], parts| outcome(&mut pgtally(arguments)).fails_with(parts);
    fails(&["report", "absent.json"], &["absent.json", "No such file"]);
    fails(&["report", &toml], &["pgtally.toml", "snapshot"]);
    fails(&["report", &toml, "--since", "5m"], &["--since needs a running proxy"]);
    fails(&["report", "--url", &url, "--from", "3 pm"], &["such as 02:55"]);
    fails(&["report", "--url", &proxy.address()], &["HTTP address"]);
    fails(&["snapshot", "--url", &url, "-o", "absent/a.json"], &["absent/a.json", "folder"]);
}

#[test]
fn reset_clears_every_proxy_that_answers() {
    let (first, second) = (with_traffic(proxy()), with_traffic(proxy()));
    let nobody = format!("127.0.0.1:{}", free_port());
    let urls = [first.url(), nobody.clone(), second.url()].join(",");
    outcome(pgtally(&["reset"]).env("PGTALLY_URL", urls)).fails_with(&[&nobody]);
    assert_eq!((first.statements().len(), second.statements().len()), (0, 0));
}

#[test]
fn the_token_comes_from_a_file_or_the_environment() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "\u{feff}a-long-enough-token\r\n").unwrap();
    let path = file.path().to_str().unwrap();
    let proxy = Proxy::start(BINARY, config().set("http", &format!("token_file = '{path}'")));
    let reset = || pgtally(&["reset", "--url", &proxy.url()]);

    outcome(&mut reset()).fails_with(&["needs a token", "--token-file"]);
    outcome(reset().env("PGTALLY_TOKEN", "wrong")).fails_with(&["refused the token"]);
    outcome(reset().env("PGTALLY_TOKEN", "a-long-enough-token")).success();
    outcome(reset().args(["--token-file", path])).success();
}

#[test]
fn a_flood_of_generated_names_is_named_with_its_pattern() {
    let proxy = proxy();
    let mut client = Script::connect(proxy.port());
    for job in 0..25 {
        client.query(format!("NOTIFY job_{job}"));
    }
    let text = report(&proxy, &[]).split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&text, &["25 entries with 25 calls", "NOTIFY job_*", r#"fold_names = ["job_*"]"#]);
    assert_eq!(json(&report(&proxy, &["--json"]))["floods"][0]["fold_names"][0], "job_*");
}
