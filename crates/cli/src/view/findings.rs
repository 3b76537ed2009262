//! Findings, as short paragraphs.

use std::collections::BTreeSet;

use pgtally_history::parse_time;
use pgtally_stats::FindingKind;
use pgtally_stats::internal::Finding;

use super::{ALARM, CODE, FAINT, Lines, PLAIN, WARNING, paragraph, shorten, units};
use crate::escape;

pub fn title(kind: FindingKind) -> &'static str {
    match kind {
        FindingKind::NPlusOne => "N+1 loop",
        FindingKind::IdleInTransaction => "Idle in transaction",
        FindingKind::Errors => "Errors",
        FindingKind::Slower => "Slower",
    }
}

/// Where a finding was made, and the fingerprint to look it up by.
pub fn origin(finding: &Finding) -> String {
    let Finding { user, database, upstream, fingerprint, .. } = finding;
    let route = finding.route.as_ref().map(|_| route(finding) + " · ").unwrap_or_default();
    format!("{route}{user}@{database} on {upstream} · {fingerprint}")
}

/// The route that has the most part in it, and how many others have some.
pub fn route(finding: &Finding) -> String {
    let routes = BTreeSet::from_iter(finding.callers.iter().filter_map(|label| label.route()));
    match (finding.route.clone(), routes.len()) {
        (Some(route), all @ 2..) => format!("{route} and {} more", all - 1),
        (route, _) => route.unwrap_or_default(),
    }
}

/// When it happened, unless an older release found it.
pub fn seen(finding: &Finding) -> Option<String> {
    let moment = |time: &Option<String>| parse_time(time.as_ref()?).map(units::moment);
    let (first, last) = (moment(&finding.first_seen)?, moment(&finding.last_seen)?);
    let when = if first == last { format!("At {last}") } else { format!("From {first} to {last}") };
    Some(when + if finding.inferred { ", in requests that are inferred" } else { "" })
}

pub fn quotes_its_statement(finding: &Finding) -> bool {
    finding.summary.contains(&format!("`{}`", finding.query))
}

pub fn lines(finding: &Finding, width: usize) -> Lines {
    let style = if finding.kind == FindingKind::Errors { ALARM } else { WARNING };
    let heading = format!("{} · {}", title(finding.kind), origin(finding));
    let mut lines = paragraph(&heading, style.bold(), 0, width);
    if !quotes_its_statement(finding) {
        lines.extend(statement(&finding.query, width));
    }
    lines.extend(paragraph(&finding.summary, PLAIN, 2, width));
    lines.extend(seen(finding).iter().flat_map(|seen| paragraph(seen, FAINT, 2, width)));
    lines
}

/// A statement on one indented line.
pub fn statement(query: &str, width: usize) -> Lines {
    let query = shorten::statement(&escape::visible(query), width.saturating_sub(2));
    paragraph(&query, CODE, 2, width)
}
