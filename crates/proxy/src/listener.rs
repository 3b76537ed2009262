//! The accepting side of HTTP and of the console.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

/// A socket that listens, but is not served yet.
pub(crate) struct Bound {
    socket: TcpListener,
    address: SocketAddr,
}

/// Accepts until it is closed or dropped. Its connections outlive it.
pub(crate) struct Listener {
    task: JoinHandle<()>,
}

const MAX_CONNECTIONS: usize = 128;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

impl Bound {
    /// Prefers a socket from `inherited` that has this address.
    pub fn new(address: SocketAddr, inherited: &[std::net::TcpListener]) -> io::Result<Bound> {
        let socket = match inherited.iter().find(|s| s.local_addr().is_ok_and(|at| at == address)) {
            Some(socket) => socket.try_clone()?,
            None => std::net::TcpListener::bind(address)?,
        };
        socket.set_nonblocking(true)?;
        Ok(Bound { address: socket.local_addr()?, socket: TcpListener::from_std(socket)? })
    }

    /// With port 0 resolved.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn serve<F>(self, handle: impl Fn(TcpStream, SocketAddr) -> F + Send + 'static) -> Listener
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let task = tokio::spawn(async move {
            let mut connections = VecDeque::<JoinHandle<()>>::new();
            loop {
                let Ok((stream, peer)) = self.socket.accept().await else {
                    // Most likely out of descriptors, which the relay reports.
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                    continue;
                };
                connections.retain(|connection| !connection.is_finished());
                // The oldest makes room, so that stalled peers cannot lock out a health probe.
                if connections.len() == MAX_CONNECTIONS
                    && let Some(oldest) = connections.pop_front()
                {
                    oldest.abort();
                }
                connections.push_back(tokio::spawn(handle(stream, peer)));
            }
        });
        Listener { task }
    }
}

impl Listener {
    /// Returns once the address is free.
    pub async fn close(mut self) {
        self.task.abort();
        let _cancelled = (&mut self.task).await;
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}
