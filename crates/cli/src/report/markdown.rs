//! The report for a pull request or an incident's notes.

use super::selection::Selection;
use crate::escape::markdown;
use crate::view::table::Table;
use crate::view::{callers, findings, incidents, shorten, transactions};

const STATEMENT_WIDTH: usize = 200;

pub fn render(selection: &Selection) -> String {
    let mut blocks = vec![
        "## Statements".to_owned(),
        format!("{}, in the {}.", selection.headline(), selection.period()),
    ];
    if selection.has_rows() {
        blocks.push(table(&selection.table()));
    }
    blocks.extend(selection.notes().iter().map(|note| markdown(note)));
    if selection.shows_callers {
        blocks.extend(["## Callers".into(), table(&callers::table(&selection.callers))]);
        blocks.extend(selection.caller_notes().map(markdown));
    }
    if !selection.transactions.is_empty() {
        blocks.push("## Transactions".into());
    }
    for one in &selection.transactions {
        let facts = transactions::facts(one).into_iter();
        let facts = facts.map(|(label, text)| format!("- {label}: {}", markdown(&text)));
        blocks.push(format!("**{}**", markdown(&transactions::heading(one))));
        blocks.push(Vec::from_iter(facts).join("\n"));
        blocks.push(table(&transactions::statements(one, usize::MAX)));
    }
    blocks.extend(selection.hidden_shapes().as_deref().map(markdown));
    if !selection.incidents.is_empty() {
        blocks.push("## Incidents".into());
    }
    for incident in &selection.incidents {
        blocks.push(format!("**{}**", markdown(&incidents::heading(incident))));
        blocks.push(markdown(&incident.summary));
        let blockers =
            incident.blockers.iter().map(|one| (incidents::blocker(one), &one.statements[..]));
        let victims = incident
            .victims
            .iter()
            .map(|one| (incidents::victim(one), std::slice::from_ref(&one.query)));
        for (who, queries) in blockers.chain(victims) {
            let queries =
                queries.iter().map(|query| format!("\n  - Statement: {}", statement(query)));
            blocks.push(format!("- {}{}", markdown(&who), String::from_iter(queries)));
        }
    }
    if !selection.findings.is_empty() {
        blocks.push("## Findings".into());
    }
    for finding in &selection.findings {
        let origin = markdown(&findings::origin(finding));
        blocks.push(format!("**{}** · {origin}", findings::title(finding.kind)));
        if !findings::quotes_its_statement(finding) {
            blocks.push(format!("> Statement: {}", statement(&finding.query)));
        }
        blocks.push(markdown(&finding.summary));
        blocks.extend(findings::seen(finding).map(|seen| seen + "."));
    }
    blocks.join("\n\n") + "\n"
}

fn table(table: &Table) -> String {
    let line = |cells: Vec<String>, last: &str| format!("| {} | {last} |", cells.join(" | "));
    let columns = || table.columns.iter();
    let rules = columns().map(|column| if column.is_number { "--:" } else { "---" }.to_owned());
    let mut lines = vec![
        line(columns().map(|column| column.title.clone()).collect(), &markdown(&table.last_title)),
        line(rules.collect(), "---"),
    ];
    for (row, text) in table.last.iter().enumerate() {
        let cells = columns().map(|column| column.cells.get(row).map_or("", String::as_str));
        lines.push(line(cells.map(markdown).collect(), &statement(text)));
    }
    lines.join("\n")
}

fn statement(text: &str) -> String {
    markdown(&shorten::statement(text, STATEMENT_WIDTH))
}
