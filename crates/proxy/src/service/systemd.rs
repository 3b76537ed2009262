//! Notification and socket activation. Outside systemd, both do nothing.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;

use listenfd::ListenFd;
use sd_notify::NotifyState;
use tracing::warn;

use super::error::Fault;

pub(super) fn notify_ready() {
    report(sd_notify::notify(&[NotifyState::Ready]));
}

pub(super) fn notify_reloading() {
    let now = NotifyState::monotonic_usec_now();
    report(now.and_then(|now| sd_notify::notify(&[NotifyState::Reloading, now])));
}

pub(super) fn notify_stopping() {
    report(sd_notify::notify(&[NotifyState::Stopping]));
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

fn report(sent: io::Result<()>) {
    if let Err(error) = sent {
        warn!(%error, "cannot notify systemd");
    }
}
