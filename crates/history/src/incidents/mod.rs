//! Times when something was wrong for many clients at once.

mod capture;
mod chain;
mod locks;
mod pile_up;
mod record;
mod watch;

pub use capture::CaptureWatch;
pub use record::{Blocker, Incident, IncidentKind, Victim};
pub use watch::Logins;
pub(crate) use watch::Watch;
