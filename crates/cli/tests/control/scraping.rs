//! The metrics as Prometheus' own tools see them.

use std::fs::{self, File};
use std::process::Stdio;

use pgtally_testkit::{Process, Script, Value, eventually, eventually_some, free_port, run, tools};
use tempfile::TempDir;

use crate::{config, project_file, start};

#[test]
fn promtool_finds_nothing_even_with_odd_names() {
    let proxy = start(config().set("metrics", "max_histograms = 1").set("stats", "save = 'saved'"));
    let mut client = Script::connect(proxy.port());
    client.query("SELECT 1 AS \"a\"\"b\\c\nd\u{1b}[2J{}é\" /*job='x%22%0A%5C'*/");
    client.try_query("SELECT 1 / 0").fails("22012");
    let metrics = proxy.metrics();
    assert!(metrics.contains(r#"AS \"a\"\"b\\c\\nd\\u{1b}[2J{}é\""#), "{metrics}");

    let file = proxy.folder().join("metrics");
    fs::write(&file, metrics).unwrap();
    assert_eq!(
        run(tools::command("promtool").args(["check", "metrics"]).stdin(File::open(file).unwrap())),
        ""
    );
}

#[test]
fn prometheus_sees_no_counter_fall_through_churn_and_a_reset() {
    let churning = |slots: u32| {
        config().set("stats", "max = 20").set("metrics", &format!("max_statements = {slots}"))
    };
    let proxy = start(churning(5));
    let prometheus = Prometheus::scraping(&proxy.http_address());
    prometheus.await_scrapes(2);

    let mut client = Script::connect(proxy.port());
    let (mut calls, mut errors) = (0.0, 0.0);
    for round in 0..8 {
        for n in 0..40 {
            client.query(format!("SELECT 1 AS hot; SELECT 1 AS round_{round}_{n} /*route='/{n}',request_id='{round}-{n}'*/"));
            client.try_query(format!("SELECT 1 / 0 AS round_{round}")).fails("22012");
            (calls, errors) = (calls + 3.0, errors + 1.0);
        }
        prometheus.await_scrapes(3);
        match round {
            2 | 5 => drop(proxy.reload(churning(round)).success()),
            3 => proxy.reset(),
            _ => {}
        }
        prometheus.await_scrapes(1);
    }
    prometheus.await_scrapes(2);

    assert!(prometheus.value("pgtally_evictions_total").unwrap() > 0.0);
    let counters = r#"{__name__=~"pgtally_.*_(total|count|sum|bucket)"}[10m]"#;
    let (counters, up) =
        (prometheus.query(counters).unwrap(), prometheus.query("up[10m]").unwrap());
    let scrapes: Vec<_> = samples(&up[0]).into_iter().filter(|&(_, up)| up == 1.0).collect();
    for series in counters {
        for pair in samples(&series).windows(2) {
            let [(from, before), (to, after)] = [pair[0], pair[1]];
            // One that lost its slot and wins another is a new series, which begins at zero.
            let had_ended = scrapes.iter().any(|&(time, _)| from < time && time < to);
            assert!(before <= after || had_ended && after == 0.0, "{series}");
        }
    }
    // On a crowded machine a scrape can time out, and take a series' one showing at zero with it.
    let lost_a_scrape = prometheus.value("min_over_time(up[10m])") == Some(0.0);
    for (name, expected) in [
        ("pgtally_statements_total", calls),
        ("pgtally_statement_calls_total", calls),
        ("pgtally_statement_duration_seconds_count", calls),
        ("pgtally_statement_errors_total", errors),
    ] {
        let seen = prometheus
            .value(&format!("sum(max_over_time({name}[10m]) - min_over_time({name}[10m]))"));
        let seen = seen.unwrap();
        assert!(seen == expected || lost_a_scrape && seen < expected, "{name}: {seen}");
        // increase() extrapolates beyond the last sample of each series, and never subtracts.
        let increase = prometheus.value(&format!("sum(increase({name}[10m]))")).unwrap();
        assert!((seen..seen * 1.1).contains(&increase), "{name}: {increase} for {expected}");
    }

    for block in project_file("docs/metrics.md").split("```promql").skip(1) {
        let query = block.split("```").next().unwrap();
        assert!(!prometheus.query(query).unwrap().is_empty(), "{query}");
    }
}

struct Prometheus {
    _process: Process,
    _folder: TempDir,
    address: String,
}

impl Prometheus {
    fn scraping(target: &str) -> Prometheus {
        let folder = TempDir::new().unwrap();
        let job = format!(
            "{{job_name: pgtally, scrape_interval: 200ms, static_configs: [{{targets: ['{target}']}}]}}"
        );
        fs::write(folder.path().join("prometheus.yml"), format!("scrape_configs: [{job}]"))
            .unwrap();
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = tools::command("prometheus");
        command.current_dir(&folder).stderr(Stdio::null());
        command.args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            "--web.listen-address",
            &address,
        ]);
        Prometheus { _process: Process::spawn(&mut command), _folder: folder, address }
    }

    /// Returns once this many more scrapes have succeeded.
    fn await_scrapes(&self, more: u32) {
        let scrapes = || self.value("sum_over_time(up[10m])");
        let goal = eventually_some("Prometheus scrapes", scrapes) + f64::from(more);
        eventually("Prometheus scrapes again", || scrapes() >= Some(goal));
    }

    fn value(&self, query: &str) -> Option<f64> {
        Some(sample(&self.query(query)?.first()?["value"]))
    }

    fn query(&self, query: &str) -> Option<Vec<Value>> {
        let request =
            ureq::get(format!("http://{}/api/v1/query", self.address)).query("query", query);
        let answer: Value =
            request.config().proxy(None).build().call().ok()?.body_mut().read_json().ok()?;
        answer["data"]["result"].as_array().cloned()
    }
}

fn sample(pair: &Value) -> f64 {
    pair[1].as_str().unwrap().parse().unwrap()
}

/// A series' times and values.
fn samples(series: &Value) -> Vec<(f64, f64)> {
    let pairs = series["values"].as_array().unwrap().iter();
    pairs.map(|pair| (pair[0].as_f64().unwrap(), sample(pair))).collect()
}
