//! libpq, through pgbench and psql.

use std::fs;

use tempfile::TempDir;

use crate::ledger::{Ledger, fingerprint};
use crate::site::{Site, on_both_servers};

/// The statements of pgbench's standard transaction, and the rows of each.
const TRANSACTION: [(&str, u64); 7] = [
    ("BEGIN", 0),
    ("UPDATE pgbench_accounts SET abalance = abalance + $1 WHERE aid = $2", 1),
    ("SELECT abalance FROM pgbench_accounts WHERE aid = $1", 1),
    ("UPDATE pgbench_tellers SET tbalance = tbalance + $1 WHERE tid = $2", 1),
    ("UPDATE pgbench_branches SET bbalance = bbalance + $1 WHERE bid = $2", 1),
    (
        "INSERT INTO pgbench_history (tid, bid, aid, delta, mtime) \
         VALUES ($1, $2, $3, $4, CURRENT_TIMESTAMP)",
        1,
    ),
    ("END", 0),
];

#[test]
fn pgbench_is_counted_exactly_in_every_mode() {
    on_both_servers(|site| {
        site.run(site.tool("pgbench").args(["-i", "-q"]));
        let loaded = site.proxy.statements().into_iter().filter(|entry| entry["rows"] == 100_000);
        assert_eq!(loaded.count(), 1, "one COPY loads the accounts");

        let mut calls = 0;
        for mode in ["simple", "extended", "prepared"] {
            site.run(site.tool("pgbench").args(["-n", "-c", "4", "-t", "50", "-M", mode]));
            calls += 200;
            // Loading took a transaction or two of its own.
            let work = TRANSACTION[1..].iter();
            let ledger =
                work.fold(Ledger::new(), |all, (sql, rows)| all.ran(sql, calls, calls * rows));
            ledger.assert_is_all_with(&site.proxy, "abalance =");
        }
        for (sql, rows) in &TRANSACTION[1..] {
            let total = |name| site.proxy.metric(name, &[("fingerprint", &fingerprint(sql))]);
            assert_eq!(total("pgtally_statement_calls_total").unwrap_or(0.0) as u64, calls);
            assert_eq!(total("pgtally_statement_rows_total").unwrap_or(0.0) as u64, calls * rows);
        }
    });
}

#[test]
fn pgbench_pipelines() {
    let site = Site::on_newest();
    site.direct("INSERT INTO fruit SELECT generate_series(1, 3)");
    let (select, update) = ("SELECT id FROM fruit", "UPDATE fruit SET name = 'fig' WHERE id = 1");
    let folder = TempDir::new().unwrap();
    let script = folder.path().join("pipeline.sql");
    let statements = format!("{select};\n").repeat(20);
    fs::write(&script, format!("\\startpipeline\n{statements}{update};\n\\endpipeline\n")).unwrap();
    for mode in ["extended", "prepared"] {
        site.run(
            site.tool("pgbench").args(["-n", "-c", "2", "-t", "25", "-M", mode, "-f"]).arg(&script),
        );
    }
    Ledger::new()
        .ran(select, 2000, 6000)
        .ran(update, 100, 100)
        .assert_is_all_with(&site.proxy, "fruit");
}

#[test]
fn psql_with_copy_and_errors() {
    on_both_servers(|site| {
        let script = "\\set ON_ERROR_STOP off\n\
                      COPY fruit FROM STDIN;\n1\tapple\n2\tpear\n\\.\n\
                      COPY fruit FROM STDIN;\n1\tagain\n\\.\n\
                      SELECT 1 / 0;\n\
                      COPY fruit TO STDOUT;\n";
        assert_eq!(play(site, script), "1\tapple\n2\tpear\n");
        let copy_in = "COPY fruit FROM STDIN";
        let ledger = Ledger::new().ran(copy_in, 1, 2).failed(copy_in, "23505");
        ledger
            .failed("SELECT 1 / 0", "22012")
            .ran("COPY fruit TO STDOUT", 1, 2)
            .assert_is_all(&site.proxy);
    });
}

#[test]
fn a_large_object_comes_back_whole() {
    on_both_servers(|site| {
        let folder = TempDir::new().unwrap();
        let (original, copy) = (folder.path().join("original"), folder.path().join("copy"));
        let content: Vec<u8> = (0..300_000_u32).map(|n| (n % 251) as u8).collect();
        fs::write(&original, &content).unwrap();
        let (from, to) = (original.display(), copy.display());
        play(site, &format!("\\lo_import '{from}'\n\\lo_export :LASTOID '{to}'\nTABLE fruit;\n"));
        assert!(fs::read(copy).unwrap() == content);
        Ledger::new().ran("TABLE fruit", 1, 0).assert_is_all_with(&site.proxy, "fruit");
    });
}

fn play(site: &Site, script: &str) -> String {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("script.sql");
    fs::write(&file, script).unwrap();
    site.run(site.psql().arg("-f").arg(file))
}
