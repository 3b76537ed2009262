//! The report for a terminal.

use ratatui::text::Line;

use super::selection::Selection;
use crate::view::units::counted;
use crate::view::{FAINT, Lines, PLAIN, STRONG, detail, findings, paragraph};

const MAX_FINDINGS: usize = 10;

pub fn lines(selection: &Selection, details: bool, width: usize) -> Lines {
    let mut lines = paragraph(&selection.headline(), STRONG, 0, width);
    lines.extend(paragraph(&format!("In the {}", selection.period()), FAINT, 0, width));
    let mut section = |section: Lines| {
        lines.push(Line::default());
        lines.extend(section);
    };
    if selection.has_rows() {
        section(selection.table().lines(width));
    }
    for note in selection.notes() {
        section(paragraph(&note, PLAIN, 0, width));
    }
    for statement in selection.statements.iter().filter(|_| details) {
        section(detail::lines(statement, width));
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
