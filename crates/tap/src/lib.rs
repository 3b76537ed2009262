//! Packets into ordered streams, from an interface or a file. Internal to pgtally: its interface
//! may change in any release.
//!
//! A [`Ring`] or a [`CaptureFile`] gives [`Packet`]s. A [`Reassembler`] turns those into the bytes,
//! gaps and ends of each connection, and a [`Handshake`] follows the bytes until a session begins.
//! Times are nanoseconds since the Unix epoch.

mod diagnosis;
mod file;
mod handshake;
mod live;
mod packet;
mod tcp;

pub use diagnosis::{Counts, Diagnosis};
pub use file::{CaptureFile, FileError, Flaw, is_capture};
pub use handshake::{Handshake, Identity, Outcome, Welcome};
pub use live::{Geometry, OpenError, Ring, give_up_capture_privilege};
pub use packet::{Link, Packet, Server};
pub use tcp::{Ending, Endpoints, Reassembler, Side, Streams};
