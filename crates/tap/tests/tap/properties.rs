//! Random conversations, as a bad network and a bad capture show them.

use pgtally_tap::{Ending, Side};
use pgtally_testkit::packets::{ACK, Conversation, Segment};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::record::{Event, Tap};

/// Each payload begins with its segment's index, and the sequence numbers wrap.
fn conversation(random: &mut SmallRng) -> Vec<Segment> {
    let mut talk = Conversation::new(40000);
    talk.sequences = [(); 2].map(|()| u32::MAX - random.random_range(0..2000));
    talk.connect();
    for _ in 0..60 {
        let length = random.random_range(0..200);
        let payload = vec![talk.segments.len() as u8; if length < 30 { 0 } else { length }];
        talk.send(random.random_range(0..2), ACK, &payload);
    }
    talk.close().take()
}

/// Repeats segments, and moves them by a few places. The first three stay first.
fn disorder(segments: &[Segment], random: &mut SmallRng) -> Vec<Segment> {
    let mut placed = Vec::new();
    for (index, segment) in segments.iter().enumerate() {
        for _ in 0..random.random_range(1..3) {
            placed.push((index + if index < 3 { 0 } else { random.random_range(0..8) }, segment));
        }
    }
    placed.sort_by_key(|(place, _)| *place);
    placed.into_iter().map(|(_, segment)| segment.clone()).collect()
}

/// Every byte with its sender.
fn bytes(tap: &Tap) -> Vec<(Side, u8)> {
    let of_event = |event: &Event| match event {
        Event::Bytes(from, bytes, _) => bytes.iter().map(|&byte| (*from, byte)).collect(),
        _ => Vec::new(),
    };
    tap.events().iter().flat_map(of_event).collect()
}

/// Gaps that follow each other have no order and no number.
fn with_ordered_gaps(mut events: Vec<Event>) -> Vec<Event> {
    for gaps in events.split_mut(|event| !matches!(event, Event::Gap(_))) {
        gaps.sort_by_key(|gap| *gap == Event::Gap(Side::Server));
    }
    events.dedup();
    events
}

#[test]
fn disorder_and_repeats_change_neither_bytes_nor_times() {
    for seed in 0..300 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let segments = conversation(random);
        let tap = Tap::of(&disorder(&segments, random));
        assert_eq!(tap.events(), Tap::of(&segments).events(), "seed {seed}");
    }
}

#[test]
fn overlapping_retransmissions_give_each_byte_once() {
    for seed in 0..300 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let segments = conversation(random);
        let parts = segments.iter().flat_map(|segment| {
            let length = segment.payload.len();
            let end = random.random_range(0..=length);
            [0..end, random.random_range(0..=end)..length].map(|range| Segment {
                sequence: segment.sequence.wrapping_add(range.start as u32),
                payload: segment.payload[range].to_vec(),
                ..segment.clone()
            })
        });
        let parts: Vec<_> = parts.collect();
        let tap = Tap::of(&disorder(&parts, random));
        assert_eq!(bytes(&tap), bytes(&Tap::of(&segments)), "seed {seed}");
        assert_eq!(tap.events().last(), Some(&Event::End(Ending::Closed)));
    }
}

#[test]
fn every_loss_is_a_gap_in_its_place() {
    for seed in 0..300 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let segments = conversation(random);
        let (mut kept, mut expected) = (Vec::new(), Vec::new());
        for segment in &segments {
            let from = if segment.source.port() == 5432 { Side::Server } else { Side::Client };
            if segment.payload.is_empty() {
                kept.push(segment.clone());
            } else if random.random_bool(0.15) {
                expected.push(Event::Gap(from));
            } else {
                kept.push(segment.clone());
                expected.push(Event::Bytes(from, segment.payload.clone(), segment.time));
            }
        }
        expected.push(Event::End(Ending::Closed));
        let events = Tap::of(&disorder(&kept, random)).events().to_vec();
        assert_eq!(with_ordered_gaps(events), with_ordered_gaps(expected), "seed {seed}");
    }
}
