//! One TCP connection, seen from beside it.
//!
//! A segment is delivered after the bytes before it, and after the peer's bytes that it
//! acknowledges. So an answer never precedes its request, and a loss in either direction is
//! reported before anything that followed it.

use std::collections::VecDeque;

use pgtally_observe::Side;
use pgtally_stats::units::SECOND;

use super::half::{Acknowledgement, Half, Held, WINDOW, ahead};
use super::streams::{Ending, Endpoints, Streams};
use crate::diagnosis::Counts;
use crate::packet::Segment;

/// Acknowledged bytes are not sent again. This is how long a capture may take to show them.
const REORDERING: u64 = SECOND / 4;
/// Stamps that go back by more than this come from a clock that was set: any stamp, and one of a
/// segment that certainly came last.
const CLOCK_STEP: u64 = SECOND;
const SMALL_CLOCK_STEP: u64 = SECOND / 100;
/// A packet crosses a host well within this time, in which a stream moves by less than this.
const FORWARDING: u64 = SECOND / 100;
const FORWARDED_BYTES: u32 = 1 << 20;
const MAX_HELD_BYTES_PER_FLOW: usize = 8 << 20;
const MAX_HELD_BYTES: usize = 64 << 20;

/// How long a connection may be silent: if its peer is gone, if it is busy, and if it is idle.
/// Linux retransmits at least every two minutes, and probes a quiet peer after two hours.
const UNANSWERED_EXPIRY: u64 = 3 * 60 * SECOND;
const BUSY_EXPIRY: u64 = 3 * 3600 * SECOND;
const IDLE_EXPIRY: u64 = 8 * 24 * 3600 * SECOND;
/// This many retransmissions or keepalive probes without a reply mean that the peer is gone.
const UNANSWERED: u8 = 5;

/// What all flows add to.
#[derive(Default)]
pub(super) struct Ledger {
    pub counts: Counts,
    pub held_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Open,
    /// It wants a call of [`Flow::skip_overdue`].
    Waiting,
    Closed,
    /// Another connection has its addresses now.
    Replaced,
}

pub(super) struct Flow<C> {
    halves: [Half; 2],
    connection: Option<C>,
    /// `None` for a second sight of another flow, of which nothing is delivered.
    endpoints: Option<Endpoints>,
    from_start: bool,
    last_seen: u64,
    /// Of the latest delivery. Bytes that waited for a retransmission arrived with it.
    time: u64,
    held_bytes: usize,
    waiting: bool,
    /// Whose gap has been reported since the last bytes.
    in_gap: [bool; 2],
    closed: bool,
    /// The last segment was outside the window.
    strayed: bool,
}

impl<C> Flow<C> {
    pub(super) fn new(endpoints: Option<Endpoints>, from: Side, first: &Segment<'_>) -> Self {
        let mut halves: [Half; 2] = Default::default();
        if first.syn {
            halves[from as usize].first = Some(first.sequence);
            halves[from.other() as usize].first = first.acknowledges;
        }
        Flow {
            halves,
            connection: None,
            endpoints,
            from_start: first.syn,
            last_seen: first.time,
            time: first.time,
            held_bytes: 0,
            waiting: false,
            in_gap: [false; 2],
            closed: false,
            strayed: false,
        }
    }

    #[inline]
    pub(super) fn take(
        &mut self,
        from: Side,
        segment: &Segment<'_>,
        ledger: &mut Ledger,
        streams: &mut impl Streams<Connection = C>,
    ) -> Verdict {
        let peer = from.other() as usize;
        let is_usual = !(self.waiting | self.strayed | segment.syn | segment.fin | segment.reset)
            && self.halves[from as usize].next == Some(segment.sequence)
            && self.halves[peer].has_delivered(segment.acknowledges)
            && segment.time >= self.last_seen;
        if !is_usual {
            return self.take_unusual(from, segment, ledger, streams);
        }
        self.last_seen = segment.time;
        self.halves[peer].unanswered = 0;
        self.deliver(from, segment, ledger, streams);
        Verdict::Open
    }

    /// Gives up the holes that have been acknowledged for too long.
    pub(super) fn skip_overdue(
        &mut self,
        now: u64,
        ledger: &mut Ledger,
        streams: &mut impl Streams<Connection = C>,
    ) -> Verdict {
        self.waiting = false;
        let is_overdue = |half: &Half| {
            half.missed.is_some_and(|[first, _]| now.abs_diff(first.time) >= REORDERING)
        };
        while self.halves.iter().any(is_overdue) && self.skip_hole(ledger, streams) {}
        self.verdict()
    }

