use std::io::Write;
use std::process::Command;
use std::thread;

use pgtally_testkit::{Batch, Config, Postgres, Proxy, Script, Startup, eventually};

use crate::stand_in::{StandIn, read};
use crate::{BINARY, start};

fn unobserved(proxy: &Proxy) -> f64 {
    proxy.metric("pgtally_unobserved_connections_total", &[]).unwrap()
}

#[test]
fn max_connections_refuses_until_one_leaves() {
    let postgres = Postgres::start();
    let proxy = start(Config::new(postgres.address()).proxy("max_connections = 2"));
    let mut clients = vec![Script::connect(proxy.port()), Script::connect(proxy.port())];
    Script::open(proxy.port()).login(&Startup::new()).fails("53300");
    clients.pop();
    eventually("there is room", || {
        Script::open(proxy.port()).login(&Startup::new()).error().is_none()
    });
}

#[test]
fn login_timeout_ends_a_login_at_any_stage_but_no_session() {
    let postgres = Postgres::start();
    let config = Config::new(postgres.address()).proxy("login_timeout = '1500ms'");
    let proxy = start(config);
    let mut session = Script::connect(proxy.port());
    let [mut silent, mut halting, mut challenged] = [(); 3].map(|()| Script::open(proxy.port()));
    halting.send(&Startup::new().to_bytes()[..10]);
    challenged.send(Startup::new().to_bytes());
    assert_eq!(silent.until_closed().kinds(), "");
    halting.until_closed().fails("57014");
    challenged.until_closed().fails("57014");
    assert_eq!(session.query("SELECT 1").value(), "1");
}

#[test]
fn out_of_descriptors_it_serves_on_and_recovers() {
    let postgres = Postgres::start();
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 64 && exec "$0" "$@""#, BINARY]);
    let proxy = Proxy::try_start(limited, Config::new(postgres.address())).unwrap();
    let mut session = Script::connect(proxy.port());
    let crowd: Vec<_> = (0..80).map(|_| Script::open(proxy.port())).collect();
    eventually("it backs off", || proxy.log().contains("backing off"));
    assert_eq!(session.query("SELECT 1").value(), "1");
    drop(crowd);
    eventually("it recovers", || {
        Script::open(proxy.port()).login(&Startup::new()).state().is_some()
    });
}

#[test]
fn past_max_observed_bytes_calls_are_still_counted() {
    let postgres = Postgres::start();
    let proxy = start(Config::new(postgres.address()).set("stats", "max_observed_bytes = '4KiB'"));
    let mut client = Script::connect(proxy.port());
    let long = format!("SELECT length('{}')", "zq".repeat(100_000));
    assert_eq!(client.query(format!("{long}; SELECT 2; SELECT 3")).rows().len(), 3);
    client.exchange(Batch::new().extended(&long, &[]).sync()).ok();

    for (text, calls) in [("SELECT length($1", 2), ("(statement relayed unread)", 2)] {
        let statement = proxy.statement(text);
        assert_eq!((&statement["calls"], &statement["truncated"]), (&calls.into(), &true.into()));
    }
    proxy.assert_all_observed();
}

#[test]
fn too_many_prepared_statements_or_portals_end_only_the_statistics() {
    let stand_in = StandIn::new();
    let proxy = start(stand_in.config());
    let parse = |batch: Batch, name: &str| batch.parse(name, "END");
    let bind = |batch: Batch, name: &str| batch.bind(name, "", &[]);
    for (lost, (request, answer)) in
        [(&parse as &dyn Fn(Batch, &str) -> Batch, b"1\0\0\0\x04"), (&bind, b"2\0\0\0\x04")]
            .into_iter()
            .enumerate()
    {
        let (mut client, mut server) = stand_in.pair(&proxy);
        let mut make = |names: std::ops::Range<usize>| {
            let answers = answer.repeat(names.len());
            let batch = names.fold(Batch::new(), |batch, name| request(batch, &name.to_string()));
            client.write_all(batch.as_ref()).unwrap();
            read(&mut server, batch.as_ref().len());
            server.write_all(&answers).unwrap();
            assert_eq!(read(&mut client, answers.len()), answers);
        };
        (0..50).for_each(|thousand| make(thousand * 1000..(thousand + 1) * 1000));
        assert_eq!(unobserved(&proxy), lost as f64);
        make(50_000..50_001);
        assert_eq!(unobserved(&proxy), lost as f64 + 1.0);
        make(0..1);
        assert!(proxy.activity().iter().any(|connection| connection["state"] == "unobserved"));
    }
}

#[test]
fn too_many_unanswered_messages_end_only_the_statistics() {
    let stand_in = StandIn::new();
    let proxy = start(stand_in.config());
    let (mut client, mut server) = stand_in.pair(&proxy);
    for (count, lost) in [(500_000, 0.0), (1, 1.0), (1, 1.0)] {
        let syncs = b"S\0\0\0\x04".repeat(count);
        thread::scope(|scope| {
            scope.spawn(|| client.write_all(&syncs).unwrap());
            assert!(read(&mut server, syncs.len()) == syncs);
        });
        assert_eq!(unobserved(&proxy), lost);
    }
}
