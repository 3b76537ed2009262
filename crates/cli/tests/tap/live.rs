use std::net::TcpStream;
use std::time::Duration;
use std::{fs, thread};

use pgtally_testkit::network::isolated;
use pgtally_testkit::{
    Authority, Batch, Config, Postgres, Proxy, Script, Signal, Value, eventually, eventually_some,
    json, poll, run, tools,
};

use crate::harness::{BINARY, assert_has, outcome, pgtally, stdout};

const CAP_NET_RAW: u64 = 1 << 13;
const FILLS_A_SMALL_RING: &str = "SELECT repeat('x', 1000) FROM generate_series(1, 5000)";

fn tap(port: u16) -> Proxy {
    Proxy::spawn(pgtally(&[
        "tap",
        "--interface",
        "lo",
        "--port",
        &port.to_string(),
        "--http",
        "127.0.0.1:0",
    ]))
}

fn tap_with_a_small_ring(port: u16) -> Proxy {
    let table = format!("[[tap]]\ninterface = 'any'\nport = {port}\nbuffer = '1MiB'");
    Proxy::start(BINARY, format!("{table}\n[http]\nlisten = '127.0.0.1:0'"))
}

fn wait_for_drops(tap: &Proxy) {
    eventually("packets were dropped", || {
        tap.metric("pgtally_tap_dropped_packets_total", &[]) > Some(0.0)
    });
}

/// Waits until the entry has as many calls.
fn entry(tap: &Proxy, query: &str, calls: u64) -> Value {
    eventually_some(query, || tap.find_statement(query).filter(|entry| entry["calls"] == calls))
}

#[test]
fn it_counts_new_and_old_connections_and_says_what_it_cannot_read() {
    isolated(|| {
        let leaf = Authority::new().issue(&["localhost"]);
        let postgres = Postgres::builder().tls(&leaf).start();
        let mut old = Script::connect(postgres.port());
        let tap = tap(postgres.port());
        let mut new = Script::connect(postgres.port());
        new.exchange(Batch::new().extended("SELECT pg_sleep($1)", &["0.2"]).sync());
        new.query("BEGIN");
        (0..3).for_each(|_| _ = old.query("SHOW port"));

        assert!(entry(&tap, "SELECT pg_sleep($1)", 1)["total_ms"].as_f64() >= Some(200.0));
        assert_eq!(entry(&tap, "SHOW port", 3)["user"], "(unknown)");
        let connection = tap.activity().into_iter().find(|it| it["pid"] == new.backend_pid());
        assert_eq!(connection.unwrap()["state"], "idle_in_transaction");
        let metric = |name| tap.metric(name, &[("upstream", "main")]).unwrap();
        assert!(metric("pgtally_tap_packets_total") > 10.0);
        assert_eq!(
            ["pgtally_tap_dropped_packets_total", "pgtally_tap_gaps_total"].map(metric),
            [0.0; 2]
        );
        assert!(!stdout(&["snapshot", "--url", &tap.url()]).contains("encrypted"));

        run(postgres.psql(postgres.port()).env("PGSSLMODE", "require").args(["-c", "SELECT 1"]));
        let mut encrypted = Script::open(postgres.port());
        encrypted.send(b"\0\0\0\x08\x04\xd2\x16\x2f");
        eventually("one is encrypted", || {
            tap.metric("pgtally_connections", &[("state", "encrypted")]) == Some(1.0)
        });
        assert_has(&stdout(&["snapshot", "--url", &tap.url()]), &["cannot read encrypted"]);
    });
}

#[test]
fn waiting_statements_are_load_and_a_pile_up() {
    isolated(|| {
        let postgres = Postgres::start();
        postgres.sql("CREATE TABLE orders (n int)");
        let tap = tap(postgres.port());
        let mut clients = [(); 7].map(|()| Script::connect(postgres.port()));
        let [blocker, victims @ ..] = &mut clients;
        ["BEGIN", "LOCK orders"].into_iter().for_each(|sql| drop(blocker.query(sql)));
        victims.iter_mut().for_each(|one| one.send(Batch::new().query("SELECT n FROM orders")));

        let newest = || tap.json("/api/v1/incidents")["incidents"][0].clone();
        let incident =
            eventually_some("all wait", || Some(newest()).filter(|it| it["waiting"] == 6));
        assert_eq!(incident["kind"], "pile_up");
        assert_eq!(incident["blockers"][0]["pid"], blocker.backend_pid());
        assert_eq!(incident["blockers"][0]["statements"], json!(["BEGIN", "LOCK orders"]));
        eventually("their time is load", || {
            tap.metric("pgtally_load_seconds_total", &[]) > Some(6.0)
        });
        blocker.query("COMMIT");
        eventually("it ends", || newest()["ended"].is_string());
    });
}

