//! The proxy as a whole: what starts, what runs in the background and in which order it ends.

mod background;
mod daemon;
mod descriptors;
mod error;
mod hand_over;
mod history;
mod lifecycle;
mod listeners;
mod parts;
mod requests;
mod retired;
mod save;
mod signals;
mod systemd;
mod take_over;

pub use daemon::{Prepared, prepare, serve, serve_with};
pub use descriptors::raise_descriptor_limit;
pub use error::ServiceError;
pub use lifecycle::{Service, check};
pub use pgtally_relay::diagnose;
pub use requests::{Outcome, Request, request};
pub use take_over::refuse_upgrade;

pub use crate::control::Upgraded;
