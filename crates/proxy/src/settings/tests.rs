use std::path::Path;
use std::time::Duration;

use pgtally_sql::Fingerprint;

use super::*;
use crate::config::{Config, ProxyConfig, StatsConfig};

const PROXY: &str = "[[proxy]]\nupstream = \"db:5432\"\n";

/// Through the released types, so that these tests cover their conversions too.
fn parse(source: &str) -> Result<Config, ConfigError> {
    file::parse(source, Path::new("/etc/pgtally")).map(Config::of)
}

fn with_stats(line: &str) -> StatsConfig {
    parse(&format!("{PROXY}[stats]\n{line}")).unwrap().stats
}

#[track_caller]
fn assert_refused(source: &str, line: usize, key: &str, cause: &str) {
    let error = parse(source).unwrap_err();
    assert_eq!((error.line, error.key.as_deref()), (Some(line), Some(key)), "{error}");
    assert!(error.cause.contains(cause), "{error}");
}

#[test]
fn only_the_upstream_is_required() {
    assert_eq!(parse(PROXY).unwrap(), Config::new(ProxyConfig::new("db".parse().unwrap())));
    assert!(parse("").unwrap_err().to_string().starts_with("proxy.upstream: missing"));
    assert_refused("\n[[proxy]]\nname = 'a'", 2, "proxy.upstream", "missing");
}

#[test]
fn every_key_is_read() {
    let parse = |source| file::parse(source, Path::new("/etc/pgtally"));
    let settings = parse(
        r#"workers = 3
        io = "epoll"
        drain_delay = "2s"
        drain_timeout = "3s"
        peer_timeout = "4s"
        upgrade_timeout = "5s"
        history = { path = "past.db", keep = "1d", max_size = "100MiB" }
        http = { listen = "[::1]:80", token_file = "token" }
        console = { listen = 81, password_file = "/password" }
        metrics = { max_statements = 1, max_histograms = 2, pin = ["00000000000000FF"] }
        [[proxy]]
        name = "other"
        listen = "*:1"
        upstream = "elsewhere:2"
        upstream_tls = "verify-full"
        upstream_ca = "ca"
        tls_cert = "cert"
        tls_key = "key"
        tls_required = true
        reauthenticate = true
        allow_passwordless = true
        max_connections = 1_000
        connect_timeout = "1s"
        login_timeout = "2s"
        [stats]
        sample_rate = 0
        slow = "1s"
        track = "none"
        track_utility = false
        track_activity = false
        track_planning = true
        track_pipelines = true
        max = 10
        max_observed_bytes = 1000
        fold_numbered_names = true
        fingerprint_version = 1
        fold_names = ["tenant_*"]
        tags = []
        save = "saved"
        save_interval = "1s""#,
    )
    .unwrap();
    for (set, default) in settings.list().iter().zip(parse(PROXY).unwrap().list()) {
        assert_ne!(set.value, default.value, "{} kept its default", set.key);
    }
    let config = Config::of(settings.clone());
    assert_eq!(config.clone().over(settings.clone()), settings);
    assert_eq!(Config::of(config.clone().over(Settings::default())), config);
    assert_eq!(config.stats.save.unwrap(), Path::new("/etc/pgtally/saved"));
    assert_eq!(config.console.unwrap().password_file, Path::new("/password"));
    assert_eq!(config.metrics.pin, [Fingerprint::from_bits(255)]);
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let windows = |source: &str| format!("\u{feff}{}", source.replace('\n', "\r\n"));
    assert_eq!(parse(&windows(PROXY)), parse(PROXY));
    assert_refused(&windows(&format!("{PROXY}name = 1\n")), 3, "proxy.name", "a string");
}

#[test]
fn durations_and_sizes_are_typed_freely() {
    for (typed, millis) in [("0", 0), ("'1.5s'", 1500), ("'250 ms'", 250), ("'1min 2S'", 62_000)] {
        assert_eq!(with_stats(&format!("slow = {typed}")).slow, Duration::from_millis(millis));
    }
    for (typed, bytes) in [("512", 512), ("'4kb'", 4000), ("'1.5 KiB'", 1536), ("'2M'", 2_000_000)]
    {
        assert_eq!(with_stats(&format!("max_observed_bytes = {typed}")).max_observed_bytes, bytes);
    }
}

#[test]
fn bad_values_name_the_line_the_key_and_the_cause() {
    for (key, value, cause) in [
        ("sample_rate", "1.5", "1.5 is out of range (0 to 1)"),
        ("sample_rate", "nan", "out of range"),
        ("max", "-1", "-1 is out of range (1 to 1000000)"),
        ("max", "'many'", "a whole number without quotes, not a string"),
        ("slow", "100", "with its unit"),
        ("slow", "'soon'", "with its unit"),
        ("save_interval", "'0s'", "out of range (10ms to 1day)"),
        ("max_observed_bytes", "'9TB'", "out of range"),
        ("track", "'all'", "inside functions"),
        ("track", "'some'", "not one of top, none"),
        ("tags", "'job'", "a list"),
        ("smaple_rate", "1", "did you mean `sample_rate`?"),
        ("workers", "1", "belongs at the top"),
        ("pin", "[]", "belongs under [metrics]"),
        ("zzz", "1", "the keys here are sample_rate, slow"),
    ] {
        assert_refused(
            &format!("{PROXY}[stats]\n{key} = {value}"),
            4,
            &format!("stats.{key}"),
            cause,
        );
    }
    assert_refused("[[proxy]]\nupstrem = 'db'", 2, "proxy.upstrem", "did you mean `upstream`?");
    assert_refused("workers =\u{a0}1", 1, "workers", "U+00A0");
    assert_refused(&format!("{PROXY}[metric]"), 3, "metric", "did you mean `metrics`?");
    assert_refused(&format!("{PROXY}upstream = 'again'"), 3, "upstream", "duplicate");
    assert_refused(&format!("{PROXY}[metrics]\npin = ['12']"), 4, "metrics.pin", "16 hex digits");
}

