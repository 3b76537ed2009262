//! The locks that a statement is likely to take, judged by its normalised text.
//!
//! Modes and conflicts are those of "Explicit Locking" in PostgreSQL's manual. Views, triggers,
//! functions, partitions and foreign keys take locks that the text does not show.

use Mode::*;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Lock {
    /// None for an advisory lock, whose key is a value.
    pub table: Option<Table>,
    mode: Mode,
    rows: Rows,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Table {
    pub name: String,
    schema: Option<String>,
}

/// How sure it is that one of two locks waits for the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Conflict {
    /// Only if an insert repeats a unique key that the other has written.
    Unlikely,
    /// Only if both are about the same row or advisory key.
    Possible,
    Certain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    AccessShare,
    RowShare,
    RowExclusive,
    ShareUpdateExclusive,
    Share,
    ShareRowExclusive,
    Exclusive,
    AccessExclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rows {
    None,
    Inserted,
    Shared,
    Exclusive,
}

/// For each mode, in order, the modes that it conflicts with. The lowest bit is `AccessShare`.
const CONFLICTS: [u8; 8] = [
    0b1000_0000,
    0b1100_0000,
    0b1111_0000,
    0b1111_1000,
    0b1110_1100,
    0b1111_1100,
    0b1111_1110,
    0xff,
];

const MODE_NAMES: [(&[&str], Mode); 8] = [
    (&["in", "access", "share"], AccessShare),
    (&["in", "row", "share"], RowShare),
    (&["in", "row", "exclusive"], RowExclusive),
    (&["in", "share", "update"], ShareUpdateExclusive),
    (&["in", "share", "mode"], Share),
    (&["in", "share", "row"], ShareRowExclusive),
    (&["in", "exclusive"], Exclusive),
    (&["in", "access", "exclusive"], AccessExclusive),
];

/// Words that may stand between a keyword and its table.
const NOISE: [&str; 14] = [
    "only",
    "table",
    "if",
    "exists",
    "concurrently",
    "full",
    "freeze",
    "verbose",
    "analyze",
    "analyse",
    "materialized",
    "view",
    "lateral",
    "into",
];

impl Lock {
    pub fn conflict(&self, other: &Lock) -> Option<Conflict> {
        match (&self.table, &other.table) {
            (Some(a), Some(b)) if a.is(b) => {}
            (None, None) => {}
            _ => return None,
        }
        if CONFLICTS[self.mode as usize] >> other.mode as usize & 1 == 1 {
            return Some(Conflict::Certain);
        }
        match (self.rows, other.rows) {
            (Rows::None, _) | (_, Rows::None) | (Rows::Shared, Rows::Shared) => None,
            (Rows::Inserted, _) | (_, Rows::Inserted) => Some(Conflict::Unlikely),
            _ => Some(Conflict::Possible),
        }
    }
}

impl Table {
    fn is(&self, other: &Table) -> bool {
        let schemas = self.schema.as_ref().zip(other.schema.as_ref());
        self.name == other.name && schemas.is_none_or(|(a, b)| a == b)
    }
}

pub(super) fn locks_of(text: &str) -> Vec<Lock> {
    let words = words(text);
    let has = |phrase: &[&str]| words.windows(phrase.len()).any(|window| window == phrase);
    let first = words.first().map_or("", String::as_str);
    let concurrently = has(&["concurrently"]);
    let read = if has(&["for", "update"]) || has(&["key", "update"]) {
        (RowShare, Rows::Exclusive)
    } else if has(&["for", "share"]) || has(&["key", "share"]) {
        (RowShare, Rows::Shared)
    } else {
        (AccessShare, Rows::None)
    };
    let whole = |mode| (mode, Rows::None);
    let mut locks = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let (before, rest) = (index.checked_sub(1).map_or("", |i| &words[i]), &words[index + 1..]);
        let next = rest.first().map_or("", String::as_str);
        let (mode, rows) = match (before, word.as_str()) {
            ("delete", "from") | ("merge", "into") => (RowExclusive, Rows::Exclusive),
            ("insert", "into") if has(&["do", "update"]) => (RowExclusive, Rows::Exclusive),
            ("insert", "into") => (RowExclusive, Rows::Inserted),
            (
                "for" | "key" | "do" | "on" | "then" | "share" | "or" | "before" | "after",
                "update",
            ) => continue,
            (_, "update") if first != "grant" && first != "revoke" => {
                (RowExclusive, Rows::Exclusive)
            }
            ("", "copy") if has(&["from"]) && next != "(" => (RowExclusive, Rows::Inserted),
            (_, "from") if before == "distinct" || first == "copy" && words[1] != "(" => continue,
            (_, "from" | "join") | ("", "table" | "copy") => read,
            (_, "using") if first == "delete" || first == "merge" => read,
            ("", "lock") => whole(
                MODE_NAMES.iter().find(|(name, _)| has(name)).map_or(AccessExclusive, |m| m.1),
            ),
            ("", "vacuum") if has(&["full"]) => whole(AccessExclusive),
            ("", "vacuum" | "analyze" | "analyse") => whole(ShareUpdateExclusive),
            ("", "refresh") if concurrently => whole(Exclusive),
            ("reindex" | "alter", "table") if concurrently || has(&["validate"]) => {
                whole(ShareUpdateExclusive)
            }
            ("alter", "table") if has(&["foreign", "key"]) && !has(&["column"]) => {
                whole(ShareRowExclusive)
            }
            ("", "truncate" | "cluster" | "refresh")
            | ("alter" | "drop" | "reindex", "table" | "view") => whole(AccessExclusive),
            (_, "references") => whole(ShareRowExclusive),
            // Built concurrently, an index waits for writers too, but does not block them.
            (_, "on") if first == "create" && has(&["index"]) => {
                whole(if concurrently { ShareUpdateExclusive } else { Share })
            }
            (_, "on") if first == "create" && has(&["trigger"]) => whole(ShareRowExclusive),
            (_, "on") if first == "drop" => whole(AccessExclusive),
            (_, function) if is_advisory_lock(function) && next == "(" => {
                let rows =
                    if function.ends_with("shared") { Rows::Shared } else { Rows::Exclusive };
                locks.push(Lock { table: None, mode: AccessShare, rows });
                continue;
            }
            _ => continue,
        };
        let is_query = matches!(word.as_str(), "from" | "join" | "using") && before != "delete";
        locks.extend(tables(rest, is_query).into_iter().map(|table| Lock {
            table: Some(table),
            mode,
            rows,
        }));
    }
    locks.dedup();
    locks
}