    /// Delivers what is held, then a gap, after which times may be earlier.
    pub(super) fn interrupt(
        &mut self,
        ledger: &mut Ledger,
        streams: &mut impl Streams<Connection = C>,
    ) {
        while self.skip_hole(ledger, streams) {}
        Side::BOTH.into_iter().for_each(|from| self.gap(from, ledger, streams));
        self.time = 0;
    }

    pub(super) fn end(mut self, ledger: &mut Ledger, streams: &mut impl Streams<Connection = C>) {
        while self.skip_hole(ledger, streams) {}
        if let Some(connection) = self.connection {
            let ending = if self.closed { Ending::Closed } else { Ending::Unseen };
            streams.close(connection, ending, self.time);
        } else if self.from_start && self.endpoints.is_some() {
            ledger.counts.unreachable +=
                u64::from(self.halves[Side::Server as usize].first.is_none());
        }
    }

    /// Ends it after a long silence. Unless it was idle, a call may be missing.
    pub(super) fn expire(
        mut self,
        ledger: &mut Ledger,
        streams: &mut impl Streams<Connection = C>,
    ) {
        while self.skip_hole(ledger, streams) {}
        let was_busy = self.connection.as_ref().is_some_and(|one| !streams.is_idle(one));
        ledger.counts.gaps += u64::from(was_busy && self.in_gap == [false; 2]);
        self.end(ledger, streams);
    }

    pub(super) fn has_expired(&self, now: u64, streams: &impl Streams<Connection = C>) -> bool {
        let is_unanswered = self.halves.iter().any(|half| half.unanswered >= UNANSWERED);
        let limit = match &self.connection {
            Some(connection) if !is_unanswered && streams.is_idle(connection) => IDLE_EXPIRY,
            Some(_) if !is_unanswered => BUSY_EXPIRY,
            None if self.endpoints.is_none() => IDLE_EXPIRY,
            _ => UNANSWERED_EXPIRY,
        };
        now.saturating_sub(self.last_seen) > limit
    }

    pub(super) fn connection(&mut self) -> Option<&mut C> {
        self.connection.as_mut()
    }

    pub(super) fn last_seen(&self) -> u64 {
        self.last_seen
    }

    pub(super) fn positions(&self) -> [Option<u32>; 2] {
        self.halves.each_ref().map(|half| half.next)
    }

    /// Whether `segment`, which has another address of the server, is a second sight of this flow.
    pub(super) fn is_original_of(&self, from: Side, segment: &Segment<'_>) -> bool {
        let [own, peer] = [from, from.other()].map(|side| &self.halves[side as usize]);
        let is_near = |half: &Half, sequence| {
            half.next.is_some_and(|next| ahead(sequence, next).unsigned_abs() <= FORWARDED_BYTES)
        };
        self.endpoints.is_some()
            && match segment.acknowledges {
                Some(acknowledged) if own.next.is_none() => peer.first == Some(acknowledged),
                Some(acknowledged) => is_near(own, segment.sequence) && is_near(peer, acknowledged),
                None => {
                    own.first == Some(segment.sequence)
                        && self.last_seen.abs_diff(segment.time) < FORWARDING
                }
            }
    }

    #[cold]
    fn take_unusual(
        &mut self,
        from: Side,
        segment: &Segment<'_>,
        ledger: &mut Ledger,
        streams: &mut impl Streams<Connection = C>,
    ) -> Verdict {
        if let Some(verdict) = self.disown(from, segment, ledger) {
            return verdict;
        }
        if self.clock_went_back(from, segment) {
            self.interrupt(ledger, streams);
            self.last_seen = 0;
        }
        self.last_seen = self.last_seen.max(segment.time);

        let peer = &mut self.halves[from.other() as usize];
        peer.unanswered = 0;
        if let Some(sequence) = segment.acknowledges {
            peer.acknowledge(Acknowledgement { sequence, time: segment.time });
        }
        let own = &mut self.halves[from as usize];
        let next = *own.next.get_or_insert(segment.sequence);
        if segment.reset {
            self.reset(from, segment, ledger, streams);
        } else if ahead(segment.end(), next) <= 0 {
            let is_repeat = ahead(segment.sequence, next) < 0;
            own.unanswered = own.unanswered.saturating_add(u8::from(is_repeat));
        } else if segment.end() != segment.sequence && !own.is_too_late(segment) {
            if self.is_due(from, segment) {
                self.deliver(from, segment, ledger, streams);
                self.release(ledger, streams);
            } else {
                self.hold(from, segment, ledger, streams);
            }
        }
        self.verdict()
    }

