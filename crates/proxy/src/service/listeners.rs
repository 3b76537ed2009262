//! The listeners of HTTP and of the console.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;

use pgtally_relay::listener::{Arrival, Bound, Evicted, Listener, Origin};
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
    /// Prefers a socket that the old process has `handed` over.
    pub fn take_or_bind(
        &self,
        section: &'static str,
        address: Option<SocketAddr>,
        handed: &mut Vec<Bound>,
    ) -> Result<Option<Bound>, Fault> {
        let suits = |bound: &mut Bound| {
            address.is_some_and(|at| bound.suits(section, &ListenAddress::Tcp(at)))
        };
        let taken = handed.extract_if(.., suits).next();
        taken.map_or_else(|| self.bind(section, address), |bound| Ok(Some(bound)))
    }

    /// Copies of the sockets, for a new process.
    pub fn sockets(&self) -> impl Iterator<Item = io::Result<(Origin, OwnedFd)>> {
        let named = [("http", &self.http), ("console", &self.console)].into_iter();
        named.filter_map(|(name, listener)| Some(listener.as_ref()?.socket(name)))
    }

    pub fn pause(&self) {
        self.http.iter().chain(&self.console).for_each(Listener::pause);
    }

    pub fn resume(&mut self) {
        self.http.iter_mut().chain(&mut self.console).for_each(Listener::resume);
    }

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
