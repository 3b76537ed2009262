//! What state a connection is in.

use pgtally_wire::backend::TransactionStatus;

use crate::Session;
use crate::exchange::CopyMode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Active,
    Idle,
    IdleInTransaction,
    IdleInTransactionAborted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    pub state: State,
    pub since: u64,
    pub transaction_since: Option<u64>,
    /// It is streaming replication, which never completes.
    pub streaming: bool,
}

impl Session {
    /// It means nothing unless the session [is following](Self::is_following).
    pub fn status(&self) -> Status {
        let known = &self.known;
        let exchange = self.exchange.as_ref().filter(|exchange| !exchange.is_empty());
        let streaming = exchange.is_some_and(|busy| busy.front.copy == Some(CopyMode::Both));
        let state = match known.transaction.status {
            _ if exchange.is_some() => State::Active,
            TransactionStatus::Failed => State::IdleInTransactionAborted,
            // Without a Sync, the implicit transaction is still open.
            TransactionStatus::Idle if !known.open => State::Idle,
            _ => State::IdleInTransaction,
        };
        let transaction_since = known.transaction.since.filter(|_| !streaming);
        Status { state, since: known.since, transaction_since, streaming }
    }

    /// Whether closing the connection now would interrupt no transaction and no message.
    pub fn is_between_transactions(&self) -> bool {
        self.is_following()
            && self.status().state == State::Idle
            && self.from_client.at_boundary()
            && self.from_server.at_boundary()
    }
}
