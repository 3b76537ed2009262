//! The library's released interface, frozen as adapters over `settings` and `service`.
//!
//! Programs may build these structs and match these enums exhaustively, so none gains a field or a
//! variant. That holds for the types that are re-exported here too. New keys go to `settings` only.

use std::path::PathBuf;

use pgtally_relay::RelayError;
pub use pgtally_relay::{Diagnosis, Verdict};
use pgtally_stats::Snapshot;

use self::config::{Config, ListenAddress, ProxyConfig};
use crate::service;
pub use crate::service::ServiceError;
use crate::settings::Settings;

/// A running proxy that leaves signals and systemd alone. [`serve`] adds those.
pub struct Service(service::Service);

impl Service {
    /// Listens on all addresses when it returns. `file` is what a reload reads, and it supplies the
    /// settings for which [`Config`] has no field.
    pub async fn start(config: Config, file: Option<PathBuf>) -> Result<Service, ServiceError> {
        service::Service::start(completed(config, &file), file).await.map(Service)
    }

    /// The name and the bound address of each proxy.
    pub fn listeners(&self) -> Vec<(String, ListenAddress)> {
        self.0.listeners()
    }

    pub async fn snapshot(&self) -> Snapshot {
        self.0.snapshot().await
    }

    /// Closes all connections at once, and saves if `save` is set.
    pub async fn stop(self) -> Result<(), ServiceError> {
        self.0.stop().await
    }

    /// Stops, and gives the statistics as they are after the last connection has ended.
    pub async fn finish(self) -> Result<Snapshot, ServiceError> {
        self.0.finish().await
    }
}

/// Runs the proxy until SIGTERM or SIGINT has drained it. SIGHUP reloads `file`, which also
/// supplies the settings for which [`Config`] has no field.
pub async fn serve(config: Config, file: Option<PathBuf>) -> Result<(), ServiceError> {
    service::serve(completed(config, &file), file).await
}

/// Reads the certificates, the token and the password that `config` names. It binds nothing.
pub fn check(config: &Config) -> Result<(), ServiceError> {
    service::check(&completed(config.clone(), &None))
}

/// Loads the certificates of both legs. It binds nothing.
pub fn check_certificates(proxy: &ProxyConfig) -> Result<(), RelayError> {
    pgtally_relay::check_certificates(&proxy.clone().into())
}

/// Connects to the upstream, and says how each leg and SCRAM will fare.
pub async fn diagnose(proxy: &ProxyConfig) -> Vec<Diagnosis> {
    pgtally_relay::diagnose(&proxy.clone().into()).await
}

/// A file that does not load has never stopped a start, so it leaves the defaults.
fn completed(config: Config, file: &Option<PathBuf>) -> Settings {
    config.over(file.as_deref().and_then(|file| Settings::load(file).ok()).unwrap_or_default())
}

/// The settings, their defaults and the TOML file that holds them.
pub mod config {
    use std::net::SocketAddr;
    use std::path::{Path, PathBuf};
    use std::time::Duration;

    use bytesize::ByteSize;
    use pgtally_sql::{Fingerprint, Folding};

    pub use crate::settings::{
        ConfigError, InvalidValue, Io, ListenAddress, SecretError, Setting, Track, UpstreamAddress,
        UpstreamTls, http_address, read_secret,
    };
    use crate::settings::{ProxySettings, Settings};

    /// The settings of release 0.1. A file may have later keys too, which have no field here.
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

    /// Moves the named fields into the fields of the same names.
    macro_rules! assign {
    ($to:expr, $from:expr; $($field:ident),+) => { $($to.$field = $from.$field;)+ };
}

    /// Builds a struct from the named fields of another, and from those that follow.
    macro_rules! pick {
    ($type:ident, $from:expr; $($field:ident),+ $(; $($rest:tt)+)?) => {
        $type { $($field: $from.$field,)+ $($($rest)+)? }
    };
}

    impl Config {
        /// One proxy, and the defaults for everything else.
        pub fn new(proxy: ProxyConfig) -> Config {
            Config { proxies: vec![proxy], ..Config::of(Settings::default()) }
        }

