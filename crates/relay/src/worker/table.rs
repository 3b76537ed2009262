//! The connections of one worker and the commands about them, whichever driver moves their bytes.

use std::ops::ControlFlow;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use pgtally_observe::{Observer, Side};
use rustix::net::{Shutdown, shutdown};
use slab::Slab;

use super::command::{Command, Established};
use super::link::Link;
use super::state::{WorkerSetup, WorkerState};
use crate::cancel::Registration;
use crate::route::Permit;
use crate::transport::linger;

pub(super) struct Inbox {
    pub commands: mpsc::Receiver<Command>,
    /// Readable when there are commands.
    pub waker: Arc<OwnedFd>,
    pub connections: Arc<AtomicUsize>,
}

pub(super) struct Connection<State> {
    /// The client's, then the server's.
    pub sockets: [Arc<OwnedFd>; 2],
    pub link: Link,
    /// The driver's own.
    pub state: State,
    _permit: Permit,
    _cancel_key: Option<Registration>,
}

impl<State> Connection<State> {
    pub(super) fn pass_half_close(&mut self) {
        if self.link.take_half_close() {
            // If the server has gone, reading from it says so.
            let _ = shutdown(&self.sockets[Side::Server as usize], Shutdown::Write);
        }
    }
}

pub(super) struct Table<State> {
    pub connections: Slab<Box<Connection<State>>>,
    pub worker: WorkerState,
    pub inbox: Inbox,
    runtime: tokio::runtime::Handle,
}

impl<State: Default> Table<State> {
    pub(super) fn new(inbox: Inbox, setup: WorkerSetup) -> Self {
        let WorkerSetup { settings, budgets, registry, runtime, clock } = setup;
        let observer = Observer::new(settings, budgets, &registry, rand::random());
        Table {
            connections: Slab::new(),
            worker: WorkerState::new(observer, clock),
            inbox,
            runtime,
        }
    }

    /// Carries out the waiting commands. `touched` gets the connections that are new, or that now
    /// have something to write. It breaks when the worker must stop.
    pub(super) fn run_commands(&mut self, touched: &mut Vec<usize>) -> ControlFlow<()> {
        // An error means that the waker was reset along with an earlier command.
        let _ = rustix::io::read(&self.inbox.waker, &mut [0; 8]);
        // An answer that nobody waits for any more is dropped.
        while let Ok(command) = self.inbox.commands.try_recv() {
            let (now, observer) = (self.worker.clock.now(), &mut self.worker.observer);
            let observed = self.connections.iter_mut().map(|(_, c)| &mut c.link.observed);
            match command {
                Command::Adopt(established) => touched.push(self.adopt(*established)),
                Command::Configure(settings) => observer.configure(settings, observed),
                Command::Activity(reply) => drop(reply.send(observer.activity(observed, now))),
                Command::Summaries(reply) => {
                    drop(reply.send(observer.summaries(observed.map(|c| &*c), now)));
                }
                Command::Drain => {
                    self.worker.draining = true;
                    for (key, connection) in &mut self.connections {
                        connection.link.close_if_quiet(now, &mut self.worker);
                        touched.push(key);
                    }
                }
                Command::Stop(reply) => {
                    for connection in self.connections.drain() {
                        observer.close(connection.link.observed, now);
                    }
                    let _ = reply.send(());
                    return ControlFlow::Break(());
                }
            }
        }
        ControlFlow::Continue(())
    }

    pub(super) fn remove(&mut self, key: usize) {
        let Connection { sockets: [client, _server], link, _permit, .. } =
            *self.connections.remove(key);
        self.inbox.connections.fetch_sub(1, Relaxed);
        let lingers = link.client_may_send();
        self.worker.observer.close(link.observed, self.worker.clock.now());
        if let Some(client) = Arc::into_inner(client).filter(|_| lingers) {
            self.runtime.spawn(linger(client));
        }
    }

    fn adopt(&mut self, established: Established) -> usize {
        let Established { sockets: [client, server], unread, identity, permit, cancel_key } =
            established;
        self.connections.insert(Box::new(Connection {
            link: Link::new([client.tls, server.tls], unread, identity, &mut self.worker),
            sockets: [client.socket, server.socket].map(Arc::new),
            state: State::default(),
            _permit: permit,
            _cancel_key: cancel_key,
        }))
    }
}
