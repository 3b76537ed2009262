//! Running cargo from a program that cargo started.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process::try_run;
use crate::tools;

/// Cargo at the root of the checkout.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(tools::workspace());
    // `cargo run` set these for us. Build scripts watch them, and would rebuild what is built.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Builds `pgtally` with the tests' dependency features, so that they reuse the build.
pub fn build_proxy() -> Result<PathBuf> {
    build(&["--workspace", "--bin", "pgtally"])
}

/// Builds `pgtally` as `cargo install` does.
pub fn build_release_proxy() -> Result<PathBuf> {
    build(&["--release", "--package", "pgtally"])
}

/// Returns the binary's path.
fn build(options: &[&str]) -> Result<PathBuf> {
    let mut build = cargo();
    build.arg("build").args(options);
    build.args(["--message-format", "json-render-diagnostics"]);
    let messages = try_run(build.stderr(Stdio::inherit()))?;
    let mut messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let binary = messages.find_map(|message| message["executable"].as_str().map(PathBuf::from));
    binary.context("cargo built no binary")
}
