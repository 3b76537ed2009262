//! The proxy as a whole: what starts, what runs in the background and in which order it ends.

mod background;
mod daemon;
mod descriptors;
mod error;
mod lifecycle;
mod listeners;
mod parts;
mod save;
mod systemd;

pub use daemon::serve;
pub use error::ServiceError;
pub use lifecycle::{Service, check};
pub use pgtally_relay::diagnose;
