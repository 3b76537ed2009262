use std::net::SocketAddr;

use pgtally_observe::Side;

/// Takes what a reassembler finds.
pub trait Streams {
    type Connection;

    /// Comes before a connection's first bytes or gap. `from_start` is whether its SYN was seen.
    fn open(&mut self, endpoints: Endpoints, from_start: bool, now: u64) -> Self::Connection;

    /// The new bytes of one segment, after all that their sender had received.
    fn bytes(&mut self, connection: &mut Self::Connection, from: Side, bytes: &[u8], now: u64);

    /// Bytes of one side were lost here.
    fn gap(&mut self, connection: &mut Self::Connection, from: Side, now: u64);

    fn close(&mut self, connection: Self::Connection, ending: Ending, now: u64);

    /// Whether it may be resting in a pool, and so be silent for days.
    fn is_idle(&self, connection: &Self::Connection) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endpoints {
    pub client: SocketAddr,
    pub server: SocketAddr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// By the server's FIN, or by a reset.
    Closed,
    /// Nothing is known of how it went on: it expired, or the capture is over.
    Unseen,
}
