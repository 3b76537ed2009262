//! The series of applications and of the values of tags.

use pgtally_stats::internal::TagSeries;
use prometheus::proto::MetricFamily;

use super::family::counter;

pub(super) fn families(series: &[TagSeries]) -> [MetricFamily; 4] {
    let each = |figure: fn(&TagSeries) -> f64| {
        series.iter().map(move |s| {
            (vec![("upstream", &*s.upstream), ("tag", &s.tag), ("value", &s.value)], figure(s))
        })
    };
    [
        counter(
            "pgtally_tag_calls_total",
            "Calls of all statements, by application or by the value of a tag.",
            each(|s| s.calls as f64),
        ),
        counter("pgtally_tag_errors_total", "Those that failed.", each(|s| s.errors as f64)),
        counter("pgtally_tag_seconds_total", "Their time.", each(|s| s.seconds)),
        counter(
            "pgtally_tag_requests_total",
            "The requests that made them. Those without a trace or request id are inferred.",
            each(|s| s.requests as f64),
        ),
    ]
}
