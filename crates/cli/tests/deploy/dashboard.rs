//! The dashboard and the rules against a real Prometheus that scrapes two proxies.

use pgtally_testkit::{Config, PATIENCE, Postgres, Proxy, Script, Value, poll};

use crate::prometheus::Prometheus;
use crate::{PGTALLY, read};

#[test]
fn every_query_gives_data_and_two_proxies_add_up() {
    let postgres = Postgres::start();
    let config = Config::new(postgres.address()).set("stats", "save = 'stats.pgtally'");
    // The second has no buckets and another spelling, as the proxies of a fleet may.
    let proxies = [config.clone(), config.set("metrics", "max_histograms = 0")]
        .map(|config| Proxy::start(PGTALLY, config));
    let prometheus = Prometheus::scraping(&proxies.each_ref().map(Proxy::http_address));
    let mut clients = proxies.each_ref().map(|proxy| Script::connect(proxy.port()));
    let mut rounds = 0.0;
    let mut work = || {
        for (client, sleep) in clients.iter_mut().zip(["SELECT pg_sleep", "select pg_sleep"]) {
            client.query("BEGIN");
            client.query(format!("{sleep}(0.002) /*controller='orders'*/"));
            client.query("COMMIT");
            client.try_query("SELECT 1 / 0").fails("22012");
        }
        rounds += 1.0;
    };
    work();

    let statement = proxies[0].statement("SELECT pg_sleep($1)");
    let fingerprint = statement["fingerprint"].as_str().unwrap();
    let mut silent = dashboard_queries(fingerprint);
    assert!(silent.len() > 30, "the dashboard's queries were not found");
    silent.extend(series_in_rules());
    poll(PATIENCE, || {
        work();
        silent.retain(|query| prometheus.query(query).is_empty());
        silent.is_empty().then_some(())
    });
    assert!(silent.is_empty(), "no data from {silent:#?}");

    let calls = format!("sum(pgtally_statement_calls_total{{fingerprint='{fingerprint}'}})");
    let counted = || prometheus.query(&calls)[0].1;
    poll(PATIENCE, || (counted() == 2.0 * rounds).then_some(()));
    assert_eq!(counted(), 2.0 * rounds);
    let alerts = prometheus.query("ALERTS{alertstate='firing'}");
    assert!(alerts.is_empty(), "healthy proxies raise {alerts:?}");
}

/// The queries of all panels and variables, as Grafana would send them.
fn dashboard_queries(fingerprint: &str) -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read("grafana/pgtally.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.filter_map(|panel| panel["targets"].as_array()).flatten();
    let variables = dashboard["templating"]["list"].as_array().unwrap().iter();
    let variables = variables.filter(|variable| variable["type"] == "query");

    let values = [
        ("$upstream", "main"),
        ("$instance", ".*"),
        ("$fingerprint", fingerprint),
        ("$offset", "1s"),
        ("$__rate_interval", "1m"),
        ("$__range", "5m"),
    ];
    targets
        .map(|target| target["expr"].as_str().unwrap().to_owned())
        .chain(variables.map(|variable| variable_query(variable["query"].as_str().unwrap())))
        .map(|query| values.iter().fold(query, |query, (name, value)| query.replace(name, value)))
        .collect()
}

/// Grafana's own functions for variables, in PromQL.
fn variable_query(query: &str) -> String {
    match query.strip_suffix(')').and_then(|query| query.split_once('(')).unwrap() {
        ("query_result", expression) => expression.to_owned(),
        ("label_values", arguments) => {
            let (series, label) = arguments.rsplit_once(", ").unwrap();
            format!("{series} unless on ({label}) vector(1)")
        }
        (function, _) => panic!("unknown function {function}"),
    }
}

/// Every series that a rule reads or records. The rules' unit tests make up their input, so they
/// would not notice a wrong name or label.
fn series_in_rules() -> Vec<String> {
    let rules = read("prometheus/rules.yml");
    let words =
        rules.split(|character: char| character.is_whitespace() || "()[".contains(character));
    let series = words.filter(|word| word.contains("pgtally_") || word.starts_with("process_"));
    series.map(str::to_owned).collect()
}
