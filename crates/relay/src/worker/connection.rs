//! A link with its sockets, and what is done to those whichever driver moves their bytes.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use pgtally_observe::Side;
use pgtally_stats::units::SECOND;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::sockopt::socket_error;
use rustix::net::{Shutdown, shutdown};

use super::command::Established;
use super::leg::Deferred;
use super::link::Link;
use super::state::WorkerState;
use super::tcp::{self, Delivery};
use crate::cancel::Registration;
use crate::route::Permit;

/// A client that has closed its Unix socket is given up once the server has taken none of its bytes
/// for this long. Until then they may be the end of a `COPY`.
const STALL: u64 = SECOND;

pub(super) struct Connection<State> {
    /// The client's, then the server's.
    pub sockets: [Arc<OwnedFd>; 2],
    pub link: Link,
    /// The driver's own.
    pub state: State,
    pub permit: Permit,
    _cancel_key: Option<Registration>,
}

impl<State: Default> Connection<State> {
    pub(super) fn new(established: Established, worker: &mut WorkerState) -> Self {
        let Established { sockets: [client, server], unread, identity, permit, cancel_key } =
            established;
        Connection {
            link: Link::new([client.tls, server.tls], unread, identity, worker),
            sockets: [client.socket, server.socket].map(Arc::new),
            state: State::default(),
            permit,
            _cancel_key: cancel_key,
        }
    }

    pub(super) fn pass_half_close(&mut self) {
        if self.link.take_half_close() {
            // If the server has gone, reading from it says so.
            let _ = shutdown(&self.sockets[Side::Server as usize], Shutdown::Write);
        }
    }

    pub(super) fn watch(&self, peer_timeout: Duration) {
        self.sockets.iter().for_each(|socket| tcp::watch(socket, peer_timeout));
    }

    /// Looks for a failure that no read would report, and says whether it has found one.
    ///
    /// A server that is not being read needs no such look: its last answers are still due to the
    /// client, and a write to it fails by itself.
    pub(super) fn check_peers(
        &mut self,
        now: u64,
        timeout: Duration,
        worker: &mut WorkerState,
    ) -> bool {
        let Connection { sockets, link, .. } = self;
        let (is_held_back, client) = (!link.wants_read(Side::Client), link.leg(Side::Client));
        let is_stalled = !client.ended && now.saturating_sub(client.heard_at) >= STALL;
        let socket = &sockets[Side::Client as usize];
        let client_was_reset = is_held_back
            && (matches!(socket_error(socket), Ok(Err(_))) || is_stalled && has_hung_up(socket));
        let has_vanished = |&side: &Side| {
            let leg = link.leg(side);
            if leg.broken
                || !leg.awaits_ack
                || Duration::from_nanos(now.saturating_sub(leg.heard_at)) < timeout
            {
                return false;
            }
            let delivery = tcp::delivery(&sockets[side as usize], timeout);
            leg.awaits_ack = delivery != Delivery::Complete || leg.has_unsent();
            delivery == Delivery::PeerIsGone
        };
        let failed = match client_was_reset {
            true => Some(Side::Client),
            false => Side::BOTH.into_iter().find(has_vanished),
        };
        failed.inspect(|&side| link.read_failed(side, worker, &mut Deferred)).is_some()
    }

    /// A client's failure reaches the server as a reset, as it would without a proxy. A close in
    /// good order would wait behind the bytes that a server leaves unread during a lock wait.
    pub(super) fn prepare_to_close(&mut self) {
        for side in Side::BOTH {
            let socket = &self.sockets[side as usize];
            if self.link.leg(side).broken || self.link.leg(Side::Client).broken {
                tcp::reset_on_close(socket);
            } else {
                tcp::unwatch(socket);
            }
        }
    }
}

/// A Unix socket has no reset, so this is the only sign of a peer that has gone.
fn has_hung_up(socket: &OwnedFd) -> bool {
    let mut polled = [PollFd::new(socket, PollFlags::empty())];
    poll(&mut polled, Some(&Timespec::default())).is_ok()
        && polled[0].revents().contains(PollFlags::HUP)
}
