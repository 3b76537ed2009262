//! Statistics from snapshot files, captures, stdin and running proxies, merged into one.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::{panic, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use pgtally_stats::Snapshot;

use crate::api::{Access, Api, MAX_SNAPSHOT_BYTES, Proxies};
use crate::capture::{self, CaptureOptions};
use crate::input::Input;
use crate::output::complain;
use crate::window::Window;

const SOURCES_AT_ONCE: usize = 16;

pub enum Source {
    Snapshot(Input),
    Capture(Input),
    Proxy(Box<Api>),
}

/// Fails if any source does, since a sum with a part missing would look complete.
pub fn merged(
    sources: Vec<Source>,
    window: Option<Window>,
    options: &CaptureOptions,
) -> Result<Snapshot> {
    let (mut captures, mut others) = (Vec::new(), Vec::new());
    for source in sources {
        match source {
            Source::Capture(input) if window.is_none() => captures.push(input),
            other => others.push(other),
        }
    }
    let mut merged = capture::read(captures, options)?;
    while !others.is_empty() {
        let batch = others.drain(..others.len().min(SOURCES_AT_ONCE));
        thread::scope(|scope| {
            let reads: Vec<_> =
                batch.map(|source| scope.spawn(move || source.read(window))).collect();
            for read in reads {
                merged.merge(read.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?);
            }
            anyhow::Ok(())
        })?;
    }
    if window.is_some() && merged.started() == merged.taken() {
        complain(format_args!(
            "warning: history does not reach that span, so its traffic is unknown"
        ));
    }
    Ok(merged)
}

/// Two spans of history. A period that both would take is left out of both, if each has others.
pub fn before_and_after(
    proxies: &Proxies,
    before: Window,
    after: Window,
    options: &CaptureOptions,
) -> Result<(Snapshot, Snapshot)> {
    let read = |window| merged(Source::all(&[], proxies)?, Some(window), options);
    let (mut first, second) = (read(before)?, read(after)?);
    let (Window::Between(start, Some(end)), Window::Between(Some(next), last)) = (before, after)
    else {
        return Ok((first, second));
    };
    if end > next || first.taken() <= second.started() {
        return Ok((first, second));
    }
    if start < Some(second.started()) && last.is_none_or(|last| first.taken() + 1 < last) {
        let earlier = read(Window::Between(start, Some(second.started())))?;
        let later = read(Window::Between(Some(first.taken() + 1), last))?;
        if earlier.totals().calls > 0 && later.totals().calls > 0 {
            return Ok((earlier, later));
        }
    }
    first
        .add_partial_cause("The spans are too short to tell apart: one period is counted in both.");
    Ok((first, second))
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
            None => Input::open(name).map(|input| match input.is_capture() {
                true => Source::Capture(input),
                false => Source::Snapshot(input),
            }),
        }
    }

    /// The files and the proxies that were named, or else the default proxies.
    pub fn all(files: &[PathBuf], proxies: &Proxies) -> Result<Vec<Source>> {
        let named = files.iter().map(|file| Source::named(file, &proxies.access));
        let mut sources = named.collect::<Result<Vec<_>>>()?;
        if sources.is_empty() || !proxies.urls.is_empty() {
            sources.extend(proxies.apis()?.into_iter().map(Source::from));
        }
        Ok(sources)
    }

    fn read(self, window: Option<Window>) -> Result<Snapshot> {
        let option = window.map_or("", Window::option);
        match self {
            Source::Proxy(api) => api.snapshot(window),
            Source::Capture(input) => {
                bail!("{option} needs a running proxy: {} is a capture", input.name())
            }
            Source::Snapshot(input) => {
                let name = input.name();
                ensure!(
                    window.is_none(),
                    "{option} needs a running proxy: {name} is a snapshot, which has no history"
                );
                let bytes = read_bounded(input.into_reader()?, MAX_SNAPSHOT_BYTES)
                    .with_context(|| format!("cannot read {name}"))?;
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
