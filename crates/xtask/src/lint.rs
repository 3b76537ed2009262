//! Every language's formatter, linter and type checker, on the files that the checkout has.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use pgtally_testkit::{cargo, show, tools};

pub fn run() -> Result<()> {
    let mut files = Vec::new();
    collect_files(Path::new(""), &mut files)?;
    files.sort();

    let mut failed = Vec::new();
    for (name, mut command) in checks(&files) {
        eprintln!("Checking with {name}");
        if show(command.current_dir(tools::workspace())).is_err() {
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "these found fault: {}", failed.join(", "));
    eprintln!("All checks are clean.");
    Ok(())
}

fn checks(files: &[PathBuf]) -> Vec<(&'static str, Command)> {
    let ending_in = |endings: &[&str]| -> Vec<&Path> {
        let matches =
            |file: &&Path| endings.iter().any(|end| file.to_string_lossy().ends_with(end));
        files.iter().map(PathBuf::as_path).filter(matches).collect()
    };
    let mut checks = Vec::new();
    let mut check = |name, mut command: Command, options: &[&str], files: &[&Path]| {
        if !files.is_empty() {
            command.args(options).args(files);
            checks.push((name, command));
        }
    };

    // The fuzzers and the comparison tool are workspaces of their own.
    let mut workspaces = ending_in(&["Cargo.toml"]);
    workspaces.retain(|manifest| is_workspace(manifest));
    for manifest in &workspaces {
        check("rustfmt", cargo(), &["fmt", "--all", "--check", "--manifest-path"], &[manifest]);
    }

    let python = ending_in(&[".py"]);
    check("ruff", tools::command("ruff"), &["check", "--no-cache", "--line-length=100"], &python);
    for source in python.iter().filter(|file| !file.iter().any(|part| part == "tests")) {
        check("mypy", tools::command("mypy"), &["--strict", "--cache-dir=target/mypy"], &[source]);
    }

    let mut eslint = tools::command("eslint");
    eslint.env("NODE_PATH", tools::node_modules());
    let options = ["--max-warnings=0", "--config=crates/xtask/tools/eslint.config.cjs"];
    check("eslint", eslint, &options, &ending_in(&[".js", ".mjs", ".cjs"]));
    for project in ending_in(&["jsconfig.json"]) {
        check("tsc", tools::command("tsc"), &["--noEmit", "--checkJs", "--project"], &[project]);
    }

    check("shellcheck", tools::command("shellcheck"), &[], &ending_in(&[".sh", ".ci/run"]));
    let options = ["--config", "loadtests/.luacheckrc", "--"];
    check("luacheck", tools::command("luacheck"), &options, &ending_in(&[".lua"]));

    let mut javac = tools::command("javac");
    javac.arg("-classpath").arg(tools::jdbc_jar());
    // The driver's manifest lists optional jars, which `path` would report as missing.
    let options = ["-Xlint:all,-path", "-Werror", "-d", "target/javac"];
    check("javac", javac, &options, &ending_in(&[".java"]));

    for manifest in workspaces {
        let mut clippy = cargo();
        clippy.args(["clippy", "--quiet", "--workspace", "--all-targets", "--manifest-path"]);
        clippy.arg(manifest).args(["--", "-D", "warnings"]);
        checks.push(("clippy", clippy));
    }
    checks
}

fn is_workspace(manifest: &Path) -> bool {
    let text = fs::read_to_string(tools::workspace().join(manifest));
    text.is_ok_and(|text| text.lines().any(|line| line == "[workspace]"))
}

/// Paths are relative to the checkout.
fn collect_files(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(tools::workspace().join(folder))? {
        let entry = entry?;
        let path = folder.join(entry.file_name());
        if !entry.file_type()?.is_dir() {
            files.push(path);
        } else if !["target", "node_modules", ".git"].iter().any(|skipped| path.ends_with(skipped))
        {
            collect_files(&path, files)?;
        }
    }
    Ok(())
}
