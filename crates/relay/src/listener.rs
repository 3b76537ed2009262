//! Listening sockets and the one loop that accepts on them, for proxies, HTTP and the console.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use socket2::{Domain, SockAddr, Socket, Type};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use crate::address::ListenAddress;
use crate::log_limit::LogLimit;

/// The kernel lowers it to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);
/// How long a pending connection is safe from eviction. In a burst of logins that leaves each the
/// time for its answer, while the others wait in the kernel's queue.
const GRACE: Duration = Duration::from_millis(250);
const GRACE_POLL: Duration = Duration::from_millis(2);
/// How long a drain leaves new clients in the queue of an inherited socket, for the next process.
/// After that, a cancel request in the queue matters more.
const HAND_OVER: Duration = Duration::from_secs(5);

/// A listening socket that accepts nothing yet.
pub struct Bound {
    /// With port 0 resolved.
    pub address: ListenAddress,
    acceptor: Acceptor,
    file: Option<SocketFile>,
    inherited: bool,
    /// Set if the old process of an upgrade may still want it back.
    handed_for: Option<String>,
}

/// A listening socket that is served until this is closed or dropped.
pub struct Listener {
    pub address: ListenAddress,
    task: JoinHandle<()>,
    acceptor: Weak<Acceptor>,
    mode: watch::Sender<Mode>,
    /// It belongs to systemd, and so outlives this process.
    inherited: bool,
    file: Option<SocketFile>,
}

/// What the new process of an upgrade is told about a socket.
#[derive(Serialize, Deserialize)]
pub struct Origin {
    /// What it was bound for, which finds it again if its configured port is 0.
    name: String,
    inherited: bool,
}

#[derive(Clone, Copy)]
enum Mode {
    Accept,
    Pause,
    /// A pause of [`HAND_OVER`].
    PauseBriefly,
    Retire,
}

pub enum Arrival {
    Tcp(TcpStream, SocketAddr),
    Unix(UnixStream),
}

/// A connection counts as pending for as long as it holds this. It receives `()` when it must
/// end to make room, and an error when the listener has closed.
pub type Evicted = oneshot::Receiver<()>;

enum Acceptor {
    Tcp(TcpListener),
    Unix(UnixListener),
}

/// Removes a Unix socket's file on drop.
struct SocketFile(PathBuf);

impl Bound {
    pub fn bind(address: &ListenAddress) -> io::Result<Bound> {
        match address {
            ListenAddress::Tcp(address) => listen(&(*address).into()).and_then(Bound::new),
            ListenAddress::Unix(path) => bind_unix(path),
        }
    }

    pub fn inherit(socket: OwnedFd) -> io::Result<Bound> {
        Ok(Bound { inherited: true, ..Bound::new(socket.into())? })
    }

    /// It accepts nothing until [`Listener::resume`].
    pub fn take_over(socket: OwnedFd, Origin { name, inherited }: Origin) -> io::Result<Bound> {
        Ok(Bound { inherited, handed_for: Some(name), ..Bound::new(socket.into())? })
    }

    /// Whether it can be used in place of binding `address` for `name`.
    pub fn suits(&self, name: &str, address: &ListenAddress) -> bool {
        match (&self.address, address) {
            (ListenAddress::Tcp(own), ListenAddress::Tcp(wanted)) if wanted.port() == 0 => {
                own.ip() == wanted.ip() && self.handed_for.as_deref() == Some(name)
            }
            // systemd binds a bare port on [::], for both families.
            (ListenAddress::Tcp(own), ListenAddress::Tcp(wanted))
                if self.inherited && own.ip().is_unspecified() =>
            {
                wanted.ip().is_unspecified() && own.port() == wanted.port()
            }
            (own, wanted) => own == wanted,
        }
    }

