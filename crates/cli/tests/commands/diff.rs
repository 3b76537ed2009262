//! `pgtally diff` as a CI gate over `pgtally run`.

use std::io;
use std::path::Path;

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
