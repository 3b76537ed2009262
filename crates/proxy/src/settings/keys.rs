//! Every key of the file, with its type, default and range, in the order of the manual.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use pgtally_relay::address::{
    CONSOLE_PORT, HTTP_PORT, ListenAddress, UpstreamAddress, http_address, tcp_listener,
};
use pgtally_relay::{InvalidValue, Io, ProxySettings};
use pgtally_sql::{Fingerprint, FingerprintVersion, Folding};
use pgtally_tap::TapSettings;

use super::table::{Key, Table, full_key, keys, table};
use super::value::{Show, Track, Value, fingerprint, name};

const ZERO: Duration = Duration::ZERO;
const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(60 * 60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

table! {
    Settings = "" {
        /// Relay threads; 0 is one per core.
        workers: usize = 0, |v| v.count(0..=1024), needs_restart;
        io: Io = Io::Auto, |v| v.word(), needs_restart;
        /// How long to serve on after SIGTERM while `/readyz` already fails.
        drain_delay: Duration = ZERO, |v| v.duration(ZERO..=HOUR);
        /// How long transactions may take to finish once `drain_delay` is over.
        drain_timeout: Duration = 30 * SECOND, |v| v.duration(ZERO..=DAY);
        /// A peer that acknowledges nothing for this long is gone.
        peer_timeout: Duration = 60 * SECOND, |v| v.duration(2 * SECOND..=HOUR);
        /// How long an old process keeps its connections after an upgrade; 0 is for ever.
        upgrade_timeout: Duration = ZERO, |v| v.duration(ZERO..=365 * DAY);
    } with {
        proxies: Vec<ProxySettings>,
        taps: Vec<TapSettings>,
        http: HttpSettings,
        console: ConsoleSettings,
        stats: StatsSettings,
        metrics: MetricsSettings,
        history: HistorySettings,
    }
}

keys! {
    ProxySettings = "proxy" {
        name: |v| name(v.text()?);
        listen: |v| ListenAddress::parse(v.address()?, v.base);
        upstream: |v| UpstreamAddress::parse(v.address()?, v.base);
        upstream_tls: |v| v.word();
        upstream_ca: |v| v.path();
        tls_cert: |v| v.path();
        tls_key: |v| v.path();
        tls_required: |v| v.boolean();
        reauthenticate: |v| v.boolean();
        allow_passwordless: |v| v.boolean();
        max_connections: |v| v.count(1..=1_000_000);
        connect_timeout: |v| v.duration(MILLISECOND..=HOUR);
        login_timeout: |v| v.duration(MILLISECOND..=HOUR);
    }
}

keys! {
    TapSettings = "tap" {
        name: |v| name(v.text()?), needs_restart;
        interface: |v| name(v.text()?), needs_restart;
        port: |v| v.count(1..=u16::MAX.into()).map(|port| port as u16), needs_restart;
        host: |v| v.ip_address().map(Some), needs_restart;
        buffer: |v| v.size(1 << 20..=2 << 30), needs_restart;
    }
}

table! {
    HttpSettings = "http" {
        /// `None` serves no HTTP, which suits a proxy embedded in another command.
        listen: Option<SocketAddr> = Some((Ipv4Addr::LOCALHOST, HTTP_PORT).into()),
            |v| http_address(v.address()?).map(Some);
        token_file: Option<PathBuf> = None, |v| v.path();
    }
}

table! {
    ConsoleSettings = "console" {
        listen: Option<SocketAddr> = None, |v| tcp_listener(v.address()?, CONSOLE_PORT).map(Some);
        password_file: Option<PathBuf> = None, |v| v.path();
    }
}

table! {
    StatsSettings = "stats" {
        sample_rate: f64 = 1.0, |v| v.share();
        slow: Duration = 100 * MILLISECOND, |v| v.duration(ZERO..=DAY);
        track: Track = Track::Top, |v| v.word();
        track_utility: bool = true, |v| v.boolean();
        track_activity: bool = true, |v| v.boolean();
        track_planning: bool = false, |v| v.boolean();
        track_pipelines: bool = false, |v| v.boolean();
        /// The most entries kept.
        max: usize = 5000, |v| v.count(1..=1_000_000);
        max_observed_bytes: ByteSize = ByteSize::mib(4), |v| v.size(64..=1 << 30);
        fold_numbered_names: bool = false, |v| v.boolean();
        fold_names: Vec<String> = Vec::new(), |v| v.list(64, name);
        fingerprint_version: FingerprintVersion = FingerprintVersion::default(),
            |v| v.fingerprint_version(), needs_restart;
        tags: Vec<String> = ["controller", "action", "route", "job"].map(String::from).into(),
            |v| v.list(32, name);
        save: Option<PathBuf> = None, |v| v.path();
        save_interval: Duration = 60 * SECOND, |v| v.duration(10 * MILLISECOND..=DAY);
    } with {
        /// The `fold_` settings and the version, compiled.
        folding: Folding,
    }
}

table! {
    MetricsSettings = "metrics" {
        max_statements: usize = 100, |v| v.count(0..=100_000);
        max_histograms: usize = 25, |v| v.count(0..=100_000);
        pin: Vec<Fingerprint> = Vec::new(), |v| v.list(1000, fingerprint);
    }
}

table! {
    HistorySettings = "history" {
        /// Without it, history lives in memory.
        path: Option<PathBuf> = None, |v| v.path();
        keep: Duration = 30 * DAY, |v| v.duration(10 * SECOND..=3660 * DAY);
        max_size: ByteSize = ByteSize::gib(1), |v| v.size(256 << 10..=1 << 40);
    }
}

/// One key and the value in effect.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    /// Such as `workers`, `stats.slow` or, for the proxy named main, `proxy.main.listen`.
    pub key: String,
    /// Empty if not set.
    pub value: String,
    /// False if a change needs a restart.
    pub reloads: bool,
}

