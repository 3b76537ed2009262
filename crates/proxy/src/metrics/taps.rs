//! The series of taps, one set for each.

use pgtally_tap::Counters;
use prometheus::proto::MetricFamily;

use super::family::counter;

pub(super) fn families(taps: &[(String, Counters)]) -> [MetricFamily; 3] {
    let each = |figure: fn(&Counters) -> u64| {
        taps.iter().map(move |(name, all)| (vec![("upstream", &**name)], figure(all) as f64))
    };
    [
        counter(
            "pgtally_tap_packets_total",
            "Packets that a tap has read.",
            each(|all| all.packets),
        ),
        counter(
            "pgtally_tap_dropped_packets_total",
            "Packets that found a tap's buffer full.",
            each(|all| all.dropped_packets),
        ),
        counter(
            "pgtally_tap_gaps_total",
            "Places where a tap lacked bytes of a connection.",
            each(|all| all.gaps),
        ),
    ]
}
