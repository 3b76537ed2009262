//! Load, incidents, and the state of the history file.

use pgtally_history::{IncidentKind, Span};
use pgtally_observe::{Source, Summary};
use pgtally_stats::units::seconds;
use prometheus::proto::MetricFamily;

use super::family::{counter, gauge};
use crate::control::Control;

/// It follows the registry's scrape, which has brought history up to date.
pub(super) fn families(control: &Control, summaries: &[Summary]) -> [MetricFamily; 4] {
    let Control { history, sources, .. } = control;
    let (busy, incidents) =
        (history.busy_nanos(&sources.work()), history.recent_incidents(Span::between(None, None)));
    let upstreams = || summaries.iter().map(|summary| &*summary.upstream);
    let kinds = || upstreams().flat_map(|upstream| IncidentKind::ALL.map(|kind| (upstream, kind)));
    let labels = |upstream, kind: IncidentKind| vec![("upstream", upstream), ("kind", kind.name())];
    let open = kinds().map(|(upstream, kind)| {
        let is_open = incidents
            .iter()
            .any(|one| one.ended.is_none() && one.kind == kind && one.upstream == upstream);
        (labels(upstream, kind), f64::from(u8::from(is_open)))
    });
    let opened = kinds().map(|(upstream, kind)| {
        (labels(upstream, kind), history.opened_incidents(upstream, kind) as f64)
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
        counter("pgtally_incidents_total", "Incidents that have opened.", opened),
        gauge(
            "pgtally_history_last_write_successful",
            "Whether history was last written without an error.",
            [is_written],
        ),
    ]
}
