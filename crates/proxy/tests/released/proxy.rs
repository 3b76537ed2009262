use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pgtally_proxy::config::*;
use pgtally_proxy::*;
use pgtally_sql::{Fingerprint, Folding};
use pgtally_stats::Snapshot;

traits! {
    ListenAddress: Clone, Debug, Display, Eq, FromStr, Hash, Send, Sync;
    UpstreamAddress: Clone, Debug, Display, Eq, FromStr, Hash, Send, Sync;
    ConfigError: Clone, Error, PartialEq, Send, Sync;
    InvalidValue: Clone, Error, PartialEq, Send, Sync;
    SecretError: Error, Send, Sync;
    Setting: Clone, Debug, PartialEq, Send, Sync;
    Io: Copy, Debug, Display, Eq, FromStr, Send, Sync;
    Track: Copy, Debug, Display, Eq, FromStr, Send, Sync;
    UpstreamTls: Copy, Debug, Display, Eq, FromStr, Send, Sync;
    Config: Clone, Debug, PartialEq, Send, Sync;
    ProxyConfig: Clone, Debug, PartialEq, Send, Sync;
    HttpConfig: Clone, Debug, Default, PartialEq, Send, Sync;
    ConsoleConfig: Clone, Debug, PartialEq, Send, Sync;
    StatsConfig: Clone, Debug, Default, PartialEq, Send, Sync;
    MetricsConfig: Clone, Debug, Default, PartialEq, Send, Sync;
    Diagnosis: Clone, Debug, Eq, Send, Sync;
    Verdict: Copy, Debug, Eq, Send, Sync;
    Service: Send, Sync;
    ServiceError: Error, Send, Sync;
}

enums! {
    ListenAddress { ListenAddress::Tcp(_), ListenAddress::Unix(_) }
    UpstreamAddress { UpstreamAddress::Tcp { host: _, port: _ }, UpstreamAddress::Unix(_) }
    Io { Io::Auto, Io::IoUring, Io::Epoll }
    Track { Track::Top, Track::None }
    UpstreamTls { UpstreamTls::Disable, UpstreamTls::Prefer, UpstreamTls::Require,
        UpstreamTls::VerifyCa, UpstreamTls::VerifyFull }
    Verdict { Verdict::Ok, Verdict::Warning, Verdict::Failure }
}

functions! {
    http_address(&str) -> Result<SocketAddr, InvalidValue>;
    read_secret(&Path) -> Result<String, SecretError>;
    Config::settings(&Config) -> Vec<Setting>;
    Config::new(ProxyConfig) -> Config;
    Config::load(&Path) -> Result<Config, ConfigError>;
    Config::validate(&Config) -> Result<(), ConfigError>;
    ProxyConfig::new(UpstreamAddress) -> ProxyConfig;
    check_certificates(&ProxyConfig) -> Result<(), _>;
    Service::listeners(&Service) -> Vec<(String, ListenAddress)>;
    check(&Config) -> Result<(), ServiceError>;
}

all_fields! {
    Setting { key: String, value: String, reloads: bool }
    Config { workers: usize, io: Io, drain_delay: Duration, drain_timeout: Duration,
        proxies: Vec<ProxyConfig>, http: HttpConfig, console: Option<ConsoleConfig>,
        stats: StatsConfig, metrics: MetricsConfig }
    ProxyConfig { name: String, listen: ListenAddress, upstream: UpstreamAddress,
        upstream_tls: UpstreamTls, upstream_ca: Option<PathBuf>, tls_cert: Option<PathBuf>,
        tls_key: Option<PathBuf>, tls_required: bool, reauthenticate: bool,
        allow_passwordless: bool, max_connections: usize, connect_timeout: Duration,
        login_timeout: Duration }
    HttpConfig { listen: Option<SocketAddr>, token_file: Option<PathBuf> }
    ConsoleConfig { listen: SocketAddr, password_file: PathBuf }
    StatsConfig { sample_rate: f64, slow: Duration, track: Track, track_utility: bool,
        track_activity: bool, track_planning: bool, track_pipelines: bool, max: usize,
        max_observed_bytes: usize, fold_numbered_names: bool, fold_names: Vec<String>,
        folding: Folding, tags: Vec<String>, save: Option<PathBuf>, save_interval: Duration }
    MetricsConfig { max_statements: usize, max_histograms: usize, pin: Vec<Fingerprint> }
    Diagnosis { verdict: Verdict, text: String }
}

async_functions! {
    diagnose(&ProxyConfig) -> Vec<Diagnosis>;
    Service::start(Config, Option<PathBuf>) -> Result<Service, ServiceError>;
    Service::snapshot(&Service) -> Snapshot;
    Service::stop(Service) -> Result<(), ServiceError>;
    Service::finish(Service) -> Result<Snapshot, ServiceError>;
    serve(Config, Option<PathBuf>) -> Result<(), ServiceError>;
}