#[test]
fn a_wait_on_a_connection_that_is_only_just_joined_is_told() {
    isolated(|| {
        let postgres = Postgres::start();
        let [mut holder, mut waiter] = [(); 2].map(|()| Script::connect(postgres.port()));
        holder.query("SELECT pg_advisory_lock(1)");
        let tap = tap(postgres.port());
        waiter.send(Batch::new().query("SELECT pg_advisory_lock(1)"));
        eventually("it is told", || tap.get("/api/v1/statements").body.contains("just joined"));
    });
}

#[test]
fn an_upgrade_hands_the_sockets_and_the_counters_on_and_counts_a_gap() {
    isolated(|| {
        let postgres = Postgres::start();
        let mut tap = tap_with_a_small_ring(postgres.port());
        let _successors = tap.successors();
        let mut client = Script::connect(postgres.port());
        client.query("SELECT 1");
        entry(&tap, "SELECT $1", 1);
        tap.signal(Signal::STOP);
        Script::connect(postgres.port()).query(FILLS_A_SMALL_RING);
        tap.signal(Signal::CONT);
        wait_for_drops(&tap);

        let names = [
            "pgtally_tap_gaps_total",
            "pgtally_tap_packets_total",
            "pgtally_tap_dropped_packets_total",
            "pgtally_statements_total",
            "pgtally_bytes_total",
        ];
        for upgrades in 1..=2 {
            let before = names.map(|name| tap.metric(name, &[]).unwrap());
            tap.post("/api/v1/upgrade").success();
            assert!(tap.exit_status().success());
            (0..3).for_each(|_| _ = client.query("SHOW port"));
            entry(&tap, "SHOW port", 3 * upgrades);
            let after = names.map(|name| tap.metric(name, &[]).unwrap());
            let none_fell = after.iter().zip(before).all(|(after, before)| *after >= before);
            assert!(none_fell && after[0] > before[0], "{before:?} {after:?}");
        }
        entry(&tap, "SELECT $1", 1);
    });
}

#[test]
fn a_refused_upgrade_costs_a_tap_nothing() {
    isolated(|| {
        let postgres = Postgres::start();
        let table = format!("[[tap]]\nname = 'tap'\ninterface = 'lo'\nport = {}", postgres.port());
        let config = format!("{table}\n[http]\nlisten = '127.0.0.1:0'");
        let tap = Proxy::start(BINARY, &config);
        let mut client = Script::connect(postgres.port());
        client.query("PREPARE kept AS SELECT 1");

        // The new process fails only after it has started its taps.
        let taken = postgres.address();
        let clash = format!("{config}\n[[proxy]]\nlisten = '{taken}'\nupstream = '127.0.0.1:1'");
        tap.write_config(clash);
        let calls = thread::scope(|scope| {
            let upgrades = scope.spawn(|| {
                (0..5).for_each(|_| assert_has(&tap.post("/api/v1/upgrade").body, &["in use"]));
            });
            let call = || (!upgrades.is_finished()).then(|| client.query("EXECUTE kept"));
            std::iter::from_fn(call).count()
        });
        entry(&tap, "SELECT $1", calls as u64);
        assert_eq!(tap.metric("pgtally_tap_gaps_total", &[]), Some(0.0));
    });
}

#[test]
fn no_thread_keeps_the_privilege() {
    isolated(|| {
        let tap = tap(5432);
        for task in fs::read_dir(format!("/proc/{}/task", tap.pid())).unwrap() {
            let status = fs::read_to_string(task.unwrap().path().join("status")).unwrap();
            for set in ["CapInh:", "CapPrm:", "CapEff:", "CapAmb:"] {
                let bits = status.lines().find_map(|line| line.strip_prefix(set)).unwrap();
                assert_eq!(
                    u64::from_str_radix(bits.trim(), 16).unwrap() & CAP_NET_RAW,
                    0,
                    "{status}"
                );
            }
        }
    });
}

#[test]
fn what_keeps_it_from_counting_is_named() {
    isolated(|| {
        outcome(&mut pgtally(&["tap", "--interface", "eth9"])).fails_with(&["eth9", "ip link"]);
        let mut unprivileged = tools::command("setpriv");
        unprivileged.args(["--ambient-caps=-all", BINARY, "tap", "--interface", "lo"]);
        outcome(&mut unprivileged).fails_with(&["CAP_NET_RAW", "setcap"]);

        let tap = tap(5432);
        assert_has(&tap.get("/api/v1/status").body, &["no packet to or from port 5432"]);
        eventually("it is logged", || tap.log().contains("no packet to or from port 5432"));
        assert!(TcpStream::connect("127.0.0.1:5432").is_err());
        eventually("the refusal is counted", || {
            tap.metric("pgtally_logins_total", &[("outcome", "unreachable")]) == Some(1.0)
        });
    });
}

