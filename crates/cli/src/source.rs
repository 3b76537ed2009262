//! Snapshots from files, stdin and running proxies, merged into one.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{panic, thread};

use anyhow::{Context, Result, anyhow, ensure};
use pgtally_stats::Snapshot;

use crate::api::{Access, Api, MAX_SNAPSHOT_BYTES};

const SOURCES_AT_ONCE: usize = 16;

pub enum Source {
    /// `-` is stdin.
    File(PathBuf),
    Proxy(Box<Api>),
}

/// Fails if any source does, since a sum with a part missing would look complete.
pub fn merged(sources: &[Source], window: Option<Duration>) -> Result<Snapshot> {
    let mut merged = Snapshot::default();
    for batch in sources.chunks(SOURCES_AT_ONCE) {
        thread::scope(|scope| {
            let reads: Vec<_> =
                batch.iter().map(|source| scope.spawn(move || source.read(window))).collect();
            for read in reads {
                merged.merge(read.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?);
            }
            anyhow::Ok(())
        })?;
    }
    Ok(merged)
}

/// Reads to the end, but refuses input past `limit` bytes.
pub fn read_bounded(reader: impl Read, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, "it is larger than the limit of {} MiB", limit >> 20);
    Ok(bytes)
}

impl Source {
    /// A positional argument: a file, or a URL.
    pub fn named(name: &Path, access: &Access) -> Result<Source> {
        match name.to_str().filter(|name| name.contains("://")) {
            Some(url) => Ok(access.api(url)?.into()),
            None => Ok(Source::File(name.to_owned())),
        }
    }

    pub fn read(&self, window: Option<Duration>) -> Result<Snapshot> {
        match self {
            Source::Proxy(api) => api.snapshot(window),
            Source::File(file) => {
                let name = file.display();
                ensure!(
                    window.is_none(),
                    "--since needs a running proxy: {name} is a snapshot, which has no history"
                );
                let bytes = read_file(file).with_context(|| format!("cannot read {name}"))?;
                Snapshot::from_json(&bytes).map_err(|error| anyhow!("{name}: {error}"))
            }
        }
    }
}

impl From<Api> for Source {
    fn from(api: Api) -> Source {
        Source::Proxy(Box::new(api))
    }
}

fn read_file(file: &Path) -> Result<Vec<u8>> {
    if file == Path::new("-") {
        return read_bounded(io::stdin(), MAX_SNAPSHOT_BYTES);
    }
    read_bounded(File::open(file)?, MAX_SNAPSHOT_BYTES)
}
