//! Scratch PostgreSQL servers, proxies and scripted conversations for tests.
//!
//! Whatever goes wrong panics with its cause, as a test wants; the `try_` forms return it instead.
//!
//! ```no_run
//! use pgtally_testkit::{Config, Postgres, Proxy, Script};
//!
//! let postgres = Postgres::start();
//! let proxy = Proxy::start("target/debug/pgtally", Config::new(postgres.address()));
//! Script::connect(proxy.port()).query("SELECT 1");
//! assert_eq!(proxy.statement("SELECT $1")["calls"], 1);
//! ```

pub mod network;
pub mod packets;
pub mod tools;

mod backend;
mod cargo;
mod certificates;
mod config;
mod frontend;
mod installation;
mod pgbouncer;
mod postgres;
mod process;
mod proxy;
mod scratch;
mod script;
mod successors;
mod wait;
mod witness;

pub use backend::{Message, Reply};
pub use cargo::{build_proxy, build_release_proxy, cargo};
pub use certificates::{Authority, Leaf};
pub use config::Config;
pub use frontend::{Batch, Startup};
pub use installation::Installation;
pub use pgbouncer::PgBouncer;
pub use postgres::{DATABASE, PASSWORD, Postgres, PostgresBuilder, USER};
pub use process::{Process, free_port, run, show, try_run};
pub use proxy::{Proxy, Response};
pub use rustix::process::Signal;
pub use script::Script;
pub use serde_json::{Value, json};
pub use successors::Successors;
pub use wait::{PATIENCE, eventually, eventually_some, poll};
pub use witness::Witness;
