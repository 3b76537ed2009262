//! A reload is all or nothing, and fails no transaction.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use pgtally_testkit::{
    Postgres, Process, Proxy, Script, Signal, Startup, Value, eventually, eventually_some, run,
};

use crate::{BINARY, POSTGRES, config, console_psql, number, secret_file, start, with_console};

fn extra_proxy(upstream: &str) -> String {
    format!("[[proxy]]\nname = 'extra'\nlisten = '127.0.0.1:0'\nupstream = '{upstream}'")
}

fn reload_metric(proxy: &Proxy) -> f64 {
    proxy.metric("pgtally_config_last_reload_successful", &[]).unwrap()
}

/// The address of the listener on `host`, which a reload has added.
fn address_on(proxy: &Proxy, host: &str) -> String {
    let on_host = |line: &Value| {
        line["address"].as_str().filter(|at| at.starts_with(host)).map(str::to_owned)
    };
    eventually_some("the listener is logged", || proxy.events("listening").iter().find_map(on_host))
}

#[test]
fn fifty_reloads_under_pgbench_fail_no_transaction() {
    let second = Postgres::start();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = start(config());
    let mut pgbench = POSTGRES.command("pgbench", proxy.port());
    pgbench.args(["-n", "-N", "-c4", "-T600", "-Mprepared"]).stdout(Stdio::null());
    let mut pgbench = Process::spawn(&mut pgbench);
    let commits = || proxy.find_statement("END").map_or(0.0, |end| number(&end["calls"]));
    eventually("pgbench runs", || commits() > 0.0);

    for round in 0..50 {
        let good =
            config().set("stats", &format!("sample_rate = 0.{}\nmax = {}", round + 1, 100 + round));
        let (file, is_good) = match round % 5 {
            0 => (good.append(&extra_proxy(&second.address())), true),
            1 => (good.set("stats", "track = 'all'"), false),
            // New connections go to the second server; pgbench's stay with the first.
            2 => (good.proxy(&format!("upstream = '{}'", second.address())), true),
            3 => (good.set("http", &format!("listen = '{}'", taken.local_addr().unwrap())), false),
            _ => (good, true),
        };
        let before = commits();
        if round % 2 == 0 {
            assert_eq!(proxy.reload(file).status, if is_good { 200 } else { 422 });
        } else {
            proxy.write_config(file);
            proxy.signal(Signal::HUP);
            let done = || {
                proxy.events("reloaded").len() + proxy.log().matches("the reload failed").count()
            };
            eventually("the reload is logged", || done() == round + 1);
        }
        assert_eq!(reload_metric(&proxy), f64::from(u8::from(is_good)));

        let server_behind = |port| Script::connect(port).query("SHOW port").value();
        match round % 5 {
            1 => assert_eq!(server_behind(proxy.port_of("extra")), second.port().to_string()),
            3 => assert_eq!(server_behind(proxy.port()), second.port().to_string()),
            4 => assert_eq!(proxy.json("/api/v1/status")["proxies"].as_array().unwrap().len(), 1),
            _ => {}
        }
        eventually("pgbench goes on", || commits() > before);
    }

    assert!(pgbench.is_running());
    let clients = proxy.activity().into_iter().filter(|c| c["application"] == "pgbench").count();
    assert_eq!(clients, 4, "a pgbench client ends at its first failure");
    assert_eq!(proxy.json("/api/v1/statements")["totals"]["errors"], 0);
    proxy.assert_all_observed();
}

#[test]
fn a_refused_reload_changes_nothing() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let password = secret_file("sesame");
    let proxy = start(config());
    let socket = proxy.folder().join("new.sock");
    let ambitious = with_console(config(), &password)
        .set("stats", "sample_rate = 0.5")
        .append(&format!("[[proxy]]\nlisten = {socket:?}\nupstream = '{}'", POSTGRES.address()));
    let in_use = format!("listen = '{}'", taken.local_addr().unwrap());
    for (file, cause) in [
        (ambitious.clone().top("workers = 3"), "workers: a change from 2 to 3 needs a restart"),
        (ambitious.clone().set("console", &in_use), "console.listen: cannot listen on"),
        (ambitious.clone().append(&format!("[[proxy]]\nupstream = 'db'\n{in_use}")), "in use"),
        (ambitious.clone().set("http", "token_file = 'absent'"), "http.token_file: cannot use"),
        (ambitious.clone().proxy("tls_cert = 'absent.crt'\ntls_key = 'absent.key'"), "absent."),
        (ambitious.append("[[proxy"), "not valid TOML"),
    ] {
        let response = proxy.reload(file);
        assert!(response.status == 422 && response.body.contains(cause), "{response:?}");
        assert_eq!(proxy.json("/api/v1/status")["sample_rate"], 1.0);
        assert_eq!(proxy.events("listening").len(), 2);
        assert!(std::os::unix::net::UnixStream::connect(&socket).is_err());
        assert_eq!(reload_metric(&proxy), 0.0);
    }
    proxy.reload(config()).success();
    assert_eq!(reload_metric(&proxy), 1.0);
}

#[test]
fn listeners_come_move_and_go_while_their_connections_stay() {
    let password = secret_file("sesame");
    let proxy = start(config());
    // Addresses that no other test can take over once they are free.
    let extra = extra_proxy(&POSTGRES.address()).replace("127.0.0.1:0", "127.0.0.71:0");
    let grown = with_console(config(), &password).set("console", "listen = '127.0.0.72:0'");
    proxy.reload(grown.append(&extra)).success();
    let (extra, console) = (address_on(&proxy, "127.0.0.71"), address_on(&proxy, "127.0.0.72"));
    let mut client = Script::open_tcp(&extra);
    client.login(&Startup::new()).ok();

    proxy.write_config(config().set("http", "listen = '127.0.0.73:0'"));
    let port = console.rsplit_once(':').unwrap().1.parse().unwrap();
    run(console_psql(port, "sesame", "RELOAD").env("PGHOST", "127.0.0.72"));
    assert!(TcpStream::connect(console).is_err());
    eventually("the removed proxy stops listening", || TcpStream::connect(&extra).is_err());
    assert_eq!(client.query("SELECT 1").value(), "1");
    let moved = ureq::get(format!("http://{}/api/v1/statements", address_on(&proxy, "127.0.0.73")));
    let answer =
        moved.config().proxy(None).build().call().unwrap().body_mut().read_to_string().unwrap();
    assert!(answer.contains(r#""upstream":"extra""#), "{answer}");
}

#[test]
fn without_a_file_there_is_nothing_to_reload() {
    let mut command = Command::new(BINARY);
    command.args([
        "--upstream",
        &POSTGRES.address(),
        "--listen",
        "127.0.0.1:0",
        "--http",
        "127.0.0.1:0",
    ]);
    let proxy = Proxy::spawn(command);
    proxy.signal(Signal::HUP);
    eventually("the signal is answered", || proxy.log().contains("no file to reload"));
    assert_eq!(proxy.post("/api/v1/reload").status, 409);
    assert_eq!(reload_metric(&proxy), 1.0);
}
