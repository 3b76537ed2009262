use pgtally_wire::backend::TransactionStatus;

use crate::{Block, Event, Sink};

/// The transaction of a connection, be it a block or implicit.
pub(crate) struct Transaction {
    /// As of the last ReadyForQuery.
    pub status: TransactionStatus,
    pub since: Option<u64>,
    /// Whether a statement has run in it. A lone Sync is not worth counting.
    pub did_work: bool,
    /// Whether its last statement failed or rolled back.
    pub failing: bool,
    /// Its figures so far, if its `BEGIN` was seen. Boxed, since most calls move only a `None`.
    pub block: Option<Box<Block>>,
    /// It began when a `COMMIT` or a `ROLLBACK` ended another, perhaps with `AND CHAIN`.
    pub may_be_chained: bool,
}

pub(crate) struct Ending {
    pub committed: bool,
    block: Option<Box<Block>>,
}

impl Transaction {
    pub(crate) fn none() -> Self {
        Self {
            status: TransactionStatus::Idle,
            since: None,
            did_work: false,
            failing: false,
            block: None,
            may_be_chained: false,
        }
    }

    #[inline]
    pub(crate) fn count_round_trip(&mut self) {
        if let Some(block) = &mut self.block {
            block.round_trips += 1;
        }
    }

    /// Ends it, and says how, unless it did nothing.
    #[inline]
    pub(crate) fn end(&mut self, now: u64) -> Option<Ending> {
        let mut block = self.block.take();
        if let Some(block) = &mut block {
            block.nanos = now.saturating_sub(self.since.unwrap_or(now));
        }
        let ending = self.did_work.then_some(Ending { committed: !self.failing, block });
        (self.since, self.did_work, self.failing, self.may_be_chained) =
            (None, false, false, false);
        ending
    }
}

impl Ending {
    #[inline]
    pub(crate) fn report(&self, sink: &mut Sink<'_>) {
        if let Some(block) = &self.block {
            sink(Event::TransactionBlock(**block));
        }
        sink(Event::TransactionEnded { committed: self.committed });
    }
}
