use std::fs;
use std::io::Write;
use std::process::Stdio;

use pgtally_testkit::packets::{Conversation, Format, MILLISECOND, SECOND, Segment};
use pgtally_testkit::{Batch, Process, Signal, Startup, Value, eventually, json};

use crate::harness::{Outcome, assert_has, json, outcome, outcome_with_input, pgtally};

pub fn report(segments: &[Segment], options: &[&str]) -> Outcome {
    outcome_with_input(pgtally(&["report", "-"]).args(options), Format::default().file(segments))
}

fn shop() -> Conversation {
    let mut talk = Conversation::new(40000);
    talk.log_in(&Startup::new().parameter("user", "app").parameter("database", "shop"));
    talk
}

fn columns(report: &str, names: &[&str]) -> Value {
    let row = |entry: &Value| names.iter().map(|name| entry[name].clone()).collect::<Value>();
    json(report)["statements"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_capture_is_reported_on_its_own_clock() {
    let mut talk = shop();
    talk.query("SELECT 'secret' /*route='/cart'*/", 3 * MILLISECOND).wait(7200 * SECOND);
    talk.query("SELECT 'other' /*route='/cart'*/", 5 * MILLISECOND).close();
    let done = report(&talk.segments, &["--json"]);
    assert_eq!(done.stderr, "");
    let text = done.success();
    let names = ["database", "user", "query", "calls", "rows", "total_ms"];
    assert_eq!(columns(&text, &names), json!([["shop", "app", "SELECT $1", 2, 2, 8.0]]));
    assert_has(&text, &["2026-01-01T00:00:00", "2026-01-01T02:00:00", "/cart"]);
    assert!(!text.contains("secret"));
}

#[test]
fn a_capture_has_its_pile_ups_and_samples() {
    let done = |tag: &[u8], state: &[u8]| Batch::new().message(b'C', tag).message(b'Z', state);
    let mut talks = [0, 1, 2, 3].map(|number| {
        let mut talk = Conversation::new(40000 + number);
        talk.log_in(&Startup::new()).wait(u64::from(number) * 100 * MILLISECOND);
        talk
    });
    let [holder, victims @ ..] = &mut talks;
    holder.client(Batch::new().query("BEGIN")).server(done(b"BEGIN\0", b"T"));
    holder.client(Batch::new().query("LOCK carts")).server(done(b"LOCK TABLE\0", b"T"));
    holder.wait(60 * SECOND).client(Batch::new().query("COMMIT")).server(done(b"COMMIT\0", b"I"));
    for victim in victims {
        victim.query("SELECT 'secret' FROM carts", 60 * SECOND);
    }
    let mut segments: Vec<_> = talks.iter_mut().flat_map(Conversation::take).collect();
    segments.sort_by_key(|segment| segment.time);

    let whole = json(&report(&segments, &["--json", "--details"]).success());
    let incident = &whole["incidents"][0];
    assert_eq!(incident["blockers"][0]["statements"], json!(["BEGIN", "LOCK carts"]));
    assert_eq!(incident["victims"][0]["query"], "SELECT $1 FROM carts");
    assert!(incident["waiting"] == 3 && incident["ended"].is_string(), "{incident}");
    assert_eq!(whole["statements"][0]["samples"][0]["ms"], 60_000.0);

    let up_to_the_commit = report(&segments[..segments.len() - 4], &[]).success();
    assert_has(&up_to_the_commit, &["Pile-up on main", "not over"]);
    assert!(!up_to_the_commit.contains("secret"));
}

#[test]
fn an_idle_connection_keeps_its_prepared_statements_across_rotated_files() {
    let mut talk = shop();
    let answer = |batch: Batch| batch.message(b'Z', b"I");
    talk.client(Batch::new().parse("s1", "TABLE carts").sync());
    let first = talk.server(answer(Batch::new().message(b'1', b""))).take();
    talk.wait(30 * 3600 * SECOND).client(Batch::new().prepared("s1", &[]).sync());
    let second =
        talk.server(answer(Batch::new().message(b'2', b"").message(b'C', b"SELECT 0\0"))).take();

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("cap2"), Format::default().file(&first)).unwrap();
    let pcapng = Format { pcapng: true, ..Format::default() };
    fs::write(folder.path().join("cap10"), pcapng.file(&second)).unwrap();
    let text =
        outcome(pgtally(&["report", "--json", "cap10", "cap2"]).current_dir(&folder)).success();
    assert_eq!(columns(&text, &["user", "query", "calls"]), json!([["app", "TABLE carts", 1]]));
}

#[test]
fn the_time_between_two_captures_is_no_pile_up() {
    let folder = tempfile::tempdir().unwrap();
    for (name, day) in [("monday", 0_u16), ("tuesday", 1)] {
        let talk = |number| {
            let mut talk = Conversation::new(40000 + 10 * day + number);
            talk.wait(u64::from(day) * 86_400 * SECOND).log_in(&Startup::new());
            talk.query("TABLE carts", MILLISECOND).client(Batch::new().query("TABLE carts")).take()
        };
        let mut segments: Vec<_> = (0..4).flat_map(talk).collect();
        segments.sort_by_key(|segment| segment.time);
        fs::write(folder.path().join(name), Format::default().file(&segments)).unwrap();
    }
    let text = outcome(pgtally(&["report", "monday", "tuesday"]).current_dir(&folder)).success();
    assert!(text.contains("8 calls") && !text.contains("Pile-up"), "{text}");
}

#[test]
fn captures_are_saved_compared_and_added_to_snapshots() {
    let folder = tempfile::tempdir().unwrap();
    for (name, time) in [("before", MILLISECOND), ("after", 50 * MILLISECOND)] {
        let mut talk = shop();
        (0..50).for_each(|_| _ = talk.query("TABLE carts", time));
        fs::write(folder.path().join(name), Format::default().file(&talk.segments)).unwrap();
    }
    let run = |arguments: &[&str]| outcome(pgtally(arguments).current_dir(&folder));
    run(&["snapshot", "before", "-o", "saved"]).success();
    let compared = run(&["diff", "saved", "after", "--check"]);
    assert_eq!(compared.status, Some(1), "{compared:?}");
    assert_has(&compared.stdout, &["Slower", "TABLE carts"]);
    let sum = run(&["report", "--json", "saved", "before", "after"]).success();
    assert_eq!(columns(&sum, &["calls"]), json!([[150]]));
    run(&["report", "before", "--since", "1m"]).fails_with(&["is a capture"]);
}

#[test]
fn a_configuration_file_decides_how_statements_are_grouped() {
    let mut talk = shop();
    talk.query("SELECT * FROM t WHERE a = 1 OR a = 2", SECOND);
    talk.query("SELECT * FROM t WHERE a = 1 OR a = 2 OR a = 3", SECOND);
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("capture"), Format::default().file(&talk.segments)).unwrap();
    for (version, entries) in [(1, 2), (2, 1)] {
        let config = format!("[[tap]]\ninterface = 'lo'\n[stats]\nfingerprint_version = {version}");
        fs::write(folder.path().join("config"), config).unwrap();
        let run = |arguments: &[&str]| {
            json(
                &outcome(
                    pgtally(arguments).args(["capture", "--config", "config"]).current_dir(&folder),
                )
                .success(),
            )
        };
        assert_eq!(run(&["report", "--json"])["statements"].as_array().unwrap().len(), entries);
        assert_eq!(run(&["snapshot"])["fingerprint_version"], version);
    }
}

