//! Incidents, with the chain from the likely blocker to the victims.

use pgtally_history::{Blocker, Incident, IncidentKind, Victim, parse_time};
use pgtally_stats::Snapshot;
use serde::Deserialize;

use super::units::{counted, moment, span};
use super::{ALARM, CODE, FAINT, Lines, PLAIN, STRONG, WARNING, paragraph};

/// Newest first, without any of a kind that only a later release knows.
pub fn of(snapshot: &Snapshot) -> Vec<Incident> {
    snapshot.incidents().iter().flat_map(Incident::deserialize).collect()
}

pub fn title(incident: &Incident) -> &'static str {
    match incident.kind {
        IncidentKind::Unreachable => "Server unreachable",
        _ => "Pile-up",
    }
}

/// "Pile-up on main · 42 s up to …"
pub fn heading(incident: &Incident) -> String {
    let time = |text: &str| parse_time(text).unwrap_or(0);
    let when = match &incident.ended {
        Some(ended) => span(time(&incident.started), time(ended)),
        None => format!("since {}, and not over", moment(time(&incident.started))),
    };
    format!("{} on {} · {when}", title(incident), incident.upstream)
}

pub fn blocker(blocker: &Blocker) -> String {
    let Blocker { user, database, client, application, .. } = blocker;
    let pid = blocker.pid.map(|pid| format!("pid {pid}, ")).unwrap_or_default();
    let name = if application.is_empty() { String::new() } else { format!("{application}, ") };
    let who = format!("{pid}{name}{user}@{database} from {client}");
    match blocker.blocked_by {
        _ if blocker.gone => format!("Likely blocked earlier, and has let go: {who}"),
        Some(first) => format!("Likely queued behind pid {first}, and blocking others: {who}"),
        None => format!("Likely blocker: {who}, {}", blocker.doing()),
    }
}

pub fn victim(victim: &Victim) -> String {
    format!(
        "Stuck: {} in {} · {}",
        counted(victim.connections, "connection"),
        victim.database,
        victim.fingerprint
    )
}

pub fn lines(incident: &Incident, width: usize) -> Lines {
    let style = if incident.ended.is_none() { ALARM } else { WARNING };
    let mut lines = paragraph(&heading(incident), style.bold(), 0, width);
    lines.extend(paragraph(&incident.summary, PLAIN, 2, width));
    let statement = |query: &str| {
        let query =
            super::shorten::statement(&crate::escape::visible(query), width.saturating_sub(4));
        paragraph(&query, CODE, 4, width)
    };
    for one in &incident.blockers {
        lines.extend(paragraph(&blocker(one), STRONG, 2, width));
        lines.extend(one.statements.iter().flat_map(|query| statement(query)));
        if one.more_statements {
            lines.extend(paragraph("(and more statements)", FAINT, 4, width));
        }
    }
    for one in &incident.victims {
        lines.extend(paragraph(&victim(one), PLAIN, 2, width));
        lines.extend(statement(&one.query));
    }
    lines
}
