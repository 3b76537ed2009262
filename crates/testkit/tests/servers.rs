//! The kit against real servers, without a proxy.

use pgtally_testkit::{Authority, Batch, Installation, Postgres, Script, Startup, run};

#[test]
fn every_installed_version_starts_asks_for_a_password_and_is_removed() {
    for installation in [Installation::oldest(), Installation::newest()] {
        let postgres = Postgres::builder().installation(installation).start();
        let mut script = Script::connect(postgres.port());
        let reply = script.exchange(Batch::new().extended("SELECT $1::int + 1", &["41"]).sync());
        assert_eq!((reply.kinds().as_str(), reply.value().as_str()), ("12DCZ", "42"));
        Script::open_unix(postgres.socket())
            .login(&Startup::new().password("wrong"))
            .fails("28P01");

        let folder = postgres.folder().to_owned();
        drop(postgres);
        assert!(!folder.exists());
    }
}

#[test]
fn a_restarted_server_keeps_its_port_data_and_certificate() {
    let authority = Authority::new();
    let mut postgres = Postgres::builder().tls(&authority.localhost()).start();
    postgres.sql("CREATE TABLE kept AS SELECT 7 AS n");
    postgres.restart();

    let mut psql = postgres.psql(postgres.port());
    psql.env("PGSSLMODE", "verify-full").env("PGSSLROOTCERT", authority.certificate());
    assert_eq!(run(psql.args(["-c", "TABLE kept"])), "7\n");
}
