//! What the processes of an upgrade say to each other.
//!
//! The old process starts the new one with one end of a socket pair as its standard input:
//!
//! ```text
//! new: Hello      it has read its configuration, and says which protocols it speaks
//! old: Handover   then a descriptor for each socket and each older process, then the statistics
//! new: Ready      all that can fail is done, and it has accepted nothing yet
//! old: Go         before this, the old process can end the new one and go on as it was
//! ```
//!
//! The old process is then a predecessor. It answers each [`Order`] with a [`Report`], and its end
//! of the pair passes from each new process to the next.

mod channel;
mod messages;
mod predecessors;
mod reporter;

pub(crate) use channel::Channel;
pub(crate) use messages::*;
pub(crate) use predecessors::Predecessors;
pub(crate) use reporter::{Backlog, Reporter, Stage};
