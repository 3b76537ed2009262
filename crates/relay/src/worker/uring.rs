//! Drives connections with io_uring: one system call sends and receives for all that are ready.
//!
//! Each receive is asked for anew, along with the send of the one before, so a stalled peer holds
//! back no more than it does on epoll. The ring's buffers are few and small: when one comes back
//! full, or none is left, a plain read takes the rest.

use std::io;

use pgtally_observe::Side;
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

use super::buffers::READ_BYTES;
use super::connection::Connection;
use super::leg::Deferred;
use super::ring::{BUFFER_BYTES, Ring, Sent};
use super::table::Table;

const WAKER: u64 = (1 << 63) - 1;

pub(super) struct Driver {
    ring: Ring,
    table: Table<State>,
    /// The connections that may have something to submit.
    touched: Vec<usize>,
    overflow: Box<[u8]>,
}

#[derive(Default)]
pub(super) struct State {
    receiving: [bool; 2],
    /// A send came up short, and a poll for room is under way.
    awaiting_room: [bool; 2],
    full: [bool; 2],
    cancelled: bool,
}

#[derive(Clone, Copy)]
struct Token {
    key: usize,
    side: Side,
    is_poll: bool,
}

impl Driver {
    pub(super) fn new(table: Table<State>) -> io::Result<Driver> {
        let mut ring = Ring::new()?;
        ring.poll(&table.inbox.mailbox.waker, libc::POLLIN, WAKER);
        // A sandbox may allow a ring to be made but not entered.
        ring.turn(false)?;
        // Two of the ring's buffers may be held besides: the one before, and the one asked for next.
        let overflow = vec![0; READ_BYTES - 2 * BUFFER_BYTES].into();
        Ok(Driver { ring, table, touched: Vec::new(), overflow })
    }

    pub(super) fn run(mut self) -> io::Result<()> {
        let mut due = Vec::new();
        loop {
            self.take_back_sends();
            if self.complete() {
                self.ring.poll(&self.table.inbox.mailbox.waker, libc::POLLIN, WAKER);
                if self.table.run_commands(&mut self.touched).is_break() {
                    return Ok(());
                }
            }
            std::mem::swap(&mut due, &mut self.touched);
            // Once each, since a connection must not end while a send of its own is queued.
            due.sort_unstable();
            due.dedup();
            due.drain(..).for_each(|key| self.submit(key));
            self.ring.turn(self.touched.is_empty())?;
        }
    }

    fn take_back_sends(&mut self) {
        for Sent { token, bytes, result } in self.ring.sent() {
            let Token { key, side, .. } = token.into();
            let Connection { link, state, .. } = &mut *self.table.connections[key];
            let sent = result.unwrap_or_else(|cause| {
                if cause != Errno::AGAIN {
                    link.write_failed(side);
                }
                0
            });
            if sent < bytes.len() {
                self.touched.push(key);
            }
            link.leg(side).restore_unsent(bytes, sent, &mut self.table.worker.buffers);
            state.full[side as usize] = link.leg(side).has_unsent();
        }
    }

    /// Says whether commands are waiting.
    fn complete(&mut self) -> bool {
        let mut woken = false;
        self.ring.complete(|token, result| {
            if token == WAKER {
                woken = true;
                return;
            }
            let Token { key, side, is_poll } = token.into();
            let Connection { sockets, link, state, .. } = &mut *self.table.connections[key];
            self.touched.push(key);
            if is_poll {
                (state.awaiting_room[side as usize], state.full[side as usize]) = (false, false);
                return;
            }
            state.receiving[side as usize] = false;
            if state.cancelled {
                return;
            }
            let worker = &mut self.table.worker;
            let mut deliver = |result: Result<&[u8], Errno>| match result {
                Ok([]) => link.ended(side, worker, &mut Deferred),
                Ok(bytes) => link.received(side, bytes, worker, &mut Deferred),
                Err(Errno::NOBUFS | Errno::AGAIN | Errno::INTR) => {}
                Err(_) => link.read_failed(side, worker, &mut Deferred),
            };
            deliver(result);
            let has_more = result
                .map_or_else(|cause| cause == Errno::NOBUFS, |bytes| bytes.len() == BUFFER_BYTES);
            if has_more && !state.full[side.other() as usize] {
                let read = recv(&sockets[side as usize], &mut *self.overflow, RecvFlags::empty());
                deliver(read.map(|(length, _)| &self.overflow[..length]));
            }
        });
        woken
    }

    fn submit(&mut self, key: usize) {
        self.table.lend_if_due(key);
        let connection = &mut self.table.connections[key];
        connection.pass_half_close();
        let Connection { sockets, link, state, .. } = &mut **connection;
        let token = |side, is_poll| u64::from(Token { key, side, is_poll });

        let mut sends = false;
        for side in Side::BOTH {
            let (socket, index) = (&sockets[side as usize], side as usize);
            if !link.leg(side).wants_write() || state.cancelled {
                continue;
            }
            if !state.full[index] {
                self.ring.send(socket, token(side, false), link.leg(side).take_unsent());
                sends = true;
            } else if !link.is_finished()
                && !std::mem::replace(&mut state.awaiting_room[index], true)
            {
                self.ring.poll(socket, libc::POLLOUT, token(side, true));
            }
        }
        // An end may be waiting for the send, so the connection is looked at again after it.
        if sends && (link.is_ending() || link.is_finished()) {
            self.touched.push(key);
        } else if link.is_finished() {
            return self.end(key);
        }
        for side in Side::BOTH {
            if link.wants_read(side)
                && !std::mem::replace(&mut state.receiving[side as usize], true)
            {
                self.ring.receive(&sockets[side as usize], token(side, false));
            }
        }
    }

    /// A key is freed only when no operation bears it any more.
    fn end(&mut self, key: usize) {
        let state = &mut self.table.connections[key].state;
        let first_time = !std::mem::replace(&mut state.cancelled, true);
        let mut outstanding = false;
        for side in Side::BOTH {
            for (under_way, is_poll) in [(state.receiving, false), (state.awaiting_room, true)] {
                outstanding |= under_way[side as usize];
                if under_way[side as usize] && first_time {
                    self.ring.cancel(Token { key, side, is_poll }.into());
                }
            }
        }
        if !outstanding {
            self.table.remove(key);
        }
    }
}

impl From<Token> for u64 {
    fn from(Token { key, side, is_poll }: Token) -> u64 {
        ((key as u64) << 2) | ((side as u64) << 1) | u64::from(is_poll)
    }
}

impl From<u64> for Token {
    fn from(bits: u64) -> Token {
        Token {
            key: (bits >> 2) as usize,
            side: Side::BOTH[(bits >> 1) as usize & 1],
            is_poll: bits & 1 == 1,
        }
    }
}
