//! Long SQL is read on another thread, so that it holds up no other connection.

use std::io::Write;
use std::thread;

use pgtally_testkit::{Batch, Config, Postgres, Script, eventually};

use crate::stand_in::{StandIn, read};
use crate::{DRIVERS, open_connections, start};

const ANSWER: &[u8] = b"C\0\0\0\x0dSELECT 1\0Z\0\0\0\x05I";

fn insert(rows: usize) -> String {
    format!("INSERT INTO t VALUES {}(0, 'end')", "(1, 'a'), ".repeat(rows))
}

/// The calls of the statements that begin with INSERT.
fn inserts(proxy: &pgtally_testkit::Proxy) -> u64 {
    let all = proxy.statements().into_iter();
    let inserts = all.filter(|entry| entry["query"].as_str().unwrap().starts_with("INSERT"));
    inserts.map(|entry| entry["calls"].as_u64().unwrap()).sum()
}

/// The processor time of each thread whose name begins with `name`, added up.
fn busy_nanos(pid: u32, name: &str) -> u64 {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let file = |thread: &std::fs::DirEntry, name| std::fs::read_to_string(thread.path().join(name));
    let named =
        threads.filter(|thread| file(thread, "comm").is_ok_and(|comm| comm.starts_with(name)));
    let nanos = |stat: String| stat.split(' ').next().unwrap().parse::<u64>().unwrap();
    named.map(|thread| nanos(file(&thread, "schedstat").unwrap())).sum()
}

#[test]
fn the_thread_that_relays_does_not_read_long_sql() {
    let stand_in = StandIn::new();
    let query = Batch::new().query(insert(350_000));
    for driver in DRIVERS {
        let proxy = start(stand_in.config().io(driver).top("workers = 1"));
        let (mut client, mut server) = stand_in.pair(&proxy);
        thread::scope(|scope| {
            scope.spawn(|| client.write_all(query.as_ref()).unwrap());
            assert!(read(&mut server, query.as_ref().len()) == query.as_ref());
        });
        assert_eq!(proxy.activity().len(), 1);
        server.write_all(ANSWER).unwrap();
        assert_eq!(read(&mut client, ANSWER.len()), ANSWER);
        assert_eq!(inserts(&proxy), 1, "it is counted before it is answered");

        let [relaying, reading] = ["worker", "offload"].map(|name| busy_nanos(proxy.pid(), name));
        assert!(relaying < reading, "{relaying} ns on the worker, {reading} ns beside it");
    }
}

#[test]
fn counts_stay_exact_while_connections_move_between_threads() {
    let postgres = Postgres::start();
    let long = insert(15_000);
    for driver in DRIVERS {
        let config = || Config::new(postgres.address()).io(driver).top("workers = 1");
        let proxy = start(config());
        let work = || {
            let mut client = Script::connect(proxy.port());
            client.query("CREATE TEMP TABLE t (a int, b text); PREPARE short AS SELECT 1");
            for _ in 0..3 {
                client.query(&long);
                let batch = Batch::new().extended(&long, &[]).prepared("short", &[]);
                client.exchange(batch.sync()).ok();
            }
            client
        };
        let clients = thread::scope(|scope| {
            let clients = [(); 3].map(|()| scope.spawn(work));
            let mut bytes = 0.0;
            for tracks in [true, false].into_iter().cycle() {
                if clients.iter().all(|client| client.is_finished()) {
                    break;
                }
                proxy
                    .reload(config().set("stats", &format!("track_pipelines = {tracks}")))
                    .success();
                let before = std::mem::replace(
                    &mut bytes,
                    proxy.metric("pgtally_bytes_total", &[]).unwrap(),
                );
                assert!(bytes >= before, "a counter went back");
            }
            clients.map(|client| client.join().unwrap())
        });
        assert_eq!((inserts(&proxy), open_connections(&proxy)), (18, clients.len()));
        assert_eq!(proxy.statement("SELECT $1")["calls"], 9);
        proxy.assert_all_observed();
    }
}

#[test]
fn a_long_statement_whose_connection_ends_counts_as_failed() {
    let stand_in = StandIn::new();
    let query = Batch::new().query(insert(15_000));
    for driver in DRIVERS {
        let proxy = start(stand_in.config().io(driver));
        let (mut client, mut server) = stand_in.pair(&proxy);
        client.write_all(query.as_ref()).unwrap();
        read(&mut server, query.as_ref().len());
        drop(server);
        eventually("it is counted", || inserts(&proxy) == 1);
        assert_eq!(proxy.statements()[0]["errors_by_sqlstate"]["08006"], 1);
        let sent = proxy.metric("pgtally_bytes_total", &[("from", "client")]);
        assert_eq!(sent, Some(query.as_ref().len() as f64));
    }
}
