//! Seeded workloads on a simulated clock.

mod bounds;
mod counting;
mod diff;
mod findings;
mod history;
mod loops;
mod requests;
mod sampling;
mod series;
mod snapshots;
mod versions;
mod world;
