use crate::chain::Chains;
use crate::lexer::{Class, Lexer};
use crate::reader::Reader;
use crate::text::Text;
use crate::walk::{Scratch, Walk};
use crate::{Dialect, Fingerprint, FingerprintVersion, Folding, Statement, hash};

/// The text of a rejected statement of which nothing can be shown.
const NOTHING_SHOWN: &str = "/* syntax error */";

/// Splits, fingerprints and normalises statements. Keep one for each thread.
///
/// It takes any bytes, in time that is linear in their number. Its scratch space, about 150 kB,
/// is allocated once and never grows.
#[derive(Debug)]
pub struct Normalizer {
    folding: Folding,
    scratch: Scratch,
    chains: Chains,
}

impl Normalizer {
    /// A normaliser that folds names as `folding` says.
    pub fn new(folding: Folding) -> Self {
        Self { folding, scratch: Scratch::new(), chains: Chains::new() }
    }

    /// The first statement of `sql` that is not empty. It allocates nothing, and reads no
    /// further than that statement's end. `sql` may be cut short anywhere.
    ///
    /// ```
    /// use pgtally_sql::{Dialect, Kind, Normalizer};
    ///
    /// let mut normalizer = Normalizer::default();
    /// let mut rest = &b"BEGIN; DELETE FROM t WHERE a = ';'; COMMIT;"[..];
    /// let mut kinds = Vec::new();
    /// while let Some(statement) = normalizer.scan(rest, Dialect::default()) {
    ///     rest = &rest[statement.end..];
    ///     kinds.push(statement.kind);
    /// }
    /// assert_eq!(kinds, [Kind::Begin, Kind::Write, Kind::EndTransaction]);
    /// ```
    pub fn scan(&mut self, sql: &[u8], dialect: Dialect) -> Option<Statement> {
        self.walk(sql, dialect, None)
    }

    /// The normalised text of the statement that [`scan`](Self::scan) finds, or an empty string.
    /// It has at most [`MAX_TEXT_BYTES`](crate::MAX_TEXT_BYTES).
    pub fn text(&mut self, sql: &[u8], dialect: Dialect) -> String {
        let mut text = Text::default();
        self.walk(sql, dialect, Some(&mut text));
        text.finish()
    }

    /// The fingerprint and text of the first statement, when the server has rejected it as a
    /// syntax error. After a stray quote values look like names, so both stop before its first
    /// string or the token at `error_offset`, whichever comes first.
    ///
    /// ```
    /// let sql = b"SELECT id FROM users WHERE name = 'O'Brien secret'";
    /// let (_, text) = pgtally_sql::Normalizer::default().rejected(sql, Default::default(), Some(37));
    /// assert_eq!(text, "SELECT id FROM users WHERE name =");
    /// ```
    pub fn rejected(
        &mut self,
        sql: &[u8],
        dialect: Dialect,
        error_offset: Option<usize>,
    ) -> (Fingerprint, String) {
        let mut lexer = Lexer::new(sql, 0, dialect);
        while !matches!(lexer.token.class, Class::String | Class::End)
            && error_offset.is_none_or(|offset| lexer.token.end <= offset)
        {
            lexer.advance();
        }
        let mut text = Text::default();
        match self.walk(&sql[..lexer.token.start], dialect, Some(&mut text)) {
            Some(statement) => (statement.fingerprint, text.finish()),
            None => (Fingerprint::from_bits(hash::START), NOTHING_SHOWN.to_owned()),
        }
    }

    /// The fingerprint and text of a normalised text of version 1.
    pub(crate) fn stored(&mut self, sql: &str) -> Option<(Fingerprint, String)> {
        let mut text = Text::default();
        self.chains.is_stored_text = true;
        let statement = self.walk(sql.as_bytes(), Dialect::default(), Some(&mut text));
        self.chains.is_stored_text = false;
        Some((statement?.fingerprint, text.finish()))
    }

    #[inline(always)]
    fn walk(&mut self, sql: &[u8], dialect: Dialect, text: Option<&mut Text>) -> Option<Statement> {
        if text.is_some() || self.folding.is_active() {
            return self.walk_in_full(sql, dialect, text);
        }
        let mut walk = start(sql, dialect, &self.folding, &mut self.scratch, None);
        let statement = walk.statement(Walk::tokens);
        if walk.may_repeat { self.shorten(sql, dialect, statement?, None) } else { statement }
    }

    #[inline(never)]
    fn walk_in_full(
        &mut self,
        sql: &[u8],
        dialect: Dialect,
        text: Option<&mut Text>,
    ) -> Option<Statement> {
        self.scratch.aliases.clear();
        let mut walk = start(sql, dialect, &self.folding, &mut self.scratch, None);
        let statement = walk.statement(Walk::tokens)?;
        if walk.may_repeat || text.is_some() || self.scratch.aliases.came_late {
            return self.shorten(sql, dialect, statement, text);
        }
        Some(statement)
    }

    /// Reads `whole` again, with its aliases known and without the terms that only repeat others.
    #[cold]
    #[inline(never)]
    fn shorten(
        &mut self,
        sql: &[u8],
        dialect: Dialect,
        whole: Statement,
        text: Option<&mut Text>,
    ) -> Option<Statement> {
        let Self { folding, scratch, chains } = self;
        let came_late = folding.is_active() && scratch.aliases.came_late;
        if folding.version() > FingerprintVersion::V1 {
            start(sql, dialect, folding, scratch, None).statement(|walk| walk.find_cuts(chains));
        }
        if text.is_none() && !came_late && !chains.cuts.remove_anything() {
            return Some(whole);
        }
        let short = start(sql, dialect, folding, scratch, text)
            .statement(|walk| walk.tokens_outside(chains.cuts.sorted()))?;
        Some(Statement { fingerprint: short.fingerprint, ..whole })
    }
}

#[inline(always)]
fn start<'a, 't>(
    sql: &'a [u8],
    dialect: Dialect,
    folding: &'a Folding,
    scratch: &'a mut Scratch,
    text: Option<&'t mut Text>,
) -> Walk<'a, 't> {
    let lexer = Lexer::before(sql, 0, dialect);
    let active = folding.is_active().then_some(folding);
    Walk::new(
        Reader { lexer, hash: hash::START, text, folding: active },
        folding.version(),
        scratch,
    )
}

impl Default for Normalizer {
    /// A normaliser that folds no names.
    fn default() -> Self {
        Self::new(Folding::default())
    }
}
