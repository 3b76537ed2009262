//! The options that say how to reach the server, shared by the proxy and `run`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use pgtally_proxy::settings::{ProxySettings, UpstreamAddress, UpstreamTls};

const TLS_MODES: [&str; 5] = ["disable", "prefer", "require", "verify-ca", "verify-full"];

#[derive(clap::Args)]
pub struct UpstreamOptions {
    /// TLS towards the server, as libpq's sslmode [default: prefer]
    #[arg(long, value_name = "MODE")]
    #[arg(value_parser = PossibleValuesParser::new(TLS_MODES).try_map(|mode| mode.parse::<UpstreamTls>()))]
    pub upstream_tls: Option<UpstreamTls>,
    /// The PEM certificates that verify-ca and verify-full trust [default: the system's]
    // Under the default mode it would be ignored, and the server would only seem verified.
    #[arg(long, value_name = "FILE", requires = "upstream_tls")]
    upstream_ca: Option<PathBuf>,
    /// Relay logins that the server accepts without a password (trust, peer), for anyone who can
    /// reach the proxy
    #[arg(long)]
    allow_passwordless: bool,
}

/// Parses `--upstream`. Clap would echo a bad value, and it may be a URL with a password.
pub fn address(text: &str) -> Result<UpstreamAddress> {
    text.parse().context("--upstream")
}

impl UpstreamOptions {
    pub fn proxy(&self, upstream: UpstreamAddress) -> ProxySettings {
        let mut proxy = ProxySettings::new(upstream);
        proxy.upstream_tls = self.upstream_tls.unwrap_or(proxy.upstream_tls);
        proxy.upstream_ca.clone_from(&self.upstream_ca);
        proxy.allow_passwordless = self.allow_passwordless;
        proxy
    }
}
