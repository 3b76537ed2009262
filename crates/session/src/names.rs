//! The prepared statements and portals of a connection, as the server has confirmed them.

use std::mem;

use pgtally_wire::frontend::Target;

use crate::name::{ByHash, Name};
use crate::reader::Reader;
use crate::statement::{Effect, Sql};
use crate::{Lost, Tally};

const MAX_PER_KIND: usize = 50_000;

pub(crate) struct Prepared {
    /// `None` for an empty query.
    pub sql: Option<Sql>,
    /// What its Parse took, which belongs to its next call.
    pub carried: Tally,
}

pub(crate) struct Portal {
    pub sql: Option<Sql>,
    pub carried: Tally,
    /// Its call is counted, so a further Execute is a batch of that call.
    pub counted: bool,
    pub lifetime: Lifetime,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lifetime {
    Transaction,
    HeldIfCommitted,
    Held,
}

#[derive(Default)]
pub(crate) struct Names {
    pub statements: Namespace<Prepared>,
    /// Cursors too.
    pub portals: Namespace<Portal>,
}

impl Names {
    /// The statement of `target`, and the time and bytes that wait for its next call.
    pub(crate) fn get_mut(&mut self, target: Target<Name>) -> Option<(&Option<Sql>, &mut Tally)> {
        match target {
            Target::Statement(name) => {
                self.statements.get_mut(name).map(|found| (&found.sql, &mut found.carried))
            }
            Target::Portal(name) => {
                self.portals.get_mut(name).map(|found| (&found.sql, &mut found.carried))
            }
        }
    }

    /// Turns `EXECUTE` and `FETCH` into the statement that they run, where it is known.
    #[inline]
    pub(crate) fn resolve(&mut self, sql: &mut Sql) -> Tally {
        let Some(target) = sql.effect.runs() else { return Tally::default() };
        let Some((Some(known), carried)) = self.get_mut(target) else { return Tally::default() };
        let comments = sql.comments.take().or_else(|| known.comments.clone());
        let effect = if let Effect::Fetch(_) = sql.effect { Effect::Fetched } else { known.effect };
        *sql = Sql { comments, effect, ..known.clone() };
        mem::take(carried)
    }

    /// Follows a statement that succeeded.
    pub(crate) fn apply(&mut self, sql: &Sql, tag: &[u8], reader: &mut Reader) -> Result<(), Lost> {
        let body = |reader: &Reader| {
            let body = sql.body.clone().inspect(|body| reader.mark_parsed(body));
            body.map(|body| Sql::plain(body, sql.comments.clone()))
        };
        match sql.effect {
            Effect::Prepare(name) => self.prepare(name, body(reader), reader)?,
            Effect::Declare { name, hold } => {
                let lifetime = if hold { Lifetime::HeldIfCommitted } else { Lifetime::Transaction };
                self.open(name, body(reader), lifetime, reader)?;
            }
            Effect::Deallocate(Some(name)) => self.statements.remove(name),
            Effect::Deallocate(None) => self.statements.clear_named(),
            Effect::Close(Some(name)) => self.portals.remove(name),
            Effect::Close(None) => self.portals.clear_named(),
            Effect::DiscardAll => self.forget_named(),
            // Forgetting too much makes calls unknown; forgetting too little would misplace them.
            Effect::Unread if tag.starts_with(b"DEALLOCATE") => self.statements.clear_named(),
            Effect::Unread if tag.starts_with(b"CLOSE") => self.portals.clear_named(),
            Effect::Unread if tag == b"DISCARD ALL" => self.forget_named(),
            _ => {}
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn prepare(
        &mut self,
        name: Name,
        sql: Option<Sql>,
        reader: &mut Reader,
    ) -> Result<(), Lost> {
        let prepared = Prepared { sql: stored(name, sql, reader), carried: Tally::default() };
        self.statements.insert(name, prepared, "prepared statements")
    }

    #[inline]
    pub(crate) fn open(
        &mut self,
        name: Name,
        sql: Option<Sql>,
        lifetime: Lifetime,
        reader: &mut Reader,
    ) -> Result<(), Lost> {
        let sql = stored(name, sql, reader);
        let portal = Portal { sql, carried: Tally::default(), counted: false, lifetime };
        self.portals.insert(name, portal, "portals")
    }

    pub(crate) fn end_transaction(&mut self, committed: bool) {
        self.portals.unnamed = None;
        if self.portals.named.is_empty() {
            return;
        }
        self.portals.named.retain(|_, portal| {
            if committed && portal.lifetime == Lifetime::HeldIfCommitted {
                portal.lifetime = Lifetime::Held;
            }
            portal.lifetime == Lifetime::Held
        });
        self.portals.named.shrink_to(8);
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.statements.held_bytes() + self.portals.held_bytes()
    }

    fn forget_named(&mut self) {
        self.statements.clear_named();
        self.portals.clear_named();
    }
}

/// The unnamed items are not charged, as a connection has only one of each.
#[inline]
fn stored(name: Name, sql: Option<Sql>, reader: &mut Reader) -> Option<Sql> {
    if name == Name::UNNAMED { sql } else { sql.map(|sql| reader.stored(sql)) }
}

/// Keeps the unnamed item apart, since most traffic uses nothing else.
pub(crate) struct Namespace<T> {
    unnamed: Option<T>,
    named: ByHash<Name, T>,
}

impl<T> Default for Namespace<T> {
    fn default() -> Self {
        Self { unnamed: None, named: ByHash::default() }
    }
}

impl<T> Namespace<T> {
    pub(crate) fn get_mut(&mut self, name: Name) -> Option<&mut T> {
        if name == Name::UNNAMED { self.unnamed.as_mut() } else { self.named.get_mut(&name) }
    }

    pub(crate) fn remove(&mut self, name: Name) {
        if name == Name::UNNAMED {
            self.unnamed = None;
        } else {
            self.named.remove(&name);
        }
    }

    fn insert(&mut self, name: Name, item: T, what: &'static str) -> Result<(), Lost> {
        if name == Name::UNNAMED {
            self.unnamed = Some(item);
        } else if self.named.insert(name, item).is_none() && self.named.len() > MAX_PER_KIND {
            return Err(Lost::Limit { what, limit: MAX_PER_KIND });
        }
        Ok(())
    }

    fn clear_named(&mut self) {
        self.named = ByHash::default();
    }

    fn held_bytes(&self) -> usize {
        self.named.capacity() * size_of::<(Name, T)>()
    }
}
