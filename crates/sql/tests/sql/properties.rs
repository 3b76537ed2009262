//! Seeded random statements: what must never change a fingerprint, and what must never show.

use std::collections::HashMap;

use pgtally_sql::{Dialect, MAX_TEXT_BYTES, Normalizer};
use rand::prelude::*;

use crate::{cases, fingerprint, text};

/// Tokens are separated by spaces. `?` is a constant, `?s` a string, `?w` a written value, `?n` a
/// name that does not count, `?e` an expression, and `{ … | separator }` one or more repeats.
const STATEMENTS: &[&str] = &[
    "SELECT ?e , ?e AS x FROM t WHERE ?e GROUP BY 1 , a + ? ORDER BY 2 DESC LIMIT ?",
    "INSERT INTO t VALUES { ( ?w , now ( ) , ?w ) | , } ON CONFLICT DO UPDATE SET a = ?w WHERE ?e",
    "WITH u AS ( UPDATE t SET a = CASE { WHEN id = ? THEN ?w | } END , b = ?w WHERE ?e ) TABLE u",
    "DELETE FROM t USING ( VALUES { ( ? :: int , ? ) | , } ) v WHERE { ( a = ? AND b < ? ) | OR }",
    "DECLARE ?n CURSOR FOR SELECT ?e",
    "CREATE TABLE t ( a varchar ( 20 ) NOT NULL DEFAULT ? CHECK ( ?e ) )",
    "ALTER ROLE r PASSWORD ?s VALID UNTIL ?s",
    "SET LOCAL app . key = { ?n | , }",
    "CALL p ( ? , x => ? )",
    "ROLLBACK TO ?n",
];
const EXPRESSIONS: &[&str] = &[
    "a",
    "b - ?",
    "f ( ?e , ? )",
    "( ?e ) AND c <> ?",
    "d > DATE ?s",
    "a NOT IN ( { ? | , } )",
    "( a , b ) IN ( { ( ? , ? :: uuid ) | , } )",
    "a = ANY ( ARRAY [ { CAST ( ? AS text ) | , } ] )",
    "EXISTS ( SELECT ? WHERE ?e )",
    "CASE { WHEN a BETWEEN ? AND ? THEN ? | } ELSE ?e END",
];
/// Each planted value holds `zq` or `7007`.
const STRINGS: &[&str] = &[
    "'zq'",
    "'zq''; zq'",
    r"'zq\'",
    r"E'\' zq\\'",
    "$$zq'$$",
    "$zq$ $$ zq $zq$",
    "U&'zq' UESCAPE '!'",
    "N'zq'",
    "x'7007'",
    "'zq' -- zq\n'zq'",
    "'/* zq'",
];
const OTHER_CONSTANTS: &[&str] = &[
    "7007", "-7007", "+ 7007.5", ".7007e-3", "0x7007", "7007_000", "$7007", "NULL", "true", "False",
];
const SPACES: &[&str] =
    &[" ", " ", "\n", "\t\r\n ", "/* zq ' */", " -- zq \"\n", "/*/* zq */ ; */"];

/// Draws a statement's shape from one generator, and all that must not count from another.
struct Writer {
    shape: StdRng,
    noise: StdRng,
    sql: String,
}

impl Writer {
    fn statement(shape: u64, noise: u64) -> String {
        let mut writer = Self {
            shape: StdRng::seed_from_u64(shape),
            noise: StdRng::seed_from_u64(noise),
            sql: String::new(),
        };
        let template = STATEMENTS.choose(&mut writer.shape).unwrap();
        writer.write(template);
        writer.one_of(&["", ";"]);
        writer.sql
    }

    fn write(&mut self, template: &str) {
        let Some((before, rest)) = template.split_once('{') else {
            return template.split_whitespace().for_each(|token| self.token(token));
        };
        let (element, rest) = rest.split_once('|').unwrap();
        let (separator, after) = rest.split_once('}').unwrap();
        self.write(before);
        for _ in 0..self.noise.random_range(0..4) {
            self.write(element);
            self.write(separator);
        }
        self.write(element);
        self.write(after);
    }

