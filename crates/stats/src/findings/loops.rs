//! N+1 loops in words.

use std::ops::Range;
use std::sync::Arc;

use super::{Finding, FindingKind, LoopStatement};
use crate::evidence::{Body, Loop};
use crate::scope::{Id, shortened};
use crate::table::Table;
use crate::units::{spoken, spoken_count};

const MAX_QUOTE_BYTES: usize = 160;
/// The sentence quotes this many of a loop's other statements.
const MAX_QUOTED: usize = 2;

pub(super) fn cost(body: &Body) -> u64 {
    body.statements.iter().fold(0, |sum, (_, found)| found.avoidable_nanos().saturating_add(sum))
}

/// None if its first statement has lost its entry.
pub(super) fn describe(table: &Table, body: &Body) -> Option<Finding> {
    let text = |id: Id| {
        let text = table.read(id, |entry| entry.text.to_string());
        text.unwrap_or_else(|| format!("statement {}", id.fingerprint))
    };
    let ((id, first), others) = body.statements.split_first()?;
    let (scope, query) = table.read(*id, |e| (Arc::clone(&e.scope), Arc::clone(&e.text)))?;
    let seen = [first.first_seen, first.last_seen];
    let mut finding = Finding::new(FindingKind::NPlusOne, &scope, id.fingerprint, &query, seen);
    finding.set_figures(first.repeats, cost(body));
    finding.set_callers(first.callers.clone());
    finding.inferred = first.is_inferred;
    finding.parent_fingerprint = Some(body.parent.fingerprint);
    finding.parent_query = Some(text(body.parent));
    finding.body = Vec::from_iter(others.iter().map(|(id, found)| LoopStatement {
        fingerprint: id.fingerprint,
        query: text(*id),
        count: found.repeats,
    }));
    finding.summary = summary(&finding, first, cost(body));
    Some(finding)
}

/// Where a `SELECT` or an `UPDATE` lists its columns, which tell least about it.
pub fn columns(text: &str) -> Option<Range<usize>> {
    let upper = text.to_ascii_uppercase();
    let statement = upper.trim_start_matches(['(', ' ']);
    let (first, last) = match statement.split(' ').next()? {
        "SELECT" => ("SELECT ", " FROM "),
        "UPDATE" => (" SET ", " WHERE "),
        _ => return None,
    };
    let start = upper.find(first)? + first.len();
    let mut depth = 0;
    upper[start..].char_indices().find_map(|(offset, character)| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        (depth == 0 && upper[start + offset..].starts_with(last)).then_some(start..start + offset)
    })
}

fn summary(finding: &Finding, first: &Loop, cost: u64) -> String {
    let times = match (first.repeats + first.rows / 2) / first.rows.max(1) {
        0 | 1 => "once".to_owned(),
        2 => "twice".to_owned(),
        times => format!("{times} times"),
    };
    let mut summary = format!(
        "`{}` ran {} times in {}, about {times} for each row of `{}`.",
        quote(&finding.query),
        first.repeats,
        spoken_count(first.loops, "loop"),
        quote(finding.parent_query.as_deref().unwrap_or_default()),
    );
    if !finding.body.is_empty() {
        let quoted = finding.body.iter().take(MAX_QUOTED);
        let mut parts = Vec::from_iter(quoted.map(|other| format!("`{}`", quote(&other.query))));
        let more = (finding.body.len() - parts.len()) as u64;
        parts.extend((more > 0).then(|| spoken_count(more, "more statement")));
        let last = parts.pop().unwrap_or_default();
        let others = if parts.is_empty() { String::new() } else { parts.join(", ") + " and " };
        summary += &format!(" The loop also runs {others}{last}.");
    }
    let verb = finding.query.split(' ').next().unwrap_or_default().to_ascii_uppercase();
    let remedy = match &*verb {
        "INSERT" | "UPDATE" | "DELETE" | "MERGE" => {
            "Writing those rows with one statement (`= ANY($1)`, a list of values or the ORM's bulk methods)"
        }
        _ => "Fetching those rows with one query (a join, `= ANY($1)` or the ORM's eager loading)",
    };
    summary + &format!(" {remedy} would save up to {}.", spoken(cost))
}

/// A long statement loses its columns first, and so keeps its table and its condition.
fn quote(text: &str) -> String {
    match columns(text).filter(|_| text.len() > MAX_QUOTE_BYTES) {
        Some(Range { start, end }) => {
            let (head, tail) = (&text[..start], &text[end..]);
            format!("{}...{}", shortened(head, MAX_QUOTE_BYTES), shortened(tail, MAX_QUOTE_BYTES))
        }
        None => shortened(text, MAX_QUOTE_BYTES).into_owned(),
    }
}
