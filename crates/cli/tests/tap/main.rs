//! The tap, on capture files and live. A live test runs in a network namespace of its own.

mod captures;
#[expect(dead_code, reason = "the commands' tests use the rest")]
#[path = "../commands/harness.rs"]
mod harness;
mod live;
mod loss;
