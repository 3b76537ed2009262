//! Short memories that keep a packet which is seen twice from starting a second connection.

use std::collections::VecDeque;

use foldhash::HashMap;
use pgtally_observe::Side;
use pgtally_stats::units::SECOND;

use super::half::ahead;
use super::key::Key;
use crate::packet::Segment;

/// A closed connection is remembered for one to two generations.
const GENERATION: u64 = 60 * SECOND;
const GENERATION_SIZE: usize = 1 << 14;
/// How far from a closed connection's last sequence number its retransmissions and the bytes that
/// were in flight can be.
const STRAGGLERS: i32 = 1 << 24;
const MAX_OPENED: usize = 16;
/// A packet crosses a host well within this.
const FORWARDING: u64 = SECOND / 100;

/// Where the streams of closed connections ended.
#[derive(Default)]
pub(super) struct Closed {
    generations: [HashMap<Key, [Option<u32>; 2]>; 2],
    began: u64,
}

impl Closed {
    pub(super) fn insert(&mut self, key: Key, positions: [Option<u32>; 2], now: u64) {
        if now.abs_diff(self.began) > GENERATION || self.generations[0].len() >= GENERATION_SIZE {
            self.generations.swap(0, 1);
            self.generations[0].clear();
            self.began = now;
        }
        self.generations[0].insert(key, positions);
    }

    /// Whether the segment belongs to a connection that has closed.
    pub(super) fn has(&self, key: &Key, from: Side, segment: &Segment<'_>) -> bool {
        let positions = self.generations.iter().find_map(|generation| generation.get(key));
        let Some(positions) = positions.filter(|_| !segment.syn) else { return false };
        let Some(end) = positions[from as usize] else { return false };
        let (distance, near) = (ahead(segment.sequence, end), -STRAGGLERS..STRAGGLERS);
        let peer = positions[from.other() as usize].zip(segment.acknowledges);
        let peer_distance = peer.map_or(0, |(end, sequence)| ahead(sequence, end));
        // If both streams have moved on, it is a new connection whose SYN was lost.
        near.contains(&distance)
            && near.contains(&peer_distance)
            && (distance < 0 || peer_distance <= 0)
    }
}

/// The first segments of the latest connections.
#[derive(Default)]
pub(super) struct Opened(VecDeque<(Key, Opening, u64)>);

type Opening = (Side, u32, Option<u32>);

impl Opened {
    /// Whether this segment has just opened a connection under another address of the server. A
    /// capture of all interfaces sees a container's published port before and after translation.
    pub(super) fn is_copy(&mut self, key: Key, from: Side, segment: &Segment<'_>) -> bool {
        let opening = (from, segment.sequence, segment.acknowledges);
        let is_copy = self.0.iter().any(|(earlier, its_opening, time)| {
            *its_opening == opening
                && (earlier.client, earlier.client_port) == (key.client, key.client_port)
                && earlier.server != key.server
                && time.abs_diff(segment.time) < FORWARDING
        });
        if !is_copy {
            self.0.truncate(MAX_OPENED - 1);
            self.0.push_front((key, opening, segment.time));
        }
        is_copy
    }
}