#[test]
fn a_stalled_tap_costs_calls_and_no_traffic() {
    isolated(|| {
        let postgres = Postgres::start();
        let tap = tap_with_a_small_ring(postgres.port());
        let mut client = Script::connect(postgres.port());
        client.query("SHOW port");
        entry(&tap, "SHOW port", 1);

        tap.signal(Signal::STOP);
        client.query(FILLS_A_SMALL_RING);
        tap.signal(Signal::CONT);
        eventually("it counts again", || {
            client.query("SHOW timezone");
            tap.find_statement("SHOW timezone").is_some_and(|entry| entry["user"] != "(unknown)")
        });
        assert_eq!(tap.statements().len(), 2);
        assert!(tap.metric("pgtally_tap_dropped_packets_total", &[]) > Some(0.0));
        assert!(tap.metric("pgtally_tap_gaps_total", &[]) > Some(0.0));
        assert_has(&stdout(&["snapshot", "--url", &tap.url()]), &["dropped packets"]);
    });
}

#[test]
fn a_statement_whose_answer_was_dropped_is_not_load() {
    isolated(|| {
        let postgres = Postgres::start();
        let tap = tap_with_a_small_ring(postgres.port());
        let [mut holder, mut waiter] = [(); 2].map(|()| Script::connect(postgres.port()));
        holder.query("SELECT pg_advisory_lock(1)");
        waiter.send(Batch::new().query("SELECT pg_advisory_lock(1)"));
        let load = || tap.metric("pgtally_load_seconds_total", &[]).unwrap_or(0.0);
        eventually("its wait is load", || load() > 0.5);

        tap.signal(Signal::STOP);
        holder.query(FILLS_A_SMALL_RING);
        drop((holder, waiter));
        eventually("both have ended", || {
            postgres.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == "0"
        });
        tap.signal(Signal::CONT);
        wait_for_drops(&tap);
        let before = load();
        let grown = poll(Duration::from_secs(1), || Some(load()).filter(|&now| now > before + 0.5));
        assert_eq!(grown, None);
        assert_eq!(tap.metric("pgtally_oldest_statement_seconds", &[]), Some(0.0));
        assert_eq!(tap.metric("pgtally_connections", &[("state", "active")]), Some(0.0));
    });
}

#[test]
fn it_runs_beside_a_proxy_and_a_reload_can_only_remove_it() {
    isolated(|| {
        let postgres = Postgres::start();
        let alone = Config::new(postgres.address());
        let with_tap =
            |lines: &str| alone.clone().append(&format!("[[tap]]\ninterface = 'lo'\n{lines}"));
        let both = with_tap(&format!("port = {}", postgres.port()));
        let proxy = Proxy::start(BINARY, &both);
        let mut client = Script::connect(proxy.port());
        let is_counted_by = |query: &str, upstreams: &[&str]| {
            let entries = proxy.statements().into_iter().filter(|entry| entry["query"] == query);
            let mut found: Vec<_> = entries.map(|entry| entry["upstream"].to_string()).collect();
            found.sort();
            found.iter().map(|name| name.trim_matches('"')).eq(upstreams.iter().copied())
        };
        proxy.reload(both.clone().set("stats", "fold_numbered_names = true")).success();
        client.query("SELECT 1 AS one FROM pg_class AS part_123 LIMIT 1");
        let folded = proxy.statements()[0]["query"].as_str().unwrap().to_owned();
        assert!(!folded.contains("123"));
        eventually("both count it", || is_counted_by(&folded, &["main", "tap1"]));

        assert_has(&proxy.reload(with_tap("port = 1")).body, &["tap.tap1.port", "needs a restart"]);
        assert_has(&proxy.reload(with_tap("name = 'main'")).body, &["duplicate"]);
        assert_has(&proxy.reload(with_tap("host = 'db'")).body, &["tap.host", "IP address"]);
        proxy.reload(&alone).success();
        assert_eq!(proxy.metric("pgtally_tap_packets_total", &[]), None);
        assert_has(&proxy.reload(&both).body, &["a new tap needs a restart"]);
    });
}

#[test]
fn it_keeps_the_first_fingerprints_if_told_to() {
    isolated(|| {
        let postgres = Postgres::start();
        let table = format!("[[tap]]\ninterface = 'lo'\nport = {}", postgres.port());
        let rest = "[stats]\nfingerprint_version = 1\n[http]\nlisten = '127.0.0.1:0'";
        let tap = Proxy::start(BINARY, format!("{table}\n{rest}"));
        Script::connect(postgres.port())
            .query("SELECT FROM pg_am WHERE oid = 1 OR oid = 2 OR oid = 3");
        entry(&tap, "SELECT FROM pg_am WHERE oid = $1 OR oid = $2 OR oid = $3", 1);
        assert_eq!(tap.json("/api/v1/snapshot")["fingerprint_version"], 1);
    });
}

#[test]
fn a_stop_saves_the_last_calls() {
    isolated(|| {
        let postgres = Postgres::start();
        let table = format!("[[tap]]\ninterface = 'lo'\nport = {}", postgres.port());
        let mut tap = Proxy::start(BINARY, format!("{table}\n[stats]\nsave = 'saved'"));
        Script::connect(postgres.port()).query("SHOW port");
        tap.signal(Signal::TERM);
        assert!(tap.exit_status().success());
        assert_has(
            &stdout(&["report", tap.folder().join("saved").to_str().unwrap()]),
            &["SHOW port"],
        );
    });
}
