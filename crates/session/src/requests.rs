//! Queues what the client sends.

use pgtally_wire::frontend::{self, Target};
use pgtally_wire::{Framer, Message};

use crate::Lost;
use crate::exchange::{Request, RequestKind};
use crate::name::Name;
use crate::step::Step;

/// Room for the names in a message. Only 63 bytes of each count, but a client may send more.
pub(crate) const NAME_BYTES: usize = 4096;

/// Notes in `flushes` where the caller should add a Flush, if it can. After an error, `rest` is
/// what follows the message that caused it.
#[inline]
pub(crate) fn read(
    step: &mut Step<'_, '_>,
    framer: &mut Framer,
    rest: &mut &[u8],
    flushes: Option<&mut Vec<usize>>,
) -> Result<(), Lost> {
    let sql_bytes = step.context.settings.max_observed_bytes;
    let keep = |tag| match tag {
        frontend::QUERY => sql_bytes.saturating_add(1),
        frontend::PARSE => sql_bytes.saturating_add(NAME_BYTES),
        frontend::BIND | frontend::EXECUTE | frontend::DESCRIBE | frontend::CLOSE => NAME_BYTES,
        _ => 0,
    };
    let mut flushes = flushes.filter(|_| step.context.settings.adds_flushes());
    let length = rest.len();
    loop {
        if let Some(flushes) = &mut flushes
            && framer.at_boundary()
            && rest.first().is_some_and(|&tag| step.wants_flush(tag))
        {
            flushes.push(length - rest.len());
            step.exchange.flush_last();
        }
        let Some(message) = framer.next(rest, keep)? else { return Ok(()) };
        step.known.last_request_tag = message.tag;
        step.request(message)?;
    }
}

impl Step<'_, '_> {
    /// Prepares for the answer to the request that has just reached the front.
    #[inline]
    pub(crate) fn begin_front(&mut self) {
        let names = &mut self.known.names;
        let stored = match self.exchange.front_kind() {
            _ if self.exchange.discarding => return,
            Some(RequestKind::Query(stored)) => {
                names.statements.remove(Name::UNNAMED);
                names.portals.remove(Name::UNNAMED);
                stored
            }
            Some(RequestKind::Parse(name, stored)) => {
                if name == Name::UNNAMED {
                    names.statements.remove(Name::UNNAMED);
                }
                stored
            }
            _ => return,
        };
        self.exchange.begin_front(stored, &self.known.dialect, &mut self.context.reader);
    }

    /// Whether to add a Flush before a message of type `next`.
    fn wants_flush(&self, next: u8) -> bool {
        use frontend::{BIND, CLOSE, DESCRIBE, EXECUTE, PARSE, QUERY};
        let settings = &self.context.settings;
        match self.known.last_request_tag {
            BIND => settings.track_planning && matches!(next, DESCRIBE | EXECUTE | BIND | PARSE),
            EXECUTE => {
                settings.track_pipelines
                    && matches!(next, PARSE | BIND | DESCRIBE | EXECUTE | CLOSE | QUERY)
            }
            _ => false,
        }
    }

    fn request(&mut self, message: Message<'_>) -> Result<(), Lost> {
        let Some(kind) = self.classify(message)? else { return Ok(()) };
        let wire_bytes = message.wire_bytes() as u32;
        self.exchange.push(Request { kind, arrived: self.now, wire_bytes, flushed: false })?;
        if self.exchange.len() == 1 {
            self.known.open = true;
            self.known.since = self.now;
            self.known.transaction.since.get_or_insert(self.now);
            self.begin_front();
        }
        Ok(())
    }

    /// `None` for a message that need not wait in the queue.
    fn classify(&mut self, message: Message<'_>) -> Result<Option<RequestKind>, Lost> {
        let settings = &self.context.settings;
        let observed = if settings.reads_statements() { settings.max_observed_bytes } else { 0 };
        let body = message.body;
        Ok(Some(match message.tag {
            frontend::QUERY => {
                RequestKind::Query(self.exchange.store(frontend::query(body), observed))
            }
            frontend::PARSE => {
                let (name, sql) = frontend::parse(body)?;
                // A named statement outlives a reload that turns tracking on.
                let most = if name.is_empty() { observed } else { settings.max_observed_bytes };
                RequestKind::Parse(Name::new(name), self.exchange.store(sql, most))
            }
            frontend::BIND => {
                let (portal, statement) = frontend::bind(body)?;
                RequestKind::Bind { portal: Name::new(portal), statement: Name::new(statement) }
            }
            frontend::EXECUTE => RequestKind::Execute(Name::new(frontend::execute(body)?)),
            frontend::DESCRIBE => RequestKind::Describe(target(body)?),
            frontend::CLOSE => RequestKind::Close(target(body)?),
            frontend::SYNC => RequestKind::Sync,
            frontend::FUNCTION_CALL => RequestKind::FunctionCall,
            frontend::FLUSH => {
                self.exchange.flush_last();
                return Ok(None);
            }
            // Joined too late to see its COPY begin, so what looked like requests was its data.
            frontend::COPY_DATA | frontend::COPY_DONE | frontend::COPY_FAIL
                if self.known.on_trial && self.exchange.front.copy.is_none() =>
            {
                return Err(Lost::UnknownRequest(message.tag));
            }
            // With nothing pending, they are the tail of a COPY that has failed.
            frontend::COPY_DATA | frontend::COPY_DONE | frontend::COPY_FAIL
                if self.exchange.is_empty() =>
            {
                return Ok(None);
            }
            frontend::COPY_DATA => {
                self.exchange.ledger.running.bytes_in += message.wire_bytes() as u64;
                return Ok(None);
            }
            frontend::COPY_DONE | frontend::COPY_FAIL => RequestKind::CopyEnd,
            frontend::TERMINATE => return Ok(None),
            unknown => return Err(Lost::UnknownRequest(unknown)),
        }))
    }
}

fn target(body: &[u8]) -> Result<Target<Name>, Lost> {
    Ok(match frontend::target(body)? {
        Target::Statement(name) => Target::Statement(Name::new(name)),
        Target::Portal(name) => Target::Portal(Name::new(name)),
    })
}
