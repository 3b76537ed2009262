//! Load, incidents, and the state of the history file.

use pgtally_history::{IncidentKind, Span};
use pgtally_observe::{Source, Summary};
use pgtally_stats::units::seconds;
use prometheus::proto::MetricFamily;

use super::family::{counter, gauge};
use crate::control::Control;

/// It follows the registry's scrape, which has brought history up to date.
pub(super) fn families(control: &Control, summaries: &[Summary]) -> [MetricFamily; 3] {
    let Control { history, sources, .. } = control;
    let (busy, incidents) =
        (history.busy_nanos(&sources.work()), history.recent_incidents(Span::between(None, None)));
    let upstreams = || summaries.iter().map(|summary| &*summary.upstream);
    let open = upstreams().flat_map(|upstream| {
        IncidentKind::ALL.map(|kind| {
            let is_open = incidents
                .iter()
                .any(|one| one.ended.is_none() && one.kind == kind && one.upstream == upstream);
            (vec![("upstream", upstream), ("kind", kind.name())], f64::from(u8::from(is_open)))
        })
    });
    let is_written = (vec![], f64::from(u8::from(history.problem().is_none())));
    [
        counter(
            "pgtally_load_seconds_total",
            "Time that statements have run, those that are still running included. Its rate is the load.",
            upstreams().map(|name| {
                (vec![("upstream", name)], seconds(busy.get(name).copied().unwrap_or(0)))
            }),
        ),
        gauge("pgtally_incident_open", "Whether an incident of this kind lasts.", open),
        gauge(
            "pgtally_history_last_write_successful",
            "Whether history was last written without an error.",
            [is_written],
        ),
    ]
}
