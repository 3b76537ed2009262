//! Each certificate gets libpq's verdict from the proxy.

use std::fs;

use pgtally_testkit::{Authority, Config, Postgres, Proxy, Script, Startup, try_run};
use tempfile::TempDir;

use super::issue::{AUTHORITY, Issued, LEAF, ROOT, Request};
use super::{SERVER_LEG_HAS_TLS, assert_fails, connect};
use crate::stand_in::start_with_hosts;
use crate::start;

const HOSTS: &str =
    "127.0.0.1 db.example.test db.example.test. a.db.example.test example.test db.1 DB_1\n";
const P521: &str = "ec -pkeyopt ec_paramgen_curve:P-521";
const PSS: &str = "rsa-pss -pkeyopt rsa_keygen_bits:2048";
const PSS_SIGNING: &str = "-md sha256 -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest";
const TLS_1_2: &str = "ssl_max_protocol_version = 'TLSv1.2'";
const MIDDLE: Request = Request { subject: "/CN=Middle", ..ROOT };

/// The strictest mode that connects.
#[derive(Clone, Copy)]
enum Passes {
    Require,
    VerifyCa,
    VerifyFull,
}
use Passes::*;

struct Bench {
    postgres: Postgres,
    proxy: Proxy,
    root: Issued,
    _folder: TempDir,
}

impl Bench {
    fn new() -> Bench {
        let folder = TempDir::new().unwrap();
        let hosts = folder.path().join("hosts");
        fs::write(&hosts, HOSTS).unwrap();
        let postgres = Postgres::builder().tls(&Authority::new().localhost());
        let postgres = postgres.hba("host all all 127.0.0.1/32 trust").start();
        let proxy = start_with_hosts(&hosts, Config::new(postgres.address()));
        Bench { postgres, proxy, root: ROOT.issue(None), _folder: folder }
    }

    /// `chain` begins with the leaf.
    fn serve(&mut self, chain: &[&Issued], settings: &str) {
        let data = self.postgres.folder().join("data");
        let certificates = chain.iter().flat_map(|it| fs::read(it.certificate()).unwrap());
        fs::write(data.join("server.crt"), Vec::from_iter(certificates)).unwrap();
        fs::write(data.join("server.key"), fs::read(chain[0].key()).unwrap()).unwrap();
        fs::write(data.join("postgresql.auto.conf"), settings).unwrap();
        self.postgres.restart();
    }

    #[track_caller]
    fn check(&self, case: &str, host: &str, root: &Issued, expected: Passes) {
        let verdicts = match expected {
            Require => [("require", true), ("verify-ca", false)],
            VerifyCa => [("verify-ca", true), ("verify-full", false)],
            VerifyFull => [("prefer", true), ("verify-full", true)],
        };
        for (mode, passes) in verdicts {
            let root = mode.starts_with("verify").then(|| root.certificate());
            let mut psql = self.postgres.psql(self.postgres.port());
            psql.env("PGHOST", host).env("PGHOSTADDR", "127.0.0.1").env("PGSSLMODE", mode);
            psql.env("PGSSLROOTCERT", root.clone().unwrap_or("/absent".into()));
            let direct = try_run(psql.args(["-c", SERVER_LEG_HAS_TLS]));
            let is_encrypted = direct.as_ref().is_ok_and(|answer| answer.trim() == "t");
            assert_eq!(is_encrypted, passes, "libpq, {case}, {host}, {mode}: {direct:?}");

            let relayed =
                self.relay(host, mode, root.map(|root| format!("upstream_ca = {root:?}")));
            assert_eq!(relayed == Ok("t".into()), passes, "{case}, {host}, {mode}: {relayed:?}");
            if !passes {
                assert_fails(relayed, &["certificate"]);
            }
        }
    }

    fn relay(&self, host: &str, mode: &str, root: Option<String>) -> Result<String, String> {
        let config = Config::new(format!("{host}:{}", self.postgres.port()));
        let lines = format!("upstream_tls = '{mode}'\n{}", root.unwrap_or_default());
        self.proxy.reload(config.proxy(&lines)).success();
        let mut client = Script::open(self.proxy.port());
        match client.login(&Startup::new()).error() {
            Some(error) => Err(error.field(b'M').unwrap()),
            None => Ok(client.query(SERVER_LEG_HAS_TLS).value()),
        }
    }
}

