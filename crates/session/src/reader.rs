//! Turns SQL into shared statements, rendering text only for a fingerprint that is new.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use pgtally_sql::{Dialect, Fingerprint, Kind, Normalizer, TagKeys, Tags};
use pgtally_wire::frontend::Target;
use xxhash_rust::xxh3::xxh3_64;

use crate::budget::{Budget, Charge};
use crate::event::{Class, Statement};
use crate::names::{ByHash, Name};
use crate::quotes::has_stray_quote;
use crate::{Budgets, Lost, Settings};

/// The caches start afresh at this size. Statements in use live on with their sessions.
const CACHE_BYTES: usize = 512 << 10;
/// Roughly what a cached item takes besides its text.
const ITEM_BYTES: usize = 160;

/// A statement as one client wrote it.
#[derive(Clone, Debug)]
pub(crate) struct Sql {
    pub statement: Rc<Statement>,
    pub tags: Option<Rc<Tags>>,
    pub effect: Effect,
    /// The query inside a `PREPARE` or a `DECLARE`.
    pub body: Option<Rc<Statement>>,
}

impl Sql {
    pub(crate) fn plain(statement: Rc<Statement>, tags: Option<Rc<Tags>>) -> Self {
        Self { statement, tags, effect: Effect::None, body: None }
    }
}

/// What a statement does to the state that a session follows. A name of `None` is `ALL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    None,
    Prepare(Name),
    Execute(Name),
    Deallocate(Option<Name>),
    Declare {
        name: Name,
        hold: bool,
    },
    Fetch(Name),
    Close(Option<Name>),
    DiscardAll,
    EndTransaction,
    ChangeDialect,
    /// The statement was not read, so only its tag can tell.
    Unread,
}

impl Effect {
    /// What an `EXECUTE` or a `FETCH` runs.
    pub(crate) fn runs(self) -> Option<Target<Name>> {
        match self {
            Effect::Execute(name) => Some(Target::Statement(name)),
            Effect::Fetch(name) => Some(Target::Portal(name)),
            _ => None,
        }
    }
}

/// The SQL of a request.
#[derive(Clone, Copy)]
pub(crate) struct Text<'a> {
    pub bytes: &'a [u8],
    pub truncated: bool,
    pub dialect: Dialect,
}

impl Text<'_> {
    pub(crate) fn from(self, offset: usize) -> Self {
        Self { bytes: &self.bytes[offset..], ..self }
    }
}

pub(crate) struct Reader {
    normalizer: Normalizer,
    tag_keys: TagKeys,
    budget: Arc<Budget>,
    statements: ByHash<u64, Rc<Statement>>,
    tags: ByHash<u64, Rc<Tags>>,
    cached_bytes: usize,
    scratch_tags: Tags,
    scratch_name: Vec<u8>,
    unread: Rc<Statement>,
    unknown: Rc<Statement>,
}

impl Reader {
    pub(crate) fn new(settings: &Settings, budgets: &Budgets) -> Self {
        Self {
            normalizer: Normalizer::new(settings.folding.clone()),
            tag_keys: TagKeys::new(&settings.tags),
            budget: Arc::clone(&budgets.stored),
            statements: ByHash::default(),
            tags: ByHash::default(),
            cached_bytes: 0,
            scratch_tags: Tags::default(),
            scratch_name: Vec::new(),
            unread: placeholder("(statement relayed unread)", true),
            unknown: placeholder("(unknown prepared statement or portal)", false),
        }
    }

    /// The first statement of `text`, and where the next one may begin.
    pub(crate) fn first(&mut self, text: Text<'_>) -> Result<Option<(Sql, usize)>, Lost> {
        let Some(found) = self.normalizer.scan(text.bytes, text.dialect) else {
            return Ok(text.truncated.then(|| (self.unread(), text.bytes.len())));
        };
        let statement = self.statement(&found, text)?;
        let tags = self.tags(&found, text);
        let body = match found.kind {
            Kind::Prepare { body, .. } | Kind::Declare { body, .. } => {
                self.body(text.from(body))?
            }
            _ => None,
        };
        let effect = match self.effect(found.kind, text) {
            Effect::None if statement.calls_set_config => Effect::ChangeDialect,
            effect => effect,
        };
        Ok(Some((Sql { statement, tags, effect, body }, found.end)))
    }

    /// Where the statement begins that holds the byte at `offset`.
    pub(crate) fn start_of_statement_at(&mut self, text: Text<'_>, offset: usize) -> usize {
        let (mut start, mut end) = (0, 0);
        while end <= offset
            && let Some(found) = self.normalizer.scan(&text.bytes[end..], text.dialect)
        {
            (start, end) = (end, end + found.end);
        }
        start
    }

    /// What may be kept of the first statement of `text`, which the server called a syntax error.
    pub(crate) fn rejected(&mut self, sql: Sql, text: Text<'_>, offset: Option<usize>) -> Sql {
        if sql.effect == Effect::Unread {
            return sql;
        }
        let (fingerprint, kept) = self.normalizer.rejected(text.bytes, text.dialect, offset);
        let statement = Statement {
            fingerprint,
            text: kept.into(),
            truncated: false,
            class: sql.statement.class,
            calls_set_config: false,
            accepted: Cell::new(false),
            _charge: None,
        };
        // The tags go too: after a stray quote, a value can look like a comment.
        Sql::plain(Rc::new(statement), None)
    }

