use std::io::{ErrorKind, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;
use std::time::Duration;

use pgtally_testkit::{Batch, Config, Postgres, Script, Startup, eventually};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::stand_in::{StandIn, read, read_to_end};
use crate::{DRIVERS, open_connections, start};

/// Writes until the socket stays full, and says how much it took.
pub fn fill(stream: &mut TcpStream) -> usize {
    stream.set_write_timeout(Some(Duration::from_millis(200))).unwrap();
    let mut written = 0;
    loop {
        match stream.write(&[b'x'; 1 << 16]) {
            Ok(more) => written += more,
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => return written,
            Err(cause) => panic!("{cause}"),
        }
        assert!(written < 256 << 20, "nothing pushes back");
    }
}

#[test]
fn bytes_that_the_observer_cannot_follow_pass_both_ways_at_once_and_in_order() {
    let stand_in = StandIn::new();
    let mut random = SmallRng::seed_from_u64(7);
    let noise: Vec<u8> = (0..1 << 20).map(|_| random.random()).collect();
    let noise = &[&[0xff; 5][..], &noise.repeat(12)].concat();
    for driver in DRIVERS {
        let proxy = start(stand_in.config().io(driver).top("workers = 1"));
        thread::scope(|scope| {
            for _ in 0..4 {
                for mut end in <[TcpStream; 2]>::from(stand_in.pair(&proxy)) {
                    let mut writer = end.try_clone().unwrap();
                    scope.spawn(move || {
                        let writing = thread::scope(|scope| {
                            scope.spawn(|| writer.write_all(noise).unwrap());
                            read(&mut end, noise.len())
                        });
                        assert!(writing == *noise);
                    });
                }
            }
        });
        assert_eq!(proxy.metric("pgtally_unobserved_connections_total", &[]), Some(4.0));
    }
}

#[test]
fn a_stalled_reader_holds_back_its_writer_and_nobody_else() {
    let stand_in = StandIn::new();
    for driver in DRIVERS {
        let proxy = start(stand_in.config().io(driver).top("workers = 1"));
        let (mut client, mut server) = stand_in.pair(&proxy);
        let (up, down) = (fill(&mut client), fill(&mut server));

        let (mut neighbour, mut its_server) = stand_in.pair(&proxy);
        neighbour.write_all(b"S\0\0\0\x04").unwrap();
        assert_eq!(read(&mut its_server, 5), b"S\0\0\0\x04");

        client.shutdown(Shutdown::Write).unwrap();
        assert_eq!(read_to_end(&mut server).len(), up);
        drop(server);
        assert_eq!(read_to_end(&mut client).len(), down);
    }
}

#[test]
fn more_connections_speak_at_once_than_there_are_buffers() {
    let stand_in = StandIn::new();
    for driver in DRIVERS {
        let proxy = start(stand_in.config().io(driver).top("workers = 1"));
        let mut pairs: Vec<_> = (0..300).map(|_| stand_in.pair(&proxy)).collect();
        let query = Batch::new().query("SELECT 1");
        proxy.signal(pgtally_testkit::Signal::STOP);
        pairs.iter_mut().for_each(|(client, _)| client.write_all(query.as_ref()).unwrap());
        proxy.signal(pgtally_testkit::Signal::CONT);
        for (_, server) in &mut pairs {
            assert_eq!(read(server, query.as_ref().len()), query.as_ref());
        }
        drop(pairs);
        eventually("all have ended", || open_connections(&proxy) == 0);
        assert_eq!(proxy.statement("SELECT $1")["errors_by_sqlstate"]["08006"], 300);
    }
}

#[test]
fn a_half_close_is_passed_on_and_the_answer_still_arrives() {
    let postgres = Postgres::start();
    for driver in DRIVERS {
        let proxy = start(Config::new(postgres.address()).io(driver));
        let mut client = Script::connect(proxy.port());
        client.send(Batch::new().query("SELECT pg_sleep(0.05)"));
        client.shutdown(Shutdown::Write);
        assert_eq!(client.until_closed().kinds(), "TDCZ");
        assert_eq!(proxy.statement("SELECT pg_sleep($1)")["errors"], 0);
    }
}

#[test]
fn last_words_reach_a_client_that_is_still_writing() {
    let postgres = Postgres::start();
    for driver in DRIVERS {
        let proxy = start(Config::new(postgres.address()).io(driver));
        let mut client = Script::connect(proxy.port());
        client.send([&b"?\0\0\0\x04"[..], &vec![0; 8 << 20]].concat());
        client.until_closed().fails("08P01");
        assert_eq!(Script::connect(proxy.port()).query("SELECT 1").value(), "1");
    }
}

#[test]
fn a_client_that_vanishes_ends_its_servers_connection() {
    let stand_in = StandIn::new();
    for driver in DRIVERS {
        let proxy = start(stand_in.config().io(driver));
        let (client, mut server) = stand_in.pair(&proxy);
        fill(&mut server);
        drop(client);
        eventually("it has ended", || open_connections(&proxy) == 0);
        eventually("the server notices", || {
            server.write(b"x").is_err_and(|cause| cause.kind() != ErrorKind::WouldBlock)
        });
    }
}

#[test]
fn both_legs_have_a_keepalive_timer() {
    let stand_in = StandIn::new();
    let proxy = start(stand_in.config());
    let ends = <[TcpStream; 2]>::from(stand_in.pair(&proxy));
    for end in &ends {
        let [own, proxys] =
            [end.local_addr(), end.peer_addr()].map(|address| address.unwrap().port());
        let sockets = format!("0100007F:{proxys:04X} 0100007F:{own:04X}");
        // Timer 2 is keepalive; see proc_net_tcp in the kernel's documentation.
        eventually("the timer runs", || {
            let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
            let line = table.lines().find(|line| line.contains(&sockets));
            line.is_some_and(|line| line.split_whitespace().nth(5).unwrap().starts_with("02:"))
        });
    }
}

#[test]
fn added_flushes_do_not_deadlock_a_batch_that_is_written_before_it_is_read() {
    let postgres = Postgres::start();
    // The answers fit a Unix socket's buffer when they come in the server's own large writes. The
    // first ones are slow, so that each flushed answer is relayed by itself.
    let (sql, padding) = ("SELECT WHERE pg_sleep($1) IS NULL OR $2 = ''", "x".repeat(200));
    let batch = (0..5000).fold(Batch::new().parse("s", sql), |batch, number| {
        batch.prepared("s", &[if number < 500 { "0.001" } else { "0" }, &padding])
    });
    let batch = batch.sync();
    let run = |socket: &std::path::Path| {
        let mut client = Script::open_unix(socket);
        client.login(&Startup::new()).ok();
        assert_eq!(client.exchange(&batch).ok().kinds().matches('C').count(), 5000);
    };
    run(&postgres.socket());
    for driver in DRIVERS {
        for setting in ["track_pipelines = true", "track_planning = true"] {
            let config = Config::new(postgres.socket().display()).io(driver).set("stats", setting);
            let proxy = start(config.proxy("listen = './socket'"));
            run(proxy.address().as_ref());
            assert_eq!(proxy.statements()[0]["calls"], 5000);
        }
    }
}
