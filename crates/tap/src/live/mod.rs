//! Reads an interface through the kernel's `TPACKET_V3` ring, a block of packets at a time.

mod filter;
#[expect(unsafe_code, reason = "packet sockets have no safe interface")]
mod kernel;
mod open;
mod ring;

pub use kernel::Geometry;
pub use open::{OpenError, give_up_capture_privilege};
pub use ring::Ring;
