//! Upstreams that have a name, with several addresses or a resolver that hangs.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use pgtally_testkit::{Config, Postgres, Script, Startup, run};

use super::text;
use crate::stand_in::start_with_hosts;

#[test]
fn an_address_that_accepts_and_stays_silent_gives_way_to_the_next() {
    let postgres = Postgres::builder().setting("listen_addresses", "127.0.0.3").start();
    let silent = TcpListener::bind(("127.0.0.1", postgres.port())).unwrap();
    silent.set_nonblocking(true).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let hosts = folder.path().join("hosts");
    // Nothing listens on the second.
    fs::write(&hosts, "127.0.0.1 db.test\n127.0.0.2 db.test\n127.0.0.3 db.test\n").unwrap();
    for mode in ["prefer", "disable"] {
        let config = Config::new(format!("db.test:{}", postgres.port()));
        let proxy = start_with_hosts(&hosts, config.proxy(&format!("upstream_tls = '{mode}'")));
        let mut client = Script::connect(proxy.port());
        assert_eq!(client.query("SELECT host(inet_server_addr())").value(), "127.0.0.3");
        silent.accept().expect("the first address was tried");
    }
}

#[test]
fn a_resolver_that_hangs_takes_few_threads_and_holds_up_no_reload() {
    let postgres = Postgres::start();
    let folder = tempfile::tempdir().unwrap();
    // Opening a pipe that nobody writes to never returns.
    let hosts = folder.path().join("hosts");
    run(Command::new("mkfifo").arg(&hosts));
    let config = Config::new(format!("db.test:{}", postgres.port()));
    let proxy = start_with_hosts(&hosts, config.proxy("connect_timeout = '200ms'"));

    // In all, more than the 512 threads of tokio's pool.
    for _ in 0..4 {
        let mut clients: Vec<_> = (0..150).map(|_| Script::open(proxy.port())).collect();
        clients.iter_mut().for_each(|client| client.send(Startup::new().to_bytes()));
        for mut client in clients {
            let cause = text(&client.until_closed().fails("08001"));
            assert!(cause.contains("its name was not resolved"), "{cause}");
        }
    }
    let tasks = fs::read_dir(format!("/proc/{}/task", proxy.pid())).unwrap().flatten();
    let names = tasks.filter_map(|task| fs::read_to_string(task.path().join("comm")).ok());
    assert!((1..=8).contains(&names.filter(|name| name.trim() == "pgtally-lookup").count()));

    proxy.reload(Config::new(postgres.address())).success();
    assert_eq!(Script::connect(proxy.port()).query("SELECT 1").value(), "1");
}

#[test]
fn a_name_is_looked_up_anew_for_each_login() {
    let postgres = Postgres::start();
    let folder = tempfile::tempdir().unwrap();
    let hosts = folder.path().join("hosts");
    fs::write(&hosts, "").unwrap();
    let proxy = start_with_hosts(&hosts, Config::new(format!("db.test:{}", postgres.port())));
    let cause = text(&Script::open(proxy.port()).login(&Startup::new()).fails("08001"));
    assert!(cause.contains("failed to lookup"), "{cause}");
    fs::write(&hosts, "127.0.0.1 db.test\n").unwrap();
    Script::connect(proxy.port());
}
