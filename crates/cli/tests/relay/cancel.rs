use std::io::Write;

use pgtally_testkit::{Authority, Batch, Config, Postgres, Script, Signal, Startup, eventually};

use crate::stand_in::{StandIn, read, read_to_end};
use crate::tls::{direct, forcing_tls};
use crate::{SSL_REQUEST, start};

fn fall_asleep(client: &mut Script, postgres: &Postgres) {
    client.send(Batch::new().query("SELECT pg_sleep(600)"));
    let sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    eventually("the server sleeps", || postgres.sql(sleepers) == "1");
}

#[test]
fn a_cancel_passes_at_max_connections_and_while_draining() {
    let postgres = Postgres::start();
    let mut proxy = start(Config::new(postgres.address()).proxy("max_connections = 1"));
    let mut client = Script::connect_with(proxy.port(), &Startup::new().version(3, 2));
    fall_asleep(&mut client, &postgres);
    client.cancel(proxy.port());
    client.until_ready().fails("57014");
    assert_eq!(proxy.statement("SELECT pg_sleep($1)")["errors_by_sqlstate"]["57014"], 1);

    fall_asleep(&mut client, &postgres);
    proxy.signal(Signal::TERM);
    eventually("logins are refused", || {
        Script::open(proxy.port()).login(&Startup::new()).sqlstate().unwrap() == "57P03"
    });
    client.cancel(proxy.port());
    client.until_ready().fails("57014");
    assert!(proxy.exit_status().success());
}

#[test]
fn a_cancel_over_tls_goes_to_the_server_that_issued_its_key() {
    let authority = Authority::new();
    let leaf = authority.localhost();
    let (issuer, successor) = (forcing_tls(&leaf), StandIn::new());
    let proxy = start(Config::new(issuer.address()).tls(&leaf));
    let mut client = Script::connect(proxy.port());
    fall_asleep(&mut client, &issuer);
    proxy.reload(successor.config().tls(&leaf)).success();

    let mut canceller = direct(&proxy, &authority, &[b"postgresql"]);
    canceller.send(client.cancel_request());
    client.until_ready().fails("57014");
}

#[test]
fn an_unknown_key_goes_to_the_listeners_server_which_closes_first() {
    let stand_in = StandIn::new();
    let proxy = start(stand_in.config());
    let request = [&268_u32.to_be_bytes()[..], b"\x04\xd2\x16\x2e", &[7; 260]].concat();
    let mut canceller = Script::open(proxy.port());
    canceller.send(&request);
    let (server, received) = stand_in.accept();
    assert_eq!(received, request);
    assert!(canceller.is_silent_for(std::time::Duration::from_millis(100)));
    drop(server);
    assert_eq!(canceller.until_closed().kinds(), "");
}

#[test]
fn a_cancel_asks_for_no_tls_of_a_server_that_declines_it() {
    let stand_in = StandIn::new();
    let proxy = start(stand_in.config().proxy("upstream_tls = 'prefer'"));
    let decline_tls = || {
        let (mut server, request) = stand_in.accept();
        assert_eq!(request, SSL_REQUEST);
        server.write_all(b"N").unwrap();
        server
    };
    let mut client = Script::open(proxy.port());
    client.send(Startup::new().to_bytes());
    let mut server = decline_tls();
    read(&mut server, Startup::new().to_bytes().len());
    server.write_all(b"R\0\0\0\x08\0\0\0\0K\0\0\0\x0cknownkeyZ\0\0\0\x05I").unwrap();
    client.until_ready();

    for key in [b"knownkey", b"otherkey"] {
        let request = [&b"\0\0\0\x10\x04\xd2\x16\x2e"[..], key].concat();
        let mut canceller = Script::open(proxy.port());
        canceller.send(&request);
        if key == b"otherkey" {
            assert_eq!(read_to_end(&mut decline_tls()), b"");
        }
        assert_eq!(stand_in.accept().1, request);
    }
}
