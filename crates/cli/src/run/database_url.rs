//! A connection URL, taken apart only as far as is needed to point it at another address.
//!
//! A general URL parser would refuse what libpq allows: no host, or several.

use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use percent_encoding::{
    AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode, utf8_percent_encode,
};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Options that would lead around the proxy, or refuse the plain hop to it.
const DROPPED: [&str; 8] = [
    "host",
    "hostaddr",
    "port",
    "requiressl",
    "ssl",
    "sslcertmode",
    "sslnegotiation",
    "sslrootcert",
];
const DISABLED: [&str; 3] = ["channel_binding", "gssencmode", "sslmode"];

/// Every part keeps its spelling and its delimiter. It holds a password, so it is not `Debug`.
pub struct DatabaseUrl {
    scheme: String,
    credentials: String,
    path: String,
    options: Vec<String>,
}

impl DatabaseUrl {
    pub fn new(user: Option<&str>, database: Option<&str>) -> DatabaseUrl {
        let encoded = |name| utf8_percent_encode(name, RESERVED);
        DatabaseUrl {
            scheme: "postgresql".into(),
            credentials: user.map(|user| format!("{}@", encoded(user))).unwrap_or_default(),
            path: database.map(|database| format!("/{}", encoded(database))).unwrap_or_default(),
            options: Vec::new(),
        }
    }

    /// `None` unless the scheme is one of PostgreSQL's, such as `postgresql+asyncpg` or `postgis`.
    pub fn parse(text: &str) -> Option<DatabaseUrl> {
        let (scheme, rest) = text.trim().split_once("://")?;
        let is_ours = ["postg", "pg", "psql", "ecto"].iter().any(|name| scheme.contains(name));
        // As in libpq, a password may hold a bare `?` but no bare `/`.
        let authority = rest.split('/').next().unwrap_or_default();
        let (credentials, rest) = rest.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let (location, options) = rest.split_once('?').unwrap_or((rest, ""));
        is_ours.then(|| DatabaseUrl {
            scheme: scheme.into(),
            credentials: credentials.into(),
            path: location.find('/').map_or("", |slash| &location[slash..]).into(),
            options: options.split('&').filter(|pair| !pair.is_empty()).map(Into::into).collect(),
        })
    }

    pub fn is_jdbc(&self) -> bool {
        self.scheme.starts_with("jdbc:")
    }

    /// An option without `=`, as JDBC allows, is empty.
    pub fn option(&self, name: &str) -> Option<String> {
        let mut pairs = self.options.iter().map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let (_, value) = pairs.rfind(|(key, _)| *key == name)?;
        Some(percent_decode_str(value).decode_utf8_lossy().into_owned())
    }

    pub fn set_passfile(&mut self, file: &Path) {
        self.options.retain(|pair| !pair.starts_with("passfile="));
        let file = percent_encode(file.as_os_str().as_bytes(), RESERVED);
        self.options.push(format!("passfile={file}"));
    }

    /// No option is added, because some drivers refuse those that they do not know.
    pub fn through(&self, proxy: SocketAddr) -> String {
        let options = self.options.iter().filter_map(|pair| {
            match pair.split('=').next().unwrap_or_default() {
                key if DROPPED.contains(&key) => None,
                key if DISABLED.contains(&key) => Some(format!("{key}=disable")),
                _ => Some(pair.clone()),
            }
        });
        let options = options.collect::<Vec<_>>().join("&");
        let mark = if options.is_empty() { "" } else { "?" };
        format!("{}://{}{proxy}{}{mark}{options}", self.scheme, self.credentials, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn through(url: &str) -> String {
        DatabaseUrl::parse(url).unwrap().through("127.0.0.1:7".parse().unwrap())
    }

    #[test]
    fn only_the_route_changes() {
        for (before, after) in [
            ("postgres://db", "postgres://127.0.0.1:7"),
            ("postgres://u:p%2F@a:1,[::1]:2/app\n", "postgres://u:p%2F@127.0.0.1:7/app"),
            ("postgres://u:p?#@w@db/app?x=a@b", "postgres://u:p?#@w@127.0.0.1:7/app?x=a@b"),
            ("postgresql:///app?host=/run/pg&port=1", "postgresql://127.0.0.1:7/app"),
            ("postgresql+asyncpg://db/app?ssl=require", "postgresql+asyncpg://127.0.0.1:7/app"),
            (
                "jdbc:postgresql://db/app?sslmode=verify-full&sslrootcert=system&options=-c%20a",
                "jdbc:postgresql://127.0.0.1:7/app?sslmode=disable&options=-c%20a",
            ),
        ] {
            assert_eq!(through(before), after);
        }
    }

    #[test]
    fn other_databases_are_not_taken_for_postgresql() {
        for url in ["sqlite:///db.sqlite3", "mysql://db/pg", "host=db dbname=app"] {
            assert!(DatabaseUrl::parse(url).is_none());
        }
    }

    #[test]
    fn names_are_encoded() {
        let url = DatabaseUrl::new(Some("a@b"), Some("my app"));
        let url = url.through("127.0.0.1:7".parse().unwrap());
        assert_eq!(url, "postgresql://a%40b@127.0.0.1:7/my%20app");
    }
}
