//! `pgtally run`.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use pgtally_testkit::{Authority, PASSWORD, Postgres, Process, Signal, free_port, run};

use crate::harness::*;
use crate::terminal::Terminal;

#[test]
fn the_report_names_three_planted_faults() {
    POSTGRES.sql("CREATE TABLE authors AS SELECT generate_series(1, 50) AS id");
    let lookups = (1..=50).map(|id| format!("SELECT id AS author FROM authors WHERE id = {id};\n"));
    let script = format!(
        "SELECT id FROM authors;\n{}\
         BEGIN;\nUPDATE authors SET id = id WHERE id = 1;\n\\! sleep 1.2\nCOMMIT;\n{}",
        lookups.collect::<String>(),
        "SELECT 'secret'::int;\n".repeat(20)
    );
    let mut command = pgtally_run(&[]);
    command.args([&client("psql"), "-Xq", "-o", "/dev/null"]);
    let report = outcome_with_input(&mut command, script).success();

    let finding = |title| report.split("\n\n").find(|block| block.starts_with(title)).unwrap_or("");
    assert!(finding("N+1 loop").contains("SELECT id AS author FROM authors"), "{report}");
    assert!(finding("Idle in transaction").contains("UPDATE authors SET id"), "{report}");
    assert!(finding("Errors").contains("22P02"), "{report}");
    assert!(!report.contains("secret"));
}

#[test]
fn pgbench_is_counted_and_raises_no_loop() {
    run(POSTGRES.command("pgbench", POSTGRES.port()).args(["-i", "-q"]));
    let file = tempfile::NamedTempFile::new().unwrap();
    for (script, calls) in [("tpcb-like", 200), ("select-only", 200)] {
        let mut command = pgtally_run(&["--json", "-o", file.path().to_str().unwrap()]);
        command.args([&client("pgbench"), "-n", "-c", "2", "-t", "100", "-b", script]);
        outcome(&mut command).success();
        let report = json(&fs::read_to_string(&file).unwrap());
        let statements = report["statements"].as_array().unwrap();
        let select = "SELECT abalance FROM pgbench_accounts WHERE aid = $1";
        assert_eq!(statements.iter().find(|s| s["query"] == select).unwrap()["calls"], calls);
        assert!(!report["findings"].to_string().contains("n_plus_one"), "{report}");
    }
}

fn psql_by_url(command: &mut Command, sql: &str) -> Outcome {
    outcome(command.args([
        "sh",
        "-c",
        r#""$0" -XAtw "$DATABASE_URL" -c "$1""#,
        &client("psql"),
        sql,
    ]))
}

#[test]
fn a_database_url_keeps_all_but_its_route() {
    POSTGRES.sql("CREATE ROLE courier LOGIN PASSWORD 'p@ss/word'");
    let nobody = free_port();
    let url = format!(
        "postgres://courier:p%40ss%2Fword@127.0.0.1:{nobody}/template1\
         ?application_name=kept&port={nobody}&sslmode=prefer&channel_binding=require"
    );
    let mut command = pgtally_run(&[]);
    command.env("DATABASE_URL", url).env("PGHOSTADDR", "127.0.0.9").env("PGSSLMODE", "require");
    let sql = "SELECT user, current_database(), current_setting('application_name')";
    let outcome = psql_by_url(&mut command, sql);
    assert_has(&outcome.stderr, &["channel_binding=require"]);
    assert_has(&outcome.success(), &["courier|template1|kept", "1 call of 1 statement"]);
}

#[test]
fn the_commands_sslmode_protects_the_leg_to_the_server() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let postgres = Postgres::builder().tls(&authority.localhost()).start();
    let connect = |postgres: &Postgres, mode, root: &Authority| {
        let mut command = pgtally(&["run", "--upstream", &postgres.address(), "--"]);
        postgres.aim(&mut command, postgres.port());
        command.env("PGSSLMODE", mode).env("PGSSLROOTCERT", root.certificate());
        psql_by_url(&mut command, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
    };
    assert!(connect(&postgres, "verify-full", &authority).success().starts_with("t\n"));
    assert!(connect(&postgres, "disable", &authority).success().starts_with("f\n"));
    connect(&postgres, "verify-full", &stranger).fails_with(&["certificate"]);
    connect(&POSTGRES, "require", &authority).fails_with(&["TLS"]);
}

#[test]
fn the_password_file_still_applies() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("{}:*:postgres:{PASSWORD}\n", POSTGRES.address())).unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
    let mut command = pgtally_run(&[]);
    command.env_remove("PGPASSWORD").env("PGPASSFILE", file.path());
    assert!(psql_by_url(&mut command, "SELECT 7").success().starts_with("7\n"));
}

#[test]
fn the_status_is_the_commands() {
    let status = |command: &[&str]| outcome(pgtally_run(&[]).args(command)).status;
    assert_eq!(status(&["sh", "-c", "exit 42"]), Some(42));
    assert_eq!(status(&["sh", "-c", "kill -KILL $$"]), Some(128 + 9));
    assert_eq!(status(&["no-such-program"]), Some(127));
    assert_eq!(status(&["/"]), Some(126));
}

#[test]
fn mistakes_are_told_before_the_command_runs() {
    let unwritable = outcome(pgtally_run(&["--snapshot", "absent/a.json"]).args(["echo", "ran"]));
    assert_eq!(unwritable.fails_with(&["absent/a.json"]).stdout, "");
    let foreign = outcome(pgtally_run(&[]).args(["echo", "ran"]).env("DATABASE_URL", "sqlite://"));
    assert_eq!(foreign.fails_with(&["DATABASE_URL"]).stdout, "");
}

#[test]
fn a_command_that_goes_around_the_proxy_is_noticed() {
    assert_has(&outcome(pgtally_run(&[]).arg("true")).stderr, &["no statement came through"]);
}

#[test]
fn signals_reach_the_command_and_the_report_still_comes() {
    for (signal, status) in [(Signal::TERM, 128 + 15), (Signal::INT, 128 + 2)] {
        let mut command = pgtally_run(&[]);
        command.args(["sh", "-c", r#""$0" -XAtc 'SELECT 7'; exec sleep 60"#, &client("psql")]);
        let mut process = Process::spawn(command.stdout(Stdio::piped()));
        let mut stdout = BufReader::new(process.stdout.take().unwrap());
        let mut text = String::new();
        stdout.read_line(&mut text).unwrap();
        process.signal(signal);
        assert_eq!(process.exit_status().code(), Some(status));
        stdout.read_to_string(&mut text).unwrap();
        assert_has(&text, &["1 call of 1 statement"]);
    }
}

#[test]
fn ctrl_c_lets_the_command_clean_up_through_the_proxy() {
    let script = format!(
        "trap '{} -XAtc \"SELECT 1 AS cleaned\"; exit 3' INT; echo waiting; \
         while sleep 0.1; do :; done",
        client("psql")
    );
    let terminal = Terminal::start(pgtally_run(&[]).args(["sh", "-c", &script]), 100, 30);
    terminal.wait_for("waiting");
    terminal.press(&["C-c"]);
    assert_has(&terminal.wait_for("exited with 3"), &["SELECT $1 AS cleaned"]);
}
