//! The two threads of history. One watches the connections and the other writes, so that a slow
//! disk delays no incident.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, UNIX_EPOCH};

use pgtally_history::Logins;
use pgtally_observe::{Source, Summary, Work};
use pgtally_stats::units::{MILLISECOND, SECOND, nanos, seconds};
use tracing::info;

use crate::control::Control;

/// Turns begin this long after each second, so that a period is written as soon as it has ended.
const TURN_DELAY: u64 = 20 * MILLISECOND;
/// The system's clock has been set if it differs from the process's by this much.
const CLOCK_STEP: u64 = 50 * MILLISECOND;

pub(super) struct HistoryThreads {
    stop: Sender<()>,
    threads: [JoinHandle<()>; 2],
}

impl HistoryThreads {
    pub fn start(control: &Arc<Control>) -> io::Result<HistoryThreads> {
        // It has no room, so a writer that is busy misses a turn and is never told what is stale.
        let (to_writer, turns) = mpsc::sync_channel::<Vec<Work>>(0);
        let (stop, stopped) = mpsc::channel();
        let (watched, written) = (Arc::clone(control), Arc::clone(control));
        let watcher = thread::Builder::new().name("incidents".to_owned()).spawn(move || {
            while stopped.recv_timeout(until_next_turn(&watched)) == Err(RecvTimeoutError::Timeout)
            {
                survive(|| drop(to_writer.try_send(watch(&watched))));
            }
        })?;
        let writer = thread::Builder::new().name("history".to_owned()).spawn(move || {
            let Control { history, clock, .. } = &*written;
            for work in turns {
                history.configure(written.active().settings.for_history());
                survive(|| history.write(&work, clock.now()));
            }
            history.close(clock.now());
        })?;
        Ok(HistoryThreads { stop, threads: [watcher, writer] })
    }

    /// Blocks until all that was counted is written.
    pub fn finish(self) {
        drop(self.stop);
        self.threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

fn until_next_turn(Control { registry, clock, .. }: &Control) -> Duration {
    Duration::from_nanos(SECOND - registry.wall_time(clock.now()) % SECOND + TURN_DELAY)
}

fn watch(control: &Control) -> Vec<Work> {
    follow_clock(control);
    let logins: Vec<_> = control.sources.summaries().into_iter().map(logins).collect();
    let work = control.sources.work();
    control.history.watch(&work, &logins, control.clock.now());
    work
}

fn logins(Summary { upstream, logins: outcomes, .. }: Summary) -> Logins {
    let (mut logins, count) = (Logins::default(), |name| outcomes.get(name).copied().unwrap_or(0));
    (logins.upstream, logins.unreachable) = (upstream, count("unreachable"));
    logins.reached = count("accepted") + count("rejected");
    logins
}

fn follow_clock(Control { registry, clock, .. }: &Control) {
    let (before, system, after) =
        (clock.now(), nanos(UNIX_EPOCH.elapsed().unwrap_or_default()), clock.now());
    let expected = registry.wall_time(after);
    // A thread that was interrupted between the readings cannot tell.
    if after - before < CLOCK_STEP / 10 && system.abs_diff(expected) >= CLOCK_STEP {
        registry.set_wall_time(system, after);
        let seconds =
            seconds(system.abs_diff(expected)) * if system < expected { -1.0 } else { 1.0 };
        info!(seconds, "the system's clock was set, and times follow it");
    }
}

/// A panic costs one turn. The panic hook has reported it.
fn survive(turn: impl FnOnce()) {
    drop(catch_unwind(AssertUnwindSafe(turn)));
}
