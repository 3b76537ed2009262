//! Peers that vanish, stall or fail while they are not being read.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use pgtally_testkit::{Batch, Config, Postgres, Proxy, Script, Startup, eventually};
use socket2::{SockFilter, SockRef};

use crate::stand_in::{StandIn, read};
use crate::streaming::fill;
use crate::{DRIVERS, open_connections, start};

const PEER_TIMEOUT: Duration = Duration::from_secs(2);
const SELECT: &[u8] = b"Q\0\0\0\x0dSELECT 7\0";

/// Runs `test` on both drivers at once, since it mostly waits.
fn with_short_timeout(test: impl Fn(&StandIn, &Proxy) + Sync) {
    thread::scope(|scope| {
        for driver in DRIVERS {
            scope.spawn(|| {
                let stand_in = StandIn::new();
                test(&stand_in, &start(stand_in.config().io(driver).top("peer_timeout = '2s'")));
            });
        }
    });
}

/// From now on this end drops every packet, as a host does that has lost power.
fn vanish(end: &TcpStream) {
    const RETURN: u16 = 0x06;
    SockRef::from(end).attach_filter(&[SockFilter::new(RETURN, 0, 0, 0)]).unwrap();
}

#[track_caller]
fn assert_ends(end: &mut TcpStream) {
    let outcome = end.read_to_end(&mut Vec::new());
    assert!(
        outcome.is_ok() || outcome.is_err_and(|cause| cause.kind() == ErrorKind::ConnectionReset)
    );
}

#[test]
fn a_peer_that_vanishes_is_found_whether_or_not_bytes_are_in_flight() {
    with_short_timeout(|stand_in, proxy| {
        let mut pairs = Vec::new();
        for (client_vanishes, in_flight) in
            [(false, false), (false, true), (true, false), (true, true)]
        {
            let (client, server) = stand_in.pair(proxy);
            let (gone, mut left) =
                if client_vanishes { (client, server) } else { (server, client) };
            vanish(&gone);
            if in_flight {
                left.write_all(if client_vanishes { b"N\0\0\0\x05\0" } else { SELECT }).unwrap();
            }
            pairs.push((gone, left));
        }
        pairs.iter_mut().for_each(|(_, left)| assert_ends(left));
        assert_eq!(proxy.statement("SELECT $1")["errors_by_sqlstate"]["08006"], 1);
    });
}

#[test]
fn a_reload_applies_peer_timeout_to_open_connections() {
    let stand_in = StandIn::new();
    let proxy = start(stand_in.config().top("peer_timeout = '1h'"));
    let (mut client, server) = stand_in.pair(&proxy);
    proxy.reload(stand_in.config().top("peer_timeout = '2s'")).success();
    vanish(&server);
    assert_ends(&mut client);
}

#[test]
fn a_live_peer_is_never_cut_however_long_it_is_idle_or_does_not_read() {
    with_short_timeout(|stand_in, proxy| {
        let _idle = stand_in.pair(proxy);
        let (mut client, mut server) = stand_in.pair(proxy);
        let (up, down) = (fill(&mut client), fill(&mut server));
        thread::sleep(3 * PEER_TIMEOUT);
        assert_eq!(open_connections(proxy), 2);
        assert!(read(&mut server, up) == vec![b'x'; up]);
        assert!(read(&mut client, down) == vec![b'x'; down]);
    });
}

#[test]
fn a_server_that_vanishes_behind_a_closed_window_is_found() {
    with_short_timeout(|stand_in, proxy| {
        let (mut client, server) = stand_in.pair(proxy);
        fill(&mut client);
        vanish(&server);
        assert_ends(&mut client);
    });
}

#[test]
fn a_clients_reset_reaches_a_server_that_is_not_reading() {
    let stand_in = StandIn::new();
    for driver in DRIVERS {
        let proxy = start(stand_in.config().io(driver));
        for is_held_back in [false, true] {
            let (mut client, server) = stand_in.pair(&proxy);
            if is_held_back {
                fill(&mut client);
            } else {
                client.write_all(&[b'x'; 300_000]).unwrap();
            }
            SockRef::from(&client).set_linger(Some(Duration::ZERO)).unwrap();
            drop(client);
            eventually("the server is reset", || server.take_error().unwrap().is_some());
        }
    }
}

/// The connection holds advisory lock 1 until it is dropped.
fn server_with_a_held_lock() -> (Postgres, Script) {
    let postgres = Postgres::start();
    let mut holder = Script::connect(postgres.port());
    holder.query("SELECT pg_advisory_lock(1)");
    (postgres, holder)
}

fn waiting(postgres: &Postgres) -> String {
    postgres.sql("SELECT count(*) FROM pg_locks WHERE NOT granted")
}

#[test]
fn a_backend_that_waits_for_a_lock_ends_with_its_client() {
    let (postgres, _holder) = server_with_a_held_lock();
    for driver in DRIVERS {
        let proxy = start(Config::new(postgres.address()).io(driver));
        let socket = TcpStream::connect(proxy.address()).unwrap();
        SockRef::from(&socket).set_linger(Some(Duration::ZERO)).unwrap();
        let mut client = Script::over(socket.try_clone().unwrap(), socket);
        client.login(&Startup::new().parameter("client_connection_check_interval", "50")).ok();
        let queued = format!("SELECT '{}'", "x".repeat(300_000));
        client.send(Batch::new().query("SELECT pg_advisory_lock(1)").query(queued));
        eventually("it waits", || waiting(&postgres) == "1");
        drop(client);
        eventually("its backend has ended", || waiting(&postgres) == "0");
    }
}

#[test]
fn a_held_back_client_that_closes_its_unix_socket_takes_its_backend_along() {
    let (postgres, _holder) = server_with_a_held_lock();
    for driver in DRIVERS {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(".s.PGSQL.6433");
        let listen = format!("listen = '{}'", path.display());
        let _proxy = start(Config::new(postgres.address()).io(driver).proxy(&listen));
        let mut socket = UnixStream::connect(path).unwrap();
        let mut client = Script::over(socket.try_clone().unwrap(), socket.try_clone().unwrap());
        client.login(&Startup::new().parameter("client_connection_check_interval", "50")).ok();
        client.send(Batch::new().query("SELECT pg_advisory_lock(1)"));
        eventually("it waits", || waiting(&postgres) == "1");
        socket.set_write_timeout(Some(Duration::from_millis(200))).unwrap();
        let queued = Batch::new().query(format!("SELECT '{}'", "x".repeat(8000)));
        while socket.write_all(queued.as_ref()).is_ok() {}
        drop((client, socket));
        eventually("its backend has ended", || waiting(&postgres) == "0");
    }
}

#[test]
fn a_client_that_writes_to_an_ended_server_gets_an_error() {
    let stand_in = StandIn::new();
    for driver in DRIVERS {
        let proxy = start(stand_in.config().io(driver));
        for leaves_answers_unread in [false, true] {
            let (mut client, mut server) = stand_in.pair(&proxy);
            if leaves_answers_unread {
                fill(&mut server);
            }
            drop(server);
            client.set_write_timeout(Some(pgtally_testkit::PATIENCE)).unwrap();
            let failure = (0..64).find_map(|_| client.write_all(&[b'x'; 1 << 20]).err());
            let kind = failure.expect("64 MiB went nowhere without an error").kind();
            assert!(matches!(kind, ErrorKind::ConnectionReset | ErrorKind::BrokenPipe), "{kind}");
        }
    }
}
