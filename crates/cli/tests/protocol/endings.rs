//! Statements and connections that end early.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use pgtally_testkit::{Batch, Config, Proxy, Script, Startup};

use crate::ledger::Ledger;
use crate::rig::{Rig, everywhere, on_newest};

const SELECT: &str = "SELECT id FROM items";
const NEXT: &str = "TABLE deferred";

#[test]
fn a_cancelled_statement_is_an_error_and_the_connection_goes_on() {
    everywhere(|rig| {
        let mut client = blocked(rig, Batch::new().query(SELECT));
        client.cancel(rig.proxy.port());
        client.until_ready().fails("57014");
        client.query(NEXT);
        rig.expect(Ledger::new().failed(SELECT, "57014").ran(NEXT, 1, 1));
    });
}

#[test]
fn a_fatal_error_ends_the_running_statement_only_and_reaches_the_client() {
    everywhere(|rig| {
        let simple = Batch::new().query(format!("{SELECT}; {NEXT}")).query(NEXT);
        let extended = Batch::new().extended(SELECT, &[]).extended(NEXT, &[]).sync();
        for batch in [simple, extended] {
            rig.reset();
            let mut client = blocked(rig, batch);
            terminate(rig, &client);
            client.until_closed().fails("57P01");
            rig.wait_for_no_connection();
            rig.expect(Ledger::new().failed(SELECT, "57P01"));
            rig.direct.query("COMMIT");
        }
    });
}

#[test]
fn a_fatal_error_while_idle_is_no_call() {
    everywhere(|rig| {
        let mut client = rig.connect();
        client.exchange(Batch::new().extended(SELECT, &[]).sync()).ok();
        terminate(rig, &client);
        client.until_closed().fails("57P01");
        rig.wait_for_no_connection();
        rig.expect(Ledger::new().ran(SELECT, 1, 10));
    });
}

#[test]
fn the_time_out_of_an_idle_transaction_is_no_call() {
    on_newest(|rig| {
        let mut client = rig.connect_with("idle_in_transaction_session_timeout", "20ms");
        client.query(format!("BEGIN; {SELECT}"));
        client.until_closed().fails("25P03");
        rig.wait_for_no_connection();
        rig.expect(Ledger::new().ran("BEGIN", 1, 0).ran(SELECT, 1, 10));
    });
}

#[test]
fn a_half_close_is_passed_on_and_the_answers_still_arrive() {
    everywhere(|rig| {
        let mut client = blocked(rig, Batch::new().query(SELECT).query(NEXT));
        client.shutdown(Shutdown::Write);
        rig.direct.query("COMMIT");
        // The server closes only once it has read the end of the stream.
        assert_eq!(client.until_closed().ok().tags(), ["SELECT 10", "SELECT 1"]);
        rig.wait_for_no_connection();
        rig.expect(Ledger::new().ran(SELECT, 1, 10).ran(NEXT, 1, 1));
    });
}

#[test]
fn terminate_may_follow_a_statement_at_once() {
    everywhere(|rig| {
        let mut client = rig.connect();
        client.send(Batch::new().extended(SELECT, &[]).sync().terminate());
        assert_eq!(client.until_closed().tags(), ["SELECT 10"]);
        rig.wait_for_no_connection();
        rig.expect(Ledger::new().ran(SELECT, 1, 10));
    });
}

#[test]
fn a_client_that_vanishes_during_a_result_leaves_an_unknown_outcome() {
    everywhere(|rig| {
        let endless = "SELECT repeat('x', 1000), generate_series(1, 100000000)";
        let mut client = rig.connect();
        client.send(Batch::new().query(endless));
        client.until(b'D');
        drop(client);
        rig.wait_for_no_connection();
        let rows = rig.entry(endless)["rows"].as_u64().unwrap();
        rig.expect(Ledger::new().failed(endless, "08006").ran(endless, 0, rows));
    });
}

#[test]
fn a_server_that_vanishes_leaves_an_unknown_outcome() {
    everywhere(|rig| {
        let network = TcpListener::bind("127.0.0.1:0").unwrap();
        let config = Config::new(network.local_addr().unwrap());
        let proxy = Proxy::start(env!("CARGO_BIN_EXE_pgtally"), config);
        let server = TcpStream::connect(rig.postgres.address()).unwrap();
        let sleep = "SELECT pg_sleep(1)";
        thread::scope(|scope| {
            scope.spawn(|| relay_until(&network.accept().unwrap().0, &server, sleep));
            let mut client = Script::connect_with(proxy.port(), &Startup::new());
            client.send(Batch::new().query(sleep).query(NEXT));
            client.until_closed();
        });
        pgtally_testkit::eventually("the connection is gone", || proxy.activity().is_empty());
        Ledger::new().failed(sleep, "08006").assert_is_all(&proxy);
    });
}

/// A connection that has sent `batch`, which waits for the locked `items`.
fn blocked(rig: &mut Rig, batch: Batch) -> Script {
    let mut client = rig.connect();
    rig.lock_items();
    client.send(batch);
    rig.wait_until_blocked(&client);
    client
}

fn terminate(rig: &mut Rig, client: &Script) {
    rig.direct.query(format!("SELECT pg_terminate_backend({})", client.backend_pid()));
}

/// A network between the proxy and the server that breaks when the proxy sends `last_words`.
fn relay_until(mut proxy: &TcpStream, mut server: &TcpStream, last_words: &str) {
    thread::scope(|scope| {
        let (mut answers, mut back) = (server, proxy);
        scope.spawn(move || std::io::copy(&mut answers, &mut back));
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = proxy.read(&mut buffer) {
            if String::from_utf8_lossy(&buffer[..length]).contains(last_words) {
                break;
            }
            server.write_all(&buffer[..length]).unwrap();
        }
        server.shutdown(Shutdown::Both).unwrap();
    });
}
