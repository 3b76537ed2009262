//! Draws `top`. On a small terminal, the list is the last thing to go.

use pgtally_observe::Activity;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph};

use super::fleet::Overview;
use super::lists::Tab;
use super::state::State;
use crate::escape::visible;
use crate::view::units::{count, counted, time};
use crate::view::{ALARM, FAINT, Lines, PLAIN, STRONG, WARNING, incidents, paragraph, shorten};

const SELECTED: Style = Style::new().reversed();
const MAX_PROBLEMS: usize = 3;
/// From this width on, every tab has room for its count.
const WIDE: usize = 120;

pub fn draw(frame: &mut Frame<'_>, state: &mut State) {
    let area = frame.area();
    let mut header = header(state, area.width.into());
    header.truncate(usize::from(area.height) / 3);
    let [top, body, bottom] = Layout::vertical([
        Constraint::Length(header.len() as u16),
        Constraint::Fill(1),
        Constraint::Length((area.height > 3).into()),
    ])
    .areas(area);
    frame.render_widget(Paragraph::new(header), top);
    frame.render_widget(footer(state), bottom);

    let row = state.rows.get(state.selected);
    let wants_detail = state.shows_detail
        || (matches!(state.tab, Tab::Findings | Tab::Incidents | Tab::Callers | Tab::Transactions)
            && body.height > 12);
    let Some(&row) = row.filter(|_| wants_detail) else {
        return draw_list(frame, state, body);
    };
    let detail = state.list().detail(row, body.width.into());
    let height = (detail.len() + 1).min(usize::from(body.height) * 3 / 4) as u16;
    let [list, pane] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(height)]).areas(body);
    draw_list(frame, state, list);
    draw_detail(frame, state, detail, pane);
}

fn draw_list(frame: &mut Frame<'_>, state: &mut State, area: Rect) {
    if state.rows.is_empty() {
        let lines = paragraph(why_empty(state), FAINT, 0, area.width.into());
        return frame.render_widget(Paragraph::new(lines), area);
    }
    state.page = usize::from(area.height).saturating_sub(1).max(1);
    state.first_shown = (state.first_shown.min(state.rows.len().saturating_sub(state.page)))
        .clamp((state.selected + 1).saturating_sub(state.page), state.selected);
    let shown =
        &state.rows[state.first_shown..state.rows.len().min(state.first_shown + state.page)];
    let lines = state.list().table(shown, state.sort()).lines(area.width.into());
    frame.render_widget(Paragraph::new(lines), area);

    let y = area.y + 1 + (state.selected - state.first_shown) as u16;
    frame.buffer_mut().set_style(Rect { y, height: 1, ..area }.intersection(area), SELECTED);
}

fn draw_detail(frame: &mut Frame<'_>, state: &mut State, mut lines: Lines, area: Rect) {
    let hidden = lines.len().saturating_sub(usize::from(area.height).saturating_sub(1));
    state.detail_scroll = state.detail_scroll.min(hidden);
    let title = if hidden > 0 { "─ PgDn and PgUp show more " } else { "" };
    let block = Block::new().borders(Borders::TOP).border_style(FAINT).title(title);
    frame.render_widget(Paragraph::new(lines.split_off(state.detail_scroll)).block(block), area);
}

fn why_empty(state: &State) -> &'static str {
    match state.tab {
        _ if !state.filter.is_empty() => "Nothing matches the filter. Esc clears it.",
        Tab::Statements => "No statements yet. Connect a client to the proxy's listen address.",
        Tab::Connections => "No connections, or stats.track_activity is off.",
        Tab::Findings => "No findings.",
        Tab::Incidents => "No incidents.",
        Tab::Callers => "No calls yet.",
        Tab::Transactions => "No transaction has run from BEGIN to its end.",
    }
}

