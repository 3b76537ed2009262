//! One connection's state. It knows no socket: a driver feeds it and asks what it wants.

pub(super) mod observed;
#[cfg(test)]
mod tests;

use bytes::BytesMut;
use pgtally_observe::{Connection, Identity, Side};
use pgtally_wire::frontend::{FLUSH_MESSAGE, TERMINATE_MESSAGE};

use self::observed::Observed;
use super::leg::{Deferred, Leg, Output};
use super::state::WorkerState;
use crate::refusal::admin_shutdown;
use crate::transport::{LINGER, LINGER_BYTES};

const QUIET_NANOS: u64 = 100_000_000;
/// An added Flush splits the answers into small writes, and a Unix socket is full after a few
/// hundred of those. A client that reads only when it has written its batch would deadlock, so the
/// link makes up for the lost room, with several times what such a socket holds by default.
const READ_AHEAD_BYTES: usize = 1 << 20;

pub(super) struct Link {
    legs: [Leg; 2],
    pub observed: Observed,
    /// How much may wait for the client while the server is still read.
    read_ahead: usize,
    server_was_shut: bool,
    /// The client's last bytes were a Terminate, so it will send nothing that could cause a reset.
    client_sent_terminate: bool,
    /// Since when the client has been writing to a server that has gone, and how many bytes.
    discarded: Option<(u64, u64)>,
}

impl Link {
    /// Leaves bytes unsent. Arrays hold the client, then the server.
    pub(super) fn new(
        [client, server]: [Option<Box<rustls::Connection>>; 2],
        unread: [BytesMut; 2],
        identity: Identity,
        worker: &mut WorkerState,
    ) -> Link {
        let mut link = Link {
            legs: [Leg::new(Side::Client, client), Leg::new(Side::Server, server)],
            observed: Observed::new(worker.observer.open(identity, worker.clock.now())),
            read_ahead: 0,
            server_was_shut: false,
            client_sent_terminate: false,
            discarded: None,
        };
        for side in [Side::Server, Side::Client] {
            link.forward(side, &unread[side as usize], worker, &mut Deferred);
            // TLS may have decrypted more than the login read.
            link.received(side, &[], worker, &mut Deferred);
        }
        link
    }

    pub(super) fn leg(&mut self, side: Side) -> &mut Leg {
        &mut self.legs[side as usize]
    }

    /// Back-pressure: a side is read only when all that it sent before has been written. A client
    /// is still read after the server's end, or it could block in a write for ever.
    pub(super) fn wants_read(&self, side: Side) -> bool {
        let [client, server] = &self.legs;
        match side {
            _ if client.broken || !self.observed.has_room() => false,
            Side::Client => !client.ended && (server.ended || !server.has_unsent()),
            Side::Server => !server.ended && client.unsent_bytes() <= self.read_ahead,
        }
    }

    #[inline]
    pub(super) fn received(
        &mut self,
        from: Side,
        bytes: &[u8],
        worker: &mut WorkerState,
        output: &mut impl Output,
    ) {
        if worker.draining && from == Side::Client && !bytes.is_empty() {
            self.close_between_transactions(worker, output);
        }
        if self.leg(from).has_tls() {
            let mut plain = worker.buffers.take();
            let decrypted = self.leg(from).decrypt(bytes, &mut plain);
            self.forward(from, &plain, worker, output);
            worker.buffers.give(plain);
            match decrypted {
                Ok(false) => {}
                Ok(true) => self.ended(from, worker, output),
                Err(_) => self.read_failed(from, worker, output),
            }
        } else {
            self.forward(from, bytes, worker, output);
        }
    }

    /// `side` has closed its writing half.
    pub(super) fn ended(&mut self, side: Side, worker: &mut WorkerState, output: &mut impl Output) {
        if !std::mem::replace(&mut self.leg(side).ended, true) {
            self.leg(side.other()).send_end(&mut worker.buffers, output);
        }
    }

    pub(super) fn read_failed(
        &mut self,
        side: Side,
        worker: &mut WorkerState,
        output: &mut impl Output,
    ) {
        self.leg(side).broken = true;
        self.ended(side, worker, output);
    }