fn is_advisory_lock(function: &str) -> bool {
    let name = function.strip_prefix("pg_try_").or(function.strip_prefix("pg_"));
    name.is_some_and(|name| {
        name.starts_with("advisory_lock") || name.starts_with("advisory_xact_lock")
    })
}

/// The list of tables that `words` begins with. In a query, a name before a bracket is a function.
fn tables(mut words: &[String], is_query: bool) -> Vec<Table> {
    let mut tables = Vec::new();
    // The options of VACUUM and its like.
    if !is_query && words.first().is_some_and(|word| word == "(") {
        let end = words
            .iter()
            .position(|word| word == ")")
            .filter(|_| words.get(1).is_some_and(|w| w != "select"));
        words = end.map_or(&[], |end| &words[end + 1..]);
    }
    loop {
        // A join in brackets begins with a table.
        let skipped = words
            .iter()
            .take_while(|word| NOISE.contains(&word.as_str()) || is_query && *word == "(");
        words = &words[skipped.count()..];
        let mut parts = Vec::new();
        while let [word, rest @ ..] = words
            && let Some(name) = name(word)
        {
            parts.push(name.to_owned());
            let is_qualified = rest.first().is_some_and(|word| word == ".");
            words = &rest[usize::from(is_qualified)..];
            if !is_qualified {
                break;
            }
        }
        let is_function = is_query && words.first().is_some_and(|word| word == "(");
        let Some(name) = parts.pop().filter(|_| !is_function) else { return tables };
        tables.push(Table { name, schema: parts.pop() });
        // At most "AS alias" comes before the comma.
        let alias = usize::from(words.first().is_some_and(|word| word == "as"));
        match words.iter().take(alias + 2).position(|word| word == ",") {
            Some(comma) => words = &words[comma + 1..],
            None => return tables,
        }
    }
}

fn name(word: &str) -> Option<&str> {
    let is_plain = word.starts_with(|c: char| c.is_alphabetic() || c == '_');
    word.strip_prefix('"')
        .or((is_plain && !["select", "with", "values"].contains(&word)).then_some(word))
}

