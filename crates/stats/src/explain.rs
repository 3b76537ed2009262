//! A normalised statement as one that the server can plan.

use std::collections::HashMap;

/// Types whose constants may be written as the name and a string. A parameter needs a cast.
const TYPES: [&str; 24] = [
    "timestamp with time zone",
    "timestamp without time zone",
    "time with time zone",
    "time without time zone",
    "double precision",
    "timestamp",
    "timestamptz",
    "time",
    "timetz",
    "date",
    "interval",
    "uuid",
    "json",
    "jsonb",
    "jsonpath",
    "numeric",
    "decimal",
    "text",
    "varchar",
    "bytea",
    "inet",
    "boolean",
    "integer",
    "bigint",
];
const PLANNED: [&str; 8] =
    ["select", "insert", "update", "delete", "merge", "with", "values", "table"];
/// What stands for the middle of a long text.
const GAP: &str = "/* ... */";
/// What ends an array of constants without a cast.
const ARRAY_END: &str = " /*, ... */]";
/// After these, the server takes a parameter's type from the other side.
const BEFORE_TYPED_ARRAY: [&str; 6] = ["any(", "all(", "@>", "<@", "&&", "="];

/// The `EXPLAIN (GENERIC_PLAN)` of PostgreSQL 16 and later, which runs nothing. None for a statement
/// that has no plan, or whose text is not whole.
pub fn explain(query: &str, truncated: bool) -> Option<String> {
    let verb =
        query.trim_start_matches(['(', ' ']).split(|c: char| !c.is_ascii_alphabetic()).next()?;
    if truncated
        || query.contains(GAP)
        || !PLANNED.iter().any(|known| verb.eq_ignore_ascii_case(known))
    {
        return None;
    }
    let mut text = arrays_as_parameters(&cast_typed_constants(query));
    let lower = text.to_ascii_lowercase();
    if lower.contains("group by") || lower.contains("distinct") {
        text = same_parameters_in_like_calls(&text);
    }
    Some(format!("EXPLAIN (GENERIC_PLAN) {text};"))
}

fn cast_typed_constants(query: &str) -> String {
    let mut text = String::new();
    // Every other part is a quoted name.
    for (index, part) in query.split_inclusive('"').enumerate() {
        let mut pieces = part.split('$');
        text += pieces.next().unwrap_or_default();
        for piece in pieces {
            let digits = piece.find(|c: char| !c.is_ascii_digit()).unwrap_or(piece.len());
            let start = type_before(&text).filter(|_| index % 2 == 0 && digits > 0);
            let cast = start
                .map_or(String::new(), |start| format!("::{}", text.split_off(start).trim_end()));
            text.extend(["$", &piece[..digits], &cast, &piece[digits..]]);
        }
    }
    text
}

/// `ARRAY[$1]` is always an array of text, while `$1` alone fits any column.
fn arrays_as_parameters(query: &str) -> String {
    let mut text = String::new();
    for piece in query.split_inclusive(ARRAY_END) {
        let rewritten = piece.strip_suffix(ARRAY_END).and_then(|piece| {
            let start = piece.to_ascii_lowercase().rfind("array[$")?;
            let (before, number) = (&piece[..start], &piece[start + "array[$".len()..]);
            let compact = before.to_ascii_lowercase().replace(' ', "");
            let is_typed = BEFORE_TYPED_ARRAY.iter().any(|end| compact.ends_with(end));
            (is_typed && number.bytes().all(|byte| byte.is_ascii_digit()))
                .then(|| format!("{before}${number}"))
        });
        text += rewritten.as_deref().unwrap_or(piece);
    }
    text
}

/// The server takes `date_trunc($1, at)` and `date_trunc($2, at)` for different expressions, so it
/// refuses to select one and group by the other.
fn same_parameters_in_like_calls(query: &str) -> String {
    let (mut text, mut open, mut is_quoted) = (String::new(), Vec::new(), false);
    let mut first_of_shape = HashMap::new();
    for character in query.chars() {
        is_quoted ^= character == '"';
        if character == '(' && !is_quoted {
            let name = text.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len();
            open.push((name, text.len()));
        }
        text.push(character);
        let closed = (character == ')' && !is_quoted).then(|| open.pop()).flatten();
        // Without a name or a cast among the arguments, two calls may differ in their types.
        if let Some((name, _)) = closed.filter(|&(name, arguments)| {
            name < arguments && text[arguments..].contains(char::is_alphabetic)
        }) {
            let call = text.split_off(name);
            let parts = call.split('$').map(|part| part.trim_start_matches(char::is_numeric));
            let shape = parts.collect::<Vec<_>>().join("$");
            text += first_of_shape.entry(shape).or_insert(call);
        }
    }
    text
}

/// Where the name of a type begins, if `text` ends with one and a space.
fn type_before(text: &str) -> Option<usize> {
    let text = text.strip_suffix(' ')?;
    TYPES.iter().find_map(|name| {
        let (before, last) = text.split_at_checked(text.len().checked_sub(name.len())?)?;
        let is_word = !before.ends_with(|c: char| c.is_alphanumeric() || "_.:$".contains(c));
        (is_word && last.eq_ignore_ascii_case(name)).then_some(before.len())
    })
}
