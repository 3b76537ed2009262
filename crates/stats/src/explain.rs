//! A normalised statement as one that the server can plan.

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
    Some(format!("EXPLAIN (GENERIC_PLAN) {text};"))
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
