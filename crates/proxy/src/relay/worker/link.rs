//! One connection's state. It knows no socket: a driver feeds it and asks what it wants.

use bytes::BytesMut;
use pgtally_wire::frontend::{FLUSH_MESSAGE, TERMINATE_MESSAGE};

use super::Login;
use super::desk::Desk;
use super::leg::{Later, Leg, Side, Wire};
use super::observer::Observer;
use crate::relay::refusal::admin_shutdown;

const RESTING_NANOS: u64 = 100_000_000;

pub(super) struct Link {
    legs: [Leg; 2],
    pub observer: Observer,
    server_was_shut: bool,
    /// The client's last bytes were a Terminate, so it will send nothing that could cause a reset.
    client_said_goodbye: bool,
}

impl Link {
    /// Leaves bytes unsent. Arrays hold the client, then the server.
    pub(super) fn new(
        [client, server]: [Option<Box<rustls::Connection>>; 2],
        unread: [BytesMut; 2],
        login: Login,
        desk: &mut Desk,
    ) -> Link {
        let mut link = Link {
            legs: [Leg::new(Side::Client, client), Leg::new(Side::Server, server)],
            observer: Observer::new(login, desk),
            server_was_shut: false,
            client_said_goodbye: false,
        };
        for side in [Side::Server, Side::Client] {
            link.forward(side, &unread[side as usize], desk, &mut Later);
            // TLS may have decrypted more than the login read.
            link.received(side, &[], desk, &mut Later);
        }
        link
    }

    pub(super) fn leg(&mut self, side: Side) -> &mut Leg {
        &mut self.legs[side as usize]
    }

    /// Back-pressure: a side is read only when all that it sent before has been written.
    pub(super) fn wants_read(&self, side: Side) -> bool {
        !self.legs[side as usize].ended
            && !self.legs[side.other() as usize].has_unsent()
            && !self.legs[Side::Server as usize].ended
    }

    #[inline]
    pub(super) fn received(
        &mut self,
        from: Side,
        bytes: &[u8],
        desk: &mut Desk,
        wire: &mut impl Wire,
    ) {
        if desk.draining && from == Side::Client && !bytes.is_empty() {
            self.close_between_transactions(desk, wire);
        }
        if self.leg(from).has_tls() {
            let mut plain = desk.buffers.take();
            let decrypted = self.leg(from).decrypt(bytes, &mut plain);
            self.forward(from, &plain, desk, wire);
            desk.buffers.give(plain);
            match decrypted {
                Ok(false) => {}
                Ok(true) => self.ended(from, desk, wire),
                Err(_) => self.read_failed(from, desk, wire),
            }
        } else {
            self.forward(from, bytes, desk, wire);
        }
    }

    /// `side` has closed its writing half.
    pub(super) fn ended(&mut self, side: Side, desk: &mut Desk, wire: &mut impl Wire) {
        if !std::mem::replace(&mut self.leg(side).ended, true) {
            self.leg(side.other()).send_end(&mut desk.buffers, wire);
        }
    }

    pub(super) fn read_failed(&mut self, side: Side, desk: &mut Desk, wire: &mut impl Wire) {
        self.leg(side).broken = true;
        self.ended(side, desk, wire);
    }

    /// Reading goes on, since a server's last words may be waiting.
    pub(super) fn write_failed(&mut self, side: Side) {
        self.leg(side).broken = true;
    }

    /// Ends a connection that has been idle for a while. An error that arrives along with an answer
    /// is a mere notice to libpq, which would then report a lost connection and no SQLSTATE.
    pub(super) fn close_if_resting(&mut self, now: u64, desk: &mut Desk) {
        if self.observer.status().is_some_and(|status| now - status.since >= RESTING_NANOS) {
            self.close_between_transactions(desk, &mut Later);
        }
    }

    fn close_between_transactions(&mut self, desk: &mut Desk, wire: &mut impl Wire) {
        if !self.leg(Side::Server).ended && self.observer.is_between_transactions() {
            self.leg(Side::Server).send(TERMINATE_MESSAGE, &mut desk.buffers, wire);
            self.leg(Side::Client).send(&admin_shutdown(), &mut desk.buffers, wire);
            self.ended(Side::Server, desk, wire);
        }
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
        client.broken || (server.ended && !client.has_unsent())
    }

    /// Whether the client may still send, so that closing at once could lose the last words.
    pub(super) fn client_may_send(&self) -> bool {
        let client = &self.legs[Side::Client as usize];
        !(client.ended || client.broken || self.client_said_goodbye)
    }

    #[inline]
    fn forward(&mut self, from: Side, plain: &[u8], desk: &mut Desk, wire: &mut impl Wire) {
        let [client, server] = &mut self.legs;
        if plain.is_empty() || server.ended {
            return;
        }
        let now = desk.clock.now();
        if from == Side::Server {
            // Counted first, so that a client that has its answer finds it counted.
            self.observer.saw(from, plain, now, desk);
            return client.send(plain, &mut desk.buffers, wire);
        }

        self.client_said_goodbye = plain == TERMINATE_MESSAGE;
        if !desk.context.settings().adds_flushes() {
            // Forwarded first, so that it is read while the server works.
            server.send(plain, &mut desk.buffers, wire);
            self.observer.saw(from, plain, now, desk);
            return;
        }
        let observed = self.observer.saw(from, plain, now, desk);
        let (mut flushed, mut start) = (desk.buffers.take(), 0);
        for &offset in desk.context.flush_offsets().iter().filter(|_| observed) {
            flushed.extend_from_slice(&plain[start..offset]);
            flushed.extend_from_slice(FLUSH_MESSAGE);
            start = offset;
        }
        flushed.extend_from_slice(&plain[start..]);
        server.send(&flushed, &mut desk.buffers, wire);
        desk.buffers.give(flushed);
    }
}
