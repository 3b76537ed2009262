//! Drives connections with edge-triggered epoll: one read and one write per batch of messages.

use std::io;
use std::mem;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};
use pgtally_observe::Side;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

use super::buffers::READ_BYTES;
use super::connection::Connection;
use super::leg::{Deferred, Output};
use super::table::Table;

const WAKER: Token = Token(usize::MAX);

pub(super) struct Driver {
    poll: Poll,
    table: Table<State>,
    buffer: Box<[u8]>,
    /// Connections with more to read, which wait until the others have had a turn.
    yielded: Vec<usize>,
}

#[derive(Default)]
pub(super) struct State {
    sockets: [Readiness; 2],
    has_yielded: bool,
}

#[derive(Default)]
struct Readiness {
    readable: bool,
    /// The end of the stream follows the data, so a short read is not the last.
    hung_up: bool,
    /// A write came up short, and the socket has not said since that it has room.
    full: bool,
    registered: Option<Interest>,
}

impl Driver {
    pub(super) fn new(table: Table<State>) -> io::Result<Driver> {
        let poll = Poll::new()?;
        let waker = table.inbox.mailbox.waker.as_raw_fd();
        poll.registry().register(&mut SourceFd(&waker), WAKER, Interest::READABLE)?;
        Ok(Driver { poll, table, buffer: vec![0; READ_BYTES].into(), yielded: Vec::new() })
    }

    pub(super) fn run(mut self) -> io::Result<()> {
        let (mut events, mut due) = (Events::with_capacity(1024), Vec::new());
        loop {
            let timeout = (!self.yielded.is_empty()).then_some(Duration::ZERO);
            match self.poll.poll(&mut events, timeout) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                result => result?,
            }
            mem::swap(&mut due, &mut self.yielded);
            // Before any connection ends, or a new one could take its key and its stale events.
            if events.iter().any(|event| event.token() == WAKER)
                && self.table.run_commands(&mut due).is_break()
            {
                return Ok(());
            }
            for event in events.iter().filter(|event| event.token() != WAKER) {
                let Token(token) = event.token();
                let Some(connection) = self.table.connections.get_mut(token / 2) else { continue };
                let socket = &mut connection.state.sockets[token % 2];
                let hung_up = event.is_read_closed() || event.is_error();
                socket.hung_up |= hung_up;
                socket.readable |= hung_up || event.is_readable();
                socket.full &= !(hung_up || event.is_writable());
                if !connection.state.has_yielded {
                    self.serve(token / 2);
                }
            }
            due.drain(..).for_each(|key| self.serve(key));
        }
    }

    fn serve(&mut self, key: usize) {
        let Some(connection) = self.table.connections.get_mut(key) else { return };
        let (worker, Connection { sockets, link, state, .. }) =
            (&mut self.table.worker, &mut **connection);
        for side in Side::BOTH {
            let socket = &mut state.sockets[side as usize];
            if link.leg(side).wants_write() && !socket.full {
                let unsent = link.leg(side).take_unsent();
                let sent = match send(&sockets[side as usize], &unsent, SendFlags::NOSIGNAL) {
                    Ok(sent) => sent,
                    Err(Errno::AGAIN) => 0,
                    Err(_) => {
                        link.write_failed(side);
                        0
                    }
                };
                link.leg(side).restore_unsent(unsent, sent, &mut worker.buffers);
                socket.full = link.leg(side).has_unsent();
            }
        }

        for side in Side::BOTH {
            let socket = &mut state.sockets[side as usize];
            if !socket.readable || !link.wants_read(side) {
                continue;
            }
            match recv(&sockets[side as usize], &mut *self.buffer, RecvFlags::empty()) {
                Ok((0, _)) => link.ended(side, worker, sockets),
                Ok((length, _)) => {
                    // A short read has emptied the socket, so another would be a wasted call.
                    socket.readable = length == READ_BYTES || socket.hung_up;
                    link.received(side, &self.buffer[..length], worker, sockets);
                }
                Err(Errno::AGAIN) => socket.readable = false,
                Err(_) => link.read_failed(side, worker, sockets),
            }
        }

        connection.pass_half_close();
        let registry = self.poll.registry();
        if !connection.link.is_finished() && watch(connection, key, registry).is_err() {
            connection.link.read_failed(Side::Client, &mut self.table.worker, &mut Deferred);
        }
        if connection.link.is_finished() {
            // The client's socket may live on to linger. If it was never added, no harm is done.
            let _ = registry.deregister(&mut SourceFd(&connection.sockets[0].as_raw_fd()));
            return self.table.remove(key);
        }
        let Connection { link, state, .. } = &mut **connection;
        state.has_yielded = Side::BOTH.into_iter().any(|side| {
            let socket = &state.sockets[side as usize];
            (socket.readable && link.wants_read(side))
                || (!socket.full && link.leg(side).wants_write())
        });
        if state.has_yielded {
            self.yielded.push(key);
        }
        self.table.lend_if_due(key);
    }
}

/// Asks for writability only while a socket is full: a Unix socket would report it for every
/// message that its peer reads.
fn watch(connection: &mut Connection<State>, key: usize, registry: &Registry) -> io::Result<()> {
    for side in [0, 1] {
        let socket = &mut connection.state.sockets[side];
        let wanted =
            if socket.full { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
        let (source, token) =
            (&mut SourceFd(&connection.sockets[side].as_raw_fd()), Token(key * 2 + side));
        match socket.registered.replace(wanted) {
            None => registry.register(source, token, wanted)?,
            Some(before) if before != wanted => registry.reregister(source, token, wanted)?,
            Some(_) => {}
        }
    }
    Ok(())
}

impl Output for [Arc<OwnedFd>; 2] {
    /// An error shows again when the unsent bytes are tried.
    #[inline]
    fn write(&mut self, to: Side, bytes: &[u8]) -> usize {
        send(&self[to as usize], bytes, SendFlags::NOSIGNAL).unwrap_or(0)
    }
}