    /// Reading goes on, since a server's final error may be waiting.
    pub(super) fn write_failed(&mut self, side: Side) {
        self.leg(side).broken = true;
    }

    /// Ends a connection that has been idle for a while. An error that arrives along with an answer
    /// is a mere notice to libpq, which would then report a lost connection and no SQLSTATE.
    pub(super) fn close_if_quiet(&mut self, now: u64, worker: &mut WorkerState) {
        if self.observed.up_to_date().is_some_and(|c| now - c.state().1 >= QUIET_NANOS) {
            self.close_between_transactions(worker, &mut Deferred);
        }
    }

    fn close_between_transactions(&mut self, worker: &mut WorkerState, output: &mut impl Output) {
        let is_idle = self.observed.up_to_date().is_some_and(Connection::is_between_transactions);
        if is_idle && !self.leg(Side::Server).ended {
            self.leg(Side::Server).send(TERMINATE_MESSAGE, &mut worker.buffers, output);
            self.leg(Side::Client).send(&admin_shutdown(), &mut worker.buffers, output);
            self.ended(Side::Server, worker, output);
        }
    }

    /// The second thread has observed all that it was lent, so those answers may go on.
    pub(super) fn take_back(&mut self, connection: Connection) {
        self.observed.connection = Some(connection);
        self.leg(Side::Client).paused = self.observed.has_answers_in_backlog();
    }

    /// True once, when the client's half-close is due to be passed on.
    pub(super) fn take_half_close(&mut self) -> bool {
        let [client, server] = &self.legs;
        let due = client.ended && !server.has_unsent() && !self.server_was_shut;
        self.server_was_shut |= due;
        due
    }

    /// Whether an end is under way, which waits only for unsent bytes.
    pub(super) fn is_ending(&self) -> bool {
        self.legs.iter().any(|leg| leg.ended)
    }

    pub(super) fn is_finished(&self) -> bool {
        let [client, server] = &self.legs;
        (client.broken || (server.ended && !client.has_unsent()))
            && self.observed.up_to_date().is_some()
    }

    /// Whether the client may still send, so that closing at once could lose its last answer.
    pub(super) fn client_may_send(&self) -> bool {
        let client = &self.legs[Side::Client as usize];
        !(client.ended || client.broken || self.client_sent_terminate)
    }

    #[inline]
    fn forward(
        &mut self,
        from: Side,
        plain: &[u8],
        worker: &mut WorkerState,
        output: &mut impl Output,
    ) {
        if plain.is_empty() {
            return;
        }
        let now = worker.clock.now();
        self.leg(from).heard_at = now;
        let [client, server] = &mut self.legs;
        if from == Side::Client && (server.ended || server.broken) {
            let (since, bytes) = self.discarded.get_or_insert((now, 0));
            *bytes += plain.len() as u64;
            client.broken |= *bytes > LINGER_BYTES || u128::from(now - *since) > LINGER.as_nanos();
        }
        if server.ended {
            return;
        }
        if from == Side::Server {
            // Counted first, so that a client that has its answer finds it counted.
            client.paused |= self.observed.saw(from, plain, now, &mut worker.observer).is_none();
            return client.send(plain, &mut worker.buffers, output);
        }

        self.client_sent_terminate = plain == TERMINATE_MESSAGE;
        if !worker.observer.settings().adds_flushes() {
            // Forwarded first, so that it is read while the server works.
            server.send(plain, &mut worker.buffers, output);
            self.observed.saw(from, plain, now, &mut worker.observer);
            return;
        }
        let offsets = self.observed.saw(from, plain, now, &mut worker.observer);
        let (mut flushed, mut start) = (worker.buffers.take(), 0);
        for &offset in offsets.unwrap_or_default() {
            flushed.extend_from_slice(&plain[start..offset]);
            flushed.extend_from_slice(FLUSH_MESSAGE);
            (start, self.read_ahead) = (offset, READ_AHEAD_BYTES);
        }
        flushed.extend_from_slice(&plain[start..]);
        server.send(&flushed, &mut worker.buffers, output);
        worker.buffers.give(flushed);
    }
}
