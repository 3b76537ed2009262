//! Notification and socket activation. Outside systemd, both do nothing.

use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixDatagram};
use std::{env, io};

use listenfd::ListenFd;
use rustix::time::{ClockId, clock_gettime};
use tracing::warn;

use super::error::Fault;

pub(super) fn is_watching() -> bool {
    env::var_os("NOTIFY_SOCKET").is_some()
}

pub(super) fn notify_ready() {
    notify("READY=1\n");
}

pub(super) fn notify_reloading() {
    let now = clock_gettime(ClockId::Monotonic);
    notify(&format!(
        "RELOADING=1\nMONOTONIC_USEC={}\n",
        now.tv_sec * 1_000_000 + now.tv_nsec / 1000
    ));
}

pub(super) fn notify_stopping() {
    notify("STOPPING=1\n");
}

/// The service goes on as `pid`, so the exit of this process does not end it.
pub(super) fn notify_main_process(pid: u32) {
    notify(&format!("MAINPID={pid}\n"));
}

/// The listening sockets of `LISTEN_FDS`.
pub(super) fn inherited_sockets() -> Result<Vec<OwnedFd>, Fault> {
    let mut passed = ListenFd::from_env();
    (0..passed.len())
        .filter_map(|index| {
            let tcp = passed.take_tcp_listener(index).map(|socket| socket.map(OwnedFd::from));
            tcp.or_else(|_| Ok(passed.take_unix_listener(index)?.map(OwnedFd::from))).transpose()
        })
        .collect::<io::Result<_>>()
        .map_err(|cause| Fault::System { action: "use the sockets of LISTEN_FDS", cause })
}

/// Takes out of `sockets` those that are bound to one of `addresses`.
pub(super) fn take_bound_to(
    sockets: &mut Vec<OwnedFd>,
    addresses: &[Option<SocketAddr>],
) -> Vec<TcpListener> {
    let wanted = |socket: &mut OwnedFd| {
        let local =
            socket2::SockRef::from(&*socket).local_addr().ok().and_then(|at| at.as_socket());
        local.is_some() && addresses.contains(&local)
    };
    sockets.extract_if(.., wanted).map(TcpListener::from).collect()
}

fn notify(message: &str) {
    let Some(socket) = env::var_os("NOTIFY_SOCKET") else { return };
    let address = match socket.as_encoded_bytes() {
        [b'@', name @ ..] => net::SocketAddr::from_abstract_name(name),
        _ => net::SocketAddr::from_pathname(&socket),
    };
    if let Err(error) =
        address.and_then(|to| UnixDatagram::unbound()?.send_to_addr(message.as_bytes(), &to))
    {
        warn!(%error, "cannot notify systemd");
    }
}