#[test]
fn names() {
    let mut bench = Bench::new();
    let host = "db.example.test";
    for (subject, extensions, right, wrong) in [
        (
            "/CN=other",
            "subjectAltName = DNS:DB.example.test",
            &[host][..],
            &["example.test", "127.0.0.1"][..],
        ),
        ("/CN=other", "subjectAltName = DNS:db.example.test.", &["db.example.test."], &[host]),
        (
            "/CN=other",
            "subjectAltName = DNS:*.example.test",
            &[host],
            &["a.db.example.test", "example.test"],
        ),
        ("/CN=other", "subjectAltName = DNS:d*.example.test", &[], &[host]),
        ("/CN=other", "subjectAltName = DNS:127.0.0.1", &["127.0.0.1"], &[host]),
        ("/CN=other", "subjectAltName = DNS:db.1, DNS:db_1", &["db.1", "DB_1"], &[host]),
        ("/CN=*.example.test", "", &[host], &["a.db.example.test"]),
        (
            "/CN=db.example.test",
            "subjectAltName = IP:127.0.0.1",
            &[host, "127.0.0.1"],
            &["example.test"],
        ),
        ("/CN=db.example.test", "subjectAltName = DNS:other.test", &[], &[host]),
        ("/CN=db.example.test/CN=example.test", "", &[host], &["example.test"]),
        ("/CN=127.0.0.1", "subjectAltName = DNS:other.test", &["127.0.0.1"], &[host]),
        ("/CN=127.0.0.1", "subjectAltName = IP:127.0.0.2", &[], &["127.0.0.1"]),
        ("/O=Nameless", "", &[], &[host]),
    ] {
        let leaf = Request { subject, extensions, ..LEAF }.issue(Some(&bench.root));
        bench.serve(&[&leaf], "");
        let case = format!("{subject} {extensions}");
        right.iter().for_each(|host| bench.check(&case, host, &bench.root, VerifyFull));
        wrong.iter().for_each(|host| bench.check(&case, host, &bench.root, VerifyCa));
    }
}

#[test]
fn leaves() {
    let mut bench = Bench::new();
    let with = |extensions| Request { extensions, ..LEAF };
    for (case, request, expected) in [
        ("CA:TRUE", with(AUTHORITY), VerifyFull),
        ("no extensions", with(""), VerifyFull),
        (
            "22-byte serial",
            Request { serial: "7f0102030405060708090a0b0c0d0e0f101112131415", ..LEAF },
            VerifyFull,
        ),
        ("critical policy", with("certificatePolicies = critical, 1.2.3.4"), VerifyFull),
        ("expired", Request { years: [2020, 2021], ..LEAF }, Require),
        ("not valid yet", Request { years: [2098, 2099], ..LEAF }, Require),
        ("for clients", with("extendedKeyUsage = clientAuth"), Require),
        ("for signing certificates", with("keyUsage = keyCertSign"), Require),
        ("unknown critical extension", with("1.2.3.4 = critical, ASN1:NULL"), Require),
    ] {
        for is_its_own_root in [false, true] {
            let leaf = request.issue((!is_its_own_root).then_some(&bench.root));
            bench.serve(&[&leaf], "");
            let root = if is_its_own_root { &leaf } else { &bench.root };
            bench.check(case, "db.example.test", root, expected);
        }
    }
}

