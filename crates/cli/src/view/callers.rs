//! Routes, jobs and applications.

use pgtally_stats::internal::{CallerList, CallerSum};

use super::ALARM;
use super::table::{Column, Need, Table};
use super::units::{count, count_if_any, estimate, share, time};

pub const INFERRED: &str =
    "~ marks requests that are inferred from pauses, as their calls have no trace or request id.";

/// Whether it says more than the totals do.
pub fn tells_apart(list: &CallerList) -> bool {
    list.callers.len() > 1 || !list.callers.is_empty() && list.by != "application"
}

pub fn table(list: &CallerList) -> Table {
    let column = |title, need, cell: &dyn Fn(&CallerSum) -> String| {
        Column::numbers(title, need, list.callers.iter().map(cell))
    };
    let all_ms = list.callers.iter().map(|caller| caller.total_ms).sum();
    let figure = |text| estimate(text, list.estimated);
    let mut columns = vec![
        column("Total", Need::Essential, &|c| figure(time(c.total_ms))),
        column("Share", Need::Wanted, &|c| share(c.total_ms, all_ms)),
        column("Calls", Need::Essential, &|c| figure(count(c.calls))),
    ];
    if list.callers.iter().any(|caller| caller.calls_per_request.is_some()) {
        columns.push(column("Requests", Need::Wanted, &requests));
        columns.push(column("Calls/req", Need::Essential, &calls_per_request));
        columns.push(column("Time/req", Need::Useful, &time_per_request));
    }
    if list.callers.iter().any(|caller| caller.errors > 0) {
        columns.push(column("Errors", Need::Wanted, &|c| count_if_any(c.errors)).styled(ALARM));
    }
    let values = list.callers.iter().map(|caller| caller.value.clone());
    Table { last_title: title(&list.by), ..Table::new(columns, values) }
}

/// "Route" for `route`.
pub fn title(by: &str) -> String {
    let mut letters = by.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

pub fn requests(caller: &CallerSum) -> String {
    per_request(caller, caller.requests.filter(|&requests| requests > 0).map(count))
}

pub fn calls_per_request(caller: &CallerSum) -> String {
    per_request(caller, caller.calls_per_request.map(|calls| format!("{calls:.1}")))
}

pub fn time_per_request(caller: &CallerSum) -> String {
    per_request(caller, caller.ms_per_request.map(time))
}

fn per_request(caller: &CallerSum, figure: Option<String>) -> String {
    figure.map(|figure| estimate(figure, caller.inferred)).unwrap_or_default()
}