#[test]
fn addresses_take_their_usual_forms() {
    for (typed, meant) in [
        ("db", "db:5432"),
        (" db_1.example:6000 ", "db_1.example:6000"),
        ("::1", "[::1]:5432"),
        ("[::1]", "[::1]:5432"),
        ("[2001:db8::1]:7", "[2001:db8::1]:7"),
        ("/", "/.s.PGSQL.5432"),
        ("/not/yet/there", "/not/yet/there/.s.PGSQL.5432"),
        ("/run/pg:5433", "/run/pg/.s.PGSQL.5433"),
        ("/run/pg/.s.PGSQL.5433", "/run/pg/.s.PGSQL.5433"),
    ] {
        assert_eq!(typed.parse::<UpstreamAddress>().unwrap().to_string(), meant);
    }
    for (typed, meant) in [
        ("7000", "127.0.0.1:7000"),
        (":7000", "0.0.0.0:7000"),
        ("localhost", "127.0.0.1:6433"),
        ("[::]:0", "[::]:0"),
        ("/run/pgtally/", "/run/pgtally/.s.PGSQL.6433"),
        ("/run/pgtally/socket", "/run/pgtally/socket"),
    ] {
        assert_eq!(typed.parse::<ListenAddress>().unwrap().to_string(), meant);
    }
    let too_long = format!("/{}.sock", "x".repeat(200));
    for typed in
        ["", "5432", "db:0", "db:65536", "db:", "a b", "a,b", "db:5432/app", "[db]", &too_long]
    {
        assert!(typed.parse::<UpstreamAddress>().is_err(), "{typed:?} was accepted");
    }
}

#[test]
fn a_password_in_an_address_is_not_repeated() {
    for typed in [
        "'postgres://app:hunter2@db/app'",
        "postgres://app:hunter2@db/app",
        "'postgres://app:hunter2@db/app",
        "'app:hunter2@db'",
        "'//app:hunter2@db'",
        "'app:hunter2'",
        "'host=db password=hunter2'",
    ] {
        let message = parse(&format!("[[proxy]]\nupstream = {typed}")).unwrap_err().to_string();
        assert!(message.contains("upstream") && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn conflicts_are_refused() {
    for (more, line, key, cause) in [
        ("[[proxy]]\nupstream = 'b'\nname = 'main'", 5, "proxy.name", "duplicate"),
        ("[[proxy]]\nupstream = 'b'", 3, "proxy.listen", "used by the proxy \"main\""),
        ("listen = ':6434'", 3, "proxy.listen", "used by [http]"),
        ("upstream_ca = 'c'", 3, "proxy.upstream_ca", "verify-full"),
        ("tls_cert = 'c'", 3, "proxy.tls_cert", "tls_key"),
        ("tls_key = 'k'", 3, "proxy.tls_key", "tls_cert"),
        ("tls_required = true", 3, "proxy.tls_required", "tls_cert"),
        ("reauthenticate = true", 3, "proxy.reauthenticate", "TLS"),
        ("[console]\nlisten = 1", 3, "console.password_file", "missing"),
        ("[history]\npath = 'a'\n[stats]\nsave = 'a'", 4, "history.path", "stats.save"),
    ] {
        assert_refused(&format!("{PROXY}{more}"), line, key, cause);
    }
}

#[test]
fn proxies_may_form_a_chain_but_not_a_loop() {
    let proxy = |listen: &str, upstream: &str| {
        format!("[[proxy]]\nupstream = '{upstream}'\nlisten = '{listen}'\n")
    };
    for source in [
        proxy("6433", "localhost:6433"),
        proxy("[::]:7", "127.0.0.1:7"),
        proxy("/run/a.sock", "/run/a.sock"),
        proxy("1", "127.0.0.1:2") + &proxy("2", "127.0.0.1:1"),
    ] {
        assert_refused(&source, 2, "proxy.upstream", "itself");
    }
    assert!(parse(&proxy(":5432", "192.0.2.1:5432")).is_ok());
    let chain = parse(&(proxy("1", "127.0.0.1:2") + &proxy("2", "db"))).unwrap();
    assert_eq!(chain.proxies[1].name, "proxy2");
}

#[test]
fn a_secret_is_one_line_however_it_was_saved() {
    let read = |content: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();
        read_secret(file.path()).map_err(|error| error.to_string())
    };
    assert_eq!(read("\u{feff}open sesame\r\n").unwrap(), "open sesame");
    assert!(read("\n").unwrap_err().contains("empty"));
    assert!(read("one\ntwo").unwrap_err().contains("one line"));
    assert!(read(&"x".repeat(2000)).unwrap_err().contains("1024 bytes"));
}