#[test]
fn a_cut_file_is_reported_up_to_the_cut_and_a_running_statement_is_no_call() {
    let file =
        Format::default().file(&shop().query("TABLE a", SECOND).query("TABLE b", SECOND).take());
    let done =
        outcome_with_input(&mut pgtally(&["report", "--json", "-"]), &file[..file.len() - 9]);
    assert_has(&done.stderr, &["warning", "cut short"]);
    assert_eq!(columns(&done.success(), &["query", "calls", "errors"]), json!([["TABLE a", 1, 0]]));
}

#[test]
fn a_file_that_is_cut_before_its_first_call_is_no_error() {
    for format in [Format::default(), Format { pcapng: true, ..Format::default() }] {
        let segments = shop().take();
        for packets in 0..3 {
            let file = format.file(&segments[..packets]);
            let done = outcome_with_input(&mut pgtally(&["report", "-"]), &file[..file.len() - 9]);
            assert_has(&done.stderr, &["warning", "cut short"]);
            done.success();
        }
    }
}

#[test]
fn a_connection_that_closes_under_a_statement_fails_it() {
    let segments = shop().client(Batch::new().query("TABLE a")).close().take();
    let text = report(&segments, &["--json"]).success();
    assert_eq!(columns(&text, &["errors_by_sqlstate"]), json!([[{"08006": 1}]]));
}