        /// Reads and validates a file. Relative paths in it start at the file's folder.
        pub fn load(path: &Path) -> Result<Config, ConfigError> {
            Settings::load(path).map(Config::of)
        }

        /// Looks for settings that are each valid but do not go together.
        pub fn validate(&self) -> Result<(), ConfigError> {
            self.clone().over(Settings::default()).validate()
        }

        /// Every key, in the order of the manual. Those without a field show their defaults.
        pub fn settings(&self) -> Vec<Setting> {
            self.clone().over(Settings::default()).list()
        }

        pub(crate) fn of(all: Settings) -> Config {
            let console = all.console.listen.zip(all.console.password_file);
            pick!(Config, all; workers, io, drain_delay, drain_timeout;
                proxies: all.proxies.into_iter().map(ProxyConfig::of).collect(),
                http: pick!(HttpConfig, all.http; listen, token_file),
                console: console.map(|(listen, password_file)| ConsoleConfig { listen, password_file }),
                stats: pick!(StatsConfig, all.stats; sample_rate, slow, track, track_utility,
                    track_activity, track_planning, track_pipelines, max, fold_numbered_names,
                    fold_names, folding, tags, save, save_interval;
                    max_observed_bytes: all.stats.max_observed_bytes.0 as usize),
                metrics: pick!(MetricsConfig, all.metrics; max_statements, max_histograms, pin),
            )
        }

        /// `all`, with every field of this in place of its own.
        pub(crate) fn over(self, mut all: Settings) -> Settings {
            assign!(all, self; workers, io, drain_delay, drain_timeout);
            all.proxies = self.proxies.into_iter().map(|proxy| proxy.over(&all.proxies)).collect();
            assign!(all.http, self.http; listen, token_file);
            (all.console.listen, all.console.password_file) =
                self.console.map(|console| (console.listen, console.password_file)).unzip();
            assign!(all.stats, self.stats; sample_rate, slow, track, track_utility, track_activity,
            track_planning, track_pipelines, max, fold_numbered_names, fold_names, folding, tags,
            save, save_interval);
            all.stats.fingerprint_version = all.stats.folding.version();
            all.stats.max_observed_bytes = ByteSize(self.stats.max_observed_bytes as u64);
            assign!(all.metrics, self.metrics; max_statements, max_histograms, pin);
            all
        }
    }

    impl ProxyConfig {
        /// A proxy with the defaults in front of `upstream`.
        pub fn new(upstream: UpstreamAddress) -> ProxyConfig {
            ProxyConfig::of(ProxySettings::new(upstream))
        }

        fn of(all: ProxySettings) -> ProxyConfig {
            pick!(ProxyConfig, all; name, listen, upstream, upstream_tls, upstream_ca, tls_cert,
            tls_key, tls_required, reauthenticate, allow_passwordless, max_connections,
            connect_timeout, login_timeout)
        }

        /// Its namesake among `proxies`, or the defaults, with every field of this in place.
        fn over(self, proxies: &[ProxySettings]) -> ProxySettings {
            let namesake = proxies.iter().find(|proxy| proxy.name == self.name).cloned();
            let mut all = namesake.unwrap_or_else(|| ProxySettings::new(self.upstream.clone()));
            assign!(all, self; name, listen, upstream, upstream_tls, upstream_ca, tls_cert, tls_key,
            tls_required, reauthenticate, allow_passwordless, max_connections, connect_timeout,
            login_timeout);
            all
        }
    }

    impl From<ProxyConfig> for ProxySettings {
        fn from(proxy: ProxyConfig) -> Self {
            proxy.over(&[])
        }
    }

    impl Default for HttpConfig {
        fn default() -> Self {
            Config::of(Settings::default()).http
        }
    }

    impl Default for StatsConfig {
        fn default() -> Self {
            Config::of(Settings::default()).stats
        }
    }

    impl Default for MetricsConfig {
        fn default() -> Self {
            Config::of(Settings::default()).metrics
        }
    }
}
