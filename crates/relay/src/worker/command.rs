//! What a worker is sent.

use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};

use bytes::BytesMut;
use pgtally_observe::{Connection, Identity, Observer};
use tokio::sync::oneshot;

use crate::cancel::Registration;
use crate::route::Permit;
use crate::settings::Settings;
use crate::transport::Detached;

#[derive(Clone)]
pub(super) struct Mailbox {
    pub commands: mpsc::Sender<Command>,
    /// An eventfd, readable when there are commands.
    pub waker: Arc<OwnedFd>,
}

pub(super) enum Command {
    Adopt(Box<Established>),
    /// Connections, by their keys, that the worker has lent to its second thread.
    TakeBack(Vec<(usize, Connection)>),
    Configure(Box<Settings>),
    Ask(Question),
    CheckPeers,
    Drain,
    Stop(oneshot::Sender<()>),
}

/// It is run, with the time, on each observer and the connections that are with it.
pub(super) type Question = Box<dyn Fn(&mut Observer, Connections<'_, '_>, u64) + Send>;
pub(crate) type Connections<'a, 'b> = &'a mut dyn Iterator<Item = &'b mut Connection>;

/// A connection whose login the server has accepted. Arrays hold the client, then the server.
pub(crate) struct Established {
    pub sockets: [Detached; 2],
    /// Read during the login, and not yet passed on.
    pub unread: [BytesMut; 2],
    pub identity: Identity,
    pub permit: Permit,
    pub cancel_key: Option<Registration>,
}

impl Mailbox {
    pub(super) fn send(&self, command: Command) {
        // A worker that has stopped drops the command, and with it any connection or question.
        if self.commands.send(command).is_ok() {
            let _ = rustix::io::write(&self.waker, &1_u64.to_ne_bytes());
        }
    }
}

impl Command {
    pub(super) fn needs_every_connection(&self) -> bool {
        matches!(self, Command::Configure(_) | Command::Ask(_) | Command::Stop(_))
    }
}
