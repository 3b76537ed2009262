//! The statements of a script as psql would send them: without its own backslash commands, and
//! without the rows that follow a `COPY … FROM STDIN`, whose values would pass for names.

use pgtally_sql::{Dialect, Fingerprint, Normalizer, first_bare_backslash};

#[derive(serde::Serialize)]
pub struct Normalized {
    pub fingerprint: Fingerprint,
    pub query: String,
}

pub struct Script<'a> {
    /// The SQL up to the next backslash command, or up to the rows of a `COPY`.
    sql: &'a str,
    /// All that follows `sql`.
    rest: &'a str,
    script: &'a str,
    /// How many `COPY`s on the current line are followed by rows.
    copies: usize,
    normalizer: Normalizer,
    dialect: Dialect,
    /// Rows ran to the end of the script, with no line to close them.
    pub ended_in_rows: bool,
}

impl<'a> Script<'a> {
    pub fn new(script: &'a str, normalizer: Normalizer, dialect: Dialect) -> Self {
        let (copies, ended_in_rows) = (0, false);
        Script { sql: "", rest: script, script, copies, normalizer, dialect, ended_in_rows }
    }

    /// Moves past a backslash command, and past the rows that begin on the next line.
    fn skip_to_sql(&mut self) {
        if let Some(rest) = self.rest.strip_prefix(r"\;") {
            self.rest = rest;
        } else if self.copies > 0 || self.rest.starts_with('\\') {
            let line;
            (line, self.rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
            let commands = line.split('\\').skip(1).filter(|command| copies_from_stdin(command));
            for _ in 0..std::mem::take(&mut self.copies) + commands.count() {
                self.skip_rows();
            }
        }
        let end = first_bare_backslash(self.rest.as_bytes(), self.dialect);
        (self.sql, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
    }

    fn skip_rows(&mut self) {
        self.ended_in_rows = !self.rest.trim().is_empty();
        while self.ended_in_rows && !self.rest.is_empty() {
            let line;
            (line, self.rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
            self.ended_in_rows = line.trim_end() != r"\.";
        }
    }

    /// Leaves only the rest of this line to be read as SQL.
    fn expect_rows(&mut self) {
        self.copies += 1;
        if let Some(line) = self.sql.find('\n') {
            let after = self.sql.len() - line + self.rest.len();
            (self.sql, self.rest) = (&self.sql[..line], &self.script[self.script.len() - after..]);
        }
    }
}

impl Iterator for Script<'_> {
    type Item = Normalized;

    fn next(&mut self) -> Option<Normalized> {
        let statement = loop {
            match self.normalizer.scan(self.sql.as_bytes(), self.dialect) {
                Some(statement) => break statement,
                None if self.rest.is_empty() => return None,
                None => self.skip_to_sql(),
            }
        };
        let sql;
        (sql, self.sql) = self.sql.split_at(statement.end);
        let query = self.normalizer.text(sql.as_bytes(), self.dialect);
        if copies_from_stdin(&query) {
            self.expect_rows();
        }
        Some(Normalized { fingerprint: statement.fingerprint, query })
    }
}

fn copies_from_stdin(command: &str) -> bool {
    let command = command.to_ascii_uppercase();
    let is_in_word = |character: char| character.is_alphanumeric() || "_'\"./".contains(character);
    let words: Vec<_> = command.split(|c| !is_in_word(c)).filter(|word| !word.is_empty()).collect();
    // The server's grammar takes STDOUT for STDIN.
    let is_source = |pair: &[&str]| {
        (pair[0] == "FROM" || pair[0].ends_with("\"FROM"))
            && matches!(pair[1], "STDIN" | "PSTDIN" | "STDOUT")
    };
    words.first() == Some(&"COPY") && words.windows(2).any(is_source)
}
