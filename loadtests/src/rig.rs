//! What all cases share: one server with its data, a certificate, and the binary under test.

use anyhow::Result;
use pgtally_testkit::{Authority, Leaf, Postgres, Witness, try_run};

use crate::load;
use crate::pgtally::Pgtally;

/// pgbench's scale: 200,000 accounts, which fit in shared buffers.
const SCALE: &str = "2";

pub struct Rig {
    pub pgtally: Pgtally,
    pub postgres: Postgres,
    /// Used by the server and by every proxy that ends TLS, so that channel binding works.
    pub certificate: Leaf,
}

impl Rig {
    pub fn start(pgtally: Pgtally) -> Result<Rig> {
        let certificate = Authority::new().localhost();
        // The extension is loaded but idle; its contender turns it on for its own sessions.
        let postgres = Witness::server()
            .setting("shared_preload_libraries", "pg_stat_statements")
            .setting("pg_stat_statements.track", "none")
            .setting("compute_query_id", "off")
            .setting("shared_buffers", "512MB")
            .setting("max_connections", 600)
            .setting("max_wal_size", "4GB")
            .setting("checkpoint_timeout", "1h")
            .setting("autovacuum", "off")
            .tls(&certificate)
            .try_start()?;
        let rig = Rig { pgtally, postgres, certificate };
        rig.fill()?;
        Ok(rig)
    }

    fn fill(&self) -> Result<()> {
        let postgres = &self.postgres;
        try_run(
            postgres.command("pgbench", postgres.port()).args(["-i", "-I", "dtGp", "-s", SCALE]),
        )?;
        load::prepare_sysbench(postgres)?;
        postgres.sql(include_str!("../schema.sql"));
        postgres.sql(&format!("COPY wide TO '{}'", load::wide_file(postgres).display()));
        postgres.sql("VACUUM (FREEZE, ANALYZE)");
        postgres.sql("CHECKPOINT");
        Ok(())
    }
}
