//! Closed periods, samples, findings and incidents, in SQLite.
//!
//! This crate is internal to pgtally: any release may change it. What it has stored stays readable.
//!
//! A [`History`] subscribes to a registry and keeps what that counts by period. It has no thread
//! and no clock: its owner calls [`History::watch`] and [`History::write`] about once a second,
//! with the times that the registry is given. Both may be slow, and neither holds up a worker.
#![forbid(unsafe_code)]

mod chart;
mod database;
mod history;
mod incidents;
mod open;
mod period;
mod settings;
mod span;
mod store;
mod usage;

pub use chart::{Chart, Point, Split, SplitValue};
pub use history::History;
pub use incidents::{Blocker, CaptureWatch, Incident, IncidentKind, Logins, Victim};
pub use settings::{MEMORY_BUDGET, Settings};
pub use span::{Span, parse_time};
pub use store::SCHEMA_VERSION;
