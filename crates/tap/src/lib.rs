//! Packets into ordered streams, from an interface or a file. Internal to pgtally: its interface
//! may change in any release.
//!
//! A [`Ring`] or a [`CaptureFile`] gives [`Packet`]s. A [`Reassembler`] turns those into the bytes,
//! gaps and ends of each connection, and a [`Handshake`] follows the bytes until a session begins.
//! [`Taps`] and [`Replay`] put these together, and give the sessions to an observer.
//! Times are nanoseconds since the Unix epoch.

mod diagnosis;
mod file;
mod follower;
mod handshake;
mod live;
mod packet;
mod replay;
mod settings;
mod sockets;
mod taps;
mod tcp;
mod worker;

pub use diagnosis::{Counters, Counts, Diagnosis, Figures};
pub use file::{CaptureFile, FileError, Flaw, is_capture};
pub use handshake::{Handshake, Identity, Outcome, Welcome};
pub use live::{Geometry, OpenError, Ring, give_up_capture_privilege};
pub use packet::{Link, Packet, Server};
pub use pgtally_observe::Side;
pub use replay::Replay;
pub use settings::TapSettings;
pub use sockets::{Handover, Sockets, TapError};
pub use taps::Taps;
pub use tcp::{Ending, Endpoints, Reassembler, Streams};
