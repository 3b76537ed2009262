//! The console, through psql and message by message.

use pgtally_testkit::{Batch, Proxy, Script, Startup, eventually, run, try_run};

use crate::{config, console_psql, secret_file, start, with_console};

const PASSWORD: &str = "open sesame";

fn ask(proxy: &Proxy, command: &str) -> String {
    run(&mut console_psql(proxy.console_port(), PASSWORD, command))
}

fn log_in(proxy: &Proxy) -> Script {
    Script::connect_with(proxy.console_port(), &Startup::new().password(PASSWORD))
}

#[test]
fn psql_shows_resets_and_reloads() {
    let password = secret_file(PASSWORD);
    let config = with_console(config(), &password);
    let proxy = start(&config);
    let mut client = Script::connect(proxy.port());
    client.query("SELECT generate_series(1, 40)");
    (0..40).for_each(|id| {
        drop(client.query(format!("SELECT abalance FROM pgbench_accounts WHERE aid = {id}")))
    });
    client.query("BEGIN");

    let statements = ask(&proxy, "show statements;");
    let row =
        statements.lines().find(|row| row.ends_with("|SELECT generate_series($1, $2)")).unwrap();
    assert!(row.starts_with("main|postgres|postgres|") && row.contains("|1|40|0|"), "{row}");
    assert_eq!(ask(&proxy, "SHOW STATEMENTS LIMIT 2").lines().count(), 2);
    let activity = ask(&proxy, "SHOW ACTIVITY");
    assert!(activity.starts_with(&format!("main|{}|", client.backend_pid())), "{activity}");
    assert!(activity.contains("|idle_in_transaction|"), "{activity}");
    drop(client);
    eventually("the loop is a finding", || {
        ask(&proxy, "SHOW FINDINGS").contains("n_plus_one|main|")
    });

    proxy.write_config(config.clone().set("stats", "max = 77"));
    assert!(ask(&proxy, "RELOAD; SHOW CONFIG").contains("\nstats.max|77|t\n"));
    proxy.write_config(config.set("stats", "max = 0"));
    let refusal = try_run(&mut console_psql(proxy.console_port(), PASSWORD, "RELOAD")).unwrap_err();
    assert!(refusal.to_string().contains("stats.max: 0 is out of range"), "{refusal}");
    assert_eq!(ask(&proxy, "RESET; SHOW STATEMENTS"), "");
}

#[test]
fn control_characters_are_shown_as_escapes() {
    let password = secret_file(PASSWORD);
    let proxy = start(with_console(config(), &password));
    let mut client = Script::connect(proxy.port());
    client.query("SELECT 1 AS \"\u{1b}[2J\u{9b}\r\u{202e}\"");
    for command in ["SHOW STATEMENTS", "SHOW ACTIVITY"] {
        let rows = log_in(&proxy).query(command).rows();
        assert_eq!(rows[0].last().unwrap(), r#"SELECT $1 AS "\u{1b}[2J\u{9b}\r\u{202e}""#);
    }
}

#[test]
fn a_session_goes_on_after_what_it_does_not_understand() {
    let password = secret_file(PASSWORD);
    let proxy = start(with_console(config(), &password));
    let mut session = log_in(&proxy);
    assert_eq!(session.try_query("SELECT 1").fails("42601").state(), Some('I'));
    assert_eq!(
        session.exchange(Batch::new().extended("SHOW HELP", &[]).sync()).fails("0A000").kinds(),
        "EZ"
    );
    assert_eq!(session.query(";").kinds(), "IZ");
    assert_eq!(session.query("SHOW HELP").rows().len(), 10);
}

#[test]
fn nothing_runs_without_the_password() {
    let password = secret_file(PASSWORD);
    let proxy = start(with_console(config(), &password));
    Script::connect(proxy.port()).query("SELECT 1");

    Script::open(proxy.console_port()).login(&Startup::new().password("guess")).fails("28P01");
    let mut hasty = Script::open(proxy.console_port());
    hasty.send(Batch::new().raw(&Startup::new().to_bytes()).query("RESET"));
    hasty.until_closed().fails("08P01");
    assert_eq!(proxy.statement("SELECT $1")["calls"], 1);

    std::fs::write(&password, "barley").unwrap();
    proxy.post("/api/v1/reload").success();
    Script::open(proxy.console_port()).login(&Startup::new().password(PASSWORD)).fails("28P01");
    assert!(
        run(&mut console_psql(proxy.console_port(), "barley", "SHOW CONFIG"))
            .starts_with("workers|2|f")
    );
}

#[test]
fn messages_logins_and_sessions_are_bounded() {
    let password = secret_file(PASSWORD);
    let proxy = start(with_console(config(), &password));
    let mut sessions: Vec<_> = (0..15).map(|_| log_in(&proxy)).collect();

    let mut long_winded = Script::open(proxy.console_port());
    long_winded.send(Startup::new().to_bytes());
    long_winded.until(b'R');
    long_winded.send(&Batch::new().query("x".repeat(1 << 20)).as_ref()[..16 << 10]);
    long_winded.until_closed().fails("54000");

    let mut silent: Vec<_> = (0..150).map(|_| Script::open(proxy.console_port())).collect();
    assert!(silent[0].next_message().is_none());
    sessions.push(log_in(&proxy));
    sessions[0].query("SHOW HELP");
    Script::open(proxy.console_port()).login(&Startup::new().password(PASSWORD)).fails("53300");
}
