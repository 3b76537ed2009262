//! The series of taps, one set for each.

use pgtally_tap::{Figures, TapSettings};
use prometheus::proto::MetricFamily;

use super::family::counter;

pub(super) fn families(taps: &[(TapSettings, Figures)]) -> [MetricFamily; 3] {
    let each = |figure: fn(&Figures) -> u64| {
        taps.iter().map(move |(tap, all)| (vec![("upstream", &*tap.name)], figure(all) as f64))
    };
    [
        counter(
            "pgtally_tap_packets_total",
            "Packets that a tap has read.",
            each(|figures| figures.counts.total_packets()),
        ),
        counter(
            "pgtally_tap_dropped_packets_total",
            "Packets that found a tap's buffer full.",
            each(|figures| figures.dropped_packets),
        ),
        counter(
            "pgtally_tap_gaps_total",
            "Places where a tap lacked bytes of a connection.",
            each(|figures| figures.counts.gaps),
        ),
    ]
}
