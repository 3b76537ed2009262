//! The thread that reads one ring. A question is a closure, which it runs between two blocks.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::SystemTime;
use std::{io, panic, thread};

use pgtally_session::{Budgets, Settings};
use pgtally_stats::Registry;
use pgtally_stats::units::{MILLISECOND, SECOND, nanos};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::Errno;
use tracing::{error, warn};

use crate::diagnosis::{Counters, Diagnosis, Figures};
use crate::follower::Follower;
use crate::live::Ring;
use crate::settings::TapSettings;

/// How long a worker sleeps if nothing wakes it. Holes are given up meanwhile.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };
/// A flood keeps a question waiting for at most this many blocks.
const BLOCKS_PER_TURN: usize = 16;
/// A fault is logged when two checks in a row find it.
const DIAGNOSIS_INTERVAL: u64 = 2 * SECOND;
/// A greater change between the system's time and the process's means that the former was set.
const CLOCK_STEP: u64 = 2 * MILLISECOND;

/// What the workers of one tap share.
pub(crate) struct Shared {
    pub settings: TapSettings,
    inherited: Option<Counters>,
    figures: Mutex<Vec<Figures>>,
}

#[derive(Clone)]
pub(crate) struct Setup {
    pub shared: Arc<Shared>,
    pub settings: Settings,
    pub budgets: Budgets,
    pub registry: Arc<Registry>,
    pub clock: Arc<dyn Fn() -> u64 + Send + Sync>,
}

/// Dropping it ends the worker.
pub(crate) struct Handle {
    questions: mpsc::Sender<Question>,
    waker: Arc<OwnedFd>,
}

type Question = Box<dyn FnOnce(&mut Worker) + Send>;

pub(crate) struct Worker {
    pub ring: Ring,
    pub follower: Follower,
    /// No packet from before this time is still to come. It is the present, as the tap knows it.
    pub read_up_to: u64,
    number: usize,
    shared: Arc<Shared>,
    clock: Arc<dyn Fn() -> u64 + Send + Sync>,
    /// Turns the kernel's stamps into the process's time.
    clock_offset: i64,
    is_suspended: bool,
    is_stopped: bool,
    diagnosed: u64,
    /// The fault that the last check found, and the one that was last logged.
    faults: [Option<Diagnosis>; 2],
}

impl Shared {
    pub fn new(settings: TapSettings, inherited: Option<Counters>, workers: usize) -> Shared {
        Shared { settings, inherited, figures: Mutex::new(vec![Figures::default(); workers]) }
    }

    pub fn counters(&self) -> Counters {
        self.inherited.unwrap_or_default().plus(&self.figures())
    }

    pub fn figures(&self) -> Figures {
        let mut sum = Figures::default();
        self.lock().iter().for_each(|part| sum += *part);
        sum
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Figures>> {
        self.figures.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Handle {
    pub fn spawn(number: usize, ring: Ring, setup: Setup) -> io::Result<Handle> {
        let (questions, asked) = mpsc::channel();
        let waker = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let handle = Handle { questions, waker: Arc::clone(&waker) };
        thread::Builder::new().name(format!("tap-{number}")).spawn(move || {
            let name = setup.shared.settings.name.clone();
            let run =
                panic::AssertUnwindSafe(|| Worker::new(number, ring, setup).run(&asked, &waker));
            // The process goes on, since it may also be a proxy.
            if let Err(cause) =
                panic::catch_unwind(run).unwrap_or(Err(io::Error::other("it panicked")))
            {
                error!(name, %cause, "a tap's worker has failed; restart to count its connections");
            }
        })?;
        Ok(handle)
    }

    /// A worker that has ended gives no answer.
    pub fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Worker) -> T + Send + 'static,
    ) -> mpsc::Receiver<T> {
        let (reply, answer) = mpsc::channel();
        let question: Question = Box::new(move |worker| drop(reply.send(question(worker))));
        if self.questions.send(question).is_ok() {
            let _ = rustix::io::write(&self.waker, &1_u64.to_ne_bytes());
        }
        answer
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.ask(|worker| worker.is_stopped = true);
    }
}

impl Worker {
    pub fn suspend(&mut self) {
        self.is_suspended = true;
    }

    pub fn resume(&mut self) {
        self.is_suspended = false;
    }

    pub fn stop(&mut self) {
        if !self.is_suspended {
            let now = (self.clock)();
            thread::sleep(Ring::LATENCY);
            while !self.read() && self.read_up_to < now {}
        }
        self.follower.finish();
        self.publish();
        self.is_stopped = true;
    }

