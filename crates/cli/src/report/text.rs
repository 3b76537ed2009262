//! The report for a terminal.

use ratatui::text::Line;

use super::selection::Selection;
use crate::view::units::counted;
use crate::view::{
    FAINT, Lines, PLAIN, STRONG, callers, detail, findings, incidents, paragraph, transactions,
};

const MAX_FINDINGS: usize = 10;
const MAX_INCIDENTS: usize = 3;
/// Of one transaction.
const MAX_STATEMENTS: usize = 6;

pub fn lines(selection: &Selection, details: bool, width: usize) -> Lines {
    let mut lines = paragraph(&selection.headline(), STRONG, 0, width);
    lines.extend(paragraph(&format!("In the {}", selection.period()), FAINT, 0, width));
    let mut section = |section: Lines| {
        lines.push(Line::default());
        lines.extend(section);
    };
    let shown = if details { usize::MAX } else { MAX_INCIDENTS };
    for incident in selection.incidents.iter().take(shown) {
        section(incidents::lines(incident, width));
    }
    // Earlier ones get a line each, so that a bad night does not bury the table.
    let earlier = selection.incidents.iter().skip(shown);
    let earlier: Lines =
        earlier.flat_map(|one| paragraph(&incidents::heading(one), PLAIN, 0, width)).collect();
    if !earlier.is_empty() {
        section([earlier, paragraph("(--details shows these in full)", FAINT, 0, width)].concat());
    }
    if selection.has_rows() {
        section(selection.table().lines(width));
    }
    for note in selection.notes() {
        section(paragraph(&note, PLAIN, 0, width));
    }
    for statement in selection.statements.iter().filter(|_| details) {
        section(detail::lines(statement, width));
    }
    if selection.shows_callers {
        let notes = selection.caller_notes().flat_map(|note| paragraph(note, FAINT, 0, width));
        section(callers::table(&selection.callers).lines(width).into_iter().chain(notes).collect());
    }
    for one in &selection.transactions {
        section(transactions::lines(one, if details { usize::MAX } else { MAX_STATEMENTS }, width));
    }
    if let Some(note) = selection.hidden_shapes() {
        section(paragraph(&note, FAINT, 0, width));
    }

    let found = selection.findings.len();
    if found > 0 {
        section(paragraph(&counted(found as u64, "finding"), STRONG, 0, width));
    } else if !selection.statements.is_empty() {
        section(paragraph("No findings.", FAINT, 0, width));
    }
    // Every kind shows its costliest finding, however many of another kind come before it.
    let mut kinds = std::collections::BTreeSet::new();
    let mut hidden = 0;
    for (index, finding) in selection.findings.iter().enumerate() {
        if kinds.insert(finding.kind) || index < MAX_FINDINGS || details {
            section(findings::lines(finding, width));
        } else {
            hidden += 1;
        }
    }
    if hidden > 0 {
        let note = format!("({}; --details shows all)", counted(hidden, "more finding"));
        section(paragraph(&note, FAINT, 0, width));
    }
    lines
}