#[test]
fn a_connection_from_before_the_capture_is_of_an_unknown_user() {
    let mut talk = shop();
    talk.take();
    let segments = talk.query("TABLE a", SECOND).query("TABLE a", SECOND).take();
    for (segments, calls) in [(&segments[..], 2), (&segments[2..], 1), (&segments[1..], 1)] {
        let text = report(segments, &["--json"]).success();
        let expected = json!([["(unknown)", "(unknown)", calls]]);
        assert_eq!(columns(&text, &["database", "user", "calls"]), expected);
    }
}

#[test]
fn loss_is_told_wherever_the_figures_go() {
    let mut talk = shop();
    (0..5).for_each(|_| _ = talk.query("TABLE a", MILLISECOND));
    talk.segments.remove(8);
    for format in ["table", "markdown", "json"] {
        let done = report(&talk.segments, &["--format", format]);
        assert_has(&done.stderr, &["partial", "1 gap"]);
    }
    let saved = outcome_with_input(
        &mut pgtally(&["snapshot", "-"]),
        Format::default().file(&talk.segments),
    );
    let again = outcome_with_input(&mut pgtally(&["snapshot", "-"]), saved.success());
    assert_has(&again.success(), &["gaps in connections"]);
}

#[test]
fn a_useless_capture_gets_its_cause_and_a_remedy() {
    let segments = shop().query("TABLE a", SECOND).take();
    report(&[], &[]).fails_with(&["no packet to or from port 5432", "Unix socket"]);
    report(&segments, &["--port", "6432"]).fails_with(&["use --port 5432"]);
    let requests: Vec<_> =
        segments.iter().filter(|s| s.destination.port() == 5432).cloned().collect();
    report(&requests, &[]).fails_with(&["only one direction", "without `src` or `dst`"]);
    let web = Conversation::new(40000).connect().client("GET / HTTP/1.1\r\n").server("HTTP").take();
    report(&web, &[]).fails_with(&["not PostgreSQL's"]);

    let joined = report(&web[3..], &[]);
    assert_has(&joined.stderr, &["no call was seen", "check the port"]);
    joined.success();

    let read = |file: &[u8]| outcome_with_input(&mut pgtally(&["report", "-"]), file);
    let short = Format { snap_length: 68, ..Format::default() };
    read(&short.file(&segments)).fails_with(&["snap length of 68", "-s 0"]);
    read(&Format { link: 105, ..short }.file(&segments)).fails_with(&["link type, 105"]);
    read(b"").fails_with(&["is empty"]);
    read(b"\x1f\x8b\x08\0").fails_with(&["compressed"]);

    let mut tls = Conversation::new(40000);
    tls.connect().client(b"\0\0\0\x08\x04\xd2\x16\x2f").server("S").client(b"\x16\x03\x01");
    let done = report(&tls.segments, &[]);
    assert_has(&done.stderr, &["TLS", "use the proxy", "1 encrypted connection"]);
    done.success();
}

#[test]
fn a_stamp_from_the_far_future_does_no_harm() {
    let segments = shop().query("TABLE a", SECOND).wait(70 * 365 * 86_400 * SECOND).close().take();
    assert_eq!(json(&report(&segments, &["--json"]).success())["totals"]["calls"], 1);
}

#[test]
fn ctrl_c_on_a_pipe_leaves_the_report_to_come() {
    let mut command = pgtally(&["report", "--json", "-"]);
    let mut process = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    let mut pipe = process.stdin.take().unwrap();
    pipe.write_all(&Format::default().file(&shop().query("TABLE a", SECOND).take())).unwrap();
    eventually("it handles SIGINT", || {
        let status = fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap();
        let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
        u64::from_str_radix(caught.trim(), 16).unwrap() & 2 != 0
    });
    process.signal(Signal::INT);
    drop(pipe);
    let text = std::io::read_to_string(process.stdout.take().unwrap()).unwrap();
    assert_eq!(json(&text)["totals"]["calls"], 1);
}
