//! Each driver does the same work in its own way, and then what is particular to it.

use pgtally_testkit::{PASSWORD, USER, tools};
use tokio_postgres::NoTls;
use tokio_postgres::error::SqlState;

use crate::ledger::Ledger;
use crate::site::{Site, on_both_servers, program};

const INSERT: &str = "INSERT INTO fruit VALUES ($1, $2)";
const SELECT: &str = "SELECT name FROM fruit WHERE id <= $1";
const UPDATE: &str = "UPDATE fruit SET name = $1 WHERE id <= $2";
const SCAN: &str = "SELECT id FROM fruit ORDER BY id";

/// Twenty inserts and a duplicate, ten selects, an update in a transaction and a missing column.
fn common_work() -> Ledger {
    let ledger = Ledger::new().ran(INSERT, 20, 20).failed(INSERT, "23505").ran(SELECT, 10, 55);
    ledger.ran(UPDATE, 1, 5).failed("SELECT colour FROM fruit", "42703")
}

#[test]
fn psycopg() {
    on_both_servers(|site| {
        site.run(tools::python().arg(program("with_psycopg.py")));
        let cursor = format!("DECLARE c CURSOR FOR {SCAN}");
        let ledger = common_work().ran(&cursor, 1, 0).ran(SCAN, 3, 20);
        let ledger = ledger.ran("COPY fruit FROM STDIN", 1, 3).ran("COPY fruit TO STDOUT", 1, 23);
        assert_did(site, ledger);
    });
}

#[test]
fn psycopg_in_pipeline_mode() {
    on_both_servers(|site| {
        site.run(tools::python().arg(program("with_psycopg_pipeline.py")));
        assert_did(site, common_work());
    });
}

#[test]
fn psycopg2() {
    on_both_servers(|site| {
        site.run(tools::python().arg(program("with_psycopg2.py")));
        assert_did(site, common_work().ran(INSERT, 2, 150));
    });
}

#[test]
fn asyncpg() {
    on_both_servers(|site| {
        site.run(tools::python().arg(program("with_asyncpg.py")));
        let ledger = common_work().ran(SCAN, 1, 1).ran(SCAN, 1, 20);
        assert_did(site, ledger.ran("COPY fruit FROM STDIN", 1, 3));
    });
}

#[test]
fn jdbc() {
    on_both_servers(|site| {
        let mut java = tools::command("java");
        java.args(["-XX:TieredStopAtLevel=1", "--class-path"]).arg(tools::jdbc_jar());
        site.run(java.arg(program("WithJdbc.java")));
        let failed_batch = common_work().ran(INSERT, 1, 1).failed(INSERT, "23505");
        assert_did(site, failed_batch.ran(SCAN, 1, 20).ran("COPY fruit FROM STDIN", 1, 3));
    });
}

#[test]
fn node_postgres() {
    on_both_servers(|site| {
        site.run(tools::node().arg(program("with_node_postgres.cjs")));
        assert_did(site, common_work().ran(SCAN, 1, 20));
    });
}

#[test]
fn tokio_postgres() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    on_both_servers(|site| {
        runtime.block_on(work_with_tokio_postgres(site)).unwrap();
        assert_did(site, common_work().ran(SCAN, 1, 20));
    });
}

async fn work_with_tokio_postgres(site: &Site) -> Result<(), tokio_postgres::Error> {
    let mut config = tokio_postgres::Config::new();
    config.host("127.0.0.1").port(site.proxy.port()).user(USER).password(PASSWORD);
    let (mut client, connection) = config.dbname(&site.database).connect(NoTls).await?;
    tokio::spawn(connection);

    let insert = client.prepare(INSERT).await?;
    for id in (1..=20).step_by(2) {
        // Requests that are polled together are pipelined.
        let one = async |id: i32| client.execute(&insert, &[&id, &"apple"]).await;
        assert_eq!(tokio::try_join!(one(id), one(id + 1))?, (1, 1));
    }
    let duplicate = client.execute(&insert, &[&1, &"apple"]).await.unwrap_err();
    assert_eq!(duplicate.code(), Some(&SqlState::UNIQUE_VIOLATION));
    for id in 1..=10 {
        assert_eq!(client.query(SELECT, &[&id]).await?.len(), id as usize);
    }
    let missing = client.query("SELECT colour FROM fruit", &[]).await.unwrap_err();
    assert_eq!(missing.code(), Some(&SqlState::UNDEFINED_COLUMN));

    let transaction = client.transaction().await?;
    assert_eq!(transaction.execute(UPDATE, &[&"pear", &5]).await?, 5);
    let portal = transaction.bind(SCAN, &[]).await?;
    for rows in [8, 8, 4] {
        assert_eq!(transaction.query_portal(&portal, 8).await?.len(), rows);
    }
    transaction.commit().await
}

#[track_caller]
fn assert_did(site: &Site, ledger: Ledger) {
    ledger.assert_is_all_with(&site.proxy, "fruit");
    let failing = site.proxy.statements().into_iter().filter(|entry| entry["errors"] != 0);
    assert_eq!(failing.count(), 2, "the driver's own statements do not fail");
    assert!(!site.proxy.get("/api/v1/snapshot").success().body.contains("apple"));
}
