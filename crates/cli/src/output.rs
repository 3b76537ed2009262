//! Where results go: stdout, or a file that appears whole or not at all.

use std::fmt::Display;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::NamedTempFile;

use crate::escape;
use crate::view::Page;

/// The status of every error, as of a usage error, so that 1 can mean "a regression" alone.
pub const FAILURE: u8 = 2;

/// Stdout, or the file of an option.
pub struct Destination {
    file: Option<PathBuf>,
}

/// Writes to stdout. A reader that has had enough, such as `head`, is no error.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to stdout"),
    }
}

/// Writes a message to stderr, if anyone still reads it.
pub fn complain(message: impl Display) {
    let _ = writeln!(io::stderr(), "pgtally: {}", escape::visible(&message.to_string()));
}

/// For an error whose message already includes its causes, which `{:#}` would repeat.
pub fn whole(error: impl Display) -> anyhow::Error {
    anyhow!("{error}")
}

impl Destination {
    pub const STDOUT: Destination = Destination { file: None };

    /// Fails now, before any work that could be lost, if the file cannot be written.
    pub fn new(file: Option<&Path>) -> Result<Destination> {
        let Some(file) = file.filter(|file| *file != Path::new("-")) else {
            return Ok(Destination::STDOUT);
        };
        ensure!(!file.is_dir(), "cannot write {}: it is a folder", file.display());
        if !is_stream(file) {
            draft(file).with_context(|| format!("cannot write {}", file.display()))?;
        }
        Ok(Destination { file: Some(file.to_owned()) })
    }

    pub fn write(&self, text: &str) -> Result<()> {
        match &self.file {
            None => print(text),
            Some(file) => {
                replace(file, text).with_context(|| format!("cannot write {}", file.display()))
            }
        }
    }

    /// The room and the colours that text has here.
    pub fn page(&self) -> Page {
        if self.file.is_some() {
            return Page { width: usize::MAX, colour: false };
        }
        let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
        let measured = || terminal_size::terminal_size_of(io::stdout()).map(|size| size.0.0.into());
        Page {
            width: asked.filter(|&width| width > 0).or_else(measured).unwrap_or(usize::MAX),
            colour: io::stdout().is_terminal()
                && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        }
    }
}

fn replace(file: &Path, text: &str) -> io::Result<()> {
    if is_stream(file) {
        return fs::write(file, text);
    }
    // A link stays a link, and a private file stays private.
    let file = fs::canonicalize(file).unwrap_or_else(|_| file.to_owned());
    let mut draft = draft(&file)?;
    if let Ok(existing) = fs::metadata(&file) {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    Ok(())
}

/// A device or a pipe, such as /dev/stderr, which a rename would destroy.
fn is_stream(file: &Path) -> bool {
    fs::metadata(file).is_ok_and(|metadata| !metadata.is_file())
}

fn draft(file: &Path) -> io::Result<NamedTempFile> {
    let folder = file.parent().unwrap_or(Path::new("."));
    tempfile::Builder::new()
        .prefix(".pgtally")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)
        // The library's message names the draft, which the user never asked for.
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound => io::Error::other("its folder does not exist"),
            kind => kind.into(),
        })
}