    fn clock_went_back(&self, from: Side, segment: &Segment<'_>) -> bool {
        let follows_all = segment.length > 0
            && self.halves[from as usize].next == Some(segment.sequence)
            && self.halves[from.other() as usize].next == segment.acknowledges;
        segment.time < self.last_seen.saturating_sub(CLOCK_STEP)
            || follows_all && segment.time < self.time.saturating_sub(SMALL_CLOCK_STEP)
    }

    /// The verdict on a segment of some other connection. One stray is passed over; two in a row
    /// mean that the addresses were reused unseen.
    fn disown(
        &mut self,
        from: Side,
        segment: &Segment<'_>,
        ledger: &mut Ledger,
    ) -> Option<Verdict> {
        let own = &mut self.halves[from as usize];
        let Some(next) = own.next else {
            own.first = own.first.or(segment.syn.then_some(segment.sequence));
            return None;
        };
        let distance = ahead(segment.sequence, next).unsigned_abs();
        if segment.syn {
            // A capture may show a SYN after the bytes that follow it.
            let is_own = own.first.map_or(distance < 1 << 14, |first| first == segment.sequence);
            // Some stacks use the same first number again. No SYN is repeated after data and a pause.
            let is_anew = self.connection.is_some()
                && from == Side::Client
                && segment.time > self.last_seen.saturating_add(REORDERING);
            return (is_anew || !is_own).then_some(Verdict::Replaced);
        }
        let peer = self.halves[from.other() as usize].next.zip(segment.acknowledges);
        let peer_distance = peer.map_or(0, |(next, sequence)| ahead(sequence, next).unsigned_abs());
        if distance.max(peer_distance) <= WINDOW {
            self.strayed = false;
            None
        } else if segment.length > 0 && std::mem::replace(&mut self.strayed, true) {
            ledger.counts.gaps += 1;
            Some(Verdict::Replaced)
        } else {
            Some(Verdict::Open)
        }
    }

    fn verdict(&mut self) -> Verdict {
        let has_hole =
            self.halves.iter().any(|half| half.missed.is_some() || !half.held.is_empty());
        if self.closed {
            Verdict::Closed
        } else if has_hole && !std::mem::replace(&mut self.waiting, true) {
            Verdict::Waiting
        } else {
            Verdict::Open
        }
    }

    fn is_due(&self, from: Side, segment: &Segment<'_>) -> bool {
        self.halves[from as usize].has_delivered(Some(segment.sequence))
            && (segment.acknowledges.is_none()
                || self.halves[from.other() as usize].has_delivered(segment.acknowledges))
    }

    /// Delivers the part of `segment` that is new. It does not begin past the stream's position.
    #[inline]
    fn deliver(
        &mut self,
        from: Side,
        segment: &Segment<'_>,
        ledger: &mut Ledger,
        streams: &mut impl Streams<Connection = C>,
    ) {
        let half = &mut self.halves[from as usize];
        let next = half.next.unwrap_or(segment.sequence);
        if ahead(segment.end(), next) <= 0 {
            return;
        }
        half.move_to(segment.end());
        let follows_fin = std::mem::replace(&mut half.has_ended, segment.fin);
        self.time = self.time.max(segment.time);
        let time = self.time;
        if follows_fin {
            self.gap(from, ledger, streams);
        }
        if segment.is_cut() {
            self.gap(from, ledger, streams);
        } else if let Some(new @ [_, ..]) =
            segment.payload.get(next.wrapping_sub(segment.sequence) as usize..)
            && let Some(connection) = self.open(streams)
        {
            streams.bytes(connection, from, new, time);
            self.in_gap = [false; 2];
        }
        // After the client's FIN the server may still answer.
        self.closed |= segment.fin && from == Side::Server;
    }

    #[inline]
    fn open(&mut self, streams: &mut impl Streams<Connection = C>) -> Option<&mut C> {
        if self.connection.is_none() {
            self.connection = Some(streams.open(self.endpoints?, self.from_start, self.time));
        }
        self.connection.as_mut()
    }

    fn gap(&mut self, from: Side, ledger: &mut Ledger, streams: &mut impl Streams<Connection = C>) {
        let (time, is_new) = (self.time, self.in_gap == [false; 2]);
        if !std::mem::replace(&mut self.in_gap[from as usize], true)
            && let Some(connection) = self.open(streams)
        {
            ledger.counts.gaps += u64::from(is_new);
            streams.gap(connection, from, time);
        }
    }

