//! The pgtally proxy: listeners, TLS, relay, configuration, HTTP and console.

pub mod config;
