//! The older processes that still relay connections, as the newest one sees them.
//!
//! A thread for each asks it for reports. A reader waits for a fresh one only briefly, so a
//! process that hangs costs its own figures and nothing else.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use pgtally_observe::{Activity, Source, Summary, Work};
use pgtally_relay::{Clock, OlderProcesses};
use pgtally_stats::Registry;
use tracing::{info, warn};

use super::channel::Channel;
use super::messages::{Order, Process, Report};

/// Also how long a connection that has ended there still counts toward `max_connections`.
const POLL: Duration = Duration::from_millis(100);
const READ_WAIT: Duration = Duration::from_millis(500);
const CANCEL_WAIT: Duration = Duration::from_secs(6);
const PAUSE_WAIT: Duration = Duration::from_secs(5);
const MAX_QUEUED_ORDERS: usize = 16;
const DIED: &str = "An older process died after an upgrade, so its last calls are missing.";
const OVERFLOWED: &str =
    "An older process dropped calls that it could not report after an upgrade.";

pub(crate) struct Predecessors {
    registry: Arc<Registry>,
    clock: Clock,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    living: Vec<Predecessor>,
    /// The counters of those that have exited.
    departed: Vec<Summary>,
}

struct Predecessor {
    process: Process,
    channel: Arc<Channel>,
    jobs: SyncSender<Job>,
    is_draining: bool,
}

enum Job {
    Ask(Order, SyncSender<Report>),
    /// Says that no report is on its way, and asks for none until the receiver's sender is dropped.
    Pause(SyncSender<()>, Receiver<()>),
}

/// No predecessor is asked for a report while this lives, so their channels can be handed on.
pub(crate) struct Paused {
    pub living: Vec<(Process, Arc<Channel>)>,
    pub departed: Vec<Summary>,
    _resume: Vec<SyncSender<()>>,
}

impl Predecessors {
    pub fn new(registry: Arc<Registry>, clock: Clock) -> Arc<Predecessors> {
        Arc::new(Predecessors { registry, clock, state: Mutex::default() })
    }

    pub fn adopt(
        self: &Arc<Self>,
        processes: Vec<(Process, Channel)>,
        departed: Vec<Summary>,
    ) -> io::Result<()> {
        let mut state = self.state();
        state.departed = departed;
        for (process, channel) in processes {
            let (jobs, queue) = sync_channel(MAX_QUEUED_ORDERS);
            let (all, pid, channel) = (Arc::clone(self), process.pid, Arc::new(channel));
            let own = Arc::clone(&channel);
            thread::Builder::new()
                .name("predecessor".to_owned())
                .spawn(move || all.follow(pid, &own, &queue))?;
            state.living.push(Predecessor { process, channel, jobs, is_draining: false });
        }
        Ok(())
    }