    fn token(&mut self, token: &str) {
        match token {
            "?e" => {
                let expression = EXPRESSIONS.choose(&mut self.shape).unwrap();
                self.write(expression);
            }
            "?w" => {
                let value = ["?", "? :: date", "CAST ( ? AS numeric ( 8 , 2 ) )"]
                    .choose(&mut self.noise)
                    .unwrap();
                self.write(value);
            }
            "?" if self.noise.random() => self.one_of(OTHER_CONSTANTS),
            "?" | "?s" => self.one_of(STRINGS),
            "?n" => self.one_of(&["zq_1", "\"zq 2\"", "Zq7007"]),
            "<>" => self.one_of(&["<>", "!="]),
            "a" | "t" => self.one_of(&[token, &token.to_uppercase(), &format!("\"{token}\"")]),
            _ => self.one_of(&[&token.to_uppercase(), &token.to_lowercase()]),
        }
        self.one_of(SPACES);
    }

    fn one_of(&mut self, choices: &[&str]) {
        self.sql.push_str(choices.choose(&mut self.noise).unwrap());
    }
}

fn bare(text: &str) -> String {
    text.to_lowercase().replace([' ', '"'], "").replace("!=", "<>")
}

fn assert_nothing_planted(sql: &str, text: &str) {
    assert!(!text.to_lowercase().contains("zq") && !text.contains("7007"), "{sql}\n{text}");
}

#[test]
fn constants_spacing_comments_case_and_list_length_never_count() {
    let mut shapes = HashMap::new();
    for shape in 0..1500 {
        let [one, other] = [2 * shape, 2 * shape + 1].map(|noise| Writer::statement(shape, noise));
        assert_eq!(fingerprint(&one), fingerprint(&other), "{one}\n{other}");
        let shown = text(&one);
        assert_eq!(bare(&shown), bare(&text(&other)));
        assert_nothing_planted(&one, &shown);
        assert_eq!(*shapes.entry(fingerprint(&one)).or_insert_with(|| bare(&shown)), bare(&shown));
    }
    assert!(shapes.len() > 300, "only {} shapes", shapes.len());
}

#[test]
fn no_value_shows_wherever_a_statement_is_cut() {
    for seed in 0..60 {
        // Cut before its second `$`, a dollar quote's tag is a name, and no value.
        let sql = Writer::statement(seed, seed).replace("$zq$", "$tag$");
        for cut in 0..sql.len() {
            assert_nothing_planted(&sql[..cut], &text(&sql[..cut]));
        }
    }
}

#[test]
fn shuffled_tokens_show_no_string_and_never_panic() {
    let words = Vec::from_iter(
        cases::texts().flat_map(|(_, text)| text.split_inclusive([' ', '(', ')', ','])),
    );
    let words = Vec::from_iter(words.into_iter().filter(|word| !word.contains(['"', '*', '.'])));
    let (mut random, mut normalizer) = (StdRng::seed_from_u64(1), Normalizer::default());
    for _ in 0..10_000 {
        let mut sql = String::new();
        for _ in 0..random.random_range(1..8) {
            let start = random.random_range(0..words.len() - 6);
            sql.extend(words[start..][..random.random_range(1..6)].iter().copied());
            sql.push(' ');
            if random.random_bool(0.3) {
                sql.extend([STRINGS.choose(&mut random).unwrap(), " "]);
            }
        }
        let shown = normalizer.text(sql.as_bytes(), Dialect::default());
        assert_nothing_planted(&sql, &shown);
        assert!(shown.len() <= MAX_TEXT_BYTES);
    }
}

#[test]
fn similar_names_do_not_collide() {
    let mut seen = HashMap::new();
    let mut normalizer = Normalizer::default();
    for number in 0..50_000 {
        let sql = format!("SELECT column_{} FROM t{}", number / 250, number % 250);
        let statement = normalizer.scan(sql.as_bytes(), Dialect::default()).unwrap();
        // Even 44 of the bits should tell them apart, if they are evenly spread.
        assert_eq!(seen.insert(statement.fingerprint.to_bits() << 20, number), None);
    }
}