    /// Each connection becomes a task. Past `max_pending` of them the oldest is evicted after a
    /// moment, so that silent peers cannot lock out those who speak.
    pub fn serve<F: Future<Output = ()> + Send + 'static>(
        self,
        max_pending: impl Fn() -> usize + Send + 'static,
        handle: impl Fn(Arrival, Evicted) -> F + Send + 'static,
    ) -> Listener {
        let Bound { address, acceptor, file, inherited, handed_for } = self;
        let mode = watch::Sender::new(handed_for.map_or(Mode::Accept, |_| Mode::Pause));
        let (mut modes, name, acceptor) =
            (mode.subscribe(), address.to_string(), Arc::new(acceptor));
        let shared = Arc::downgrade(&acceptor);
        modes.mark_changed();
        let task = tokio::spawn(async move {
            let (mut pending, log_limit) = (Pending::default(), LogLimit::new());
            loop {
                let most = max_pending();
                if !pending.can_make_room(most) {
                    if let Some(suppressed) = log_limit.allow("pending") {
                        tracing::warn!(
                            address = name,
                            limit = most,
                            suppressed,
                            "too many pending connections; backing off"
                        );
                    }
                    while !pending.can_make_room(max_pending()) {
                        tokio::time::sleep(GRACE_POLL).await;
                    }
                }
                let accepted = tokio::select! {
                    biased;
                    Ok(()) = modes.changed() => {
                        if wait_out_pause(&mut modes).await { continue } else { break }
                    }
                    accepted = acceptor.accept() => accepted,
                };
                match accepted {
                    Ok(arrival) => {
                        tokio::spawn(handle(arrival, pending.add(most)));
                        // Lets an evicted connection close its socket before the next is opened.
                        tokio::task::yield_now().await;
                    }
                    Err(cause) => {
                        if let Some(suppressed) = log_limit.allow("accept") {
                            tracing::warn!(address = name, %cause, suppressed, "cannot accept a connection; backing off");
                        }
                        pending.evict_oldest();
                        tokio::time::sleep(ACCEPT_BACKOFF).await;
                    }
                }
            }
            drop(acceptor);
            for (mut connection, _) in pending.0 {
                connection.closed().await;
            }
        });
        Listener { address, task, acceptor: shared, mode, inherited, file }
    }

    /// `socket` is listening.
    pub fn new(socket: Socket) -> io::Result<Bound> {
        socket.set_nonblocking(true)?;
        let local = socket.local_addr()?;
        let (address, acceptor) = if let Some(address) = local.as_socket() {
            (ListenAddress::Tcp(address), Acceptor::Tcp(TcpListener::from_std(socket.into())?))
        } else {
            let path = local.as_pathname().unwrap_or(Path::new("(abstract)"));
            (
                ListenAddress::Unix(path.into()),
                Acceptor::Unix(UnixListener::from_std(socket.into())?),
            )
        };
        Ok(Bound { address, acceptor, file: None, inherited: false, handed_for: None })
    }
}

impl Listener {
    /// Returns once the address is free.
    pub async fn close(mut self) {
        self.task.abort();
        let _cancelled = (&mut self.task).await;
    }

    /// Leaves new clients in an inherited socket's queue for a while, for the next process.
    pub(super) fn hand_over(&self) {
        if self.inherited {
            self.mode.send_replace(Mode::PauseBriefly);
        }
    }

    /// A copy of the socket, for a new process.
    pub fn socket(&self, name: &str) -> io::Result<(Origin, OwnedFd)> {
        let socket = match &*self.acceptor.upgrade().ok_or(io::ErrorKind::NotConnected)? {
            Acceptor::Tcp(listener) => listener.as_fd().try_clone_to_owned(),
            Acceptor::Unix(listener) => listener.as_fd().try_clone_to_owned(),
        };
        Ok((Origin { name: name.to_owned(), inherited: self.inherited }, socket?))
    }

    /// New clients wait in the kernel's queue.
    pub fn pause(&self) {
        self.mode.send_replace(Mode::Pause);
    }

    /// Accepts again, or for the first time after an upgrade, which also makes its file this process's.
    pub fn resume(&mut self) {
        if let (ListenAddress::Unix(path), false) = (&self.address, self.inherited) {
            self.file.get_or_insert_with(|| SocketFile(path.clone()));
        }
        self.mode.send_replace(Mode::Accept);
    }

    /// Leaves the socket and its file to a new process at once. The result waits for the
    /// connections that are pending.
    pub fn retire(mut self) -> impl Future<Output = ()> {
        std::mem::forget(self.file.take());
        self.mode.send_replace(Mode::Retire);
        async move { drop((&mut self.task).await) }
    }
}

/// Waits while the listener is paused, and says whether it goes on accepting.
async fn wait_out_pause(modes: &mut watch::Receiver<Mode>) -> bool {
    let mode = modes.wait_for(|mode| !matches!(mode, Mode::Pause)).await.map(|mode| *mode);
    if let Ok(Mode::PauseBriefly) = mode {
        tokio::time::sleep(HAND_OVER).await;
    }
    matches!(mode, Ok(Mode::Accept | Mode::PauseBriefly))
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

/// The pending connections and when each came, oldest first.
#[derive(Default)]
struct Pending(VecDeque<(oneshot::Sender<()>, Instant)>);

impl Pending {
    fn can_make_room(&mut self, most: usize) -> bool {
        !self.is_full(most) || self.0.front().is_none_or(|(_, came)| came.elapsed() >= GRACE)
    }

    fn add(&mut self, most: usize) -> Evicted {
        if self.is_full(most) {
            self.evict_oldest();
        }
        let (evict, evicted) = oneshot::channel();
        self.0.push_back((evict, Instant::now()));
        evicted
    }

    fn is_full(&mut self, most: usize) -> bool {
        while self.0.front().is_some_and(|(connection, _)| connection.is_closed()) {
            self.0.pop_front();
        }
        if self.0.len() >= most {
            self.0.retain(|(connection, _)| !connection.is_closed());
        }
        self.0.len() >= most
    }

    fn evict_oldest(&mut self) {
        while self.0.pop_front().is_some_and(|(connection, _)| connection.send(()).is_err()) {}
    }
}
