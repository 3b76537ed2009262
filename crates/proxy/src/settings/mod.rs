//! The settings, their defaults and the TOML file that holds them. `keys.rs` declares each key.

mod conflicts;
mod error;
mod file;
mod keys;
mod secret;
mod section;
mod table;
#[cfg(test)]
mod tests;
mod value;

pub use error::ConfigError;
pub use keys::{
    ConsoleSettings, HistorySettings, HttpSettings, MetricsSettings, Setting, Settings,
    StatsSettings,
};
pub use pgtally_relay::address::{ListenAddress, UpstreamAddress, http_address};
pub use pgtally_relay::{InvalidValue, Io, ProxySettings, UpstreamTls};
pub use pgtally_tap::{Server, TapSettings};
pub use secret::{SecretError, read_secret};
pub use value::Track;

/// The part of the settings that each crate is told.
impl Settings {
    pub fn for_relay(&self) -> pgtally_relay::Settings {
        let mut relay = pgtally_relay::Settings::new(self.proxies.clone(), self.for_sessions());
        (relay.workers, relay.io, relay.peer_timeout) = (self.workers, self.io, self.peer_timeout);
        relay
    }

    pub fn for_sessions(&self) -> pgtally_session::Settings {
        let stats = &self.stats;
        pgtally_session::Settings {
            track: stats.track == Track::Top,
            track_utility: stats.track_utility,
            track_activity: stats.track_activity,
            track_planning: stats.track_planning,
            track_pipelines: stats.track_pipelines,
            max_observed_bytes: stats.max_observed_bytes.0 as usize,
            folding: stats.folding.clone(),
            tags: stats.tags.clone(),
        }
    }

    pub fn for_history(&self) -> pgtally_history::Settings {
        let mut history = pgtally_history::Settings::default();
        (history.path, history.keep) = (self.history.path.clone(), self.history.keep);
        (history.max_size, history.max_entries) = (self.history.max_size.0, self.stats.max);
        history
    }

    pub fn for_registry(&self) -> pgtally_stats::Settings {
        pgtally_stats::Settings {
            sample_rate: self.stats.sample_rate,
            slow: self.stats.slow,
            max_entries: self.stats.max,
            max_statements: self.metrics.max_statements,
            max_histograms: self.metrics.max_histograms,
            pin: self.metrics.pin.clone(),
        }
    }
}
