//! History on a simulated clock. Incidents are tested against a real server, with the binary.

mod callers;
mod file;
mod load;
mod periods;
mod world;
