use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use socket2::{Domain, SockAddr, Socket, Type};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use super::login::{self, Arrival};
use super::route::Route;
use super::{RelayError, Shared};
use crate::config::{ListenAddress, ProxyConfig};

/// The kernel lowers it to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);
/// How many more than `max_connections` may be without a permit.
const SPARE_PENDING: usize = 1024;
/// How long a drain leaves new clients in the queue of an inherited socket, for the next process.
/// After that, a cancel request in the queue matters more.
const HAND_OVER: Duration = Duration::from_secs(5);

/// A listening socket that accepts nothing yet.
pub(super) struct Bound {
    pub address: ListenAddress,
    acceptor: Acceptor,
    file: Option<SocketFile>,
    inherited: bool,
}

/// A listening socket that is served until this is dropped.
pub(super) struct Listener {
    address: ListenAddress,
    route: watch::Sender<Arc<Route>>,
    task: JoinHandle<()>,
    _file: Option<SocketFile>,
}

enum Acceptor {
    Tcp(TcpListener),
    Unix(UnixListener),
}

/// Removes a Unix socket's file on drop.
struct SocketFile(PathBuf);

impl Bound {
    pub(super) fn bind(address: &ListenAddress) -> Result<Bound, RelayError> {
        let bound = match address {
            ListenAddress::Tcp(address) => listen(&(*address).into()).and_then(Bound::new),
            ListenAddress::Unix(path) => bind_unix(path),
        };
        bound.map_err(|cause| RelayError::Listen { address: address.clone(), cause })
    }

    pub(super) fn inherit(socket: OwnedFd) -> Option<Bound> {
        let bound = Bound::new(socket.into());
        let bound =
            bound.inspect_err(|cause| tracing::warn!(%cause, "cannot use an inherited socket"));
        bound.ok().map(|bound| Bound { inherited: true, ..bound })
    }

    pub(super) fn is_at(&self, address: &ListenAddress) -> bool {
        match (&self.address, address) {
            // systemd binds a bare port on [::], for both families.
            (ListenAddress::Tcp(own), ListenAddress::Tcp(wanted)) if own.ip().is_unspecified() => {
                wanted.ip().is_unspecified() && own.port() == wanted.port()
            }
            (own, wanted) => own == wanted,
        }
    }

    pub(super) fn serve(self, route: Arc<Route>, shared: Arc<Shared>) -> Listener {
        let (route, routes) = watch::channel(route);
        let task = tokio::spawn(accept(self.acceptor, self.inherited, routes, shared));
        Listener { address: self.address, route, task, _file: self.file }
    }

    fn new(socket: Socket) -> io::Result<Bound> {
        socket.set_nonblocking(true)?;
        let local = socket.local_addr()?;
        let (address, acceptor) = if let Some(address) = local.as_socket() {
            (ListenAddress::Tcp(address), Acceptor::Tcp(TcpListener::from_std(socket.into())?))
        } else {
            let path = local.as_pathname().ok_or(io::ErrorKind::AddrNotAvailable)?;
            (
                ListenAddress::Unix(path.into()),
                Acceptor::Unix(UnixListener::from_std(socket.into())?),
            )
        };
        Ok(Bound { address, acceptor, file: None, inherited: false })
    }
}

impl Listener {
    pub(super) fn address(&self) -> &ListenAddress {
        &self.address
    }

    pub(super) fn route(&self) -> Arc<Route> {
        Arc::clone(&self.route.borrow())
    }

    pub(super) fn set_route(&self, route: Arc<Route>) {
        self.route.send_replace(route);
    }

    /// Whether `proxy` can go on with this socket.
    pub(super) fn suits(&self, proxy: &ProxyConfig) -> bool {
        let own = &self.route().config;
        let any_port = matches!(proxy.listen, ListenAddress::Tcp(address) if address.port() == 0);
        self.address == proxy.listen
            || (own.listen == proxy.listen && (!any_port || own.name == proxy.name))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        // If it stays, the next start removes it.
        let _ = fs::remove_file(&self.0);
    }
}

impl Acceptor {
    /// It can be cancelled.
    async fn accept(&self) -> io::Result<Arrival> {
        match self {
            Acceptor::Tcp(listener) => {
                listener.accept().await.map(|(stream, address)| Arrival::Tcp(stream, address))
            }
            Acceptor::Unix(listener) => {
                listener.accept().await.map(|(stream, _)| Arrival::Unix(stream))
            }
        }
    }
}

fn listen(address: &SockAddr) -> io::Result<Socket> {
    let socket = Socket::new(address.domain(), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}

fn bind_unix(path: &Path) -> io::Result<Bound> {
    let address = SockAddr::unix(path)?;
    if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket()) {
        let probe = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?.connect(&address);
        if probe.is_err_and(|cause| cause.kind() == io::ErrorKind::ConnectionRefused) {
            fs::remove_file(path)?;
        }
    }
    let socket = listen(&address)?;
    let file = Some(SocketFile(path.into()));
    // As with the server's own socket, the folder's permissions decide who may connect.
    fs::set_permissions(path, fs::Permissions::from_mode(0o777))?;
    Ok(Bound { file, ..Bound::new(socket)? })
}

async fn accept(
    acceptor: Acceptor,
    mut hands_over: bool,
    routes: watch::Receiver<Arc<Route>>,
    shared: Arc<Shared>,
) {
    let mut draining = shared.draining.subscribe();
    let mut pending = Pending::default();
    loop {
        let accepted = tokio::select! {
            biased;
            _ = draining.changed(), if hands_over => {
                hands_over = false;
                tokio::time::sleep(HAND_OVER).await;
                continue;
            }
            accepted = acceptor.accept() => accepted,
        };
        let route = Arc::clone(&routes.borrow());
        match accepted {
            Ok(arrival) => {
                let evicted = pending.add(route.config.max_connections + SPARE_PENDING);
                tokio::spawn(login::serve(arrival, route, Arc::clone(&shared), evicted));
            }
            Err(cause) => {
                if let Some(suppressed) = shared.throttle.allow("accept") {
                    let upstream = &route.config.name;
                    tracing::warn!(upstream, %cause, suppressed, "cannot accept a connection; backing off");
                }
                pending.drop_oldest();
                tokio::time::sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}

/// The connections that hold no permit: silent so far, cancelling, or being refused. When they are
/// too many the oldest goes, so that silent clients cannot lock out those who speak.
#[derive(Default)]
struct Pending(VecDeque<oneshot::Sender<()>>);

impl Pending {
    fn add(&mut self, most: usize) -> oneshot::Receiver<()> {
        while self.0.front().is_some_and(oneshot::Sender::is_closed) {
            self.0.pop_front();
        }
        if self.0.len() >= most {
            self.0.retain(|greeting| !greeting.is_closed());
        }
        if self.0.len() >= most {
            self.0.pop_front();
        }
        let (greeting, evicted) = oneshot::channel();
        self.0.push_back(greeting);
        evicted
    }

    fn drop_oldest(&mut self) {
        while self.0.pop_front().is_some_and(|greeting| greeting.is_closed()) {}
    }
}
