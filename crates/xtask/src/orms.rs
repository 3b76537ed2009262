//! Runs the code paths of real ORMs, and counts the entries that each makes under both versions
//! of the fingerprints, and with numbered names folded.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use pgtally_testkit::{Config, Postgres, Proxy, build_proxy, tools, try_run};

/// Bracketed terms of two shapes can make 8 entries, and a single term of each may be written apart.
const MOST_ENTRIES: usize = 10;
const PROGRAMS: &[&str] =
    &["paths.py", "node/knex.cjs", "node/prisma.cjs", "node/sequelize.cjs", "node/typeorm.cjs"];

#[derive(clap::Args)]
pub struct Options {
    /// Only the code paths whose name contains this, and show their entries
    name: Option<String>,
    /// How often to run each code path
    #[arg(long, default_value_t = 200)]
    calls: u32,
    /// Use this `pgtally`, and build none
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let folder = tools::workspace().join("crates/cli/tests/orm");
    let node_modules = install(&folder.join("node"))?;
    let binary = options.binary.clone().map_or_else(build_proxy, Ok)?;
    let postgres = Postgres::builder().try_start()?;
    postgres.sql(&fs::read_to_string(folder.join("crates.sql"))?);
    // One behind the other, so that all see the same calls.
    let start = |config| Proxy::try_start(Command::new(&binary), config);
    let folding =
        start(Config::new(postgres.address()).set("stats", "fold_numbered_names = true"))?;
    let new = start(Config::new(folding.address()))?;
    let old = start(Config::new(new.address()).set("stats", "fingerprint_version = 1"))?;

    println!("Entries after {} calls\n{:<34}version 1  version 2     folded", options.calls, "");
    let mut flooded = Vec::new();
    for program in PROGRAMS {
        let run = |arguments: &[&str]| {
            let mut command =
                if program.ends_with(".py") { tools::python() } else { tools::node() };
            command.env("NODE_PATH", &node_modules).arg(folder.join(program)).args(arguments);
            try_run(postgres.aim(&mut command, old.port()))
        };
        let wanted = |path: &&str| options.name.as_ref().is_none_or(|name| path.contains(name));
        for path in run(&[])?.lines().filter(wanted) {
            run(&[path, &options.calls.to_string()])?;
            let [before, after, folded] = [&old, &new, &folding].map(take_entries);
            println!("{path:<34}{:>9}{:>11}{:>11}", before.len(), after.len(), folded.len());
            if options.name.is_some() {
                after.iter().for_each(|query| println!("    {query}"));
            }
            if folded.len() > MOST_ENTRIES {
                flooded.push(path.to_owned());
            }
        }
    }
    ensure!(flooded.is_empty(), "more than {MOST_ENTRIES} entries: {}", flooded.join(", "));
    Ok(())
}

/// The texts of the entries since the last call, without what a driver runs when it connects.
fn take_entries(proxy: &Proxy) -> Vec<String> {
    let entries = proxy.statements();
    proxy.reset();
    let texts = entries.iter().filter_map(|entry| entry["query"].as_str());
    texts
        .filter(|text| text.contains("crates") || text.contains("notes"))
        .map(String::from)
        .collect()
}

/// The ORMs are large and only this command needs them, so they have a folder of their own.
fn install(source: &Path) -> Result<PathBuf> {
    let folder = tools::cache().join("orms");
    fs::create_dir_all(&folder)?;
    for file in ["package.json", "package-lock.json", "schema.prisma"] {
        fs::copy(source.join(file), folder.join(file))?;
    }
    try_run(tools::command("npm").args(["install", "--ignore-scripts"]).current_dir(&folder))?;
    let mut prisma = tools::command("node");
    prisma.args(["node_modules/prisma/build/index.js", "generate"]).current_dir(&folder);
    // Otherwise it reports its use, and downloads an engine that only migrations need.
    prisma.env("CHECKPOINT_DISABLE", "1").env("PRISMA_SCHEMA_ENGINE_BINARY", "/bin/true");
    try_run(&mut prisma)?;
    Ok(folder.join("node_modules"))
}
