//! The connections of one worker and the commands about them, whichever driver moves their bytes.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use slab::Slab;

use super::command::{Command, Mailbox, Question};
use super::connection::Connection;
use super::link::observed::{catch_up, is_slow_to_observe};
use super::offload::Offload;
use super::state::{WorkerSetup, WorkerState};
use crate::settings::Settings;
use crate::transport::linger;

pub(super) struct Inbox {
    pub commands: mpsc::Receiver<Command>,
    pub mailbox: Mailbox,
    pub connections: Arc<AtomicUsize>,
}

pub(super) struct Table<State> {
    pub connections: Slab<Box<Connection<State>>>,
    pub worker: WorkerState,
    pub inbox: Inbox,
    offload: Offload,
    /// Commands that wait until no connection is lent.
    postponed: VecDeque<Command>,
    /// Connections that are lent only after those commands.
    due_to_be_lent: Vec<usize>,
    peer_timeout: Duration,
    runtime: tokio::runtime::Handle,
}

impl<State: Default> Table<State> {
    pub(super) fn new(inbox: Inbox, offload: Offload, setup: WorkerSetup) -> Self {
        Table {
            connections: Slab::new(),
            worker: WorkerState::new(setup.observer(), setup.clock),
            inbox,
            offload,
            postponed: VecDeque::new(),
            due_to_be_lent: Vec::new(),
            peer_timeout: setup.settings.peer_timeout,
            runtime: setup.runtime,
        }
    }

    /// Carries out the waiting commands. `touched` gets the connections that are new, or that now
    /// have something to do. It breaks when the worker must stop.
    pub(super) fn run_commands(&mut self, touched: &mut Vec<usize>) -> ControlFlow<()> {
        // An error means that the waker was reset along with an earlier command.
        let _ = rustix::io::read(&self.inbox.mailbox.waker, &mut [0; 8]);
        while let Ok(command) = self.inbox.commands.try_recv() {
            if command.needs_every_connection() {
                self.postponed.push_back(command);
            } else {
                self.run(command, touched)?;
            }
            while self.offload.unfinished == 0
                && let Some(command) = self.postponed.pop_front()
            {
                self.run(command, touched)?;
                touched.append(&mut self.due_to_be_lent);
            }
        }
        ControlFlow::Continue(())
    }

    /// A driver calls this when it has given the link bytes.
    #[inline]
    pub(super) fn lend_if_due(&mut self, key: usize) {
        if self.connections[key].link.observed.is_due_to_be_lent() {
            self.lend(key);
        }
    }

    /// The link must be finished.
    pub(super) fn remove(&mut self, key: usize) {
        let mut connection = self.connections.remove(key);
        connection.prepare_to_close();
        let Connection { sockets: [client, _server], link, mut permit, .. } = *connection;
        self.inbox.connections.fetch_sub(1, Relaxed);
        let lingers = link.client_may_send();
        let (observed, now) = (link.observed.connection, self.worker.clock.now());
        match observed.expect("a finished link is not lent") {
            slow if is_slow_to_observe(&slow) => self.offload.close(slow, now),
            quick => self.worker.observer.close(quick, now),
        }
        if let Some(client) = Arc::into_inner(client).filter(|_| lingers) {
            let descriptors = permit.descriptors.take();
            self.runtime.spawn(async move {
                linger(client).await;
                drop(descriptors);
            });
        }
    }

    fn run(&mut self, command: Command, touched: &mut Vec<usize>) -> ControlFlow<()> {
        let now = self.worker.clock.now();
        match command {
            Command::Adopt(established) => {
                let connection = Connection::new(*established, &mut self.worker);
                connection.watch(self.peer_timeout);
                touched.push(self.connections.insert(Box::new(connection)));
            }
            Command::TakeBack(loans) => {
                self.offload.unfinished -= 1;
                for (key, observed) in loans {
                    self.connections[key].link.take_back(observed);
                    touched.push(key);
                }
            }
            Command::Configure(settings) => self.configure(*settings),
            Command::Ask(question) => self.answer(question, now),
            Command::CheckPeers => {
                for (key, connection) in &mut self.connections {
                    if connection.check_peers(now, self.peer_timeout, &mut self.worker) {
                        touched.push(key);
                    }
                }
            }
            Command::Drain => {
                self.worker.draining = true;
                for (key, connection) in &mut self.connections {
                    connection.link.close_if_quiet(now, &mut self.worker);
                    touched.push(key);
                }
            }
            Command::Stop(reply) => {
                for mut connection in self.connections.drain() {
                    let backlog = connection.link.observed.take_backlog();
                    let Some(mut observed) = connection.link.observed.connection else { continue };
                    catch_up(&mut observed, backlog, &mut self.worker.observer);
                    self.worker.observer.close(observed, now);
                }
                let _caller_left = reply.send(());
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }

    fn configure(&mut self, Settings { session, peer_timeout, .. }: Settings) {
        self.offload.configure(session.clone());
        let observed = self.connections.iter_mut().map(|(_, c)| &mut c.link.observed);
        self.worker.observer.configure(session, observed.flat_map(|o| &mut o.connection));
        if std::mem::replace(&mut self.peer_timeout, peer_timeout) != peer_timeout {
            self.connections.iter().for_each(|(_, connection)| connection.watch(peer_timeout));
        }
    }

    /// Each of the two threads answers for a part of the connections. Backlogs go along, so that
    /// frequent questions cannot keep them waiting.
    fn answer(&mut self, question: Question, now: u64) {
        let (mut slow, mut backlogs) = (Vec::new(), Vec::new());
        for (key, connection) in &mut self.connections {
            let observed = &mut connection.link.observed;
            if observed.up_to_date().is_none_or(is_slow_to_observe) {
                slow.extend(observed.connection.take().map(|connection| (key, connection)));
                backlogs.push(observed.take_backlog());
            }
        }
        let observed = self.connections.iter_mut().map(|(_, c)| &mut c.link.observed);
        question(&mut self.worker.observer, &mut observed.flat_map(|o| &mut o.connection), now);
        self.offload.run(slow, move |observer, loans| {
            for ((_, connection), backlog) in loans.iter_mut().zip(backlogs) {
                catch_up(connection, backlog, observer);
            }
            question(observer, &mut loans.iter_mut().map(|(_, connection)| connection), now);
        });
    }

    #[cold]
    fn lend(&mut self, key: usize) {
        if !self.postponed.is_empty() {
            return self.due_to_be_lent.push(key);
        }
        let observed = &mut self.connections[key].link.observed;
        let loan = Vec::from_iter(observed.connection.take().map(|connection| (key, connection)));
        let backlog = observed.take_backlog();
        self.offload.run(loan, |observer, loan| catch_up(&mut loan[0].1, backlog, observer));
    }
}
