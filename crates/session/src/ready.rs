//! ReadyForQuery, and the settings that the server reports just before it.

use std::mem;

use pgtally_wire::backend::{self, TransactionStatus};

use crate::exchange::RequestKind;
use crate::step::Step;
use crate::{Event, Lost};

impl Step<'_, '_> {
    pub(crate) fn ready(&mut self, status: TransactionStatus) -> Result<(), Lost> {
        let closed_a_request = self.pop_through_ready()?;
        let ledger = &mut self.exchange.ledger;
        if let Some(confirmation) = ledger.confirmation.take() {
            confirmation.give();
        }
        ledger.running_seen &= ledger.last_mut().is_none();
        self.settle();
        self.carry_over();
        self.exchange.ledger.close(&self.context.settings, self.sink);

        let transaction = &mut self.known.transaction;
        transaction.status = status;
        if status == TransactionStatus::Idle {
            transaction.count_round_trip();
            self.end_transaction();
        } else {
            // A client that has sent more already did not wait for this.
            if self.exchange.is_empty() {
                transaction.count_round_trip();
            }
            if transaction.may_be_chained {
                transaction.block.get_or_insert_default();
            }
        }
        if let Some(application) = self.known.next_application.take() {
            (self.sink)(Event::Application(&application));
        }
        self.known.dialect.may_have_changed = false;
        self.known.since = self.now;
        self.known.open = !self.exchange.is_empty();
        self.known.quiet_in_transaction = !self.known.open && status != TransactionStatus::Idle;
        if self.known.open {
            self.known.transaction.since.get_or_insert(self.now);
            self.known.pipelines |= closed_a_request;
        }
        if closed_a_request || self.exchange.front.sql.is_none() {
            self.begin_front();
        }
        Ok(())
    }

    /// Takes the requests that a ReadyForQuery closes off the queue, and says if there were any.
    fn pop_through_ready(&mut self) -> Result<bool, Lost> {
        let exchange = &mut *self.exchange;
        let discarding = mem::take(&mut exchange.discarding);
        let closing = match exchange.front_kind() {
            _ if discarding => exchange.iter().position(|(kind, _)| kind == RequestKind::Sync),
            Some(RequestKind::Sync) => Some(0),
            Some(RequestKind::Query(_) | RequestKind::FunctionCall) => {
                (exchange.front.failed || self.known.spare_readies == 0).then_some(0)
            }
            _ => None,
        };
        let Some(discarded) = closing else {
            let left = self.known.spare_readies.checked_sub(1);
            self.known.spare_readies =
                left.ok_or(Lost::UnexpectedAnswer(backend::READY_FOR_QUERY))?;
            return Ok(false);
        };
        let remaining = exchange.len() - discarded;
        while self.exchange.len() > remaining {
            self.exchange.pop();
        }
        self.exchange.count_front_bytes();
        self.exchange.pop();
        Ok(true)
    }

    pub(crate) fn setting_changed(&mut self, body: &[u8]) {
        if self.known.setting_changed(body) {
            // A reload of the server may have changed it before the pending text was read.
            self.exchange.ledger.confirmation = None;
        }
    }
}
