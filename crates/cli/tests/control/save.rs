//! Statistics outlive the process, and no file is lost to them.

use std::fs;
use std::path::Path;
use std::process::Command;

use pgtally_stats::Snapshot;
use pgtally_testkit::{Config, Proxy, Script, Signal, eventually};
use tempfile::TempDir;

use crate::{BINARY, config, start};

fn saving_to(file: &Path) -> Config {
    config().set("stats", &format!("save = {file:?}\nsave_interval = '10ms'"))
}

/// Panics if the file is there but not whole.
fn saved_calls(file: &Path) -> Option<u64> {
    fs::read(file).ok().map(|bytes| Snapshot::from_json(&bytes).unwrap().totals().calls)
}

fn stop(mut proxy: Proxy) {
    proxy.signal(Signal::TERM);
    assert!(proxy.exit_status().success());
}

#[test]
fn a_restart_counts_on_from_what_was_saved_at_exit() {
    let folder = TempDir::new().unwrap();
    let config = saving_to(&folder.path().join("saved")).set("stats", "save_interval = '1h'");
    for run in 1..=3 {
        let proxy = start(&config);
        Script::connect(proxy.port()).query("SELECT 'a secret'");
        assert_eq!(proxy.statement("SELECT $1")["calls"], run);
        assert_eq!(proxy.metric("pgtally_statements_total", &[]), Some(1.0));
        stop(proxy);
    }
    assert!(!fs::read_to_string(folder.path().join("saved")).unwrap().contains("secret"));
}

#[test]
fn a_kill_in_the_middle_of_a_save_leaves_a_file_that_loads() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("saved");
    let files = || fs::read_dir(&folder).unwrap().count();
    let queries: String = (0..300).map(|n| format!("SELECT 1 AS column_{n};")).collect();
    for round in 1..=6 {
        let mut proxy = start(saving_to(&file));
        Script::connect(proxy.port()).query(&queries);
        eventually("the calls are saved", || saved_calls(&file) == Some(300 * round));
        eventually("a save is under way", || (0..1000).any(|_| files() > 1));
        proxy.signal(Signal::KILL);
        proxy.exit_status();
        assert_eq!(saved_calls(&file), Some(300 * round));
    }
    stop(start(saving_to(&file)));
    assert_eq!(files(), 1, "the unfinished files are cleared away");
}

#[test]
fn a_damaged_or_newer_file_is_set_aside() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("saved");
    let whole = Snapshot::default().to_json();
    let newer = whole.replacen("\"version\":1", "\"version\":999", 1);
    let contents = [&whole[..whole.len() / 2], &newer, ""];
    for content in contents {
        fs::write(&file, content).unwrap();
        let proxy = start(saving_to(&file));
        assert_eq!(proxy.events("set the saved statistics aside").len(), 1);
        stop(proxy);
        assert_eq!(saved_calls(&file), Some(0));
    }
    let aside = [1, 2, 3]
        .map(|n| fs::read_to_string(folder.path().join(format!("saved.aside-{n}"))).unwrap());
    assert_eq!(aside, contents);
}

#[test]
fn a_reload_moves_the_file_without_overwriting_what_is_there() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("saved");
    fs::write(&file, "someone else's").unwrap();
    let proxy = start(config());
    Script::connect(proxy.port()).query("SELECT 1");
    proxy.reload(saving_to(&file)).success();
    let aside = folder.path().join("saved.aside-1");
    eventually("the file is replaced", || aside.exists() && saved_calls(&file) == Some(1));
    assert_eq!(fs::read_to_string(aside).unwrap(), "someone else's");
}

#[test]
fn a_failing_save_is_reported_once_and_stops_no_traffic() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("saved");
    fs::create_dir(&file).unwrap();
    let proxy = start(saving_to(&file));
    let succeeds = || proxy.metric("pgtally_last_save_successful", &[]) == Some(1.0);
    eventually("the save fails", || !succeeds());
    Script::connect(proxy.port()).query("SELECT 1");

    fs::remove_dir(&file).unwrap();
    eventually("the save succeeds", || succeeds() && saved_calls(&file) == Some(1));
    eventually("that is logged", || !proxy.events("saving no longer fails").is_empty());
    assert_eq!(proxy.events("saving fails").len(), 1);
}

#[test]
fn a_saved_snapshot_has_the_open_pauses() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("saved");
    let proxy = start(saving_to(&file));
    let mut client = Script::connect(proxy.port());
    client.query("BEGIN");
    eventually("the pause is saved", || {
        fs::read_to_string(&file).is_ok_and(|saved| saved.contains("A transaction is idle now"))
    });
}

#[test]
fn a_save_past_the_limit_on_file_size_fails_and_keeps_the_last_file() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("saved");
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -f 32 && exec "$0" "$@""#, BINARY]);
    let proxy = Proxy::try_start(limited, saving_to(&file)).unwrap();
    let mut client = Script::connect(proxy.port());
    client.query("SELECT 1");
    eventually("the call is saved", || saved_calls(&file) == Some(1));

    client.query((0..300).map(|n| format!("SELECT 1 AS column_{n};")).collect::<String>());
    eventually("the save fails", || proxy.log().contains("File too large"));
    assert_eq!(client.query("SELECT 2").value(), "2");
    assert!(saved_calls(&file).is_some_and(|calls| (1..301).contains(&calls)));
}