/// Words in lower case, and signs. A quoted name keeps its case and its opening quote. Normalised
/// text has no strings, and its comments hold no names.
fn words(mut text: &str) -> Vec<String> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$' || !c.is_ascii();
    let mut words = Vec::new();
    while let Some(first) = text.chars().next() {
        let length = match first {
            '"' => text[1..].find('"').map_or(text.len(), |end| end + 2),
            _ if is_word(first) => text.find(|c| !is_word(c)).unwrap_or(text.len()),
            _ => 1,
        };
        let (word, rest) = text.split_at(length);
        match first {
            '"' => words.push(word.strip_suffix('"').unwrap_or(word).to_owned()),
            _ if first.is_ascii_whitespace() => {}
            _ => words.push(word.to_ascii_lowercase()),
        }
        text = rest;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::Conflict::*;
    use super::*;

    #[test]
    fn statements_conflict_as_their_locks_do() {
        let cases = [
            (
                "SELECT * FROM a x, public.b AS y WHERE c",
                "ALTER TABLE ONLY b ADD c int",
                Some(Certain),
            ),
            ("SELECT * FROM (\"a\" JOIN \"B\" ON x)", "DROP TABLE IF EXISTS c, A", Some(Certain)),
            ("SELECT * FROM \"B\"", "TRUNCATE b", None),
            ("SELECT * FROM one.t", "LOCK two.t", None),
            ("SELECT a, b FROM t ORDER BY a, u", "LOCK u", None),
            ("SELECT * FROM f($1)", "LOCK f", None),
            ("SELECT * FROM t", "UPDATE t SET a = $1", None),
            ("SELECT * FROM t", "LOCK TABLE t IN EXCLUSIVE MODE", None),
            ("SELECT * FROM t", "VACUUM (FULL, ANALYZE) t", Some(Certain)),
            ("SELECT * FROM t", "CREATE INDEX i ON t (a)", None),
            ("COPY (SELECT a FROM t) TO STDOUT", "REFRESH MATERIALIZED VIEW t", Some(Certain)),
            ("COPY t FROM STDIN", "CREATE UNIQUE INDEX ON t USING btree (a)", Some(Certain)),
            ("INSERT INTO t (a) VALUES ($1)", "CREATE INDEX CONCURRENTLY ON t (a)", None),
            ("INSERT INTO t (a) VALUES ($1)", "LOCK t IN SHARE MODE", Some(Certain)),
            ("INSERT INTO t (a) VALUES ($1)", "INSERT INTO t SELECT $1", Some(Unlikely)),
            (
                "UPDATE u SET a = $1",
                "CREATE TABLE t (a int REFERENCES u (a) ON UPDATE CASCADE)",
                Some(Certain),
            ),
            (
                "WITH d AS (DELETE FROM t) SELECT $1",
                "SELECT a FROM t FOR NO KEY UPDATE",
                Some(Possible),
            ),
            (
                "INSERT INTO t VALUES ($1) ON CONFLICT (a) DO UPDATE SET b = $2",
                "UPDATE t SET a = $1",
                Some(Possible),
            ),
            ("SELECT a FROM t FOR SHARE", "SELECT a FROM t FOR KEY SHARE", None),
            ("SELECT pg_try_advisory_lock($1)", "SELECT pg_advisory_xact_lock($1)", Some(Possible)),
            ("SELECT pg_advisory_lock_shared($1)", "SELECT pg_advisory_lock_shared($1)", None),
            ("SELECT pg_advisory_unlock($1)", "SELECT pg_advisory_lock($1)", None),
        ];
        for (one, other, expected) in cases {
            let (ours, theirs) = (locks_of(one), locks_of(other));
            for (a, b) in [(&ours, &theirs), (&theirs, &ours)] {
                let found = a.iter().flat_map(|a| b.iter().filter_map(|b| a.conflict(b))).max();
                assert_eq!(found, expected, "{one} / {other}: {ours:?} {theirs:?}");
            }
        }
    }

    #[test]
    fn text_that_is_cut_anywhere_is_read() {
        let text = "COPY (SELECT \"é\".a FROM s.\"t\"\"x\" AS é, (u)) TO STDOUT; VACUUM (FULL) t";
        for (cut, _) in text.char_indices() {
            let tables = locks_of(&text[..cut]).len() + locks_of(&text[cut..]).len();
            assert!(tables <= 4, "{cut}");
        }
    }
}
