use crate::lexer::{Class, Lexer};
use crate::list::Lists;
use crate::reader::Reader;
use crate::text::Text;
use crate::walk::{Frame, MAX_DEPTH, Walk};
use crate::{Dialect, Fingerprint, Folding, Statement, hash};

/// The text of a rejected statement of which nothing can be shown.
const NOTHING_SHOWN: &str = "/* syntax error */";

/// Splits, fingerprints and normalises statements. Keep one for each thread.
///
/// It takes any bytes, in time that is linear in their number. Its scratch space, about 50 kB,
/// is allocated once and never grows.
#[derive(Debug)]
pub struct Normalizer {
    folding: Folding,
    lists: Lists,
    frames: Vec<Frame>,
}

impl Normalizer {
    /// A normaliser that folds names as `folding` says.
    pub fn new(folding: Folding) -> Self {
        Self { folding, lists: Lists::new(), frames: Vec::with_capacity(MAX_DEPTH) }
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

    #[inline(always)]
    fn walk(&mut self, sql: &[u8], dialect: Dialect, text: Option<&mut Text>) -> Option<Statement> {
        let folding = self.folding.is_active().then_some(&self.folding);
        let reader =
            Reader { lexer: Lexer::before(sql, 0, dialect), hash: hash::START, text, folding };
        Walk::new(reader, &mut self.lists, &mut self.frames).statement()
    }
}

impl Default for Normalizer {
    /// A normaliser that folds no names.
    fn default() -> Self {
        Self::new(Folding::default())
    }
}