    fn new(number: usize, ring: Ring, setup: Setup) -> Worker {
        let Setup { shared, settings, budgets, registry, clock } = setup;
        let (tap, now) = (&shared.settings, clock());
        let seed = now + number as u64;
        let mut follower =
            Follower::new((&tap.name, tap.server()), settings, budgets, &registry, seed);
        if shared.inherited.is_some() && number == 0 {
            follower.count_earlier_reader();
        }
        Worker {
            ring,
            follower,
            read_up_to: 0,
            number,
            // The old process reads on if the upgrade fails, and must then find every packet.
            is_suspended: shared.inherited.is_some(),
            shared,
            clock_offset: std::iter::repeat_with(|| clock_offset(&*clock))
                .flatten()
                .next()
                .unwrap_or(0),
            clock,
            is_stopped: false,
            diagnosed: now,
            faults: [None; 2],
        }
    }

    fn run(mut self, questions: &mpsc::Receiver<Question>, waker: &OwnedFd) -> io::Result<()> {
        while !self.is_stopped {
            let mut sources =
                [PollFd::new(waker, PollFlags::IN), PollFd::new(&self.ring, PollFlags::IN)];
            let watched = if self.is_suspended { 1 } else { 2 };
            match poll(&mut sources[..watched], Some(&TICK)) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(cause) => return Err(cause.into()),
            }
            let [asked, ring] = sources.map(|source| source.revents());
            if ring.contains(PollFlags::ERR)
                && let Some(cause) = self.ring.take_error()
                && self.number == 0
            {
                let TapSettings { name, interface, .. } = &self.shared.settings;
                warn!(name, interface, %cause, "the interface went down; if it was removed, restart");
            }
            if !self.is_suspended {
                self.read();
                self.publish();
            }
            if !asked.is_empty() {
                let _ = rustix::io::read(waker, &mut [0; 8]);
                questions.try_iter().for_each(|question| question(&mut self));
            }
        }
        Ok(())
    }

    /// Says whether it emptied the ring.
    fn read(&mut self) -> bool {
        let settled = (self.clock)().saturating_sub(nanos(Ring::LATENCY));
        let moved = |offset: &i64| offset.abs_diff(self.clock_offset) > CLOCK_STEP;
        let new_offset = clock_offset(&*self.clock).filter(moved);
        if let Some(offset) = new_offset {
            self.follower.clock_was_set();
            self.clock_offset = offset;
            self.discard_stamps_of_either_clock();
        }
        let (follower, offset, mut latest) = (&mut self.follower, self.clock_offset, 0);
        let is_empty = (0..BLOCKS_PER_TURN).any(|_| {
            !self.ring.read_block(|mut packet| {
                packet.time = packet.time.saturating_add_signed(offset);
                latest = packet.time;
                follower.packet(&packet);
            })
        });
        self.read_up_to = self.read_up_to.max(latest).max(if is_empty { settled } else { 0 });
        self.follower.advance(self.read_up_to);
        self.follower.count_dropped(self.ring.take_dropped().unwrap_or(0), (self.clock)());
        is_empty
    }

    /// After the system's time was set, nothing tells on which clock a waiting packet was stamped.
    fn discard_stamps_of_either_clock(&mut self) {
        thread::sleep(Ring::LATENCY);
        let mut discarded = 0;
        for _ in 0..self.ring.geometry().blocks {
            self.ring.read_block(|_| discarded += 1);
        }
        self.follower.count_dropped(discarded, (self.clock)());
    }

    fn publish(&mut self) {
        let now = (self.clock)();
        let figures = self.follower.report(now);
        self.shared.lock()[self.number] = figures;
        if self.number == 0 && now - self.diagnosed >= DIAGNOSIS_INTERVAL {
            self.diagnosed = now;
            let found = self.shared.figures().diagnose(self.shared.settings.server());
            let kind = |fault: &Option<Diagnosis>| fault.as_ref().map(std::mem::discriminant);
            let [last, logged] = &mut self.faults;
            if let Some(fault) =
                found.filter(|_| kind(&found) == kind(last) && kind(&found) != kind(logged))
            {
                warn!(name = self.shared.settings.name, "{fault}");
                *logged = found;
            }
            *last = found;
        }
    }
}

/// `None` if the thread was interrupted between reading the two clocks.
fn clock_offset(clock: &dyn Fn() -> u64) -> Option<i64> {
    let before = clock();
    let system = nanos(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    (clock() - before < CLOCK_STEP / 10).then(|| before.wrapping_sub(system).cast_signed())
}
