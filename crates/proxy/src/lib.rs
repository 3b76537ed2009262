//! The pgtally proxy: listeners, TLS, relay, configuration, HTTP and console.
//!
//! [`serve`] runs it as a daemon; [`Service`] embeds it in another command.

// These serve the `pgtally` binary, and any release may change them.
#[doc(hidden)]
pub mod escape;
#[doc(hidden)]
pub mod service;
#[doc(hidden)]
pub mod settings;
#[doc(hidden)]
pub mod sort;

mod console;
mod control;
mod http;
mod metrics;
mod released;
mod upgrade;

pub use released::*;
