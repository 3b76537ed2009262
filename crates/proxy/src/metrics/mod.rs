//! The Prometheus exposition.

mod family;
mod statements;
mod upstreams;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pgtally_sql::FINGERPRINT_VERSION;
use pgtally_stats::Series;
use prometheus::TextEncoder;
use prometheus::core::{Collector, Desc};
use prometheus::process_collector::ProcessCollector;
use prometheus::proto::MetricFamily;

use crate::relay::Summary;
use crate::service::Control;
use family::gauge;

/// The text of one scrape.
pub(crate) async fn render(control: &Arc<Control>) -> prometheus::Result<String> {
    let summaries = control.relay.summaries().await;
    let shared = Arc::clone(control);
    let text = control.scrape(move |registry| {
        let scrape = Scrape { series: registry.scrape(), summaries, control: shared };
        let collectors: [&dyn Collector; 2] = [&scrape, &ProcessCollector::for_self()];
        let families = collectors.into_iter().flat_map(Collector::collect);
        let families: Vec<_> = families.filter(|family| !family.get_metric().is_empty()).collect();
        TextEncoder.encode_to_string(&families)
    });
    text.await
}

struct Scrape {
    series: Series,
    summaries: Vec<Summary>,
    control: Arc<Control>,
}

impl Collector for Scrape {
    /// Descriptions serve only registration, and a scrape is not registered.
    fn desc(&self) -> Vec<&Desc> {
        Vec::new()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let mut families = statements::families(&self.series);
        families
            .extend(upstreams::families(&self.summaries, &self.control.active().config.proxies));
        families.extend(service_families(&self.control));
        families
    }
}

fn service_families(control: &Control) -> [MetricFamily; 4] {
    let stats = &control.active().config.stats;
    let flag = |flag: &AtomicBool| (vec![], f64::from(u8::from(flag.load(Ordering::Relaxed))));
    let fingerprint_version = FINGERPRINT_VERSION.to_string();
    let build = vec![
        ("version", env!("CARGO_PKG_VERSION")),
        ("fingerprint_version", &fingerprint_version),
        ("io", control.relay.driver()),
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