    /// What may be kept of the first statement of `text`, which the server may not have parsed.
    pub(crate) fn unconfirmed(&mut self, sql: Sql, text: Text<'_>) -> Sql {
        if sql.statement.accepted.get() || !has_stray_quote(text) {
            return sql;
        }
        self.rejected(sql, text, None)
    }

    /// Stands for a statement past `max_observed_bytes`.
    pub(crate) fn unread(&self) -> Sql {
        Sql { effect: Effect::Unread, ..Sql::plain(Rc::clone(&self.unread), None) }
    }

    /// Stands for a name that was not seen being made, as inside a function.
    pub(crate) fn unknown(&self) -> Sql {
        Sql::plain(Rc::clone(&self.unknown), None)
    }

    fn body(&mut self, text: Text<'_>) -> Result<Option<Rc<Statement>>, Lost> {
        let found = self.normalizer.scan(text.bytes, text.dialect);
        found.map(|found| self.statement(&found, text)).transpose()
    }

    fn statement(
        &mut self,
        found: &pgtally_sql::Statement,
        text: Text<'_>,
    ) -> Result<Rc<Statement>, Lost> {
        let truncated = text.truncated && found.end == text.bytes.len();
        let key = found.fingerprint.to_bits() ^ u64::from(truncated);
        if let Some(statement) = self.statements.get(&key) {
            return Ok(Rc::clone(statement));
        }

        let normalised = self.normalizer.text(text.bytes, text.dialect);
        let bytes = normalised.len() + ITEM_BYTES;
        self.make_room(bytes);
        let statement = Rc::new(Statement {
            fingerprint: found.fingerprint,
            calls_set_config: normalised.to_ascii_lowercase().contains("set_config"),
            text: normalised.into(),
            truncated,
            class: match found.kind {
                Kind::Select => Class::Select,
                Kind::Write => Class::Write,
                Kind::Begin | Kind::Savepoint | Kind::Set { .. } => Class::Instant,
                _ => Class::Utility,
            },
            accepted: Cell::new(false),
            _charge: Some(Charge::new(&self.budget, bytes)?),
        });
        self.statements.insert(key, Rc::clone(&statement));
        Ok(statement)
    }

    fn tags(&mut self, found: &pgtally_sql::Statement, text: Text<'_>) -> Option<Rc<Tags>> {
        let (own, rest) = text.bytes.split_at(found.end);
        // Some libraries put their comment after the final semicolon.
        let trailing = rest.trim_ascii_start().starts_with(b"/*")
            && self.normalizer.scan(rest, text.dialect).is_none();
        let commented = match found.first_comment {
            Some(start) if trailing => &text.bytes[start..],
            Some(start) => &own[start..],
            None if trailing => rest,
            None => return None,
        };
        self.scratch_tags.read(commented, text.dialect, &self.tag_keys);
        if self.scratch_tags.is_empty() {
            return None;
        }
        let key = xxh3_64(self.scratch_tags.as_str().as_bytes());
        if let Some(tags) = self.tags.get(&key) {
            return Some(Rc::clone(tags));
        }
        self.make_room(self.scratch_tags.as_str().len() + ITEM_BYTES);
        let tags = Rc::new(self.scratch_tags.clone());
        self.tags.insert(key, Rc::clone(&tags));
        Some(tags)
    }

    fn effect(&mut self, kind: Kind, text: Text<'_>) -> Effect {
        let mut named = |token: Range<usize>| {
            pgtally_sql::identifier(&text.bytes[token], text.dialect, &mut self.scratch_name);
            Name::new(&self.scratch_name)
        };
        match kind {
            Kind::Prepare { name, .. } => Effect::Prepare(named(name)),
            Kind::Execute { name } => Effect::Execute(named(name)),
            Kind::Deallocate { name } => Effect::Deallocate(name.map(named)),
            Kind::Declare { name, hold, .. } => Effect::Declare { name: named(name), hold },
            Kind::Fetch { name } => Effect::Fetch(named(name)),
            Kind::Close { name } => Effect::Close(name.map(named)),
            Kind::DiscardAll => Effect::DiscardAll,
            Kind::EndTransaction => Effect::EndTransaction,
            Kind::Set { changes_dialect: true } => Effect::ChangeDialect,
            _ => Effect::None,
        }
    }

    fn make_room(&mut self, bytes: usize) {
        if self.cached_bytes + bytes > CACHE_BYTES {
            self.statements.clear();
            self.tags.clear();
            self.cached_bytes = 0;
        }
        self.cached_bytes += bytes;
    }
}

fn placeholder(text: &str, truncated: bool) -> Rc<Statement> {
    Rc::new(Statement {
        fingerprint: Fingerprint::from_bits(xxh3_64(text.as_bytes())),
        text: text.into(),
        truncated,
        class: Class::Unknown,
        calls_set_config: false,
        accepted: Cell::new(true),
        _charge: None,
    })
}
