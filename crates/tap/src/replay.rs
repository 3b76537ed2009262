//! The statistics of capture files, on the captures' own clock.

use std::io::Read;
use std::sync::Arc;

use pgtally_observe::{Work, open_pauses};
use pgtally_session::Settings;
use pgtally_stats::units::{MILLISECOND, SECOND};
use pgtally_stats::{Registry, Snapshot};

use crate::diagnosis::Figures;
use crate::file::{CaptureFile, FileError, Flaw};
use crate::follower::Follower;
use crate::packet::Server;
use crate::settings::TapSettings;

/// More than a process keeps by default, since nobody can look again later.
const MAX_ENTRIES: usize = 20_000;
/// The registry is maintained after this many packets, or this much of the capture's time.
const MAINTENANCE_PACKETS: u32 = 8192;
const MAINTENANCE_TIME: u64 = 10 * SECOND;
/// How far packets from several processors may be out of order.
const DISORDER: u64 = MILLISECOND;

/// A file that goes on where the last one ended continues its connections, as those of
/// `tcpdump -C` do. One that overlaps it is other traffic, and is added.
pub struct Replay {
    server: Server,
    settings: Settings,
    current: Option<Stretch>,
    snapshot: Snapshot,
    figures: Figures,
}

/// Files that follow each other.
struct Stretch {
    follower: Follower,
    registry: Arc<Registry>,
    now: u64,
    maintained: u64,
    unmaintained_packets: u32,
    watched: u64,
}

impl Replay {
    pub fn new(server: Server, settings: Settings) -> Replay {
        Replay {
            server,
            settings,
            current: None,
            snapshot: Snapshot::default(),
            figures: Figures::default(),
        }
    }

    pub fn read(&mut self, file: &mut CaptureFile<impl Read>) -> Result<Option<Flaw>, FileError> {
        self.read_watching(file, |_, _, _| {})
    }

    /// `watch` sees the connections' work at most once in a second of the capture, and at its end.
    pub fn read_watching(
        &mut self,
        file: &mut CaptureFile<impl Read>,
        mut watch: impl FnMut(&Registry, &[Work], u64),
    ) -> Result<Option<Flaw>, FileError> {
        let Some(start) = file.next_time()? else { return file.read(|_| {}) };
        if self.current.as_ref().is_some_and(|stretch| start + DISORDER < stretch.now) {
            self.end_stretch();
        }
        let stretch =
            self.current.get_or_insert_with(|| Stretch::new(self.server, &self.settings, start));
        // Nothing says that the capture ran between two files.
        if start.saturating_sub(stretch.now) >= SECOND {
            stretch.follower.may_have_missed(start);
        }
        let flaw = file.read(|packet| {
            // Before the packet, which may be the one that ends a long wait.
            if packet.time.saturating_sub(stretch.watched) >= SECOND {
                stretch.show_work(packet.time, &mut watch);
            }
            stretch.follower.packet(packet);
            stretch.passed(packet.time);
        })?;
        stretch.follower.count_dropped(file.dropped_packets(), stretch.now);
        stretch.registry.maintain(stretch.now);
        stretch.show_work(stretch.now.saturating_add(1), &mut watch);
        Ok(flaw)
    }

    pub fn finish(mut self) -> (Snapshot, Figures) {
        self.end_stretch();
        (self.snapshot, self.figures)
    }

    fn end_stretch(&mut self) {
        let Some(Stretch { mut follower, registry, now, .. }) = self.current.take() else { return };
        let pauses = open_pauses(follower.activity(now), &self.settings);
        follower.finish();
        self.figures += follower.report(now);
        let mut snapshot = registry.snapshot(now.max(1));
        snapshot.add_pauses(pauses);
        self.snapshot.merge(snapshot);
    }
}

impl Stretch {
    fn new(server: Server, settings: &Settings, now: u64) -> Stretch {
        let limits = pgtally_stats::Settings { max_entries: MAX_ENTRIES, ..Default::default() };
        let registry = Registry::new(limits, now);
        registry.set_fingerprint_version(settings.folding.version());
        let source = (&*TapSettings::default().name, server);
        let follower = Follower::new(source, settings.clone(), Default::default(), &registry, 1);
        Stretch { follower, registry, now, maintained: now, unmaintained_packets: 0, watched: now }
    }

    #[cold]
    fn show_work(&mut self, now: u64, watch: &mut impl FnMut(&Registry, &[Work], u64)) {
        let work = self.follower.work(now);
        // A slow call is judged by its statement's earlier ones.
        if work.iter().any(|one| one.running().is_some() && now.saturating_sub(one.since) >= SECOND)
        {
            self.registry.maintain(now);
        }
        watch(&self.registry, &work, now);
        self.watched = now;
    }

    #[inline]
    fn passed(&mut self, time: u64) {
        self.now = self.now.max(time);
        self.unmaintained_packets += 1;
        if self.unmaintained_packets == MAINTENANCE_PACKETS
            || self.now - self.maintained >= MAINTENANCE_TIME
        {
            self.registry.maintain(self.now);
            (self.maintained, self.unmaintained_packets) = (self.now, 0);
        }
    }
}
