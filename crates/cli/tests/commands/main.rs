//! The commands of the real binary, against a real PostgreSQL.

mod callers;
mod diff;
mod harness;
mod normalize;
mod report;
mod run;
mod serve;
mod terminal;
mod text_stays_text;
mod top;
mod usage;
