//! Who is at the two ends of a connection.

use std::net::SocketAddr;
use std::sync::Arc;

/// As an index, the client is 0 and the server 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Client,
    Server,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Identity {
    pub upstream: Arc<str>,
    pub database: Box<str>,
    pub user: Box<str>,
    pub application: Box<str>,
    /// Whether the start-up packet asked for a replication connection.
    pub replication: bool,
    pub pid: Option<i32>,
    /// `None` on a Unix socket.
    pub client: Option<SocketAddr>,
    /// The port that the server sees as its client's.
    pub upstream_local_port: Option<u16>,
}

impl Side {
    pub const BOTH: [Side; 2] = [Side::Client, Side::Server];

    pub fn other(self) -> Side {
        Side::BOTH[1 - self as usize]
    }
}

impl Identity {
    pub fn new(upstream: Arc<str>, database: &str, user: &str) -> Identity {
        Identity { upstream, database: database.into(), user: user.into(), ..Identity::default() }
    }
}

/// A client's address as PostgreSQL's log writes it.
pub fn describe_client(address: Option<SocketAddr>) -> String {
    address.map_or_else(|| "[local]".to_owned(), |address| address.to_string())
}
