//! `pgtally run`.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use pgtally_testkit::{Authority, PASSWORD, Postgres, Process, Signal, free_port, run, tools};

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

const IS_ENCRYPTED: &str = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

static AUTHORITY: LazyLock<Authority> = LazyLock::new(Authority::new);
static WITH_TLS: LazyLock<Postgres> =
    LazyLock::new(|| Postgres::builder().tls(&AUTHORITY.localhost()).start());

fn run_against(postgres: &Postgres, variables: &[(&str, &str)]) -> Command {
    let mut command = pgtally(&["run", "--upstream", &postgres.address(), "--"]);
    postgres.aim(&mut command, postgres.port()).envs(variables.iter().copied());
    command
}

#[test]
fn the_commands_sslmode_protects_the_leg_to_the_server() {
    let stranger = Authority::new();
    let [root, other] = [&*AUTHORITY, &stranger].map(|it| it.certificate().display().to_string());
    let connect = |postgres, mode, root| {
        let mut command = run_against(postgres, &[("PGSSLMODE", mode), ("PGSSLROOTCERT", root)]);
        // The test's authority stands in for a public one.
        psql_by_url(command.env("SSL_CERT_FILE", AUTHORITY.certificate()), IS_ENCRYPTED)
    };
    for (mode, root) in [
        ("verify-full", &*root),
        ("require", "/absent.crt"),
        ("", "system"),
        ("verify-full", "system"),
    ] {
        assert!(connect(&WITH_TLS, mode, root).success().starts_with("t\n"), "{mode} {root}");
    }
    assert!(connect(&WITH_TLS, "disable", &root).success().starts_with("f\n"));
    for (mode, root, cause) in [
        ("verify-full", &*other, "certificate"),
        ("require", &other, "certificate"),
        ("verify-full", "/absent.crt", "/absent.crt"),
        ("verify-ca", "", "needs a root certificate"),
        ("require", "system", "needs sslmode=verify-full"),
        ("verify-ca", "system", "needs sslmode=verify-full"),
    ] {
        connect(&WITH_TLS, mode, root).fails_with(&[cause]);
    }
    connect(&POSTGRES, "require", &root).fails_with(&["TLS"]);
}

#[test]
fn a_urls_options_mean_what_they_do_to_its_driver() {
    let connect = |url: &str| {
        let mut command = run_against(&WITH_TLS, &[("DATABASE_URL", url)]);
        outcome(command.args([&client("psql"), "-XAtwc", IS_ENCRYPTED]))
    };
    let root = AUTHORITY.certificate().display().to_string();
    for url in [
        &format!("jdbc:postgresql://db/app?ssl=true&sslrootcert={root}"),
        "jdbc:postgresql://db/app?ssl=true&sslmode=REQUIRE",
        "jdbc:postgresql://db/app?ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory",
        "postgresql://db/app?sslmode=disable&ssl=true",
    ] {
        assert!(connect(url).success().starts_with("t\n"), "{url}");
    }
    for url in ["jdbc:postgresql://db/app?ssl=true", "jdbc:postgresql://db/app?ssl"] {
        connect(url).fails_with(&["certificate"]);
    }
}

#[test]
fn connections_around_the_proxy_stay_encrypted() {
    let root = AUTHORITY.certificate().display().to_string();
    let script = r#""$0" -XAtwc "$1" && "$0" -XAtwc "$1" -p "$2" && "$0" -XAtwc "$1" "port=$2 $3""#;
    for (variables, own_mode, is_lowered) in [
        (&[][..], "", false),
        (&[("PGSSLMODE", "prefer")], "", false),
        (&[("PGSSLMODE", "require"), ("PGSSLNEGOTIATION", "direct")], "", true),
        (&[("PGREQUIRESSL", "1")], "", true),
        (&[("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", &root)], "sslmode=verify-full", true),
    ] {
        let mut command = run_against(&WITH_TLS, variables);
        command.args(["sh", "-c", script, &client("psql"), IS_ENCRYPTED]);
        let outcome = outcome(command.arg(WITH_TLS.port().to_string()).arg(own_mode));
        assert_eq!(outcome.stderr.contains("PGSSLMODE is lowered"), is_lowered, "{outcome:?}");
        assert_has(&outcome.success(), &["t\nt\nt\n", "1 call of 1 statement"]);
    }
}

