//! The settings, their defaults and the TOML file that holds them.

mod address;
mod conflicts;
mod error;
mod file;
mod secret;
mod section;
mod settings;
#[cfg(test)]
mod tests;
mod value;
mod words;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use pgtally_sql::{Fingerprint, Folding};

pub use address::{ListenAddress, UpstreamAddress, http_address};
pub use error::{ConfigError, InvalidValue};
pub use secret::{SecretError, read_secret};
pub use settings::Setting;
pub use words::{Io, Track, UpstreamTls};

/// Everything that a running pgtally is told.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// Relay threads; 0 is one per core.
    pub workers: usize,
    pub io: Io,
    /// How long to serve on after SIGTERM while `/readyz` already fails.
    pub drain_delay: Duration,
    /// How long transactions may take to finish once `drain_delay` is over.
    pub drain_timeout: Duration,
    pub proxies: Vec<ProxyConfig>,
    pub http: HttpConfig,
    pub console: Option<ConsoleConfig>,
    pub stats: StatsConfig,
    pub metrics: MetricsConfig,
}

/// One listener and the server behind it.
#[derive(Clone, Debug, PartialEq)]
pub struct ProxyConfig {
    /// The `upstream` label of its statistics.
    pub name: String,
    pub listen: ListenAddress,
    pub upstream: UpstreamAddress,
    pub upstream_tls: UpstreamTls,
    /// `None` trusts the system's roots.
    pub upstream_ca: Option<PathBuf>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub tls_required: bool,
    pub reauthenticate: bool,
    pub allow_passwordless: bool,
    pub max_connections: usize,
    pub connect_timeout: Duration,
    pub login_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HttpConfig {
    /// `None` serves no HTTP, which suits a proxy embedded in another command.
    pub listen: Option<SocketAddr>,
    pub token_file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ConsoleConfig {
    pub listen: SocketAddr,
    pub password_file: PathBuf,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StatsConfig {
    pub sample_rate: f64,
    pub slow: Duration,
    pub track: Track,
    pub track_utility: bool,
    pub track_activity: bool,
    pub track_planning: bool,
    pub track_pipelines: bool,
    /// The most entries kept.
    pub max: usize,
    pub max_observed_bytes: usize,
    pub fold_numbered_names: bool,
    pub fold_names: Vec<String>,
    /// The two `fold_` settings, compiled.
    pub folding: Folding,
    pub tags: Vec<String>,
    pub save: Option<PathBuf>,
    pub save_interval: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MetricsConfig {
    pub max_statements: usize,
    pub max_histograms: usize,
    pub pin: Vec<Fingerprint>,
}

impl Config {
    /// One proxy, and the defaults for everything else.
    pub fn new(proxy: ProxyConfig) -> Config {
        Config::with_proxies(vec![proxy])
    }

    /// Reads and validates a file. Relative paths in it start at the file's folder.
    pub fn load(path: &Path) -> Result<Config, ConfigError> {
        file::load(path)
    }

    /// Looks for settings that are each valid but do not go together.
    pub fn validate(&self) -> Result<(), ConfigError> {
        conflicts::check(self).map_err(|conflict| conflict.into_error())
    }

    fn with_proxies(proxies: Vec<ProxyConfig>) -> Config {
        Config {
            workers: 0,
            io: Io::Auto,
            drain_delay: Duration::ZERO,
            drain_timeout: Duration::from_secs(30),
            proxies,
            http: HttpConfig::default(),
            console: None,
            stats: StatsConfig::default(),
            metrics: MetricsConfig::default(),
        }
    }
}

impl ProxyConfig {
    /// A proxy with the defaults in front of `upstream`.
    pub fn new(upstream: UpstreamAddress) -> ProxyConfig {
        ProxyConfig {
            name: "main".to_owned(),
            listen: ListenAddress::Tcp((Ipv4Addr::LOCALHOST, address::PROXY_PORT).into()),
            upstream,
            upstream_tls: UpstreamTls::Prefer,
            upstream_ca: None,
            tls_cert: None,
            tls_key: None,
            tls_required: false,
            reauthenticate: false,
            allow_passwordless: false,
            max_connections: 10_000,
            connect_timeout: Duration::from_secs(5),
            login_timeout: Duration::from_secs(60),
        }
    }
}

impl Default for HttpConfig {
    fn default() -> Self {
        HttpConfig {
            listen: Some((Ipv4Addr::LOCALHOST, address::HTTP_PORT).into()),
            token_file: None,
        }
    }
}

impl Default for StatsConfig {
    fn default() -> Self {
        StatsConfig {
            sample_rate: 1.0,
            slow: Duration::from_millis(100),
            track: Track::Top,
            track_utility: true,
            track_activity: true,
            track_planning: false,
            track_pipelines: false,
            max: 5000,
            max_observed_bytes: 4 << 20,
            fold_numbered_names: false,
            fold_names: Vec::new(),
            folding: Folding::default(),
            tags: ["controller", "action", "route", "job"].map(String::from).into(),
            save: None,
            save_interval: Duration::from_secs(60),
        }
    }
}

impl Default for MetricsConfig {
    fn default() -> Self {
        MetricsConfig { max_statements: 100, max_histograms: 25, pin: Vec::new() }
    }
}
