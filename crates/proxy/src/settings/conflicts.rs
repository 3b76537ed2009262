//! Settings that are each valid but do not go together.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use pgtally_relay::address::{ListenAddress, UpstreamAddress};
use pgtally_relay::{ProxySettings, UpstreamTls};

use super::error::ConfigError;
use super::keys::Settings;
use super::table::full_key;

pub(super) struct Conflict {
    pub section: &'static str,
    /// Which table of that name.
    pub index: usize,
    pub key: &'static str,
    pub cause: String,
}

impl Settings {
    /// Looks for settings that are each valid but do not go together.
    pub fn validate(&self) -> Result<(), ConfigError> {
        check(self).map_err(Conflict::into_error)
    }
}

pub(super) fn check(settings: &Settings) -> Result<(), Conflict> {
    if settings.console.listen.is_some() && settings.console.password_file.is_none() {
        let cause = "missing; the console needs a password".to_owned();
        return Err(Conflict { section: "console", index: 0, key: "password_file", cause });
    }
    if settings.history.path.is_some() && settings.history.path == settings.stats.save {
        let cause = "is also stats.save; give each a file of its own".to_owned();
        return Err(Conflict { section: "history", index: 0, key: "path", cause });
    }
    let in_proxy = |index, key, cause| Err(Conflict { section: "proxy", index, key, cause });
    if settings.proxies.is_empty() && settings.taps.is_empty() {
        let cause = "missing; add a [[proxy]] table with upstream = \"HOST:PORT\", or a [[tap]]";
        return in_proxy(0, "upstream", cause.to_owned());
    }
    for (index, proxy) in settings.proxies.iter().enumerate() {
        if settings.proxies[..index].iter().any(|earlier| earlier.name == proxy.name) {
            return in_proxy(
                index,
                "name",
                format!("duplicate: another proxy is named {:?}", proxy.name),
            );
        }
        if let Some((key, cause)) = incomplete_tls(proxy) {
            return in_proxy(index, key, cause.to_owned());
        }
    }
    distinct_taps(settings)?;
    distinct_listeners(settings)?;
    match settings.proxies.iter().position(|proxy| loops(proxy, &settings.proxies)) {
        Some(index) => {
            let upstream = &settings.proxies[index].upstream;
            let cause =
                format!("{upstream} leads back to this proxy itself; give the server's address");
            in_proxy(index, "upstream", cause)
        }
        None => Ok(()),
    }
}

impl Conflict {
    pub fn into_error(self) -> ConfigError {
        ConfigError { key: Some(full_key(self.section, self.key)), ..ConfigError::new(self.cause) }
    }
}

fn incomplete_tls(proxy: &ProxySettings) -> Option<(&'static str, &'static str)> {
    let verifies = !matches!(proxy.upstream_tls, UpstreamTls::Disable | UpstreamTls::Prefer);
    if proxy.upstream_ca.is_some() && !verifies {
        let cause = "would go unused; set upstream_tls to \"verify-ca\" or \"verify-full\"";
        return Some(("upstream_ca", cause));
    }
    match (&proxy.tls_cert, &proxy.tls_key) {
        (Some(_), None) => Some(("tls_cert", "needs tls_key too")),
        (None, Some(_)) => Some(("tls_key", "needs tls_cert too")),
        (None, None) if proxy.tls_required => Some(("tls_required", "needs tls_cert and tls_key")),
        (None, None) if proxy.reauthenticate => Some((
            "reauthenticate",
            "needs tls_cert and tls_key: it asks clients for their passwords, and only over TLS",
        )),
        _ => None,
    }
}

fn distinct_taps(settings: &Settings) -> Result<(), Conflict> {
    for (index, tap) in settings.taps.iter().enumerate() {
        let proxies = settings.proxies.iter().map(|proxy| &proxy.name);
        let earlier = settings.taps[..index].iter().map(|tap| &tap.name);
        if proxies.chain(earlier).any(|name| *name == tap.name) {
            let cause = format!("duplicate: another tap or proxy is named {:?}", tap.name);
            return Err(Conflict { section: "tap", index, key: "name", cause });
        }
    }
    Ok(())
}

fn distinct_listeners(settings: &Settings) -> Result<(), Conflict> {
    let http = settings.http.listen.map(|address| ("http", 0, ListenAddress::Tcp(address)));
    let console =
        settings.console.listen.map(|address| ("console", 0, ListenAddress::Tcp(address)));
    let proxies = settings.proxies.iter().enumerate().map(|(i, p)| ("proxy", i, p.listen.clone()));
    // HTTP comes first: it listens even if the file does not say so, and then has no line to blame.
    let listeners: Vec<_> = http.into_iter().chain(console).chain(proxies).collect();
    for (position, (section, index, address)) in listeners.iter().enumerate() {
        let owner = match listeners[..position].iter().find(|other| overlap(address, &other.2)) {
            Some(("proxy", other, _)) => format!("the proxy {:?}", settings.proxies[*other].name),
            Some((other, ..)) => format!("[{other}]"),
            None => continue,
        };
        let cause = format!("duplicate: {address} is already used by {owner}");
        return Err(Conflict { section, index: *index, key: "listen", cause });
    }
    Ok(())
}

fn overlap(a: &ListenAddress, b: &ListenAddress) -> bool {
    match (a, b) {
        (ListenAddress::Tcp(a), ListenAddress::Tcp(b)) => {
            a.port() != 0 && a.port() == b.port() && (covers(*a, b.ip()) || covers(*b, a.ip()))
        }
        _ => a == b,
    }
}

/// Whether a socket bound to `listener` takes the connections made to `ip`, if that is a local one.
fn covers(listener: SocketAddr, ip: IpAddr) -> bool {
    listener.ip() == ip || (listener.ip().is_unspecified() && (listener.is_ipv6() || ip.is_ipv4()))
}

/// Whether following upstreams from `start` through the other proxies comes back to it.
fn loops(start: &ProxySettings, proxies: &[ProxySettings]) -> bool {
    let next =
        |from: &&ProxySettings| proxies.iter().find(|to| reaches(&from.upstream, &to.listen));
    let chain = std::iter::successors(Some(start), next);
    chain.skip(1).take(proxies.len()).any(|proxy| std::ptr::eq(proxy, start))
}

fn reaches(upstream: &UpstreamAddress, listener: &ListenAddress) -> bool {
    match (upstream, listener) {
        (UpstreamAddress::Unix(a), ListenAddress::Unix(b)) => a == b,
        (UpstreamAddress::Tcp { host, port }, ListenAddress::Tcp(listener)) => {
            let loopbacks = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
            let on_loopback = || loopbacks.iter().any(|ip| covers(*listener, *ip));
            *port == listener.port()
                && match host.parse::<IpAddr>() {
                    Ok(ip) if ip.is_unspecified() => on_loopback(),
                    Ok(ip) => ip == listener.ip() || (ip.is_loopback() && covers(*listener, ip)),
                    Err(_) => host.eq_ignore_ascii_case("localhost") && on_loopback(),
                }
        }
        _ => false,
    }
}
