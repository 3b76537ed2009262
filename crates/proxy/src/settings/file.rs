//! Reads the TOML file.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use pgtally_relay::ProxySettings;
use pgtally_relay::address::UpstreamAddress;
use pgtally_sql::Folding;
use pgtally_tap::TapSettings;
use toml::de::DeTable;

use super::conflicts::{self, Conflict};
use super::error::ConfigError;
use super::keys::Settings;
use super::section::{Section, line_at};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_PROXIES: usize = 256;
const MAX_TAPS: usize = 64;

impl Settings {
    /// Reads and validates a file. Relative paths in it start at the file's folder.
    pub fn load(file: &Path) -> Result<Settings, ConfigError> {
        read(file)
            .and_then(|source| parse(&source, file.parent().unwrap_or(file)))
            .map_err(|error| ConfigError { file: Some(file.to_owned()), ..error })
    }
}

pub(super) fn parse(source: &str, base: &Path) -> Result<Settings, ConfigError> {
    let source = source.trim_start_matches('\u{feff}');
    let document = DeTable::parse(source).map_err(|error| syntax_error(source, &error))?;
    let top = Section::top(source, base, document.get_ref())?;

    let sections = top.children("proxy")?;
    if sections.len() > MAX_PROXIES {
        return Err(top.error("proxy", format!("the limit is {MAX_PROXIES} proxies")));
    }
    let taps = top.children("tap")?;
    if taps.len() > MAX_TAPS {
        return Err(top.error("tap", format!("the limit is {MAX_TAPS} taps")));
    }
    let taps = taps.iter().zip(1..).map(|(section, number)| tap(section, number, sections.len()));
    let mut settings = top.read(Settings {
        proxies: sections.iter().zip(1..).map(proxy).collect::<Result<_, _>>()?,
        taps: taps.collect::<Result<_, _>>()?,
        http: top.read_child()?,
        console: top.read_child()?,
        stats: top.read_child()?,
        metrics: top.read_child()?,
        history: top.read_child()?,
        ..Settings::default()
    })?;

    let Err(conflict) = complete(&mut settings) else { return Ok(settings) };
    Err(match top.children(conflict.section)?.get(conflict.index) {
        Some(section) => section.error(conflict.key, conflict.cause),
        None => conflict.into_error(),
    })
}

fn proxy((section, number): (&Section<'_>, usize)) -> Result<ProxySettings, ConfigError> {
    if !section.has("upstream") {
        return Err(section.error("upstream", "missing; give the server's HOST:PORT"));
    }
    let mut proxy = ProxySettings::new(UpstreamAddress::Unix(PathBuf::new()));
    if number > 1 {
        proxy.name = format!("proxy{number}");
    }
    section.read(proxy)
}

fn tap(section: &Section<'_>, number: usize, proxies: usize) -> Result<TapSettings, ConfigError> {
    if !section.has("interface") {
        return Err(
            section.error("interface", "missing; give its name, such as \"lo\", or \"any\"")
        );
    }
    let mut tap = TapSettings::default();
    if number + proxies > 1 {
        tap.name = format!("tap{number}");
    }
    section.read(tap)
}

/// Works out what follows from several keys.
fn complete(settings: &mut Settings) -> Result<(), Conflict> {
    let Settings { console, stats, .. } = settings;
    console.password_file.take_if(|_| console.listen.is_none());
    let folding = Folding::new(stats.fold_numbered_names, &stats.fold_names).map_err(|cause| {
        Conflict { section: "stats", index: 0, key: "fold_names", cause: cause.to_string() }
    })?;
    stats.folding = folding.with_version(stats.fingerprint_version);
    conflicts::check(settings)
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
