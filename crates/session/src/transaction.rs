use pgtally_wire::backend::TransactionStatus;

/// The transaction of a connection, be it a block or implicit.
pub(crate) struct Transaction {
    /// As of the last ReadyForQuery.
    pub status: TransactionStatus,
    pub since: Option<u64>,
    /// Whether a statement has run in it. A lone Sync is not worth counting.
    pub did_work: bool,
    /// Whether its last statement failed or rolled back.
    pub failing: bool,
}

impl Transaction {
    pub(crate) fn none() -> Self {
        Self { status: TransactionStatus::Idle, since: None, did_work: false, failing: false }
    }

    /// Ends it, and says whether it committed, unless it did nothing.
    pub(crate) fn end(&mut self) -> Option<bool> {
        let committed = self.did_work.then_some(!self.failing);
        *self = Self { status: self.status, ..Self::none() };
        committed
    }
}
