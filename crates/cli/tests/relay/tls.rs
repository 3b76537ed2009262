mod impostor;
mod issue;
mod oracle;

use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use pgtally_testkit::{
    Authority, Batch, Config, Leaf, Postgres, Proxy, Script, Startup, run, try_run,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::{BINARY, DRIVERS, SSL_REQUEST, start};

const SERVER_LEG_HAS_TLS: &str = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

/// Opens direct TLS to the proxy.
pub fn direct(proxy: &Proxy, authority: &Authority, alpn: &[&[u8]]) -> Script {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(authority.certificate()).unwrap()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let mut config = builder.unwrap().with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = alpn.iter().map(|name| name.to_vec()).collect();
    let tls = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    let socket = TcpStream::connect(proxy.address()).unwrap();
    Script::over(socket.try_clone().unwrap(), StreamOwned::new(tls, socket))
}

pub fn forcing_tls(leaf: &Leaf) -> Postgres {
    Postgres::builder().tls(leaf).hba("hostnossl all all all reject").start()
}

/// What psql prints for whether the server's leg has TLS, or its error.
fn connect(postgres: &Postgres, proxy: &Proxy, options: &str) -> Result<String, String> {
    let mut psql = postgres.psql(proxy.port());
    let output = try_run(psql.args(["-d", options, "-c", SERVER_LEG_HAS_TLS]));
    output.map(|text| text.trim().to_owned()).map_err(|cause| format!("{cause:#}"))
}

#[track_caller]
fn assert_fails(result: Result<String, String>, words: &[&str]) {
    let error = result.unwrap_err();
    assert!(words.iter().all(|word| error.contains(word)), "{error}");
}

#[test]
fn scram_works_with_tls_on_one_leg() {
    let authority = Authority::new();
    let plain = Postgres::start();
    let proxy = start(Config::new(plain.address()).tls(&authority.localhost()));
    let verified = format!("sslmode=verify-full sslrootcert={}", authority.certificate().display());
    assert_eq!(connect(&plain, &proxy, &verified).unwrap(), "f");

    let managed = forcing_tls(&authority.localhost());
    let proxy = start(Config::new(managed.address()));
    assert_eq!(connect(&managed, &proxy, "sslmode=disable").unwrap(), "t");
    assert_eq!(proxy.statements()[0]["calls"], 1);
}

#[test]
fn the_servers_own_certificate_allows_channel_binding() {
    let leaf = Authority::new().localhost();
    let postgres = forcing_tls(&leaf);
    let proxy = start(Config::new(postgres.address()).tls(&leaf).proxy("reauthenticate = true"));
    assert_eq!(connect(&postgres, &proxy, "sslmode=require channel_binding=require").unwrap(), "t");
}

#[test]
fn another_certificate_gets_the_remedies_and_each_of_them_works() {
    let authority = Authority::new();
    let (postgres, own) = (forcing_tls(&authority.localhost()), authority.localhost());
    let config = Config::new(postgres.address()).tls(&own);
    let proxy = start(config.clone());
    let remedies = ["reauthenticate", "channel_binding=disable", "server's certificate"];
    assert_fails(connect(&postgres, &proxy, "sslmode=require"), &remedies);
    assert_eq!(connect(&postgres, &proxy, "sslmode=require channel_binding=disable").unwrap(), "t");
    let checked =
        Command::new(BINARY).arg("check").arg(proxy.config_file()).arg("--connect").output();
    assert!(String::from_utf8(checked.unwrap().stdout).unwrap().contains("reauthenticate"));
    assert!(proxy.log().contains("tls_required"), "{}", proxy.log());

    proxy.reload(config.proxy("reauthenticate = true\ntls_required = true")).success();
    assert_eq!(connect(&postgres, &proxy, "sslmode=require").unwrap(), "t");
    let wrong = connect(&postgres, &proxy, "sslmode=require password=zq-wrong");
    assert_fails(wrong, &["password authentication failed"]);
    assert_fails(connect(&postgres, &proxy, "sslmode=disable"), &["TLS is required"]);
    assert!(!proxy.log().contains("zq-wrong"));
}

#[test]
fn reauthenticate_never_asks_for_a_password_without_tls() {
    let authority = Authority::new();
    let (postgres, own) = (forcing_tls(&authority.localhost()), authority.localhost());
    let proxy = start(Config::new(postgres.address()).tls(&own).proxy("reauthenticate = true"));
    let client = Script::connect(proxy.port());
    assert_eq!(client.greeting().messages[0].body, b"\0\0\0\x0aSCRAM-SHA-256\0\0");
}

#[test]
fn upstream_modes_mean_what_they_mean_in_libpq() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let postgres = Postgres::builder().tls(&authority.issue(&["localhost"])).start();
    let by_name = format!("localhost:{}", postgres.port());
    let proxy = start(Config::new(&by_name));
    let attempt = |upstream: &str, mode: &str, authority: Option<&Authority>| {
        let mut config = Config::new(upstream).proxy(&format!("upstream_tls = '{mode}'"));
        if let Some(authority) = authority {
            config = config.proxy(&format!("upstream_ca = {:?}", authority.certificate()));
        }
        proxy.reload(config).success();
        connect(&postgres, &proxy, "sslmode=disable")
    };
    let by_address = postgres.address();
    assert_eq!(attempt(&by_address, "disable", None).unwrap(), "f");
    assert_eq!(attempt(&by_address, "require", None).unwrap(), "t");
    assert_eq!(attempt(&by_address, "verify-ca", Some(&authority)).unwrap(), "t");
    assert_eq!(attempt(&by_name, "verify-full", Some(&authority)).unwrap(), "t");
    assert_fails(attempt(&by_address, "verify-full", Some(&authority)), &["not valid for name"]);
    assert_fails(attempt(&by_name, "verify-ca", Some(&stranger)), &["invalid peer certificate"]);
    assert_fails(attempt(&by_name, "require", Some(&stranger)), &["invalid peer certificate"]);
    let plain = Postgres::start();
    assert_fails(attempt(&plain.address(), "require", None), &["does not offer TLS"]);
}

