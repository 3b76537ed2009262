//! Turns SQL into shared statements, rendering text only for a fingerprint that is new.

use std::ops::Range;
use std::sync::Arc;

use pgtally_sql::{Dialect, Fingerprint, Kind, Normalizer, Reading};
use xxhash_rust::xxh3::xxh3_64;

use crate::cache::Cache;
use crate::comments::CommentReader;
use crate::dialect::Confirmation;
use crate::name::Name;
use crate::proof::ParsedFingerprints;
use crate::statement::{Class, Comments, Effect, Sql, Statement};
use crate::{Budgets, Settings};

/// The SQL of a Query or a Parse.
#[derive(Clone, Copy)]
pub(crate) struct Text<'a> {
    pub bytes: &'a [u8],
    pub truncated: bool,
    pub reading: Reading,
}

impl<'a> Text<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a [u8], truncated: bool, likely: Dialect) -> Self {
        Self { bytes, truncated, reading: Reading::of(bytes, likely, truncated) }
    }

    /// Nothing, if the text was dropped before `offset`.
    #[inline]
    pub(crate) fn from(&self, offset: usize) -> &'a [u8] {
        self.bytes.get(offset..).unwrap_or_default()
    }
}

pub(crate) struct Reader {
    pub(crate) normalizer: Normalizer,
    pub(crate) cache: Cache,
    comments: CommentReader,
    parsed: Arc<ParsedFingerprints>,
    scratch_name: Vec<u8>,
    unread: Arc<Statement>,
    unknown: Arc<Statement>,
    pub(crate) hidden: Arc<Statement>,
}

impl Reader {
    pub(crate) fn new(settings: &Settings, budgets: &Budgets) -> Self {
        Self {
            normalizer: Normalizer::new(settings.folding.clone()),
            cache: Cache::new(Arc::clone(&budgets.stored)),
            comments: CommentReader::new(&settings.tags),
            parsed: Arc::clone(&budgets.parsed),
            scratch_name: Vec::new(),
            unread: placeholder("(statement relayed unread)", true),
            unknown: placeholder("(unknown prepared statement or portal)", false),
            hidden: placeholder("(statement hidden: it may be part of a value)", false),
        }
    }

    /// The statement that follows `start`, and where the next one may begin. If the text's dialect
    /// is in doubt, the statement is cut, until `confirmation` is given.
    #[inline]
    pub(crate) fn statement_at(
        &mut self,
        text: &Text<'_>,
        start: usize,
        confirmation: Option<&Confirmation>,
    ) -> Option<(Sql, usize)> {
        let (bytes, dialect) = (text.from(start), text.reading.dialect);
        let Some(found) = self.normalizer.scan(bytes, dialect) else {
            return text.truncated.then(|| (self.unread(), start + bytes.len()));
        };
        let end = start + found.end;
        let statement = self.shared(&found, bytes, text);
        let comments =
            found.first_comment.and_then(|first| self.comments(text, start + first..end));
        let (body, body_start) = match found.kind {
            Kind::Prepare { body, .. } | Kind::Declare { body, .. } => {
                (self.body(&bytes[body..], text), start + body)
            }
            _ => (None, start),
        };
        let effect = self.effect(found.kind, bytes, dialect);
        let sql = Sql { statement, comments, effect, body };
        match text.reading.doubt {
            Some(doubt) if doubt < end => {
                Some((self.cut_in_doubt(sql, text, [start, body_start], doubt, confirmation), end))
            }
            _ => Some((sql, end)),
        }
    }

    /// Where the statement begins that holds the byte at `offset`.
    pub(crate) fn start_of_statement_at(&mut self, text: &Text<'_>, offset: usize) -> usize {
        let (mut start, mut end) = (0, 0);
        while end <= offset
            && let Some(found) = self.normalizer.scan(text.from(end), text.reading.dialect)
        {
            (start, end) = (end, end + found.end);
        }
        start
    }

    pub(crate) fn has_statement(&mut self, text: &Text<'_>, from: usize) -> bool {
        self.normalizer.scan(text.from(from), text.reading.dialect).is_some()
    }

    /// The comments in `part`, which begins outside any token.
    pub(crate) fn comments(
        &mut self,
        text: &Text<'_>,
        part: Range<usize>,
    ) -> Option<Arc<Comments>> {
        self.comments.read(text.bytes.get(part)?, text.reading.dialect, &mut self.cache)
    }

    /// The server has parsed it.
    #[inline]
    pub(crate) fn mark_parsed(&self, statement: &Statement) {
        if !statement.is_parsed() {
            statement.set_parsed();
            self.parsed.insert(statement.key());
        }
    }

    /// Whether a server has parsed a statement with this fingerprint, for any thread.
    pub(crate) fn was_parsed(&self, statement: &Statement) -> bool {
        // One that is cut in doubt shares its fingerprint with all that begin alike.
        let statement = statement.whole.as_ref().map_or(statement, |whole| &whole.statement);
        statement.is_parsed() || self.parsed.contains(statement.key())
    }

    /// What a named prepared statement or portal may keep of `sql`, within the budget.
    pub(crate) fn stored(&mut self, mut sql: Sql) -> Sql {
        sql.comments.take_if(|comments| !self.cache.store_comments(comments));
        for statement in [&mut sql.statement].into_iter().chain(&mut sql.body) {
            if statement.class != Class::Unknown && !self.cache.store_statement(statement) {
                *statement = Arc::clone(&self.unread);
            }
        }
        sql
    }

    /// Stands for a statement past `max_observed_bytes`, or whose text was dropped.
    pub(crate) fn unread(&self) -> Sql {
        Sql { effect: Effect::Unread, ..Sql::plain(Arc::clone(&self.unread), None) }
    }

    /// Stands for a name that was not seen being made, as inside a function.
    pub(crate) fn unknown(&self) -> Sql {
        Sql::plain(Arc::clone(&self.unknown), None)
    }

    fn body(&mut self, bytes: &[u8], text: &Text<'_>) -> Option<Arc<Statement>> {
        let found = self.normalizer.scan(bytes, text.reading.dialect)?;
        Some(self.shared(&found, bytes, text))
    }

    /// `found` is the first statement of `bytes`, which are the rest of `text`.
    #[inline]
    fn shared(
        &mut self,
        found: &pgtally_sql::Statement,
        bytes: &[u8],
        text: &Text<'_>,
    ) -> Arc<Statement> {
        let truncated = text.truncated && found.end == bytes.len();
        self.cache.statement(Statement::key_of(found.fingerprint, truncated), || {
            let class = match found.kind {
                Kind::Select => Class::Select,
                Kind::Write => Class::Write,
                Kind::Begin | Kind::Savepoint => Class::Begin,
                Kind::Set { .. } => Class::Set,
                _ => Class::Utility,
            };
            let normalised = self.normalizer.text(bytes, text.reading.dialect);
            Statement::new(found.fingerprint, normalised.into(), class).marked(truncated)
        })
    }

    #[inline]
    fn effect(&mut self, kind: Kind, bytes: &[u8], dialect: Dialect) -> Effect {
        let mut named = |token: Range<usize>| {
            pgtally_sql::identifier(&bytes[token], dialect, &mut self.scratch_name);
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
            _ => Effect::None,
        }
    }
}

pub(crate) fn fingerprint_of(text: &str) -> Fingerprint {
    Fingerprint::from_bits(xxh3_64(text.as_bytes()))
}

fn placeholder(text: &str, truncated: bool) -> Arc<Statement> {
    let statement = Statement::new(fingerprint_of(text), text.into(), Class::Unknown);
    statement.set_parsed();
    Arc::new(statement.marked(truncated))
}
