//! The connections of one worker and the commands about them, whichever driver moves their bytes.

use std::ops::ControlFlow;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use pgtally_observe::Observer;
use slab::Slab;

use super::command::Command;
use super::connection::Connection;
use super::state::{WorkerSetup, WorkerState};
use crate::transport::linger;

pub(super) struct Inbox {
    pub commands: mpsc::Receiver<Command>,
    /// Readable when there are commands.
    pub waker: Arc<OwnedFd>,
    pub connections: Arc<AtomicUsize>,
}

pub(super) struct Table<State> {
    pub connections: Slab<Box<Connection<State>>>,
    pub worker: WorkerState,
    pub inbox: Inbox,
    peer_timeout: Duration,
    runtime: tokio::runtime::Handle,
}

impl<State: Default> Table<State> {
    pub(super) fn new(inbox: Inbox, setup: WorkerSetup) -> Self {
        let WorkerSetup { settings, budgets, registry, runtime, clock } = setup;
        let observer = Observer::new(settings.session, budgets, &registry, rand::random());
        Table {
            connections: Slab::new(),
            worker: WorkerState::new(observer, clock),
            inbox,
            peer_timeout: settings.peer_timeout,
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
                Command::Adopt(established) => {
                    let connection = Connection::new(*established, &mut self.worker);
                    connection.watch(self.peer_timeout);
                    touched.push(self.connections.insert(Box::new(connection)));
                }
                Command::Configure(settings) => {
                    observer.configure(settings.session, observed);
                    if settings.peer_timeout != self.peer_timeout {
                        self.peer_timeout = settings.peer_timeout;
                        self.connections.iter().for_each(|(_, c)| c.watch(self.peer_timeout));
                    }
                }
                Command::CheckPeers => {
                    for (key, connection) in &mut self.connections {
                        if connection.check_peers(now, self.peer_timeout, &mut self.worker) {
                            touched.push(key);
                        }
                    }
                }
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
        let mut connection = self.connections.remove(key);
        connection.prepare_to_close();
        let Connection { sockets: [client, _server], link, mut permit, .. } = *connection;
        self.inbox.connections.fetch_sub(1, Relaxed);
        let lingers = link.client_may_send();
        self.worker.observer.close(link.observed, self.worker.clock.now());
        if let Some(client) = Arc::into_inner(client).filter(|_| lingers) {
            let descriptors = permit.descriptors.take();
            self.runtime.spawn(async move {
                linger(client).await;
                drop(descriptors);
            });
        }
    }
}
