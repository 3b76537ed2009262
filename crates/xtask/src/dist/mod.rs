//! A tarball and a Debian package of one binary.

mod deb;
mod manual;

use std::env::consts::ARCH;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use pgtally_testkit::{build_release_proxy, tools, try_run};
use tempfile::TempDir;

pub use self::deb::build as build_deb;

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/pgtally"),
    ("fish", "share/fish/vendor_completions.d/pgtally.fish"),
    ("zsh", "share/zsh/site-functions/_pgtally"),
];

#[derive(clap::Args)]
pub struct Options {
    /// Package this binary [default: make a release build]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// The Debian package's revision, for a second package of one version
    #[arg(long, default_value_t = 1)]
    revision: u32,
    /// Where the packages go [default: target/dist]
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
}

/// A binary for this machine, which is run for its version, help and completions.
pub struct Binary {
    path: PathBuf,
    version: String,
}

pub fn run(options: Options) -> Result<()> {
    let binary = Binary::new(options.binary.map_or_else(build_release_proxy, Ok)?)?;
    let output = options.output.unwrap_or_else(|| tools::workspace().join("target/dist"));
    fs::create_dir_all(&output).with_context(|| format!("cannot make {}", output.display()))?;
    println!("{}", build_tarball(&binary, &output)?.display());
    println!("{}", build_deb(&binary, options.revision, &output)?.display());
    Ok(())
}

/// To be unpacked over `/usr/local`.
pub fn build_tarball(binary: &Binary, output: &Path) -> Result<PathBuf> {
    let (stage, name) = (TempDir::new()?, format!("pgtally-{}-{ARCH}-linux", binary.version));
    install(binary, &stage.path().join(&name), "/usr/local")?;
    let archive = output.join(format!("{name}.tar.gz"));
    let mut tar = Command::new("tar");
    tar.args(["--create", "--gzip", "--sort=name", "--owner=root:0", "--group=root:0"]);
    tar.args(["--mode=u+w,go-w,a+rX", "--file"]).arg(&archive);
    try_run(tar.arg("--directory").arg(stage.path()).arg(name))?;
    Ok(archive)
}

impl Binary {
    pub fn new(path: PathBuf) -> Result<Binary> {
        let mut binary = Binary { path: std::path::absolute(path)?, version: String::new() };
        let version = binary.output(&["--version"])?;
        let version = version.trim().strip_prefix("pgtally ").context("it is not pgtally")?;
        binary.version = version.to_owned();
        Ok(binary)
    }

    /// Without our environment, whose values the help would show.
    fn output(&self, arguments: &[&str]) -> Result<String> {
        try_run(Command::new(&self.path).args(arguments).env_clear())
    }
}

/// Writes into `folder` the files that belong under `prefix`.
fn install(binary: &Binary, folder: &Path, prefix: &str) -> Result<()> {
    write(&folder.join("bin/pgtally"), fs::read(&binary.path)?, 0o755)?;
    let put = |name: &str, text: String| write(&folder.join(name), text, 0o644);
    for unit in units()? {
        let text = source(&format!("deploy/systemd/{unit}"))?;
        put(&format!("lib/systemd/system/{unit}"), text.replace("/usr/local", prefix))?;
    }
    for (shell, name) in COMPLETIONS {
        put(name, binary.output(&["completions", shell])?)?;
    }
    for (name, page) in manual::pages(binary)? {
        put(&format!("share/man/man1/{name}.1"), page)?;
    }

    let examples = [
        ("config/pgtally.toml", "examples/every-key.toml"),
        ("deploy/prometheus/rules.yml", "examples/prometheus-rules.yml"),
        ("deploy/grafana/pgtally.json", "examples/grafana-dashboard.json"),
    ];
    for (from, to) in [("LICENSE", "copyright")].into_iter().chain(examples) {
        put(&format!("share/doc/pgtally/{to}"), source(from)?)?;
    }
    for name in names_in("deploy/systemd", &["toml"])? {
        put(
            &format!("share/doc/pgtally/examples/{name}"),
            source(&format!("deploy/systemd/{name}"))?,
        )?;
    }
    for name in names_in("docs", &["md"])? {
        put(&format!("share/doc/pgtally/{name}"), source(&format!("docs/{name}"))?)?;
    }
    Ok(())
}

fn units() -> Result<Vec<String>> {
    names_in("deploy/systemd", &["service", "socket"])
}

/// The files with one of `extensions` in a folder of the checkout, sorted.
fn names_in(folder: &str, extensions: &[&str]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(tools::workspace().join(folder))? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.retain(|name| name.rsplit_once('.').is_some_and(|(_, end)| extensions.contains(&end)));
    names.sort();
    Ok(names)
}

fn source(name: &str) -> Result<String> {
    fs::read_to_string(tools::workspace().join(name)).with_context(|| format!("cannot read {name}"))
}

fn write(file: &Path, contents: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    fs::create_dir_all(file.parent().unwrap_or(file))?;
    fs::write(file, contents).with_context(|| format!("cannot write {}", file.display()))?;
    Ok(fs::set_permissions(file, Permissions::from_mode(mode))?)
}
