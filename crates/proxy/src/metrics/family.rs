//! Metric families built from figures that are counted elsewhere.

use prometheus::proto::{
    Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType,
};

pub(super) type Labels<'a> = Vec<(&'static str, &'a str)>;

pub(super) fn counter<'a>(
    name: &str,
    help: &str,
    samples: impl IntoIterator<Item = (Labels<'a>, f64)>,
) -> MetricFamily {
    family(name, help, MetricType::COUNTER, samples, |metric, value| {
        let mut counter = Counter::default();
        counter.set_value(value);
        metric.set_counter(counter);
    })
}

pub(super) fn gauge<'a>(
    name: &str,
    help: &str,
    samples: impl IntoIterator<Item = (Labels<'a>, f64)>,
) -> MetricFamily {
    family(name, help, MetricType::GAUGE, samples, |metric, value| {
        let mut gauge = Gauge::default();
        gauge.set_value(value);
        metric.set_gauge(gauge);
    })
}

pub(super) struct Observations<'a> {
    pub count: u64,
    pub sum: f64,
    /// One for each bound, or none at all.
    pub cumulative: &'a [u64],
}

pub(super) fn histogram<'a>(
    name: &str,
    help: &str,
    bounds: &[f64],
    samples: impl IntoIterator<Item = (Labels<'a>, Observations<'a>)>,
) -> MetricFamily {
    family(name, help, MetricType::HISTOGRAM, samples, |metric, observed| {
        let buckets = bounds.iter().zip(observed.cumulative).map(|(&bound, &count)| {
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(bound);
            bucket.set_cumulative_count(count);
            bucket
        });
        let mut histogram = Histogram::default();
        histogram.set_sample_count(observed.count);
        histogram.set_sample_sum(observed.sum);
        histogram.set_bucket(buckets.collect());
        metric.set_histogram(histogram);
    })
}

fn family<'a, T>(
    name: &str,
    help: &str,
    kind: MetricType,
    samples: impl IntoIterator<Item = (Labels<'a>, T)>,
    set_value: impl Fn(&mut Metric, T),
) -> MetricFamily {
    let metrics = samples.into_iter().map(|(labels, value)| {
        let mut metric = Metric::from_label(labels.into_iter().map(label).collect());
        set_value(&mut metric, value);
        metric
    });
    let mut family = MetricFamily::default();
    family.set_name(name.to_owned());
    family.set_help(help.to_owned());
    family.set_field_type(kind);
    family.set_metric(metrics.collect());
    family
}

fn label((name, value): (&str, &str)) -> LabelPair {
    let mut pair = LabelPair::default();
    pair.set_name(name.to_owned());
    pair.set_value(value.to_owned());
    pair
}
