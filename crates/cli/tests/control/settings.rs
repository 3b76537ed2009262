//! Each key of `[stats]` and `[metrics]` takes effect on a reload, also for a connection that is
//! open. `save` and `save_interval` are among the tests of saving.

use pgtally_testkit::{Batch, Proxy, Script, Value, eventually, json};

use crate::{config, fingerprint, number, start};

struct Running {
    proxy: Proxy,
    client: Script,
}

impl Running {
    fn new() -> Running {
        let proxy = start(config());
        Running { client: Script::connect(proxy.port()), proxy }
    }

    /// The entries that `traffic` leaves under the defaults but for `lines` in `[stats]`.
    fn entries(&mut self, lines: &str, traffic: &Batch) -> Vec<Value> {
        self.proxy.reload(config().set("stats", lines)).success();
        self.proxy.reset();
        self.client.exchange(traffic).ok();
        self.proxy.statements()
    }

    /// One field of the first entry, under the defaults and then with `lines`.
    fn before_and_after(&mut self, lines: &str, traffic: Batch, field: &str) -> [Value; 2] {
        ["", lines].map(|lines| self.entries(lines, &traffic)[0].pointer(field).unwrap().clone())
    }
}

fn query(sql: &str) -> Batch {
    Batch::new().query(sql)
}

#[test]
fn sample_rate_and_slow() {
    let (mut running, twenty) = (Running::new(), query(&"SELECT 1;".repeat(20)));
    let recorded = ["", "sample_rate = 0\nslow = '1h'", "sample_rate = 0\nslow = 0"]
        .map(|lines| number(&running.entries(lines, &twenty)[0]["recorded"]));
    assert_eq!(recorded, [20.0, 1.0, 20.0]);
}

#[test]
fn track_and_track_utility() {
    let (mut running, both) = (Running::new(), query("SELECT 1; SHOW port"));
    let entries = ["", "track = 'none'", "track_utility = false", ""]
        .map(|lines| running.entries(lines, &both).len());
    assert_eq!(entries, [2, 0, 1, 2]);
}

#[test]
fn track_activity() {
    let mut running = Running::new();
    for (lines, connections) in [("", 1), ("track_activity = false", 0), ("", 1)] {
        running.entries(lines, &query("SELECT 1"));
        assert_eq!(running.proxy.activity().len(), connections);
    }
}

#[test]
fn track_planning_and_track_pipelines() {
    let mut running = Running::new();
    let sleep = |batch: Batch| batch.extended("SELECT pg_sleep(0.05)", &[]);
    let [before, after] =
        running.before_and_after("track_planning = true", sleep(Batch::new()).sync(), "/plan_ms");
    assert!(number(&before) == 0.0 && number(&after) > 0.0, "{before} and {after}");
    let pipeline = sleep(sleep(Batch::new())).sync();
    assert_eq!(
        running.before_and_after("track_pipelines = true", pipeline, "/shared_time_calls"),
        [2, 0]
    );
}

#[test]
fn max_observed_bytes_and_tags() {
    let mut running = Running::new();
    let long = query(&format!("SELECT {}1", "1 + ".repeat(100)));
    assert_eq!(
        running.before_and_after("max_observed_bytes = 100", long, "/truncated"),
        [false, true]
    );
    let tagged = query("SELECT 1 /*job='import',team='blue'*/");
    let tags = running.before_and_after("tags = ['team']", tagged, "/callers/0/tags");
    assert_eq!(tags, [json!({ "job": "import" }), json!({ "team": "blue" })]);
}

#[test]
fn fold_numbered_names_and_fold_names() {
    let mut running = Running::new();
    let tables = ["orders_1", "orders_2", "tenant_a", "tenant_b", "tenant_c"];
    running.client.query(tables.map(|table| format!("CREATE TEMP TABLE {table} ();")).concat());
    let reads = query(&tables.map(|table| format!("SELECT FROM {table};")).concat());
    let entries = ["", "fold_numbered_names = true", "fold_names = ['tenant_*']"]
        .map(|lines| running.entries(lines, &reads).len());
    assert_eq!(entries, [5, 4, 3]);
}

#[test]
fn max() {
    let mut running = Running::new();
    let distinct: String = (0..100).map(|n| format!("SELECT 1 AS column_{n};")).collect();
    assert_eq!(running.entries("", &query(&distinct)).len(), 100);
    running.proxy.reload(config().set("stats", "max = 10")).success();
    eventually("entries are evicted", || running.proxy.statements().len() <= 10);
    assert_eq!(running.proxy.json("/api/v1/statements")["totals"]["calls"], 100);
    assert!(running.proxy.metric("pgtally_evictions_total", &[]) >= Some(90.0));
}

#[test]
fn max_statements_max_histograms_and_pin() {
    let Running { proxy, mut client } = Running::new();
    let six: String = (0..6).map(|n| format!("SELECT 1 AS column_{n};")).collect();
    let mut expect = |lines: &str, expected: [usize; 2]| {
        proxy.reload(config().set("metrics", lines)).success();
        eventually(&format!("{lines:?} gives {expected:?} series"), || {
            client.query(&six);
            let metrics = proxy.metrics();
            let own = || metrics.lines().filter(|line| !line.contains(r#"fingerprint="other""#));
            let with_series =
                own().filter(|line| line.starts_with("pgtally_statement_calls_total"));
            let with_buckets = own().filter(|line| line.contains(r#"le="0.00005""#));
            [with_series.count(), with_buckets.count()] == expected
        });
    };
    expect("", [6, 6]);
    expect("max_histograms = 2", [6, 2]);
    expect("max_statements = 3\nmax_histograms = 1", [3, 1]);
    expect("max_statements = 0", [0, 0]);
    let pinned = proxy.statement("SELECT $1 AS column_4");
    expect(&format!("max_statements = 0\npin = ['{}']", fingerprint(&pinned)), [1, 1]);
    assert!(
        proxy
            .metric("pgtally_statement_calls_total", &[("fingerprint", fingerprint(&pinned))])
            .is_some()
    );
}

#[test]
fn fingerprint_version() {
    let chains = |port| {
        let mut client = Script::connect(port);
        for terms in 2..6 {
            client.query(format!("SELECT WHERE {}", vec!["1 = 2"; terms].join(" OR ")));
        }
    };
    let folder = tempfile::tempdir().unwrap();
    let save = format!("save = {:?}", folder.path().join("stats"));
    let mut old = start(config().set("stats", &save).set("stats", "fingerprint_version = 1"));
    chains(old.port());
    assert_eq!(old.statements().len(), 4);
    assert_eq!(old.json("/api/v1/snapshot")["fingerprint_version"], 1);
    assert_eq!(old.metric("pgtally_build_info", &[("fingerprint_version", "1")]), Some(1.0));
    old.signal(pgtally_testkit::Signal::TERM);
    assert!(old.exit_status().success());

    let new = start(config().set("stats", &save));
    chains(new.port());
    assert_eq!(new.statement("SELECT WHERE $1 = $2 OR $3 = $4 /* OR ... */")["calls"], 8);
    assert_eq!(new.statements().len(), 1);
}