impl Settings {
    /// One proxy, and the defaults for everything else.
    pub fn new(proxy: ProxySettings) -> Settings {
        Settings { proxies: vec![proxy], ..Settings::default() }
    }

    /// Every key with its value.
    pub fn list(&self) -> Vec<Setting> {
        let mut list = values(self, None);
        list.extend(self.proxies.iter().flat_map(|proxy| values(proxy, Some(&proxy.name))));
        list.extend(self.taps.iter().flat_map(|tap| values(tap, Some(&tap.name))));
        list.extend(values(&self.http, None));
        list.extend(values(&self.console, None));
        list.extend(values(&self.stats, None));
        list.extend(values(&self.metrics, None));
        list.extend(values(&self.history, None));
        list
    }
}

/// Pairs of table and key. The tables themselves are keys of the top level.
pub(super) fn known_keys() -> Vec<(&'static str, &'static str)> {
    fn of<T: Table>() -> Vec<(&'static str, &'static str)> {
        let itself = (!T::NAME.is_empty()).then_some(("", T::NAME));
        T::KEYS.iter().map(|key| (T::NAME, key.name)).chain(itself).collect()
    }
    [
        of::<Settings>(),
        of::<ProxySettings>(),
        of::<TapSettings>(),
        of::<HttpSettings>(),
        of::<ConsoleSettings>(),
        of::<StatsSettings>(),
        of::<MetricsSettings>(),
        of::<HistorySettings>(),
    ]
    .concat()
}

/// `name` tells apart the tables of one kind.
fn values<T: Table>(table: &T, name: Option<&str>) -> Vec<Setting> {
    let prefix = name.map_or(T::NAME.to_owned(), |name| full_key(T::NAME, name));
    let setting = |key: &Key<T>| Setting {
        key: full_key(&prefix, key.name),
        value: (key.show)(table),
        reloads: key.reloads,
    };
    T::KEYS.iter().map(setting).collect()
}
