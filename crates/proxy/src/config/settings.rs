//! The settings in effect as a list, which is also the list of keys that a file may have.

use std::fmt::Display;
use std::path::PathBuf;

use bytesize::ByteSize;
use humantime::format_duration;

use super::{Config, ProxyConfig, UpstreamAddress};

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

impl Config {
    /// Every key, in the order of the manual.
    pub fn settings(&self) -> Vec<Setting> {
        let mut settings = Vec::new();
        for Table { section, name, values } in tables(self) {
            let prefix = name.map_or(section.to_owned(), |name| format!("{section}.{name}"));
            settings.extend(values.into_iter().map(|(key, value)| {
                let key = full_key(&prefix, key);
                Setting { reloads: !matches!(key.as_str(), "workers" | "io"), key, value }
            }));
        }
        settings
    }
}

pub(super) fn full_key(section: &str, key: &str) -> String {
    if section.is_empty() { key.to_owned() } else { format!("{section}.{key}") }
}

/// Pairs of section and key. The tables themselves are keys of the top level.
pub(super) fn known_keys() -> Vec<(&'static str, &'static str)> {
    let any = Config::new(ProxyConfig::new(UpstreamAddress::Unix(PathBuf::new())));
    let mut known = Vec::new();
    for Table { section, values, .. } in tables(&any) {
        known.extend(values.iter().map(|(key, _)| (section, *key)));
        known.extend((!section.is_empty()).then_some(("", section)));
    }
    known
}

struct Table<'a> {
    section: &'static str,
    name: Option<&'a str>,
    values: Vec<(&'static str, String)>,
}

fn tables(config: &Config) -> Vec<Table<'_>> {
    let Config { http, console, stats, metrics, .. } = config;
    let table = |section, values| Table { section, name: None, values };
    let top = vec![
        ("workers", config.workers.to_string()),
        ("io", config.io.to_string()),
        ("drain_delay", format_duration(config.drain_delay).to_string()),
        ("drain_timeout", format_duration(config.drain_timeout).to_string()),
    ];
    let http = vec![("listen", optional(http.listen)), ("token_file", path(&http.token_file))];
    let console = vec![
        ("listen", optional(console.as_ref().map(|console| console.listen))),
        (
            "password_file",
            optional(console.as_ref().map(|console| console.password_file.display())),
        ),
    ];
    let stats = vec![
        ("sample_rate", stats.sample_rate.to_string()),
        ("slow", format_duration(stats.slow).to_string()),
        ("track", stats.track.to_string()),
        ("track_utility", stats.track_utility.to_string()),
        ("track_activity", stats.track_activity.to_string()),
        ("track_planning", stats.track_planning.to_string()),
        ("track_pipelines", stats.track_pipelines.to_string()),
        ("max", stats.max.to_string()),
        ("max_observed_bytes", ByteSize(stats.max_observed_bytes as u64).to_string()),
        ("fold_numbered_names", stats.fold_numbered_names.to_string()),
        ("fold_names", list(&stats.fold_names)),
        ("tags", list(&stats.tags)),
        ("save", path(&stats.save)),
        ("save_interval", format_duration(stats.save_interval).to_string()),
    ];
    let metrics = vec![
        ("max_statements", metrics.max_statements.to_string()),
        ("max_histograms", metrics.max_histograms.to_string()),
        ("pin", list(&metrics.pin)),
    ];

    let mut tables = vec![table("", top)];
    tables.extend(config.proxies.iter().map(proxy_table));
    tables.extend([
        table("http", http),
        table("console", console),
        table("stats", stats),
        table("metrics", metrics),
    ]);
    tables
}

fn proxy_table(proxy: &ProxyConfig) -> Table<'_> {
    let values = vec![
        ("name", proxy.name.clone()),
        ("listen", proxy.listen.to_string()),
        ("upstream", proxy.upstream.to_string()),
        ("upstream_tls", proxy.upstream_tls.to_string()),
        ("upstream_ca", path(&proxy.upstream_ca)),
        ("tls_cert", path(&proxy.tls_cert)),
        ("tls_key", path(&proxy.tls_key)),
        ("tls_required", proxy.tls_required.to_string()),
        ("reauthenticate", proxy.reauthenticate.to_string()),
        ("allow_passwordless", proxy.allow_passwordless.to_string()),
        ("max_connections", proxy.max_connections.to_string()),
        ("connect_timeout", format_duration(proxy.connect_timeout).to_string()),
        ("login_timeout", format_duration(proxy.login_timeout).to_string()),
    ];
    Table { section: "proxy", name: Some(&proxy.name), values }
}

fn optional(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn path(path: &Option<PathBuf>) -> String {
    optional(path.as_ref().map(|path| path.display()))
}

fn list(items: &[impl Display]) -> String {
    format!("{:?}", items.iter().map(ToString::to_string).collect::<Vec<_>>())
}
