//! Finds each packet's connection, and bounds how many there are.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};
use pgtally_observe::Side;
use pgtally_stats::units::SECOND;
use pgtally_wire::startup;

use super::flow::{Flow, Ledger, Verdict};
use super::key::Key;
use super::recent::{Closed, Servers};
use super::streams::Streams;
use crate::diagnosis::Counts;
use crate::packet::{Address, Decoded, Packet, Segment, Server};

/// Past this many connections, the eighth that has been silent longest is forgotten.
const MAX_FLOWS: usize = 1 << 16;
/// How often holes are looked at, and how often silent connections are.
const HOLE_CHECK: u64 = SECOND / 20;
const EXPIRY_CHECK: u64 = 10 * SECOND;

/// The connections of one server. A segment that comes in order is neither copied nor kept.
pub struct Reassembler<S: Streams> {
    server: Server,
    flows: HashMap<Key, Box<Flow<S::Connection>>>,
    /// The flows that may have a hole.
    waiting: HashSet<Key>,
    closed: Closed,
    servers: Servers,
    ledger: Ledger,
    checked_holes: u64,
    checked_expiry: u64,
}

impl<S: Streams> Reassembler<S> {
    pub fn new(server: Server) -> Self {
        Reassembler {
            server,
            flows: HashMap::default(),
            waiting: HashSet::default(),
            closed: Closed::default(),
            servers: Servers::default(),
            ledger: Ledger::default(),
            checked_holes: 0,
            checked_expiry: 0,
        }
    }

    #[inline]
    pub fn packet(&mut self, packet: &Packet<'_>, streams: &mut S) {
        self.advance(packet.time, streams);
        let (source, destination, segment) = match packet.decode() {
            Decoded::Tcp { source, destination, segment } => (source, destination, segment),
            Decoded::Cut => return self.ledger.counts.count_cut(packet),
            Decoded::Other => return self.ledger.counts.other_packets += 1,
        };
        let Some((key, from)) = self.locate(source, destination, &segment) else {
            return self.pass_over(destination, &segment);
        };
        self.ledger.counts.packets[from as usize] += 1;
        if segment.is_cut() {
            self.ledger.counts.count_cut(packet);
        }
        if let Some(flow) = self.flows.get_mut(&key) {
            match flow.take(from, &segment, &mut self.ledger, streams) {
                Verdict::Open => return,
                Verdict::Replaced => self.settle(key, Verdict::Replaced, streams),
                verdict => return self.settle(key, verdict, streams),
            }
        }
        self.begin(key, from, &segment, streams);
    }

    /// Says that no packet from before `now` is still to come, so that holes and silence count.
    #[inline]
    pub fn advance(&mut self, now: u64, streams: &mut S) {
        if now.abs_diff(self.checked_holes) >= HOLE_CHECK {
            self.check(now, streams);
        }
    }

    /// Puts a gap in every connection, since times before and after this cannot be compared.
    pub fn clock_was_set(&mut self, streams: &mut S) {
        self.flows.values_mut().for_each(|flow| flow.interrupt(&mut self.ledger, streams));
    }

    /// Delivers what is held, and ends every connection.
    pub fn finish(&mut self, streams: &mut S) {
        self.waiting.clear();
        for (_, flow) in self.flows.drain() {
            flow.end(&mut self.ledger, streams);
        }
        self.closed = Closed::default();
    }

    pub fn counts(&self) -> Counts {
        self.ledger.counts
    }

    /// With the time of each one's last packet.
    pub fn connections(&mut self) -> impl Iterator<Item = (u64, &mut S::Connection)> {
        self.flows.values_mut().filter_map(|flow| Some((flow.last_seen(), flow.connection()?)))
    }

    /// The memory taken by segments that wait for earlier ones.
    pub fn held_bytes(&self) -> usize {
        self.ledger.held_bytes
    }

