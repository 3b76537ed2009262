//! The keys of the TOML file, with their ranges.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use pgtally_sql::Folding;
use toml::de::DeTable;

use super::address::{CONSOLE_PORT, http_address, tcp_listener};
use super::error::{ConfigError, InvalidValue};
use super::section::{Section, line_at};
use super::value::{address, boolean, count, duration, list, name, path, share, size, text, word};
use super::{
    Config, ConsoleConfig, HttpConfig, ListenAddress, MetricsConfig, ProxyConfig, StatsConfig,
    UpstreamAddress, conflicts,
};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_PROXIES: usize = 256;
const MILLISECOND: Duration = Duration::from_millis(1);
const HOUR: Duration = Duration::from_secs(60 * 60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) fn load(file: &Path) -> Result<Config, ConfigError> {
    read(file)
        .and_then(|source| parse(&source, file.parent().unwrap_or(file)))
        .map_err(|error| ConfigError { file: Some(file.to_owned()), ..error })
}

pub(super) fn parse(source: &str, base: &Path) -> Result<Config, ConfigError> {
    let source = source.trim_start_matches('\u{feff}');
    let document = DeTable::parse(source).map_err(|error| syntax_error(source, &error))?;
    let top = Section::top(source, document.get_ref())?;

    let sections = top.children("proxy")?;
    if sections.len() > MAX_PROXIES {
        return Err(top.error("proxy", format!("the limit is {MAX_PROXIES} proxies")));
    }
    let proxies = sections.iter().enumerate().map(|(index, section)| proxy(section, index, base));
    let mut config = Config::with_proxies(proxies.collect::<Result<_, _>>()?);

    top.read("workers", &mut config.workers, |v| count(v, 0..=1024))?;
    top.read("io", &mut config.io, word)?;
    top.read("drain_delay", &mut config.drain_delay, |v| duration(v, Duration::ZERO..=HOUR))?;
    top.read("drain_timeout", &mut config.drain_timeout, |v| duration(v, Duration::ZERO..=DAY))?;
    if let Some(section) = top.child("http")? {
        config.http = http(&section, base)?;
    }
    if let Some(section) = top.child("console")? {
        config.console = console(&section, base)?;
    }
    if let Some(section) = top.child("stats")? {
        config.stats = stats(&section, base)?;
    }
    if let Some(section) = top.child("metrics")? {
        config.metrics = metrics(&section)?;
    }

    let Err(conflict) = conflicts::check(&config) else { return Ok(config) };
    Err(match top.children(conflict.section)?.get(conflict.index) {
        Some(section) => section.error(conflict.key, conflict.cause),
        None => conflict.into_error(),
    })
}

