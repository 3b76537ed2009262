//! ReadyForQuery, and the settings that the server reports just before it.

use std::mem;

use pgtally_sql::Encoding;
use pgtally_wire::backend::{self, TransactionStatus};
use pgtally_wire::startup::as_the_server_keeps;

use crate::exchange::RequestKind;
use crate::session::Step;
use crate::{Event, Lost};

impl Step<'_, '_> {
    pub(crate) fn ready(&mut self, status: TransactionStatus) -> Result<(), Lost> {
        let closed_a_request = self.pop_through_ready()?;
        let ledger = &mut self.exchange.ledger;
        ledger.running_seen &= ledger.last_mut().is_none();
        self.settle();
        self.carry_over();
        self.exchange.ledger.close(&self.context.settings, self.sink);

        self.known.transaction.status = status;
        if status == TransactionStatus::Idle {
            self.end_transaction();
        }
        if let Some(application) = self.known.next_application.take() {
            (self.sink)(Event::Application(&application));
        }
        self.known.dialect.unsettled = false;
        self.known.since = self.now;
        self.known.open = !self.exchange.is_empty();
        self.known.quiet_in_transaction = !self.known.open && status != TransactionStatus::Idle;
        if self.known.open {
            self.known.transaction.since.get_or_insert(self.now);
        }
        if closed_a_request || self.exchange.front.sql.is_none() {
            self.begin_front()?;
        }
        Ok(())
    }

    /// Takes the requests that a ReadyForQuery closes off the queue, and says if there were any.
    fn pop_through_ready(&mut self) -> Result<bool, Lost> {
        let exchange = &mut *self.exchange;
        let discarding = mem::take(&mut exchange.discarding);
        let closing = match exchange.front_kind() {
            _ if discarding => {
                exchange.iter(self.known.dialect).position(|(kind, _)| kind == RequestKind::Sync)
            }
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
        // A value longer than what is kept belongs to none of these.
        let Ok((name, value)) = backend::parameter_status(body) else { return };
        let dialect = &mut self.known.dialect;
        match name {
            b"application_name" => {
                let name = dialect.encoding.decode(as_the_server_keeps(value));
                self.known.next_application = Some(name.into());
            }
            b"client_encoding" => dialect.encoding = Encoding::from_name(value),
            b"server_encoding" => self.known.server_encoding = Encoding::from_name(value),
            b"standard_conforming_strings" => dialect.standard_conforming_strings = value == b"on",
            _ => {}
        }
    }
}