    #[inline]
    fn locate(
        &self,
        source: Address,
        destination: Address,
        segment: &Segment<'_>,
    ) -> Option<(Key, Side)> {
        let request = (Key::new(source, destination), Side::Client);
        let answer = (Key::new(destination, source), Side::Server);
        match (self.server.is_at(destination), self.server.is_at(source)) {
            (true, false) => Some(request),
            (false, true) => Some(answer),
            (false, false) => None,
            // The client has the server's port number too.
            (true, true) if self.flows.contains_key(&answer.0) => Some(answer),
            (true, true) => (segment.syn || self.flows.contains_key(&request.0)).then_some(request),
        }
    }

    /// Notes where PostgreSQL is, for someone who has named the wrong port.
    fn pass_over(&mut self, destination: Address, segment: &Segment<'_>) {
        self.ledger.counts.other_packets += 1;
        if startup::packet_length(segment.payload) == Ok(Some(segment.payload.len()))
            && startup::Packet::parse(segment.payload).is_ok()
        {
            self.ledger.counts.other_port = Some(destination.port);
        }
    }

    #[cold]
    fn begin(&mut self, key: Key, from: Side, segment: &Segment<'_>, streams: &mut S) {
        let says_something = segment.syn || segment.length > 0;
        if !says_something || segment.reset || self.closed.has(&key, from, segment) {
            return;
        }
        if self.flows.len() >= MAX_FLOWS {
            self.make_room(streams);
        }
        // A capture of all interfaces sees a container's published port before and after translation.
        let mut others = self.servers.others(key).filter_map(|other| self.flows.get(&other));
        let is_copy = others.any(|flow| flow.is_original_of(from, segment));
        drop(others);
        let endpoints = (!is_copy).then(|| key.endpoints(self.server.port));
        let flow =
            self.flows.entry(key).insert_entry(Box::new(Flow::new(endpoints, from, segment)));
        let verdict = flow.into_mut().take(from, segment, &mut self.ledger, streams);
        self.settle(key, verdict, streams);
    }

    fn settle(&mut self, key: Key, verdict: Verdict, streams: &mut S) {
        let Entry::Occupied(flow) = self.flows.entry(key) else { return };
        match verdict {
            Verdict::Open => {}
            Verdict::Waiting => {
                self.waiting.insert(key);
            }
            Verdict::Closed => {
                let flow = flow.remove();
                self.waiting.remove(&key);
                self.closed.insert(key, flow.positions(), flow.last_seen());
                flow.end(&mut self.ledger, streams);
            }
            Verdict::Replaced => {
                self.waiting.remove(&key);
                flow.remove().end(&mut self.ledger, streams);
            }
        }
    }

    #[cold]
    fn check(&mut self, now: u64, streams: &mut S) {
        self.checked_holes = now;
        for key in std::mem::take(&mut self.waiting) {
            if let Some(flow) = self.flows.get_mut(&key) {
                let verdict = flow.skip_overdue(now, &mut self.ledger, streams);
                self.settle(key, verdict, streams);
            }
        }
        if now.abs_diff(self.checked_expiry) >= EXPIRY_CHECK {
            self.checked_expiry = now;
            let expired: Vec<_> =
                self.flows.extract_if(|_, flow| flow.has_expired(now, streams)).collect();
            expired.into_iter().for_each(|(_, flow)| flow.expire(&mut self.ledger, streams));
        }
    }

    /// Connections that never carried a byte go first, so a flood of SYNs displaces no session.
    fn make_room(&mut self, streams: &mut S) {
        let mut ranks: Vec<_> = (self.flows.iter_mut())
            .map(|(key, flow)| ((flow.connection().is_some(), flow.last_seen()), *key))
            .collect();
        let (forgotten, ..) = ranks.select_nth_unstable_by_key(MAX_FLOWS / 8, |(rank, _)| *rank);
        for ((was_read, _), key) in forgotten {
            self.ledger.counts.gaps += u64::from(*was_read);
            self.settle(*key, Verdict::Replaced, streams);
        }
    }
}
