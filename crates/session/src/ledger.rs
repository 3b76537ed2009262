//! Divides the server's time among calls.
//!
//! The server buffers its answers, so the completions that arrive at one moment share the time
//! since the answer before them. The last call stays open until ReadyForQuery, since the implicit
//! commit's time and error are its own.

use std::mem;

use crate::dialect::Confirmation;
use crate::statement::{Effect, Sql};
use crate::transaction::Ending;
use crate::{Call, Event, Settings, Sink, Tally};

/// More completions than one read can hold.
const MAX_UNSETTLED: usize = 8192;

pub(crate) struct Finished {
    pub sql: Sql,
    pub tally: Tally,
    pub error: Option<[u8; 5]>,
    /// A later batch of a call that is already counted.
    pub continued: bool,
    /// Set if it ended a transaction.
    pub ending: Option<Ending>,
}

impl Finished {
    fn earns_a_share(&self) -> bool {
        !self.sql.statement.class.is_instant()
    }

    fn report(&self, settings: &Settings, sink: &mut Sink<'_>) {
        let published = self.sql.published();
        if settings.tracks(published.0) {
            let mut call = Call::new(published, self.tally, self.error);
            call.is_fetch = matches!(self.sql.effect, Effect::Fetched);
            sink(if self.continued { Event::Batch(call) } else { Event::Call(call) });
        }
        if let Some(ending) = &self.ending {
            ending.report(sink);
        }
    }
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// What belongs to the statement that has not completed yet.
    pub running: Tally,
    /// Whether that statement has shown, among the latest answers, that it has begun.
    pub running_seen: bool,
    pub answered_at: u64,
    undivided_nanos: u64,
    finished: Vec<Finished>,
    /// How many of `finished` have had their share.
    settled: usize,
    /// Set while a statement waits to be published whole. No call is reported until it is taken.
    pub confirmation: Option<Confirmation>,
}

impl Ledger {
    /// Notes that answers arrive at `now`, for a request that has waited since `asked_at`.
    pub(crate) fn advance(
        &mut self,
        asked_at: Option<u64>,
        now: u64,
        settings: &Settings,
        sink: &mut Sink<'_>,
    ) {
        if now == self.answered_at && self.finished.len() < MAX_UNSETTLED {
            return;
        }
        if self.finished.len() >= MAX_UNSETTLED {
            self.confirmation = None;
        }
        self.settle(settings, sink);
        self.undivided_nanos = now.saturating_sub(asked_at.unwrap_or(now).max(self.answered_at));
        self.answered_at = now;
    }

    /// Ends the running statement.
    pub(crate) fn finish(&mut self, sql: Sql, error: Option<[u8; 5]>, continued: bool) {
        self.running_seen = false;
        let tally = mem::take(&mut self.running);
        self.finished.push(Finished { sql, tally, error, continued, ending: None });
    }

    /// Drops what was gathered for something that turned out to be no call.
    pub(crate) fn skip(&mut self) {
        self.running = Tally::default();
        self.running_seen = false;
    }

    pub(crate) fn last_mut(&mut self) -> Option<&mut Finished> {
        self.finished.last_mut()
    }

    /// Divides the time so far, and reports every call but the last.
    pub(crate) fn settle(&mut self, settings: &Settings, sink: &mut Sink<'_>) {
        self.divide();
        let earlier = self.finished.len().saturating_sub(1);
        if earlier > 0 && self.confirmation.is_none() {
            self.finished.drain(..earlier).for_each(|call| call.report(settings, sink));
        }
        self.settled = self.finished.len();
    }

    /// Reports the last call now, and leaves a batch open for what its commit may add.
    pub(crate) fn report_early(&mut self, settings: &Settings, sink: &mut Sink<'_>) {
        self.confirmation = None;
        self.settle(settings, sink);
        if let Some(last) = self.finished.last_mut() {
            last.report(settings, sink);
            (last.tally, last.continued) = (Tally::default(), true);
        }
    }

    /// Gives what is left to the last call, and reports it. Call [`Self::settle`] first.
    pub(crate) fn close(&mut self, settings: &Settings, sink: &mut Sink<'_>) {
        let mut rest = mem::take(&mut self.running);
        if let Some(mut last) = self.finished.pop() {
            if last.error.is_some() {
                rest.nanos = 0;
            }
            last.tally += rest;
            last.report(settings, sink);
        }
        self.settled = 0;
    }

    /// Reports the calls that are complete, when no ReadyForQuery will be seen for them.
    pub(crate) fn close_early(&mut self, settings: &Settings, sink: &mut Sink<'_>) {
        self.confirmation = None;
        self.settle(settings, sink);
        self.skip();
        self.close(settings, sink);
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.finished.capacity() * size_of::<Finished>()
    }

    fn divide(&mut self) {
        let mut nanos = mem::take(&mut self.undivided_nanos);
        let running = mem::take(&mut self.running_seen);
        match &mut self.finished[self.settled..] {
            [] => self.running.nanos += nanos,
            [only] if !running => only.tally.nanos += nanos,
            calls => {
                let earning = calls.iter().filter(|call| call.earns_a_share()).count();
                let all_instant = earning == 0 && !running;
                let mut takers =
                    if all_instant { calls.len() } else { earning + usize::from(running) };
                let shared = takers > 1;
                for call in calls {
                    if all_instant || call.earns_a_share() {
                        let share = nanos / takers as u64;
                        (nanos, takers) = (nanos - share, takers - 1);
                        call.tally.nanos += share;
                        call.tally.shared_time |= shared;
                    } else {
                        call.tally.shared_time = true;
                    }
                }
                self.running.nanos += nanos;
                self.running.shared_time |= running && shared;
            }
        }
    }
}
