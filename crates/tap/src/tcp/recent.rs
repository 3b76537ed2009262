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
const MAX_SERVERS: usize = 64;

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

/// The addresses of the server under which the latest connections began, the latest first.
#[derive(Default)]
pub(super) struct Servers(VecDeque<u128>);

impl Servers {
    /// The keys that differ from `key` only in the server's address, which is remembered.
    pub(super) fn others(&mut self, key: Key) -> impl Iterator<Item = Key> {
        self.0.retain(|&server| server != key.server);
        self.0.truncate(MAX_SERVERS - 1);
        self.0.push_front(key.server);
        self.0.iter().skip(1).map(move |&server| Key { server, ..key })
    }
}
