//! What people type or paste to find a statement.

use pgtally_sql::{Dialect, Fingerprint, Normalizer};

use crate::scope::Scope;

/// Fewer would match the fingerprints of many statements by chance.
const MIN_FINGERPRINT_DIGITS: usize = 4;
const MAX_PASTED_STATEMENTS: usize = 16;
/// Less than what a long text keeps before its middle.
const MAX_SHAPE_CHARACTERS: usize = 1000;

/// Words in any order and any case, of which each may be the start of the fingerprint, or else SQL
/// with any values. `db:NAME`, `user:NAME` and `upstream:NAME` narrow either.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Search {
    /// Names and words are in lower case.
    names: Vec<(Field, String)>,
    words: Vec<String>,
    /// Of each statement, if the text is read as SQL.
    pasted: Vec<(Fingerprint, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Field {
    Upstream,
    Database,
    User,
}

impl Search {
    pub(crate) fn matches(&self, scope: &Scope, fingerprint: Fingerprint, text: &str) -> bool {
        let is_named = |(field, wanted): &(Field, String)| {
            let name: &str = match field {
                Field::Upstream => &scope.upstream,
                Field::Database => &scope.database,
                Field::User => &scope.user,
            };
            name.to_lowercase() == *wanted
        };
        self.names.iter().all(is_named)
            && (self.has_words(fingerprint, text) || self.is_pasted(fingerprint, text))
    }

    fn has_words(&self, fingerprint: Fingerprint, text: &str) -> bool {
        let (digits, text) = (fingerprint.to_string(), text.to_lowercase());
        self.words.iter().all(|word| {
            text.contains(word) || word.len() >= MIN_FINGERPRINT_DIGITS && digits.starts_with(word)
        })
    }

    fn is_pasted(&self, fingerprint: Fingerprint, text: &str) -> bool {
        if self.pasted.is_empty() {
            return false;
        }
        let text = shape(text);
        self.pasted.iter().any(|(whole, part)| *whole == fingerprint || text.contains(part))
    }
}

impl<T: AsRef<str>> From<T> for Search {
    fn from(typed: T) -> Self {
        let (mut search, mut rest, mut sql) = (Search::default(), typed.as_ref(), String::new());
        while !rest.is_empty() {
            if let Some((field, name, after)) = leading_name(rest) {
                search.names.extend((!name.is_empty()).then(|| (field, name.to_lowercase())));
                rest = after;
            } else {
                let word = rest.split_inclusive(char::is_whitespace).next().unwrap_or(rest);
                sql.push_str(word);
                rest = &rest[word.len()..];
            }
        }
        search.words = sql.split_whitespace().map(str::to_lowercase).collect();
        // A bare word is found as it is, which spares every entry the second comparison.
        if !sql.trim().chars().all(is_in_name) {
            search.pasted = statements(&sql);
        }
        search
    }
}

/// Reads `db:shop` or `db:"Billing EU"`, and gives what follows it. `user::text` is a cast.
fn leading_name(text: &str) -> Option<(Field, &str, &str)> {
    let keys = [
        ("db:", Field::Database),
        ("database:", Field::Database),
        ("user:", Field::User),
        ("upstream:", Field::Upstream),
    ];
    let (field, value) = keys.into_iter().find_map(|(key, field)| {
        let (start, value) = text.split_at_checked(key.len())?;
        (start.eq_ignore_ascii_case(key) && !value.starts_with(':')).then_some((field, value))
    })?;
    let (name, after) = match value.chars().next() {
        Some(quote @ ('"' | '\'')) => value[1..].split_once(quote).unwrap_or((&value[1..], "")),
        _ => value.split_once(char::is_whitespace).unwrap_or((value, "")),
    };
    Some((field, name, after))
}

fn statements(sql: &str) -> Vec<(Fingerprint, String)> {
    // The placeholder of psycopg and Django.
    let sql = sql.replace("%s", "$1");
    let (mut normalizer, dialect) = (Normalizer::default(), Dialect::default());
    let (mut rest, mut found) = (sql.as_bytes(), Vec::new());
    for _ in 0..MAX_PASTED_STATEMENTS {
        let Some(statement) = normalizer.scan(rest, dialect) else { break };
        let shape = shape(&normalizer.text(rest, dialect));
        // A value alone would match every statement that has one.
        if shape.contains(char::is_alphabetic) {
            found.push((statement.fingerprint, shape.chars().take(MAX_SHAPE_CHARACTERS).collect()));
        }
        rest = &rest[statement.end..];
    }
    found
}

/// A normalised text without its case, quotes, optional spaces and the numbers of its parameters.
fn shape(text: &str) -> String {
    let (mut shape, mut is_spaced) = (String::with_capacity(text.len()), false);
    for character in text.chars() {
        match character {
            '"' => continue,
            '0'..='9' if !is_spaced && shape.ends_with('$') => {}
            // The placeholder of JDBC.
            '?' => shape.push('$'),
            ' ' => {}
            _ => {
                if is_spaced && is_in_name(character) && shape.ends_with(is_in_name) {
                    shape.push(' ');
                }
                shape.extend(character.to_lowercase());
            }
        }
        is_spaced = character == ' ';
    }
    shape
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    const ORDERS: &str = r#"SELECT "o"."id" FROM "orders_2026" o WHERE o.id IN (1, 2) AND s = 'x'"#;

    fn finds(typed: &str, sql: &str) -> bool {
        let (mut normalizer, dialect) = (Normalizer::default(), Dialect::default());
        let fingerprint = normalizer.scan(sql.as_bytes(), dialect).unwrap().fingerprint;
        let text = normalizer.text(sql.as_bytes(), dialect);
        Search::from(typed).matches(&Scope::new("main", "Billing EU", "app"), fingerprint, &text)
    }

    #[test]
    fn words_count_in_any_order_and_all_are_needed() {
        for typed in ["", "  ", "ORDERS select", "orders 2026", "o.id"] {
            assert!(finds(typed, ORDERS), "{typed}");
        }
        for typed in ["insert orders", "orders 2025", "42", "'x'", "-- x y", "mor.", "a::b é"] {
            assert!(!finds(typed, ORDERS), "{typed}");
        }
    }

    #[test]
    fn a_fingerprint_is_found_by_its_first_digits() {
        let fingerprint = Fingerprint::from_bits(0x5d0c_2f6a_91be_7733);
        let finds = |typed| Search::from(typed).matches(&Scope::new("", "", ""), fingerprint, "");
        assert!(["5D0C2F6A91BE7733", " 5d0c", "5d0c2F"].into_iter().all(finds));
        assert!(!["5d", "2f6a", "5d0c2f6a91be77330"].into_iter().any(finds));
    }

    #[test]
    fn names_are_whole_in_any_case_and_may_be_quoted() {
        for typed in [r#"db:"Billing EU""#, "orders DB:'billing eu' user:APP", r#"db:"billing eu"#]
        {
            assert!(finds(typed, ORDERS), "{typed}");
        }
        for typed in ["db:billing", "user:app upstream:other", r#"db:"Billing EU" insert"#] {
            assert!(!finds(typed, ORDERS), "{typed}");
        }
        assert!(finds("db:", ORDERS) && finds("user::text", "SELECT user::text"));
    }

    #[test]
    fn pasted_sql_is_found_with_any_values_whole_or_in_part() {
        for typed in [
            "select o.id\n  from orders_2026 o -- why\n where o.id in (7,8,9) and s='it''s';",
            "SELECT o.id FROM orders_2026 o WHERE o.id IN (%s, %s) AND s = %s /*route='a'*/",
            "BEGIN; SELECT o.id FROM orders_2026 o WHERE o.id IN (5, 6) AND s = 'cut o",
            "and s=?",
            "user:app AND s = 5",
        ] {
            assert!(finds(typed, ORDERS), "{typed}");
        }
        assert!(!finds("SELECT o.id FROM orders_2026 o WHERE o.id = 7", ORDERS));
    }

    #[test]
    fn a_long_statement_is_found_by_its_start() {
        let columns: Vec<_> = (0..900).map(|number| format!("{number} AS c{number}")).collect();
        let sql = format!("SELECT {} FROM wide", columns.join(", "));
        assert!(finds(&sql, &sql) && finds(&sql[..3000], &sql) && finds(&sql[..8000], &sql));
    }
}
