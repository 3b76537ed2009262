//! Finds TCP peers that have vanished.
//!
//! Keepalive finds one that is idle, but is off while anything is unacknowledged or unsent.
//! `TCP_USER_TIMEOUT` covers that case, but also ends a live peer whose window stays closed, such
//! as a server that waits for a lock. So a worker reads the kernel's counters instead.
//!
//! On a Unix socket all of these calls fail, and there is nothing to find.

use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};

/// From `linux/tcp.h`, since Linux 6.15.
const TCP_RTO_MAX_MS: libc::c_int = 44;
/// The range of that option. The kernel's default is its end.
const PROBE_INTERVALS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(120)];
/// A closed window is probed at growing intervals, so only unanswered probes tell of its peer.
const MISSED_PROBES: u8 = 3;
const MISSED_RETRANSMISSIONS: u8 = 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Delivery {
    /// The peer has acknowledged everything.
    Complete,
    Pending,
    PeerIsGone,
}

/// Has the kernel probe the peer often enough for `timeout`.
pub(super) fn watch(socket: &OwnedFd, timeout: Duration) {
    let seconds = timeout.as_secs_f64().ceil() as u64;
    let (idle, interval) = ((seconds / 2).max(1), (seconds / 12).max(1));
    let keepalive = TcpKeepalive::new()
        .with_time(Duration::from_secs(idle))
        .with_interval(Duration::from_secs(interval))
        .with_retries(seconds.saturating_sub(idle).div_ceil(interval).max(1) as u32);
    let _unix = SockRef::from(socket).set_tcp_keepalive(&keepalive);
    limit_probe_interval(socket, timeout / MISSED_PROBES.into());
}

/// Before a close in good order. The kernel gives up on a closed socket's slow reader once the
/// probes have reached their longest interval.
pub(super) fn unwatch(socket: &OwnedFd) {
    limit_probe_interval(socket, Duration::MAX);
}

/// Makes the close a reset, which does not wait behind bytes that the peer is not reading.
pub(super) fn reset_on_close(socket: &OwnedFd) {
    let _closed_anyway = SockRef::from(socket).set_linger(Some(Duration::ZERO));
}

pub(super) fn delivery(socket: &OwnedFd, timeout: Duration) -> Delivery {
    // SAFETY: the struct has only integers.
    let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
    let (to, mut length) = ((&raw mut info).cast(), size_of_val(&info) as libc::socklen_t);
    // SAFETY: the kernel writes at most `length` bytes. If it fails, all stays zero.
    unsafe { libc::getsockopt(socket.as_raw_fd(), libc::SOL_TCP, libc::TCP_INFO, to, &mut length) };

    // Both are ages, so the smaller one is the later event.
    let sent_since_ack = info.tcpi_last_data_sent < info.tcpi_last_ack_recv;
    let unanswered = info.tcpi_probes >= MISSED_PROBES
        || (info.tcpi_retransmits >= MISSED_RETRANSMISSIONS && sent_since_ack);
    if info.tcpi_unacked == 0 && info.tcpi_notsent_bytes == 0 {
        Delivery::Complete
    } else if unanswered && Duration::from_millis(info.tcpi_last_ack_recv.into()) >= timeout {
        Delivery::PeerIsGone
    } else {
        Delivery::Pending
    }
}

/// An older kernel refuses, and keeps its default.
fn limit_probe_interval(socket: &OwnedFd, longest: Duration) {
    let millis = longest.clamp(PROBE_INTERVALS[0], PROBE_INTERVALS[1]).as_millis() as libc::c_int;
    let (from, length) = ((&raw const millis).cast(), size_of_val(&millis) as libc::socklen_t);
    // SAFETY: the kernel reads `length` bytes.
    unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_TCP, TCP_RTO_MAX_MS, from, length) };
}