    pub fn list(&self) -> Vec<Process> {
        self.state().living.iter().map(|one| one.process.clone()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.state().living.is_empty()
    }

    /// Brings the registry up to date with their calls.
    pub fn refresh(&self) {
        self.ask(|| Order::Report, READ_WAIT);
    }

    /// Drains those that handed over at `time` or before.
    pub fn drain_older_than(&self, time: u64) {
        let mut state = self.state();
        for one in
            state.living.iter_mut().filter(|one| one.process.since <= time && !one.is_draining)
        {
            one.is_draining = one.jobs.try_send(Job::Ask(Order::Drain, sync_channel(1).0)).is_ok();
        }
    }

    /// Has them close their connections, and waits a moment for their last reports.
    pub fn stop(&self) {
        self.ask(|| Order::Stop, READ_WAIT);
        let deadline = Instant::now() + PAUSE_WAIT;
        while !self.is_empty() && Instant::now() < deadline {
            thread::sleep(POLL / 10);
        }
    }

    /// The error is the pid of one that does not answer.
    pub fn pause(&self) -> Result<Paused, u32> {
        let all: Vec<_> =
            self.state().living.iter().map(|one| (one.process.pid, one.jobs.clone())).collect();
        let mut resume = Vec::new();
        for (pid, jobs) in all {
            let ((paused, is_paused), (go_on, may_go_on)) = (sync_channel(1), sync_channel(1));
            let _noticed_below = jobs.try_send(Job::Pause(paused, may_go_on));
            let is_living = || self.state().living.iter().any(|one| one.process.pid == pid);
            if is_paused.recv_timeout(PAUSE_WAIT).is_err() && is_living() {
                return Err(pid);
            }
            resume.push(go_on);
        }
        let state = self.state();
        let living = state.living.iter().map(|one| (one.process.clone(), Arc::clone(&one.channel)));
        Ok(Paused { living: living.collect(), departed: state.departed.clone(), _resume: resume })
    }

    /// They are the next process's now. Call it while they are paused. Their counters stay, for a
    /// scrape that is under way.
    pub fn forget(&self) {
        self.list().iter().for_each(|process| self.depart(process.pid));
    }

    fn ask(&self, order: impl Fn() -> Order, wait: Duration) -> Vec<Report> {
        let ask_one = |one: &Predecessor| {
            let (reply, report) = sync_channel(1);
            one.jobs.try_send(Job::Ask(order(), reply)).ok().map(|()| report)
        };
        let asked: Vec<_> = self.state().living.iter().filter_map(ask_one).collect();
        let deadline = Instant::now() + wait;
        let left = || deadline.saturating_duration_since(Instant::now());
        asked.into_iter().filter_map(|report| report.recv_timeout(left()).ok()).collect()
    }

    fn follow(&self, pid: u32, channel: &Channel, jobs: &Receiver<Job>) {
        loop {
            let (order, reply) = match jobs.recv_timeout(POLL) {
                Ok(Job::Ask(order, reply)) => (order, Some(reply)),
                Ok(Job::Pause(paused, resume)) => {
                    let _dropped_to_resume = paused.send(()).map(|()| resume.recv());
                    if self.state().living.iter().any(|one| one.process.pid == pid) {
                        continue;
                    }
                    return;
                }
                Err(RecvTimeoutError::Timeout) => (Order::Report, None),
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let mut report: Report = match channel.send(&order).and_then(|()| channel.receive()) {
                Ok(report) => report,
                Err(cause) => {
                    warn!(pid, %cause, "an older process has died, and its connections with it");
                    self.registry.mark_partial(DIED, self.clock.now());
                    return self.depart(pid);
                }
            };
            self.take(pid, &mut report);
            if report.last {
                info!(pid, "an older process has exited");
                return self.depart(pid);
            }
            let _reader_left = reply.map(|reply| reply.send(report).is_ok());
        }
    }

    fn take(&self, pid: u32, report: &mut Report) {
        self.registry.absorb(mem::take(&mut report.deltas));
        if let Some(findings) = report.findings.take() {
            self.registry.adopt_findings(pid, findings, self.clock.now());
        }
        if report.overflowed {
            self.registry.mark_partial(OVERFLOWED, self.clock.now());
        }
        if let Some(one) = self.state().living.iter_mut().find(|one| one.process.pid == pid) {
            one.process.summaries = mem::take(&mut report.summaries);
            one.process.connections = mem::take(&mut report.connections);
        }
    }

    fn depart(&self, pid: u32) {
        let State { living, departed } = &mut *self.state();
        let gone = living.extract_if(.., |one| one.process.pid == pid);
        let counters = gone.flat_map(|one| one.process.summaries).map(Summary::without_gauges);
        *departed = Summary::merged(mem::take(departed).into_iter().chain(counters));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Source for Predecessors {
    fn activity(&self) -> Vec<Activity> {
        self.ask(|| Order::Activity, READ_WAIT)
            .into_iter()
            .flat_map(|report| report.activity)
            .collect()
    }

    fn work(&self) -> Vec<Work> {
        self.ask(|| Order::Work, READ_WAIT).into_iter().flat_map(|report| report.work).collect()
    }

    fn summaries(&self) -> Vec<Summary> {
        self.refresh();
        let state = self.state();
        let living = state.living.iter().flat_map(|one| &one.process.summaries);
        living.chain(&state.departed).cloned().collect()
    }
}

impl OlderProcesses for Predecessors {
    fn is_empty(&self) -> bool {
        self.is_empty()
    }

    fn connections(&self, upstream: &str) -> usize {
        self.state().living.iter().filter_map(|one| one.process.connections.get(upstream)).sum()
    }

    fn cancel(&self, packet: &[u8]) -> bool {
        let reports = self.ask(|| Order::Cancel { packet: packet.to_vec() }, CANCEL_WAIT);
        reports.iter().any(|report| report.cancelled)
    }
}
