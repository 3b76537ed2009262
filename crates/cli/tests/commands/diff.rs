//! `pgtally diff` as a CI gate over `pgtally run`.

use std::path::Path;
use std::{fs, io};

use pgtally_testkit::Script;

use crate::harness::*;

fn record(snapshot: &Path) {
    let script = "SELECT note FROM parcels WHERE code = 4711;\n".repeat(60);
    let mut command = pgtally_run(&["--snapshot", snapshot.to_str().unwrap()]);
    outcome_with_input(command.args([&client("psql"), "-Xq"]), script).success();
}

#[test]
fn the_gate_passes_a_rerun_and_fails_a_dropped_index() {
    POSTGRES.sql(
        "CREATE TABLE parcels AS SELECT code, 'x' AS note FROM generate_series(1, 200000) code;
         CREATE INDEX parcels_code ON parcels (code); ANALYZE parcels",
    );
    let folder = tempfile::tempdir().unwrap();
    let diff = |arguments: &[&str]| {
        let mut command = pgtally(&["diff"]);
        command.args(arguments).current_dir(&folder);
        command
    };
    record(&folder.path().join("first"));
    record(&folder.path().join("second"));
    assert_has(&outcome(&mut diff(&["first", "second", "--check"])).success(), &["No regressions"]);

    POSTGRES.sql("DROP INDEX parcels_code");
    record(&folder.path().join("dropped"));
    let gate = outcome(&mut diff(&["first", "dropped", "--check"]));
    assert_eq!(gate.status, Some(1), "{gate:?}");
    assert_has(&gate.stdout, &["Slower (regression)", "FROM parcels", "1 regression among"]);

    let changes = json(&outcome(&mut diff(&["first", "dropped", "--json"])).success());
    assert_eq!(changes["regressed"], true);
    assert_eq!(changes["changes"][0]["kind"], "slower");
    outcome(&mut diff(&["dropped", "first", "--check"])).success();

    let (_, closed) = io::pipe().unwrap();
    assert_eq!(outcome(diff(&["first", "dropped", "--check"]).stdout(closed)).status, Some(1));
    outcome(&mut diff(&["first", "absent", "--check"])).fails_with(&["absent"]);
    outcome(&mut diff(&["first", &proxy().url(), "--check"])).fails_with(&["no calls"]);
}

#[test]
fn the_gate_sees_past_earlier_calls_and_one_more_column() {
    POSTGRES.sql(
        "CREATE TABLE crates AS SELECT code, 'x' AS note FROM generate_series(1, 200000) code;
         CREATE INDEX crates_code ON crates (code); ANALYZE crates",
    );
    let (proxy, folder) = (proxy(), tempfile::tempdir().unwrap());
    let mut client = Script::connect(proxy.port());
    let mut look_up = |columns: &str, times| {
        (0..times)
            .for_each(|_| _ = client.query(format!("SELECT {columns} FROM crates WHERE code = 7")));
    };
    let before = folder.path().join("before").display().to_string();
    let diff = |options: &[&str]| {
        outcome(pgtally(&["diff", &before, &proxy.url(), "--check"]).args(options))
    };
    look_up("note", 300);
    outcome(&mut pgtally(&["snapshot", "--url", &proxy.url(), "-o", &before])).success();
    diff(&[]).fails_with(&["no calls to judge"]);
    POSTGRES.sql("DROP INDEX crates_code");
    look_up("note", 25);
    let gate = diff(&[]);
    assert_eq!(gate.status, Some(1), "{gate:?}");
    assert_has(&gate.stdout, &["Slower (regression)", "25 calls", "taken out"]);

    proxy.reset();
    look_up("note, code", 25);
    look_up("count(*)", 1);
    let changes = json(&diff(&["--json"]).stdout)["changes"].take();
    let kinds = changes.as_array().unwrap().iter().map(|change| change["kind"].as_str().unwrap());
    assert_eq!(kinds.collect::<Vec<_>>(), ["slower", "new", "changed"]);
    assert_eq!(changes[0]["previous_query"], "SELECT note FROM crates WHERE code = $1");
    let markdown = diff(&["--format", "markdown", "--limit", "1"]).stdout;
    assert_has(&markdown, &["| **Slower (regression)** | SELECT note, code FROM", "Not listed: 2"]);

    let (file, fingerprint) =
        (folder.path().join("accepted"), changes[0]["fingerprint"].as_str().unwrap());
    let accepting = ["--accept-file", file.to_str().unwrap()];
    fs::write(&file, format!("\u{feff}# known\r\n\r\n {} SELECT\r\n", fingerprint.to_uppercase()))
        .unwrap();
    assert_has(&diff(&accepting).success(), &["Slower (accepted)", "No regressions"]);
    diff(&["--slower", "1000000"]).success();
    let over = diff(&["--accept", fingerprint, "--max-calls", "0"]);
    assert_eq!(over.status, Some(1));
    assert_has(&over.stdout, &["1 call in all, and the budget is 0"]);
    fs::write(&file, "\nnonsense").unwrap();
    diff(&accepting).fails_with(&["accepted", "line 2"]);
}
