//! One direction of a TCP connection.

use std::collections::VecDeque;

use pgtally_stats::units::SECOND;

use crate::packet::Segment;

/// A segment that is stamped this long after its acknowledgement is a needless retransmission.
const STAMP_ERROR: u64 = SECOND / 1000;
/// A segment further than this from its stream's position is not of this connection.
pub(super) const WINDOW: u32 = 64 << 20;
/// Charged for each held segment, which also bounds their number.
const HELD_OVERHEAD: usize = 512;

#[derive(Default)]
pub(super) struct Half {
    /// The sequence number that is due.
    pub next: Option<u32>,
    /// The one that followed the SYN.
    pub first: Option<u32>,
    /// In the order of their sequence numbers.
    pub held: VecDeque<Held>,
    /// The first and the furthest acknowledgement of bytes that have not been delivered.
    pub missed: Option<[Acknowledgement; 2]>,
    pub unanswered: u8,
    /// The last number that was delivered is a FIN's.
    pub has_ended: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Acknowledgement {
    pub sequence: u32,
    pub time: u64,
}

pub(super) struct Held {
    pub header: Segment<'static>,
    pub payload: Box<[u8]>,
}

impl Half {
    /// Whether `sequence` is within the window and everything before it has been delivered.
    #[inline]
    pub(super) fn has_delivered(&self, sequence: Option<u32>) -> bool {
        self.next
            .zip(sequence)
            .is_some_and(|(next, sequence)| next.wrapping_sub(sequence) <= WINDOW)
    }

    pub(super) fn acknowledge(&mut self, new: Acknowledgement) {
        if ahead(new.sequence, *self.next.get_or_insert(new.sequence)) > 0 {
            let [_, furthest] = self.missed.get_or_insert([new; 2]);
            if ahead(new.sequence, furthest.sequence) > 0 {
                *furthest = new;
            }
        }
    }

    /// Whether the capture missed the original of this segment. The copy's time would be wrong.
    pub(super) fn is_too_late(&self, segment: &Segment<'_>) -> bool {
        self.missed.iter().flatten().any(|seen| {
            ahead(seen.sequence, segment.sequence) > 0
                && segment.time > seen.time.saturating_add(STAMP_ERROR)
        })
    }

    /// Says whether that skipped anything.
    pub(super) fn skip_to(&mut self, sequence: u32) -> bool {
        let skips = self.next.is_none_or(|next| ahead(sequence, next) > 0);
        if skips {
            self.move_to(sequence);
        }
        skips
    }

    #[inline]
    pub(super) fn move_to(&mut self, next: u32) {
        self.next = Some(next);
        if let Some([first, furthest]) = self.missed
            && ahead(first.sequence, next) <= 0
        {
            self.missed = (ahead(furthest.sequence, next) > 0).then_some([furthest; 2]);
        }
    }
}

impl Held {
    pub(super) fn size(&self) -> usize {
        HELD_OVERHEAD + self.payload.len()
    }
}

/// How far sequence number `a` is ahead of `b`, across the wrap.
#[inline]
pub(super) fn ahead(a: u32, b: u32) -> i32 {
    a.wrapping_sub(b).cast_signed()
}
