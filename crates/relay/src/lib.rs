//! The path of the traffic: listeners, logins, TLS and the workers.
//!
//! This crate is internal to pgtally: any release may change it.
//!
//! A connection begins as a tokio task, which negotiates TLS and relays the login. It then moves,
//! once, to a worker thread that drives it with epoll or io_uring until it ends.

pub mod address;
pub mod listener;

mod cancel;
mod clock;
mod descriptors;
mod diagnose;
mod dial;
mod error;
mod log_limit;
mod login;
mod older;
mod refusal;
mod relay;
mod route;
mod settings;
mod shared;
mod tls;
mod transport;
mod words;
mod worker;

pub use clock::Clock;
pub use diagnose::{Diagnosis, Verdict, check_certificates, diagnose};
pub use error::RelayError;
pub use older::OlderProcesses;
pub use relay::{Prepared, Relay};
pub use settings::{ProxySettings, Settings};
pub use words::{InvalidValue, Io, UpstreamTls, invalid};