#[test]
fn node_postgres_reaches_the_proxy_under_a_lowered_mode() {
    let script = "const client = new (require('pg').Client)(); \
                  client.connect().then(() => client.query('SELECT 1')).then(() => client.end())";
    let mut command = run_against(&WITH_TLS, &[("PGSSLMODE", "require")]);
    command.env("NODE_PATH", tools::node_modules()).arg(tools::program("node"));
    assert_has(&outcome(command.args(["-e", script])).success(), &["1 call of 1 statement"]);
}

#[test]
fn the_url_of_a_dotenv_file_is_rewritten_not_replaced() {
    let project = tempfile::tempdir().unwrap();
    let file = project.path().join(".env");
    let in_project = || {
        let mut command = pgtally_run(&[]);
        command.current_dir(&project);
        command
    };
    let database = |mut command| psql_by_url(&mut command, "SELECT current_database()").success();

    fs::create_dir(&file).unwrap();
    assert!(database(in_project()).starts_with("postgres\n"));
    fs::remove_dir(&file).unwrap();

    let text = "\u{feff}export DATABASE_URL=\"postgres://127.0.0.1:1/template1\" # tests\r\n";
    fs::write(&file, text).unwrap();
    assert_has(&database(in_project()), &["template1\n", "1 call of 1 statement"]);
    assert_eq!(fs::read_to_string(&file).unwrap(), text);
    let mut exported = in_project();
    exported.env("DATABASE_URL", "postgres://127.0.0.1:1/postgres");
    assert!(database(exported).starts_with("postgres\n"));

    fs::write(&file, "DATABASE_URL=sqlite:///db.sqlite3\nPGSSLMODE=require\n").unwrap();
    let shown = outcome(in_project().args(["sh", "-c", "echo ${DATABASE_URL-unset} $PGSSLMODE"]));
    assert_has(&shown.stderr, &["DATABASE_URL of .env", "lowered from require"]);
    assert!(shown.success().starts_with("unset prefer\n"));
}

#[test]
fn the_url_of_a_dotenv_file_does_not_weaken_an_exported_sslmode() {
    let project = tempfile::tempdir().unwrap();
    let url = "postgres://db/postgres?sslmode=disable";
    fs::write(project.path().join(".env"), format!("DATABASE_URL={url}")).unwrap();
    let connect = |variables| {
        let mut command = run_against(&WITH_TLS, variables);
        outcome(command.current_dir(&project).args([&client("psql"), "-XAtwc", IS_ENCRYPTED]))
    };
    assert!(connect(&[("PGSSLMODE", "require")]).success().starts_with("t\n"));
    let both = [("PGSSLMODE", "require"), ("DATABASE_URL", url)];
    assert_has(&connect(&both).stderr, &["weaker than PGSSLMODE"]);
}

#[test]
fn the_proxy_has_descriptors_for_all_that_the_command_can_open() {
    let command = pgtally_run(&[]);
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -Sn 96 && exec "$@""#, "sh"]);
    limited.arg(command.get_program()).args(command.get_args());
    limited.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    limited.args(["sh", "-c", r#"ulimit -Sn && "$0" -n -c 40 -t 1 -f -"#, &client("pgbench")]);
    let shown = outcome_with_input(&mut limited, "SELECT 1").success();
    assert!(shown.starts_with("96\n") && shown.contains("40 calls"), "{shown}");
}

#[test]
fn the_password_file_still_applies() {
    let file = tempfile::NamedTempFile::with_prefix("pass file").unwrap();
    let line = format!("{}:*:postgres:{PASSWORD}\r\n", POSTGRES.address());
    fs::write(&file, [&b"# caf\xe9, in Latin-1\r\n"[..], line.as_bytes()].concat()).unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
    let path = file.path().display().to_string();
    let url =
        format!("postgres://{}/postgres?passfile={}", POSTGRES.address(), path.replace(' ', "%20"));
    for (name, value) in [("PGPASSFILE", path), ("DATABASE_URL", url)] {
        let mut command = pgtally_run(&[]);
        command.env_remove("PGPASSWORD").env(name, value);
        assert!(psql_by_url(&mut command, "SELECT 7").success().starts_with("7\n"));
    }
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
