mod names;

use std::io::Write;

use pgtally_testkit::{Batch, Config, Postgres, Reply, Script, Startup, free_port};

use crate::stand_in::StandIn;
use crate::{SSL_REQUEST, start};

fn text(reply: &Reply) -> String {
    let error = reply.error().expect("an error");
    assert_eq!(error.field(b'S').unwrap(), "FATAL");
    error.field(b'M').unwrap()
}

#[test]
fn scram_md5_and_password_logins_pass() {
    let postgres = Postgres::builder()
        .hba("host all by_md5 127.0.0.1/32 md5")
        .hba("host all by_password 127.0.0.1/32 password")
        .start();
    postgres.sql(
        "CREATE USER by_scram PASSWORD 'open'; CREATE USER by_password PASSWORD 'open';
         SET password_encryption = 'md5'; CREATE USER by_md5 PASSWORD 'open'",
    );
    let proxy = start(Config::new(postgres.address()));
    for (user, method) in [("by_scram", 10), ("by_md5", 5), ("by_password", 3)] {
        let startup = Startup::new().parameter("user", user);
        let mut client = Script::connect_with(proxy.port(), &startup.clone().password("open"));
        assert_eq!(client.greeting().messages[0].body[3], method);
        assert_eq!(client.query("SELECT current_user").value(), user);
        Script::open(proxy.port()).login(&startup.password("wrong")).fails("28P01");
    }
    assert_eq!(proxy.metric("pgtally_logins_total", &[("outcome", "rejected")]), Some(3.0));
}

#[test]
fn the_database_defaults_to_the_user_and_a_refused_login_leaves_no_label() {
    let postgres = Postgres::start();
    let proxy = start(Config::new(postgres.address()));
    Script::connect_with(proxy.port(), &Startup::new().without("database")).query("SELECT 1");
    assert_eq!(proxy.statement("SELECT $1")["database"], "postgres");

    let mut stranger = Script::open(proxy.port());
    stranger.login(&Startup::new().parameter("database", "zq_absent")).fails("3D000");
    for output in [proxy.metrics(), proxy.log(), proxy.json("/api/v1/snapshot").to_string()] {
        assert!(!output.contains("zq_absent"), "{output}");
    }
}

#[test]
fn protocol_3_2_and_its_negotiation_pass_unchanged() {
    let postgres = Postgres::start();
    let proxy = start(Config::new(postgres.address()));
    let startup = Startup::new().version(3, 2).parameter("_pq_.unheard_of", "on");
    let [direct, relayed] = [postgres.port(), proxy.port()].map(|port| {
        let greeting = Script::connect_with(port, &startup).greeting().clone();
        let key_length = greeting.of_kind(b'K').next().unwrap().body.len();
        (greeting.kinds(), greeting.messages[0].body.clone(), key_length)
    });
    assert!(direct.0.starts_with('v'), "{direct:?}");
    assert_eq!(relayed, direct);
}

#[test]
fn the_start_up_packet_has_the_servers_limit() {
    let postgres = Postgres::start();
    let proxy = start(Config::new(postgres.address()));
    let padded = |bytes| Startup::new().parameter("options", &" ".repeat(bytes));
    for (length, fits) in [(10_004, true), (10_005, false)] {
        let packet = padded(length - padded(0).to_bytes().len()).to_bytes();
        for port in [postgres.port(), proxy.port()] {
            let mut client = Script::open(port);
            client.send(&packet);
            let is_challenged = client.read_array().is_ok_and(|first| &first == b"R");
            assert_eq!(is_challenged, fits, "{length} bytes to port {port}");
        }
    }
}

#[test]
fn requests_for_encryption_are_declined_once_each() {
    let postgres = Postgres::start();
    let proxy = start(Config::new(postgres.address()));
    let declined = || {
        let mut client = Script::open(proxy.port());
        for request in [b"\0\0\0\x08\x04\xd2\x16\x30", SSL_REQUEST] {
            client.send(request);
            assert_eq!(&client.read_array().unwrap(), b"N");
        }
        client
    };
    declined().login(&Startup::new()).ok();
    let mut insistent = declined();
    insistent.send(SSL_REQUEST);
    insistent.until_closed().fails("08P01");
}

