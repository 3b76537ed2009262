//! Loads that run in short slices over connections that stay open between them.

mod generator;
mod logged;
mod neighbours;
mod psql;

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use pgtally_testkit::Postgres;

use crate::endpoint::Endpoint;

pub use generator::{Client, Generator};
pub use logged::{Pgbench, Sysbench, prepare_sysbench};
pub use neighbours::Neighbours;
pub use psql::{Psql, wide_file};

#[derive(Clone)]
pub enum Load {
    Pgbench(Pgbench),
    Sysbench(Sysbench),
    Psql(Psql),
    Neighbours(Neighbours),
    /// The only one that talks to the stand-in server instead of PostgreSQL.
    Generator(Generator),
}

/// A load that is connected, and silent outside its slices.
pub trait Running {
    fn slice(&mut self, length: Duration) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<Outcome>;
}

pub struct Outcome {
    pub slices: Vec<Slice>,
    /// All statements that were run, inside slices or not. A range, where a tool has queries of its own.
    pub statements: RangeInclusive<u64>,
}

#[derive(Default)]
pub struct Slice {
    pub queries: u64,
    pub seconds: f64,
    /// In microseconds, for each transaction or pipeline that ran wholly inside the slice.
    pub latencies: Vec<f64>,
}

impl Load {
    /// Keeps its files in `folder`.
    pub fn start(
        &self,
        postgres: &Postgres,
        endpoint: &Endpoint,
        folder: &Path,
    ) -> Result<Box<dyn Running>> {
        Ok(match self {
            Load::Pgbench(pgbench) => Box::new(pgbench.start(postgres, endpoint, folder)?),
            Load::Sysbench(sysbench) => Box::new(sysbench.start(postgres, endpoint, folder)?),
            Load::Psql(psql) => Box::new(psql.start(postgres, endpoint, folder)?),
            Load::Neighbours(neighbours) => Box::new(neighbours.start(endpoint.port)),
            Load::Generator(generator) => Box::new(generator.start(endpoint.port)?),
        })
    }
}