#[test]
fn prefer_retries_without_tls_when_the_server_admits_only_that() {
    let leaf = Authority::new().localhost();
    let postgres = Postgres::builder().tls(&leaf).hba("hostssl all all all reject").start();
    let proxy = start(Config::new(postgres.address()));
    assert_eq!(connect(&postgres, &proxy, "sslmode=disable").unwrap(), "f");

    let negotiating = Startup::new().version(3, 2).parameter("_pq_.unheard_of", "on");
    let mut client = Script::connect_with(proxy.port(), &negotiating);
    assert_eq!(client.greeting().of_kind(b'v').count(), 1);
    assert_eq!(client.query(SERVER_LEG_HAS_TLS).value(), "f");
}

#[test]
fn certificates_made_as_the_manual_makes_them_work() {
    let postgres = Postgres::start();
    let folder = tempfile::tempdir().unwrap();
    let openssl = |arguments: &str| {
        run(Command::new("openssl").args(arguments.split(' ')).current_dir(folder.path()))
    };
    openssl("req -new -x509 -days 2 -nodes -out self.crt -keyout key -subj /CN=localhost");
    openssl("req -new -key key -out request -subj /CN=localhost");
    openssl("x509 -req -in request -days 2 -signkey key -out bare.crt");
    for name in ["self.crt", "bare.crt"] {
        let (certificate, key) = (folder.path().join(name), folder.path().join("key"));
        let identity =
            format!("tls_cert = {certificate:?}\ntls_key = {key:?}\ntls_required = true");
        let behind = start(Config::new(postgres.address()).proxy(&identity));
        let verifying = |ca: &Path| format!("upstream_tls = 'verify-full'\nupstream_ca = {ca:?}");
        let upstream = format!("localhost:{}", behind.port());
        let proxy = start(Config::new(upstream).proxy(&verifying(&certificate)));
        assert_eq!(connect(&postgres, &proxy, "sslmode=disable").unwrap(), "f");
    }
}

#[test]
fn direct_tls_needs_alpn() {
    let (authority, postgres) = (Authority::new(), Postgres::start());
    let proxy = start(Config::new(postgres.address()).tls(&authority.localhost()));
    direct(&proxy, &authority, &[b"postgresql"]).login(&Startup::new()).ok();
    let mut nameless = direct(&proxy, &authority, &[]);
    let answer =
        nameless.try_send(Startup::new().to_bytes()).and_then(|()| nameless.read_message());
    assert!(answer.is_err(), "{answer:?}");
}

#[test]
fn bytes_behind_a_request_for_tls_end_the_connection() {
    let (leaf, postgres) = (Authority::new().localhost(), Postgres::start());
    let proxy = start(Config::new(postgres.address()).tls(&leaf));
    let mut client = Script::open(proxy.port());
    client.send(Batch::new().raw(SSL_REQUEST).raw(&Startup::new().to_bytes()));
    assert_eq!(client.until_closed().fails("08P01").kinds(), "E");
}

#[test]
fn a_renewed_certificate_serves_new_connections_and_a_wrong_key_changes_nothing() {
    let (old, new, postgres) = (Authority::new(), Authority::new(), Postgres::start());
    let (old_leaf, new_leaf) = (old.localhost(), new.localhost());
    let config = Config::new(postgres.address()).tls(&old_leaf);
    let proxy = start(config.clone());
    let mut open = direct(&proxy, &old, &[b"postgresql"]);
    open.login(&Startup::new()).ok();

    std::fs::write(old_leaf.certificate(), format!("\u{feff}{}", new_leaf.certificate_pem()))
        .unwrap();
    let refused = proxy.reload(config.clone()).json().to_string();
    assert!(refused.contains("not the key of"), "{refused}");
    direct(&proxy, &old, &[b"postgresql"]).login(&Startup::new()).ok();

    std::fs::write(old_leaf.key(), new_leaf.key_pem().replace('\n', "\r\n")).unwrap();
    proxy.reload(config).success();
    direct(&proxy, &new, &[b"postgresql"]).login(&Startup::new()).ok();
    assert_eq!(open.query("SELECT 1").value(), "1");
}

#[test]
fn large_messages_and_last_words_cross_two_tls_legs() {
    let authority = Authority::new();
    let leaf = authority.localhost();
    let postgres = forcing_tls(&leaf);
    for driver in DRIVERS {
        let proxy = start(Config::new(postgres.address()).tls(&leaf).io(driver));
        let mut client = direct(&proxy, &authority, &[b"postgresql"]);
        client.login(&Startup::new()).ok();
        let value = "0123456789".repeat(1_000_000);
        let echo = Batch::new().extended("SELECT $1::text", &[&value]).sync();
        assert!(client.exchange(echo).value() == value);
        client.send(Batch::new().query("SELECT pg_terminate_backend(pg_backend_pid())"));
        client.until_closed().fails("57P01");
        proxy.assert_all_observed();
    }
}
