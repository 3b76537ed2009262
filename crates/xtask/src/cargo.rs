//! Running cargo, and other programs whose output the user should see.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use pgtally_testkit::{Value, tools, try_run};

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

/// Builds `pgtally` and returns the binary's path.
pub fn build_proxy() -> Result<PathBuf> {
    let mut build = cargo();
    // The whole workspace decides the dependencies' features, so that the tests reuse this build.
    build.args(["build", "--workspace", "--bin", "pgtally"]);
    build.args(["--message-format", "json-render-diagnostics"]);
    let messages = try_run(build.stderr(Stdio::inherit()))?;
    let mut messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let binary = messages.find_map(|message| message["executable"].as_str().map(PathBuf::from));
    binary.context("cargo built no binary")
}

/// Runs `command` with our own output, and fails if it does.
pub fn show(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot start {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}