fn header(state: &State, width: usize) -> Lines {
    let overview = &state.overview;
    let problems = overview.problems.iter().take(MAX_PROBLEMS);
    let problems = problems.map(|text| Line::styled(shorten::end(&visible(text), width), ALARM));
    let line = |text: String, style| Line::styled(shorten::end(&visible(&text), width), style);
    let open =
        overview.incidents.iter().filter(|incident| incident.ended.is_none()).take(MAX_PROBLEMS);
    let open = open.map(|one| {
        line(
            format!("{} on {}: {}", incidents::title(one), one.upstream, one.summary),
            ALARM.bold(),
        )
    });
    let partial = overview.partial_causes.iter().take(MAX_PROBLEMS);
    let partial = partial.map(|cause| line(format!("Partial: {cause}"), WARNING));
    let figures = problems.chain([traffic(overview), connections(overview)]);
    figures
        .chain(open)
        .chain([tabs(state, width)])
        .chain(partial)
        .chain([Line::default()])
        .collect()
}

fn traffic(overview: &Overview) -> Line<'static> {
    let rates = overview.rates;
    let mean = rates.mean_ms().map(|mean| format!(" · mean {}", time(mean))).unwrap_or_default();
    let calls = format!("{} calls/s", count(rates.calls.round() as u64));
    Line::from(vec![
        Span::styled(format!("{calls} · load {:.2}{mean} · ", rates.load()), STRONG),
        Span::styled(format!("{:.1} errors/s", rates.errors), alert(rates.errors > 0.0, ALARM)),
        Span::styled(format!("  {}", visible(&overview.title)), FAINT),
    ])
}

/// In a lock pile-up nothing completes, and only these ages show it.
fn connections(overview: &Overview) -> Line<'static> {
    const LONG_MS: f64 = 1e3;
    let mut spans = Vec::new();
    for (is_idle, name) in [(false, "active"), (true, "idle in transaction")] {
        let found = overview.connections.iter().filter(|Activity { state, .. }| match is_idle {
            true => state.is_idle_in_transaction(),
            false => *state == pgtally_observe::State::Active,
        });
        let oldest = found.clone().map(|connection| connection.state_ms).reduce(f64::max);
        let age = oldest.map(|age| format!(" (longest {})", time(age))).unwrap_or_default();
        let text = format!("{} {name}{age}", count(found.count() as u64));
        spans.push(Span::styled(text, alert(oldest > Some(LONG_MS), WARNING)));
        spans.push(" · ".into());
    }
    match overview.evicted_calls {
        0 => drop(spans.pop()),
        calls => spans.push(format!("other (evicted): {}", counted(calls, "call")).into()),
    }
    spans.into()
}

fn tabs(state: &State, width: usize) -> Line<'static> {
    let Overview { statements, connections, findings, incidents, callers, transactions, .. } =
        &state.overview;
    let tab = |tab: Tab| {
        let (name, rows) = match tab {
            Tab::Statements => ("Statements", statements.len()),
            Tab::Connections => ("Connections", connections.len()),
            Tab::Findings => ("Findings", findings.len()),
            Tab::Incidents => ("Incidents", incidents.len()),
            Tab::Callers => ("Callers", callers.len()),
            Tab::Transactions => ("Transactions", transactions.len()),
        };
        let style = alert(matches!(tab, Tab::Findings | Tab::Incidents) && rows > 0, WARNING);
        let style = if tab == state.tab { style.bold().reversed() } else { style };
        match tab {
            Tab::Callers | Tab::Transactions if width < WIDE => {
                Span::styled(format!(" {name} "), style)
            }
            _ => Span::styled(format!(" {name} ({}) ", count(rows as u64)), style),
        }
    };
    let paused = state.is_paused.then(|| Span::styled("PAUSED ", WARNING.bold()));
    paused.into_iter().chain(Tab::ALL.into_iter().map(tab)).collect()
}

fn footer(state: &State) -> Line<'static> {
    const KEYS: &str = "q quit  Tab view  ↑↓ select  Enter details  ←→ sort  / filter  Space pause";
    let filter = visible(&state.filter);
    let (filter, keys) = match state.is_typing {
        true => (format!("Filter: {filter}█  "), "Enter keeps it  Esc clears it"),
        false if filter.is_empty() => (filter, KEYS),
        false => (format!("Filter: {filter}  "), KEYS),
    };
    Line::from(vec![Span::styled(filter, WARNING), Span::styled(keys, FAINT)])
}

fn alert(is_due: bool, style: Style) -> Style {
    if is_due { style } else { PLAIN }
}
