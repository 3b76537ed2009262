//! Addresses as people write them: host names, IPv6, a bare host or port, a socket or its folder.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::words::{InvalidValue, invalid};

/// Where clients connect. `pgtally-proxy` has released this enum: add no variant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ListenAddress {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

/// Where the server is. A host name is resolved anew for each connection.
/// `pgtally-proxy` has released this enum: add no variant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum UpstreamAddress {
    /// An IPv6 `host` has no brackets.
    Tcp {
        host: String,
        port: u16,
    },
    Unix(PathBuf),
}

/// Parses the address of the HTTP listener.
pub fn http_address(text: &str) -> Result<SocketAddr, InvalidValue> {
    tcp_listener(text, HTTP_PORT)
}

pub const PROXY_PORT: u16 = 6433;
pub const HTTP_PORT: u16 = 6434;
pub const CONSOLE_PORT: u16 = 6435;
const POSTGRES_PORT: u16 = 5432;
/// `sun_path` in unix(7), less its final zero.
const MAX_SOCKET_PATH_BYTES: usize = 107;

impl ListenAddress {
    /// A relative path starts at `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self, InvalidValue> {
        let text = text.trim();
        if is_path(text) {
            return socket_path(text, base, PROXY_PORT, Path::is_dir).map(Self::Unix);
        }
        tcp_listener(text, PROXY_PORT).map(Self::Tcp)
    }
}

impl UpstreamAddress {
    /// A relative path starts at `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self, InvalidValue> {
        let text = text.trim();
        if is_path(text) {
            // The server may not have made its folder yet. Sockets have a dot in their names.
            let is_folder =
                |path: &Path| path.is_dir() || (!path.exists() && path.extension().is_none());
            return socket_path(text, base, POSTGRES_PORT, is_folder).map(Self::Unix);
        }
        match host_and_port(text, POSTGRES_PORT)? {
            ("" | "*", _) => invalid("the host is missing; write HOST:PORT, as in db.example:5432"),
            (_, 0) => invalid("the port must be a number from 1 to 65535"),
            (host, port) => Ok(Self::Tcp { host: host.to_owned(), port }),
        }
    }
}

impl FromStr for ListenAddress {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        Self::parse(text, Path::new(""))
    }
}

impl FromStr for UpstreamAddress {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        Self::parse(text, Path::new(""))
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

impl fmt::Display for UpstreamAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

pub fn tcp_listener(text: &str, default_port: u16) -> Result<SocketAddr, InvalidValue> {
    let text = text.trim();
    if text.is_empty() || is_path(text) {
        return invalid(format!("expected HOST:PORT, as in 127.0.0.1:{default_port}"));
    }
    match host_and_port(text, default_port)? {
        ("", port) if !text.starts_with(':') => Ok((Ipv4Addr::LOCALHOST, port).into()),
        ("" | "*", port) => Ok((Ipv4Addr::UNSPECIFIED, port).into()),
        // Resolvers answer in varying order, and a reload must find the same address again.
        (host, port) => match (host, port).to_socket_addrs().map(Iterator::min) {
            Ok(Some(address)) => Ok(address),
            Ok(None) => invalid(format!("{host} has no address")),
            Err(error) => invalid(format!("cannot resolve {host}: {error}")),
        },
    }
}

fn is_path(text: &str) -> bool {
    ["/", "./", "../"].iter().any(|start| text.starts_with(start)) && !text.starts_with("//")
}

/// A folder stands for the socket that libpq looks for in it.
fn socket_path(
    text: &str,
    base: &Path,
    default_port: u16,
    is_folder: fn(&Path) -> bool,
) -> Result<PathBuf, InvalidValue> {
    let in_folder = |folder, port: u16| base.join(folder).join(format!(".s.PGSQL.{port}"));
    let path = match text.rsplit_once(':').map(|(folder, port)| (folder, port.parse())) {
        Some((folder, Ok(port))) => in_folder(folder, port),
        _ if text.ends_with('/') || is_folder(&base.join(text)) => in_folder(text, default_port),
        _ => base.join(text),
    };
    let path: PathBuf = path.components().collect();
    match path.as_os_str().len() {
        ..=MAX_SOCKET_PATH_BYTES => Ok(path),
        length => invalid(format!(
            "the socket's path has {length} bytes; the limit is {MAX_SOCKET_PATH_BYTES}"
        )),
    }
}

/// The host is empty where only a port is given.
fn host_and_port(text: &str, default_port: u16) -> Result<(&str, u16), InvalidValue> {
    if text.contains("//") || text.contains(['@', '=']) {
        return invalid(
            "expected HOST:PORT, not a connection URL or string; clients bring their own user, \
             password and database",
        );
    }
    let is_ip = |host: &str| host.parse::<IpAddr>().is_ok();
    let (host, port) = match text.rsplit_once(':') {
        _ if is_ip(text) || text.ends_with(']') => (text, None),
        Some((host, port)) => (host, Some(port)),
        None if !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit()) => ("", Some(text)),
        None => (text, None),
    };
    let Ok(port) = port.map_or(Ok(default_port), str::parse) else {
        return invalid("the port must be a number up to 65535");
    };
    let in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(ip) if is_ip(ip) => Ok((ip, port)),
        None if is_ip(host) || host == "*" || host.chars().all(in_name) => Ok((host, port)),
        _ => invalid(
            "expected a host name, an IP address (IPv6 as in [::1]:5432) or a path that starts \
             with / or ./",
        ),
    }
}
