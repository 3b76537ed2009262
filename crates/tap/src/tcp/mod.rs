//! Turns TCP segments into each connection's bytes, in the order in which its ends saw them.

mod flow;
mod half;
mod key;
mod reassembler;
mod recent;
mod streams;

pub use reassembler::Reassembler;
pub use streams::{Ending, Endpoints, Streams};
