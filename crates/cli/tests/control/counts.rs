//! The figures are exact, and the same in JSON and in the metrics.

use pgtally_testkit::{Postgres, Script, json, run};

use crate::{POSTGRES, config, fingerprint, number, start};

#[test]
fn pgbench_is_counted_exactly_in_each_query_mode() {
    // With one branch, eight clients would only queue for its row.
    let postgres = Postgres::start();
    run(postgres.command("pgbench", postgres.port()).args(["-iq", "-s4", "--unlogged-tables"]));
    for mode in ["simple", "extended", "prepared"] {
        let proxy = start(pgtally_testkit::Config::new(postgres.address()));
        run(postgres.command("pgbench", proxy.port()).args(["-n", "-c8", "-t2000", "-M", mode]));

        let statements = proxy.statements();
        for (start, rows) in [
            ("BEGIN", 0.0),
            ("UPDATE pgbench_accounts", 16_000.0),
            ("SELECT abalance", 16_000.0),
            ("UPDATE pgbench_tellers", 16_000.0),
            ("UPDATE pgbench_branches", 16_000.0),
            ("INSERT INTO pgbench_history", 16_000.0),
            ("END", 0.0),
        ] {
            let entry = statements.iter().find(|s| s["query"].as_str().unwrap().starts_with(start));
            let entry = entry.unwrap_or_else(|| panic!("{mode}: no {start} in {statements:#?}"));
            let figures = ["calls", "rows", "errors"].map(|field| number(&entry[field]));
            assert_eq!(figures, [16_000.0, rows, 0.0], "{mode}: {start}");

            let labels =
                [("upstream", "main"), ("user", "postgres"), ("fingerprint", fingerprint(entry))];
            let series = ["calls_total", "rows_total", "duration_seconds_count"]
                .map(|name| proxy.metric(&format!("pgtally_statement_{name}"), &labels));
            assert_eq!(series, [16_000.0, rows, 16_000.0].map(Some), "{mode}: {start}");
        }
        let calls = statements.iter().map(|s| number(&s["calls"])).sum();
        assert_eq!(proxy.metric("pgtally_statements_total", &[]), Some(calls));
        assert!(
            proxy.metric("pgtally_transactions_total", &[("outcome", "commit")]) >= Some(16_000.0)
        );
        proxy.assert_all_observed();
    }
}

#[test]
fn a_sleep_shows_its_time_and_a_failure_its_sqlstate() {
    let proxy = start(config());
    let mut client = Script::connect(proxy.port());
    let before = std::time::Instant::now();
    client.query("SELECT pg_sleep(0.05)");
    let seen_by_client = before.elapsed().as_secs_f64() * 1e3;
    client.try_query("SELECT 1 / 0").fails("22012");

    let sleep = proxy.statement("SELECT pg_sleep($1)");
    let total_ms = number(&sleep["total_ms"]);
    assert!((50.0..=seen_by_client).contains(&total_ms), "{sleep}");
    let labels = [("fingerprint", fingerprint(&sleep))];
    let seconds = proxy.metric("pgtally_statement_duration_seconds_sum", &labels).unwrap();
    assert!((seconds * 1e3 - total_ms).abs() < 0.01, "{seconds} s against {total_ms} ms");

    let failure = proxy.statement("SELECT $1 / $2");
    assert_eq!((&failure["calls"], &failure["errors"]), (&json!(1), &json!(1)));
    assert_eq!(failure["errors_by_sqlstate"], json!({ "22012": 1 }));
    assert_eq!(proxy.metric("pgtally_statement_errors_total", &[("sqlstate", "22012")]), Some(1.0));
}

#[test]
fn sampling_thins_the_detail_but_loses_no_call_and_no_statement() {
    let proxy = start(config().set("stats", "sample_rate = 0.1\nslow = '1h'"));
    run(POSTGRES.command("pgbench", proxy.port()).args([
        "-n",
        "-S",
        "-c2",
        "-t2500",
        "-Mprepared",
    ]));
    let mut client = Script::connect(proxy.port());
    for rare in 0..100 {
        client.query(format!("SELECT 1 AS rare_{rare}"));
    }

    let hot = proxy.statement("SELECT abalance FROM pgbench_accounts WHERE aid = $1");
    assert_eq!(
        [&hot["calls"], &hot["rows"], &hot["estimated"]],
        [&json!(5000), &json!(5000), &json!(true)]
    );
    // Seven standard deviations either way.
    assert!((350.0..650.0).contains(&number(&hot["recorded"])), "{hot}");
    let rare = proxy.json("/api/v1/statements?search=rare_");
    assert_eq!(rare["matched"], 100);
    assert!(
        rare["statements"]
            .as_array()
            .unwrap()
            .iter()
            .all(|s| s["calls"] == 1 && s["recorded"] == 1)
    );
}
