//! The pgtally proxy: listeners, TLS, relay, configuration, HTTP and console.
//!
//! [`serve`] runs it as a daemon; [`Service`] embeds it in another command.

pub mod config;

mod clock;
mod console;
mod http;
mod listener;
mod metrics;
mod printable;
mod relay;
mod save;
mod service;

pub use relay::{Diagnosis, Verdict, check_certificates, diagnose};
pub use service::{Service, ServiceError, check, serve};
