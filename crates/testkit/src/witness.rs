//! A tap between a proxy and its server, whose entries must equal the proxy's.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::net::{Ipv4Addr, SocketAddr};

use serde_json::Value;

use crate::{PATIENCE, Postgres, PostgresBuilder, Proxy, network, poll};

/// Outside a network namespace of the test's own, it captures nothing and agrees with everything.
pub struct Witness {
    tap: Option<Proxy>,
    upstream: SocketAddr,
}

impl Witness {
    /// A server that tests can share, each reaching it at an address of its own.
    pub fn server() -> PostgresBuilder {
        match network::is_isolated() {
            true => Postgres::builder().setting("listen_addresses", "0.0.0.0"),
            false => Postgres::builder(),
        }
    }

    /// `stats` are the lines of the proxy's `[stats]`.
    pub fn start(binary: impl AsRef<OsStr>, postgres: &Postgres, stats: &str) -> Witness {
        let port = postgres.port();
        if !network::is_isolated() {
            return Witness { tap: None, upstream: (Ipv4Addr::LOCALHOST, port).into() };
        }
        let host = network::unused_host();
        let tap = format!("[[tap]]\ninterface = 'lo'\nhost = '{host}'\nport = {port}");
        let config = format!("{tap}\n[http]\nlisten = '127.0.0.1:0'\n[stats]\n{stats}");
        Witness {
            tap: Some(Proxy::start(binary, format!("workers = 1\n{config}"))),
            upstream: (host, port).into(),
        }
    }

    /// Where the proxy must connect.
    pub fn upstream(&self) -> SocketAddr {
        self.upstream
    }

    /// Resets both, once they agree.
    #[track_caller]
    pub fn reset_with(&self, proxy: &Proxy) {
        self.assert_agrees_with(proxy);
        self.tap.iter().chain([proxy]).for_each(Proxy::reset);
    }

    #[track_caller]
    pub fn assert_agrees_with(&self, proxy: &Proxy) {
        let Some(tap) = &self.tap else { return };
        if poll(PATIENCE, || (entries(tap) == entries(proxy)).then_some(())).is_none() {
            let [mut tapped, mut relayed] = [tap, proxy].map(entries);
            tapped.retain(|key, counts| {
                relayed.get(key) != Some(counts) || relayed.remove(key).is_none()
            });
            panic!("the tap counted {tapped:#?}\nwhere the proxy counted {relayed:#?}");
        }
        assert_eq!(tap.metric("pgtally_tap_gaps_total", &[]), Some(0.0));
    }
}

fn entries(source: &Proxy) -> BTreeMap<String, String> {
    let fields =
        |entry: &Value, names: [&str; 4]| names.map(|name| entry[name].to_string()).join(" ");
    let pair = |entry: &Value| {
        let key = fields(entry, ["database", "user", "fingerprint", "query"]);
        // A tap also sees the rows that were on their way when a client vanished.
        let rows = if entry["errors_by_sqlstate"]["08006"].is_null() { "rows" } else { "calls" };
        (key, fields(entry, ["calls", rows, "errors", "errors_by_sqlstate"]))
    };
    source.statements().iter().map(pair).collect()
}
