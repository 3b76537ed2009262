//! The connections of one worker and the commands about them, whichever driver moves their bytes.

use std::ops::ControlFlow;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use pgtally_session::Settings;
use rustix::net::{Shutdown, shutdown};
use slab::Slab;

use super::leg::Side;
use super::link::Link;
use super::state::{WorkerSetup, WorkerState};
use super::{Command, Established};
use crate::relay::summary::{Activity, CountsByUpstream};
use crate::relay::transport::linger;

pub(super) struct Inbox {
    pub commands: mpsc::Receiver<Command>,
    /// Readable when there are commands.
    pub waker: Arc<OwnedFd>,
    pub connections: Arc<AtomicUsize>,
}

pub(super) struct Connection<State> {
    /// The client's, then the server's.
    pub sockets: [OwnedFd; 2],
    pub link: Link,
    /// The driver's own.
    pub state: State,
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
    /// The traffic of the connections that have ended.
    ended: CountsByUpstream,
    runtime: tokio::runtime::Handle,
}

impl<State: Default> Table<State> {
    pub(super) fn new(inbox: Inbox, setup: WorkerSetup) -> Self {
        let runtime = setup.runtime.clone();
        Table {
            connections: Slab::new(),
            worker: WorkerState::new(setup),
            inbox,
            ended: CountsByUpstream::new(),
            runtime,
        }
    }

    /// Carries out the waiting commands. `touched` gets the connections that are new, or that now
    /// have something to write. It breaks when the worker must stop.
    pub(super) fn run_commands(&mut self, touched: &mut Vec<usize>) -> ControlFlow<()> {
        // The waker may have been silenced along with an earlier command.
        let _ = rustix::io::read(&self.inbox.waker, &mut [0; 8]);
        // An answer that nobody waits for any more is dropped.
        while let Ok(command) = self.inbox.commands.try_recv() {
            match command {
                Command::Adopt(established) => touched.push(self.adopt(*established)),
                Command::Configure(settings) => self.configure(settings),
                Command::Activity(reply) => drop(reply.send(self.activity())),
                Command::Counts(reply) => drop(reply.send(self.counts())),
                Command::Drain => {
                    self.worker.draining = true;
                    let now = self.worker.clock.now();
                    for (key, connection) in &mut self.connections {
                        connection.link.close_if_quiet(now, &mut self.worker);
                        touched.push(key);
                    }
                }
                Command::Stop(reply) => {
                    for mut connection in self.connections.drain() {
                        connection.link.observer.close(&mut self.worker);
                    }
                    let _ = reply.send(());
                    return ControlFlow::Break(());
                }
            }
        }
        ControlFlow::Continue(())
    }

    pub(super) fn remove(&mut self, key: usize) {
        let Connection { sockets: [client, _server], mut link, .. } = *self.connections.remove(key);
        self.inbox.connections.fetch_sub(1, Relaxed);
        link.observer.close(&mut self.worker);
        let account = &link.observer.account;
        let name = Arc::clone(&account.login.permit.upstream.name);
        self.ended.entry(name).or_default().traffic += account.traffic;
        if link.client_may_send() {
            self.runtime.spawn(linger(client));
        }
    }

    fn adopt(
        &mut self,
        Established { sockets: [client, server], unread, login }: Established,
    ) -> usize {
        let link = Link::new([client.tls, server.tls], unread, login, &mut self.worker);
        let sockets = [client.socket, server.socket];
        self.connections.insert(Box::new(Connection { sockets, link, state: State::default() }))
    }

    fn configure(&mut self, settings: Settings) {
        let folds_anew = settings.folding != self.worker.context.settings().folding;
        self.worker.context.configure(settings);
        if folds_anew {
            for (_, connection) in &mut self.connections {
                connection.link.observer.refold(&mut self.worker);
            }
        }
    }

    fn activity(&mut self) -> Vec<Activity> {
        if !self.worker.context.settings().track_activity {
            return Vec::new();
        }
        let now = self.worker.clock.now();
        let connections = self.connections.iter_mut();
        connections
            .map(|(_, connection)| connection.link.observer.activity(now, &mut self.worker))
            .collect()
    }

    fn counts(&self) -> CountsByUpstream {
        let (mut counts, now) = (self.ended.clone(), self.worker.clock.now());
        for (_, connection) in &self.connections {
            let observer = &connection.link.observer;
            let name = Arc::clone(&observer.account.login.permit.upstream.name);
            let count = counts.entry(name).or_default();
            count.traffic += observer.account.traffic;
            count.count(observer.status(), now);
        }
        counts
    }
}
