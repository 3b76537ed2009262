//! PostgreSQL's backup and replication tools.

use std::fs;

use pgtally_testkit::{Config, Installation, Process, Proxy, eventually, run};
use tempfile::TempDir;

use crate::site::{Site, on_both_servers, server};

const CONTENT: &str = "SELECT count(*), md5(string_agg(name, '' ORDER BY id)), \
                       (SELECT md5(lo_get(4242))) FROM fruit";

#[test]
fn a_parallel_dump_and_restore_keep_every_row() {
    on_both_servers(|site| {
        site.direct(
            "INSERT INTO fruit SELECT n, md5(n::text) FROM generate_series(1, 5000) n;
             SELECT lo_from_bytea(4242, repeat('seed', 9000)::bytea)",
        );
        let before = site.direct(CONTENT);
        let folder = TempDir::new().unwrap();
        let dump = folder.path().join("dump");
        site.run(
            site.tool("pg_dump").args(["--format=directory", "--jobs=2", "--file"]).arg(&dump),
        );
        site.direct("DROP TABLE fruit; SELECT lo_unlink(4242)");
        site.run(site.tool("pg_restore").args(["--jobs=2", "--dbname", &site.database]).arg(&dump));

        assert_eq!(site.direct(CONTENT), before);
        let statements = site.proxy.statements();
        let copies =
            statements.iter().filter(|entry| entry["query"].as_str().unwrap().starts_with("COPY"));
        let counts: Vec<_> =
            copies.map(|entry| (entry["calls"].as_u64(), entry["rows"].as_u64())).collect();
        assert_eq!(counts, [(Some(1), Some(5000)); 2]);
        site.proxy.assert_all_observed();
    });
}

#[test]
fn a_base_backup_is_whole() {
    for (installation, io) in [(Installation::newest(), "auto"), (Installation::oldest(), "epoll")]
    {
        // A server of its own, without the other tests' databases.
        let postgres = server(installation);
        let proxy =
            Proxy::start(env!("CARGO_BIN_EXE_pgtally"), Config::new(postgres.address()).io(io));
        postgres.sql("CREATE TABLE fruit AS SELECT generate_series(1, 5000); CHECKPOINT");
        let table = postgres.sql("SELECT pg_relation_filepath('fruit')");

        let folder = TempDir::new().unwrap();
        let backup = folder.path().join("backup");
        let mut base_backup = postgres.command("pg_basebackup", proxy.port());
        base_backup.args(["--checkpoint=fast", "-X", "stream", "-D"]).arg(&backup);
        if postgres.installation().major() >= 13 {
            run(base_backup.arg("--no-sync"));
            run(postgres.command("pg_verifybackup", proxy.port()).arg(&backup));
        } else {
            run(&mut base_backup);
        }
        let original = fs::read(postgres.folder().join("data").join(&table)).unwrap();
        assert!(fs::read(backup.join(&table)).unwrap() == original);
        proxy.assert_all_observed();
    }
}

/// On the newest server only: the oldest one's package has no output plugin.
#[test]
fn logical_decoding_streams_changes() {
    let site = Site::on_newest();
    let receiver = || {
        let mut command = site.tool("pg_recvlogical");
        command.args(["--dbname", &site.database, "--slot", &site.database]);
        command
    };
    run(receiver().args(["--create-slot", "--plugin=test_decoding"]));
    let folder = TempDir::new().unwrap();
    let changes = folder.path().join("changes");
    let _stream = Process::spawn(receiver().args(["--start", "--no-loop", "--file"]).arg(&changes));

    site.direct("INSERT INTO fruit VALUES (7, 'quince')");
    eventually("the change arrives", || {
        fs::read_to_string(&changes)
            .is_ok_and(|text| text.contains("id[integer]:7 name[text]:'quince'"))
    });
    assert!(!site.proxy.get("/api/v1/snapshot").success().body.contains("quince"));
    site.proxy.assert_all_observed();
}