fn read(file: &Path) -> Result<String, ConfigError> {
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| ConfigError::new(format!("cannot read the file: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(ConfigError::new("the file is larger than the limit of 1 MiB"));
    }
    String::from_utf8(bytes).map_err(|error| {
        let readable = String::from_utf8_lossy(error.as_bytes());
        let line = line_at(&readable, error.utf8_error().valid_up_to());
        ConfigError { line: Some(line), ..ConfigError::new("not UTF-8; save the file as UTF-8") }
    })
}

/// Names the line's key but does not quote the line, which might hold a password.
fn syntax_error(source: &str, error: &toml::de::Error) -> ConfigError {
    let line = error.span().map(|span| line_at(source, span.start));
    let is_bare = |key: &&str| {
        !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
    };
    let text = line.and_then(|line| source.lines().nth(line - 1)).unwrap_or_default();
    let key = text.split_once('=').map(|(key, _)| key.trim()).filter(is_bare).map(str::to_owned);
    let mut cause = format!("not valid TOML: {}", error.message());
    // Text copied from a web page has spaces and quotes that only look right.
    if let Some(odd) = text.chars().find(|c| !c.is_ascii() && !c.is_alphanumeric()) {
        cause += &format!("; the line has U+{:04X}, which is no plain space or quote", odd as u32);
    }
    ConfigError { line, key, ..ConfigError::new(cause) }
}

fn proxy(section: &Section<'_>, index: usize, base: &Path) -> Result<ProxyConfig, ConfigError> {
    let upstream = section.get("upstream", |v| UpstreamAddress::parse(address(v)?, base))?;
    let missing = || section.error("upstream", "missing; give the server's HOST:PORT");
    let mut proxy = ProxyConfig::new(upstream.ok_or_else(missing)?);
    if index > 0 {
        proxy.name = format!("proxy{}", index + 1);
    }
    section.read("name", &mut proxy.name, |v| name(text(v)?))?;
    section.read("listen", &mut proxy.listen, |v| ListenAddress::parse(address(v)?, base))?;
    section.read("upstream_tls", &mut proxy.upstream_tls, word)?;
    section.read("upstream_ca", &mut proxy.upstream_ca, |v| path(v, base))?;
    section.read("tls_cert", &mut proxy.tls_cert, |v| path(v, base))?;
    section.read("tls_key", &mut proxy.tls_key, |v| path(v, base))?;
    section.read("tls_required", &mut proxy.tls_required, boolean)?;
    section.read("reauthenticate", &mut proxy.reauthenticate, boolean)?;
    section.read("allow_passwordless", &mut proxy.allow_passwordless, boolean)?;
    section.read("max_connections", &mut proxy.max_connections, |v| count(v, 1..=1_000_000))?;
    section
        .read("connect_timeout", &mut proxy.connect_timeout, |v| duration(v, MILLISECOND..=HOUR))?;
    section.read("login_timeout", &mut proxy.login_timeout, |v| duration(v, MILLISECOND..=HOUR))?;
    Ok(proxy)
}

fn http(section: &Section<'_>, base: &Path) -> Result<HttpConfig, ConfigError> {
    let mut http = HttpConfig::default();
    section.read("listen", &mut http.listen, |v| http_address(address(v)?).map(Some))?;
    section.read("token_file", &mut http.token_file, |v| path(v, base))?;
    Ok(http)
}

fn console(section: &Section<'_>, base: &Path) -> Result<Option<ConsoleConfig>, ConfigError> {
    let listen = section.get("listen", |v| tcp_listener(address(v)?, CONSOLE_PORT))?;
    match (listen, section.get("password_file", |v| path(v, base))?.flatten()) {
        (Some(listen), Some(password_file)) => Ok(Some(ConsoleConfig { listen, password_file })),
        (Some(_), None) => {
            Err(section.error("password_file", "missing; the console needs a password"))
        }
        (None, _) => Ok(None),
    }
}

fn stats(section: &Section<'_>, base: &Path) -> Result<StatsConfig, ConfigError> {
    let mut stats = StatsConfig::default();
    section.read("sample_rate", &mut stats.sample_rate, share)?;
    section.read("slow", &mut stats.slow, |v| duration(v, Duration::ZERO..=DAY))?;
    section.read("track", &mut stats.track, word)?;
    section.read("track_utility", &mut stats.track_utility, boolean)?;
    section.read("track_activity", &mut stats.track_activity, boolean)?;
    section.read("track_planning", &mut stats.track_planning, boolean)?;
    section.read("track_pipelines", &mut stats.track_pipelines, boolean)?;
    section.read("max", &mut stats.max, |v| count(v, 1..=1_000_000))?;
    section.read("max_observed_bytes", &mut stats.max_observed_bytes, |v| size(v, 64..=1 << 30))?;
    section.read("fold_numbered_names", &mut stats.fold_numbered_names, boolean)?;
    section.read("fold_names", &mut stats.fold_names, |v| list(v, 64, name))?;
    section.read("tags", &mut stats.tags, |v| list(v, 32, name))?;
    section.read("save", &mut stats.save, |v| path(v, base))?;
    section
        .read("save_interval", &mut stats.save_interval, |v| duration(v, 10 * MILLISECOND..=DAY))?;
    stats.folding = Folding::new(stats.fold_numbered_names, &stats.fold_names)
        .map_err(|cause| section.error("fold_names", cause))?;
    Ok(stats)
}

fn metrics(section: &Section<'_>) -> Result<MetricsConfig, ConfigError> {
    let fingerprint = |text: &str| {
        let wrong = |_| InvalidValue(format!("{text:?} is not a fingerprint of 16 hex digits"));
        text.trim().to_ascii_lowercase().parse().map_err(wrong)
    };
    let mut metrics = MetricsConfig::default();
    section.read("max_statements", &mut metrics.max_statements, |v| count(v, 0..=100_000))?;
    section.read("max_histograms", &mut metrics.max_histograms, |v| count(v, 0..=100_000))?;
    section.read("pin", &mut metrics.pin, |v| list(v, 1000, fingerprint))?;
    Ok(metrics)
}