#[test]
fn unix_sockets_and_ipv6_work_on_both_sides() {
    let postgres = Postgres::builder().setting("listen_addresses", "127.0.0.1,::1").start();
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join(".s.PGSQL.6433");
    drop(std::os::unix::net::UnixListener::bind(&socket).unwrap());
    let six = format!(
        "[[proxy]]\nname = 'six'\nlisten = '[::1]:0'\nupstream = '[::1]:{}'",
        postgres.port()
    );
    let config = Config::new(postgres.socket().display()).proxy(&format!("listen = {socket:?}"));
    let proxy = start(config.append(&six));

    let server_side = "SELECT coalesce(host(inet_server_addr()), 'unix')";
    for (mut client, expected) in [
        (Script::open_unix(&socket), "unix"),
        (Script::open_tcp(("::1", proxy.port_of("six"))), "::1"),
    ] {
        client.login(&Startup::new()).ok();
        assert_eq!(client.query(server_side).value(), expected);
    }
    for upstream in ["main", "six"] {
        assert_eq!(proxy.metric("pgtally_statements_total", &[("upstream", upstream)]), Some(1.0));
    }
}

#[test]
fn a_login_without_a_challenge_passes_only_where_the_server_was_not_misled() {
    let postgres = Postgres::builder()
        .hba("local all all trust")
        .hba("host all all 127.0.0.1/32 trust")
        .start();
    Script::connect(start(Config::new(postgres.address())).port());

    let over_socket = Config::new(postgres.socket().display());
    let refused = Script::open(start(over_socket.clone()).port()).login(&Startup::new());
    assert_eq!(refused.kinds(), "E");
    assert!(text(&refused.fails("28000")).contains("allow_passwordless"));
    Script::connect(start(over_socket.proxy("allow_passwordless = true")).port());
}

#[test]
fn an_unreachable_server_is_named_with_the_cause() {
    let address = format!("127.0.0.1:{}", free_port());
    let proxy = start(Config::new(&address));
    let text = text(&Script::open(proxy.port()).login(&Startup::new()).fails("08001"));
    assert!(text.contains(&address) && text.contains("refused"), "{text}");
}

#[test]
fn a_silent_server_and_a_server_of_another_kind_are_told_apart() {
    let stand_in = StandIn::new();
    let config = stand_in.config().proxy("upstream_tls = 'prefer'\nconnect_timeout = '300ms'");
    let proxy = start(config);
    for (answer, cause) in [
        (&b""[..], "connect_timeout"),
        (b"HTTP/1.1 400", "does not speak"),
        (b"SR\0\0\0\x08\0\0\0\0", "unencrypted data"),
    ] {
        let mut client = Script::open(proxy.port());
        client.send(Startup::new().to_bytes());
        let (mut server, request) = stand_in.accept();
        assert_eq!(request, SSL_REQUEST);
        server.write_all(answer).unwrap();
        let text = text(&client.until_closed().fails("08001"));
        assert!(text.contains(cause), "{text}");
    }
}

#[test]
fn a_query_sent_ahead_of_the_welcome_is_relayed_and_counted() {
    let postgres = Postgres::builder().hba("host all all 127.0.0.1/32 trust").start();
    let proxy = start(Config::new(postgres.address()));
    let mut client = Script::open(proxy.port());
    client.send(Batch::new().raw(&Startup::new().to_bytes()).query("SELECT 5"));
    client.until_ready().ok();
    assert_eq!(client.until_ready().value(), "5");
    assert_eq!(proxy.statement("SELECT $1")["calls"], 1);
}

#[test]
fn bad_first_packets_get_an_error_and_cannot_fill_the_log() {
    let proxy = start(StandIn::new().config());
    for (packet, sqlstate) in [
        (&b"GET / HTTP/1.1\r\n\r\n"[..], "08P01"),
        (&10_005_u32.to_be_bytes(), "08P01"),
        (b"\0\0\0\x0c\0\x03\0\0user", "08P01"),
        (b"\0\0\0\x08\0\x02\0\0", "0A000"),
    ] {
        for _ in 0..50 {
            let mut client = Script::open(proxy.port());
            client.send(packet);
            client.until_closed().fails(sqlstate);
        }
    }
    assert_eq!(proxy.metric("pgtally_logins_total", &[("outcome", "refused")]), Some(200.0));
    assert!(proxy.events("login refused").len() <= 40, "{}", proxy.log());
}
