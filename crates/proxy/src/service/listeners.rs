//! The listeners of HTTP and of the console.

use std::net::{SocketAddr, TcpListener};

use pgtally_relay::listener::{Arrival, Bound, Evicted, Listener};
use tokio::net::TcpStream;
use tracing::info;

use super::error::Fault;
use crate::settings::ListenAddress;

/// Past it the oldest connection ends, so that stalled peers cannot lock out a health probe.
const MAX_CONNECTIONS: usize = 128;

#[derive(Default)]
pub(super) struct Listeners {
    pub http: Option<Listener>,
    pub console: Option<Listener>,
    /// Sockets from systemd stay bound whatever a reload does, so they are kept for the next one.
    pub inherited: Vec<TcpListener>,
}

impl Listeners {
    /// Prefers an inherited socket that has this address.
    pub fn bind(
        &self,
        section: &'static str,
        address: Option<SocketAddr>,
    ) -> Result<Option<Bound>, Fault> {
        let Some(address) = address else { return Ok(None) };
        let is_there = |socket: &&TcpListener| socket.local_addr().is_ok_and(|at| at == address);
        let bound = match self.inherited.iter().find(is_there) {
            Some(socket) => socket.try_clone().and_then(|socket| Bound::inherit(socket.into())),
            None => Bound::bind(&ListenAddress::Tcp(address)),
        };
        bound.map(Some).map_err(|cause| Fault::Listen { section, address, cause })
    }
}

/// The connections outlive the listener, so that a reload that moves it still gets its answer.
pub(super) fn serve<F: Future<Output = ()> + Send + 'static>(
    kind: &str,
    bound: Bound,
    handle: impl Fn(TcpStream, SocketAddr) -> F + Send + 'static,
) -> Listener {
    info!(kind, name = kind, address = %bound.address, "listening");
    let serve_one = move |arrival, evicted: Evicted| {
        let Arrival::Tcp(stream, peer) = arrival else { unreachable!("the address is TCP") };
        let connection = handle(stream, peer);
        async {
            tokio::select! {
                () = connection => {}
                Ok(()) = evicted => {}
            }
        }
    };
    bound.serve(|| MAX_CONNECTIONS, serve_one)
}
