//! The statistics on disk. The file is whole at every moment, and one that this process has neither
//! loaded nor written is never overwritten.

use std::error::Error;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind};
use std::path::{Path, PathBuf};

use pgtally_stats::Snapshot;
use tracing::{error, info, warn};

#[derive(Default)]
pub(crate) struct Store {
    /// The file whose statistics are all in memory, and which may therefore be replaced.
    pub own: Option<PathBuf>,
    /// Another process writes the file.
    pub is_handed_over: bool,
}

const STAGED_SUFFIX: &str = ".partial";

impl Store {
    /// The statistics saved at `path`. Whatever else is there is set aside.
    pub fn load(&mut self, path: &Path) -> Option<Snapshot> {
        remove_staged_files(path);
        match read(path) {
            Ok(None) => None,
            Ok(Some(snapshot)) => {
                info!(file = %path.display(), "loaded the saved statistics");
                self.own = Some(path.to_owned());
                Some(snapshot)
            }
            Err(cause) => {
                if let Err(error) = set_aside(path, &cause.to_string()) {
                    error!(file = %path.display(), %cause, %error, "cannot use the saved statistics");
                }
                None
            }
        }
    }

    pub fn write(&mut self, path: &Path, snapshot: &Snapshot) -> io::Result<()> {
        if self.own.as_deref() != Some(path) && path.try_exists()? {
            set_aside(path, "it was not loaded at the start")?;
        }
        let staged = tempfile::Builder::new()
            .prefix(&staged_prefix(path))
            .suffix(STAGED_SUFFIX)
            .tempfile_in(folder_of(path))?;
        let mut buffered = BufWriter::new(staged.as_file());
        serde_json::to_writer(&mut buffered, snapshot)?;
        buffered.into_inner()?.sync_all()?;
        staged.persist(path)?;
        self.own = Some(path.to_owned());
        File::open(folder_of(path))?.sync_all()
    }
}

/// A missing folder stops neither a start nor a reload: traffic matters more.
pub(crate) fn warn_if_folder_is_missing(path: &Path) {
    if !folder_of(path).is_dir() {
        warn!(file = %path.display(), "the folder of stats.save does not exist");
    }
}

fn read(path: &Path) -> Result<Option<Snapshot>, Box<dyn Error>> {
    match require_regular_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other?,
    }
    Ok(Some(Snapshot::from_json(&fs::read(path)?)?))
}

fn set_aside(path: &Path, cause: &str) -> io::Result<()> {
    require_regular_file(path)?;
    let numbered = |number: u64| {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".aside-{number}"));
        PathBuf::from(name)
    };
    let mut number = 1;
    while numbered(number).try_exists()? {
        number += 1;
    }
    let moved_to = numbered(number);
    fs::rename(path, &moved_to)?;
    let (file, moved_to) = (path.display(), moved_to.display());
    warn!(%file, %moved_to, cause, "set the saved statistics aside");
    Ok(())
}

fn require_regular_file(path: &Path) -> io::Result<()> {
    if fs::metadata(path)?.is_file() { Ok(()) } else { Err(io::Error::other("not a regular file")) }
}

/// Removes what a process that was killed in the middle of a save left behind.
fn remove_staged_files(path: &Path) {
    let prefix = staged_prefix(path);
    for entry in fs::read_dir(folder_of(path)).into_iter().flatten().flatten() {
        let name = entry.file_name().into_encoded_bytes();
        if name.starts_with(prefix.as_encoded_bytes()) && name.ends_with(STAGED_SUFFIX.as_bytes()) {
            let _only_litter = fs::remove_file(entry.path());
        }
    }
}

fn staged_prefix(path: &Path) -> OsString {
    OsString::from_iter([".".as_ref(), path.file_name().unwrap_or_default(), "~".as_ref()])
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
