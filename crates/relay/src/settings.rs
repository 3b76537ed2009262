//! What the relay is told.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use crate::address::{ListenAddress, PROXY_PORT, UpstreamAddress};
use crate::words::{Io, UpstreamTls};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// 0 is one per core. It is read only at the start, like `io`.
    pub workers: usize,
    pub io: Io,
    /// A peer that acknowledges nothing for this long is gone.
    pub peer_timeout: Duration,
    pub proxies: Vec<ProxySettings>,
    pub session: pgtally_session::Settings,
}

/// One listener and the server behind it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ProxySettings {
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

impl Settings {
    pub fn new(proxies: Vec<ProxySettings>, session: pgtally_session::Settings) -> Settings {
        Settings {
            workers: 0,
            io: Io::Auto,
            peer_timeout: Duration::from_secs(60),
            proxies,
            session,
        }
    }
}

impl ProxySettings {
    /// A proxy with the defaults in front of `upstream`.
    pub fn new(upstream: UpstreamAddress) -> ProxySettings {
        ProxySettings {
            name: "main".to_owned(),
            listen: ListenAddress::Tcp((Ipv4Addr::LOCALHOST, PROXY_PORT).into()),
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