    /// The peer obeys only a reset that has the next sequence number (RFC 5961), or the FIN's. Any
    /// other is a stray, or follows a loss: the connection then expires soon unless it goes on.
    fn reset(
        &mut self,
        from: Side,
        segment: &Segment<'_>,
        ledger: &mut Ledger,
        streams: &mut impl Streams<Connection = C>,
    ) {
        let distance = |flow: &Self| {
            flow.halves[from as usize].next.map_or(0, |next| ahead(segment.sequence, next))
        };
        while distance(self) >= -1 && self.skip_hole(ledger, streams) {}
        match distance(self) {
            -1 | 0 => {
                self.time = self.time.max(segment.time);
                self.closed = true;
            }
            1.. => self.gap(from, ledger, streams),
            _ => {}
        }
        self.halves[from.other() as usize].unanswered = UNANSWERED;
    }

    fn hold(
        &mut self,
        from: Side,
        segment: &Segment<'_>,
        ledger: &mut Ledger,
        streams: &mut impl Streams<Connection = C>,
    ) {
        let held = &mut self.halves[from as usize].held;
        let at = held.partition_point(|other| ahead(other.header.sequence, segment.sequence) <= 0);
        if at > 0 && ahead(held[at - 1].header.end(), segment.end()) >= 0 {
            return;
        }
        let new =
            Held { header: Segment { payload: &[], ..*segment }, payload: segment.payload.into() };
        self.held_bytes += new.size();
        ledger.held_bytes += new.size();
        held.insert(at, new);
        while self.held_bytes > 0
            && (self.held_bytes > MAX_HELD_BYTES_PER_FLOW || ledger.held_bytes > MAX_HELD_BYTES)
            && self.skip_hole(ledger, streams)
        {}
    }

    /// Delivers the held segments that have become due.
    fn release(&mut self, ledger: &mut Ledger, streams: &mut impl Streams<Connection = C>) {
        while let Some(from) = self.earliest_held(|from, segment| self.is_due(from, segment)) {
            self.deliver_held(from, ledger, streams);
        }
    }

    /// Gives up the first hole, and says whether there was one.
    fn skip_hole(
        &mut self,
        ledger: &mut Ledger,
        streams: &mut impl Streams<Connection = C>,
    ) -> bool {
        let front = |side: Side| self.halves[side as usize].held.front().map(|held| held.header);
        let precedes_peer = |from: Side, segment: &Segment<'_>| {
            let both = front(from.other()).zip(segment.acknowledges);
            both.is_none_or(|(peer, sequence)| ahead(sequence, peer.sequence) <= 0)
        };
        let from = self.earliest_held(precedes_peer).or_else(|| self.earliest_held(|_, _| true));
        let Some((from, segment)) = from.and_then(|from| Some((from, front(from)?))) else {
            return self.skip_acknowledged(ledger, streams);
        };
        for (side, sequence) in
            [(from, Some(segment.sequence)), (from.other(), segment.acknowledges)]
        {
            if sequence.is_some_and(|sequence| self.halves[side as usize].skip_to(sequence)) {
                self.gap(side, ledger, streams);
            }
        }
        self.deliver_held(from, ledger, streams);
        self.release(ledger, streams);
        true
    }

    fn skip_acknowledged(
        &mut self,
        ledger: &mut Ledger,
        streams: &mut impl Streams<Connection = C>,
    ) -> bool {
        let mut skipped = false;
        for from in Side::BOTH {
            let half = &mut self.halves[from as usize];
            if let Some([_, furthest]) = half.missed.take() {
                half.move_to(furthest.sequence);
                self.gap(from, ledger, streams);
                skipped = true;
            }
        }
        skipped
    }

    fn earliest_held(&self, suits: impl Fn(Side, &Segment<'_>) -> bool) -> Option<Side> {
        let fronts = [Side::Client, Side::Server]
            .map(|from| Some((from, &self.halves[from as usize].held.front()?.header)));
        let suitable = fronts.into_iter().flatten().filter(|(from, segment)| suits(*from, segment));
        suitable.min_by_key(|(_, segment)| segment.time).map(|(from, _)| from)
    }

    fn deliver_held(
        &mut self,
        from: Side,
        ledger: &mut Ledger,
        streams: &mut impl Streams<Connection = C>,
    ) {
        let queue = &mut self.halves[from as usize].held;
        let Some(held) = queue.pop_front() else { return };
        if queue.is_empty() {
            *queue = VecDeque::new();
        }
        self.held_bytes -= held.size();
        ledger.held_bytes -= held.size();
        self.deliver(from, &Segment { payload: &held.payload, ..held.header }, ledger, streams);
    }
}