#[test]
fn chains() {
    let mut bench = Bench::new();
    let host = "db.example.test";
    let root = |extensions| Request { extensions, ..ROOT };
    let middle = |extensions| Request { extensions, ..MIDDLE };
    let named = |subject, extensions| Request { subject, extensions, ..LEAF };
    let confined =
        root("basicConstraints = CA:TRUE\nnameConstraints = critical, permitted;DNS:example.test");
    let last = "basicConstraints = CA:TRUE, pathlen:0";
    let pss = |request| Request { signing: PSS_SIGNING, ..request };
    for (case, requests, expected) in [
        ("an intermediate", &[ROOT, MIDDLE, LEAF][..], VerifyFull),
        ("a root without extensions", &[root(""), LEAF], VerifyFull),
        ("a P-521 root", &[Request { key: P521, ..ROOT }, LEAF], VerifyFull),
        ("a PSS signature", &[Request { key: "rsa:2048", ..ROOT }, pss(LEAF)], VerifyFull),
        ("a PSS root", &[pss(Request { key: PSS, ..ROOT }), pss(LEAF)], VerifyFull),
        ("an expired root", &[Request { years: [2020, 2021], ..ROOT }, LEAF], Require),
        (
            "an expired intermediate",
            &[ROOT, Request { years: [2020, 2021], ..MIDDLE }, LEAF],
            Require,
        ),
        ("a leaf as root", &[root("basicConstraints = CA:FALSE"), LEAF], Require),
        ("a leaf as intermediate", &[ROOT, middle("basicConstraints = CA:FALSE"), LEAF], Require),
        ("a bare intermediate", &[ROOT, middle(""), LEAF], Require),
        (
            "no keyCertSign",
            &[ROOT, middle("basicConstraints = CA:TRUE\nkeyUsage = cRLSign"), LEAF],
            Require,
        ),
        ("too long", &[ROOT, middle(last), Request { subject: "/CN=Low", ..ROOT }, LEAF], Require),
        ("too long for the root", &[root(last), MIDDLE, LEAF], Require),
        ("just short enough", &[root(last), LEAF], VerifyFull),
        ("a permitted name", &[confined, LEAF], VerifyFull),
        ("a permitted common name", &[confined, named("/CN=db.example.test", "")], VerifyFull),
        ("another name", &[confined, named("/CN=db", "subjectAltName = DNS:other.test")], Require),
        ("another common name", &[confined, named("/CN=other.test", "")], Require),
    ] {
        let mut chain: Vec<Issued> = Vec::new();
        for request in requests {
            chain.push(request.issue(chain.last()));
        }
        bench.serve(&Vec::from_iter(chain[1..].iter().rev()), "");
        bench.check(case, host, &chain[0], expected);
    }

    // The forger has the root's name, and no key identifier tells them apart.
    let forged = Request { extensions: "", ..LEAF }.issue(Some(&ROOT.issue(None)));
    bench.serve(&[&forged], "");
    bench.check("a bad signature", host, &bench.root, Require);
    let middle = MIDDLE.issue(Some(&ROOT.issue(None)));
    bench.serve(&[&LEAF.issue(Some(&middle)), &middle], "");
    bench.check("a bad signature on the intermediate", host, &bench.root, Require);
    bench.serve(&[&LEAF.issue(Some(&MIDDLE.issue(Some(&bench.root))))], "");
    bench.check("a missing intermediate", host, &bench.root, Require);
}

#[test]
fn keys_groups_and_versions() {
    let mut bench = Bench::new();
    let p384 = "ec -pkeyopt ec_paramgen_curve:P-384";
    let both = [LEAF.key, p384, P521, "rsa:2048", "ed25519"].map(|key| (key, vec!["", TLS_1_2]));
    for (key, versions) in both.into_iter().chain([(PSS, vec![""])]) {
        let leaf = Request { key, ..LEAF }.issue(Some(&bench.root));
        for settings in versions {
            bench.serve(&[&leaf], settings);
            bench.check(&format!("{key} {settings}"), "db.example.test", &bench.root, VerifyFull);
        }
    }
    let leaf = LEAF.issue(Some(&bench.root));
    for group in ["secp384r1", "secp521r1"] {
        for version in ["", TLS_1_2] {
            // PostgreSQL 18 calls it `ssl_groups`, and still knows this name.
            let settings = format!("ssl_ecdh_curve = '{group}'\n{version}");
            bench.serve(&[&leaf], &settings);
            bench.check(&settings, "db.example.test", &bench.root, VerifyFull);
        }
    }
}

#[test]
fn prefer_warns_when_it_goes_on_in_plain_text() {
    let mut bench = Bench::new();
    bench.serve(&[&Request { key: "ed448", ..LEAF }.issue(Some(&bench.root))], "");
    assert_fails(bench.relay("127.0.0.1", "require", None), &["handshake failed"]);
    let warning = "the TLS handshake with the server failed; going on in plain text";
    assert!(bench.proxy.events(warning).is_empty());
    assert_eq!(bench.relay("127.0.0.1", "prefer", None).unwrap(), "f");
    pgtally_testkit::eventually("the warning is logged", || bench.proxy.events(warning).len() == 1);
}

#[test]
fn every_key_serves_clients_and_binds_the_channel() {
    let mut bench = Bench::new();
    let everyone = "hostssl all all all scram-sha-256\n";
    fs::write(bench.postgres.folder().join("data/pg_hba.conf"), everyone).unwrap();
    let other = Authority::new().localhost();
    for (key, signing) in [(P521, "-md sha512"), (PSS, PSS_SIGNING), ("rsa:2048", "-md sha384")] {
        let leaf = Request { key, signing, ..LEAF }.issue(None);
        bench.serve(&[&leaf], "");
        let config = Config::new(bench.postgres.address());
        let own = format!("tls_cert = {:?}\ntls_key = {:?}", leaf.certificate(), leaf.key());
        let proxy = start(config.clone().proxy(&own));
        let bound = connect(&bench.postgres, &proxy, "sslmode=require channel_binding=require");
        assert_eq!(bound.unwrap(), "t", "{key}");
        proxy.reload(config.tls(&other).proxy("reauthenticate = true")).success();
        assert_eq!(connect(&bench.postgres, &proxy, "sslmode=require").unwrap(), "t", "{key}");
    }
}
