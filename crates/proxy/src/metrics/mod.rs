//! The Prometheus exposition.

mod family;
mod history;
mod statements;
mod tags;
mod taps;
mod upstreams;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use prometheus::TextEncoder;
use prometheus::core::Collector;
use prometheus::process_collector::ProcessCollector;
use prometheus::proto::MetricFamily;

use crate::control::Control;
use family::gauge;

/// The text of one scrape.
pub(crate) async fn render(control: &Arc<Control>) -> prometheus::Result<String> {
    let shared = Arc::clone(control);
    let text = control.scrape(move |registry, summaries| {
        let (series, tags) = registry.scrape_with_tags();
        let mut families = statements::families(&series);
        families.extend(tags::families(&tags));
        families.extend(upstreams::families(&summaries, &shared.active().settings.proxies));
        families.extend(taps::families(&shared.taps.counters()));
        families.extend(history::families(&shared, &summaries));
        families.extend(service_families(&shared));
        families.extend(ProcessCollector::for_self().collect());
        families.retain(|family| !family.get_metric().is_empty());
        TextEncoder.encode_to_string(&families)
    });
    text.await
}

fn service_families(control: &Control) -> [MetricFamily; 4] {
    let stats = &control.active().settings.stats;
    let flag = |flag: &AtomicBool| (vec![], f64::from(u8::from(flag.load(Ordering::Relaxed))));
    let fingerprint_version = stats.fingerprint_version.to_string();
    let build = vec![
        ("version", env!("CARGO_PKG_VERSION")),
        ("fingerprint_version", &fingerprint_version),
        ("io", control.driver),
    ];
    [
        gauge(
            "pgtally_sample_rate",
            "The share of calls recorded in detail.",
            [(vec![], stats.sample_rate)],
        ),
        gauge(
            "pgtally_config_last_reload_successful",
            "Whether the last reload was applied.",
            [flag(&control.last_reload_succeeded)],
        ),
        gauge(
            "pgtally_last_save_successful",
            "Whether the statistics were last saved without an error.",
            stats.save.as_ref().map(|_| flag(&control.last_save_succeeded)),
        ),
        gauge("pgtally_build_info", "The versions and the I/O driver in use.", [(build, 1.0)]),
    ]
}
