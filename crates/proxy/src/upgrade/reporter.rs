//! A process that has handed over, as it answers the newest one.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{io, mem};

use pgtally_observe::{Source, Summary};
use pgtally_relay::{Clock, Relay};
use pgtally_stats::Registry;
use pgtally_stats::internal::{Delta, Subscriber};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::timeout;

use super::channel::Channel;
use super::messages::{Order, Report};

/// Each entry that is in use adds about one a second while nobody asks.
const MAX_DELTAS: usize = 250_000;
/// Reports wait for a cancel request, so it gets less than `connect_timeout`.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);

/// What has been counted since the statistics were handed over, and not yet reported.
#[derive(Default)]
pub(crate) struct Backlog(Mutex<(Vec<Delta>, bool)>);

#[derive(Clone, PartialEq)]
pub(crate) enum Stage {
    Relaying,
    Draining,
    Stopping,
    /// With the counters, which the workers take with them when they end.
    Closing(Vec<Summary>),
    Stopped(Vec<Summary>),
}

pub(crate) struct Reporter {
    pub channel: Arc<Channel>,
    pub backlog: Arc<Backlog>,
    pub registry: Arc<Registry>,
    pub sources: Arc<dyn Source>,
    pub relay: Arc<Relay>,
    pub clock: Clock,
    /// Orders move it on, and so does the process.
    pub stage: watch::Sender<Stage>,
}

impl Backlog {
    /// The deltas, and whether some were dropped.
    pub fn take(&self) -> (Vec<Delta>, bool) {
        mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Subscriber for Backlog {
    fn count(&self, deltas: &[Delta]) {
        let (kept, overflowed) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let room = deltas.len().min(MAX_DELTAS - kept.len());
        kept.extend_from_slice(&deltas[..room]);
        *overflowed |= room < deltas.len();
    }
}

impl Reporter {
    /// Blocks until it has sent its last report, or the newest process has gone.
    pub fn answer_orders(&self, runtime: &Handle) -> io::Result<()> {
        loop {
            let mut report = Report::default();
            match self.channel.receive()? {
                Order::Report => {}
                Order::Activity => report.activity = self.sources.activity(),
                Order::Work => report.work = self.sources.work(),
                Order::Cancel { packet } => {
                    let cancel =
                        async { timeout(CANCEL_TIMEOUT, self.relay.cancel(&packet)).await };
                    report.cancelled = runtime.block_on(cancel).unwrap_or(true);
                }
                Order::Drain => self.advance(|stage| *stage == Stage::Relaying, Stage::Draining),
                Order::Stop => self.advance(
                    |stage| matches!(stage, Stage::Relaying | Stage::Draining),
                    Stage::Stopping,
                ),
            }
            report.summaries = self.sources.summaries();
            let stage = self.stage.borrow().clone();
            report.last = matches!(stage, Stage::Stopped(_));
            if let Stage::Closing(counters) | Stage::Stopped(counters) = stage {
                report.summaries = counters;
            }
            report.connections = self.relay.connections();
            self.registry.maintain(self.clock.now());
            (report.deltas, report.overflowed) = self.backlog.take();
            report.findings = (!report.deltas.is_empty()).then(|| self.registry.own_findings());
            self.channel.send(&report)?;
            if report.last {
                return Ok(());
            }
        }
    }

    fn advance(&self, from: impl Fn(&Stage) -> bool, to: Stage) {
        self.stage.send_if_modified(|stage| from(stage) && mem::replace(stage, to) != *stage);
    }
}
