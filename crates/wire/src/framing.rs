use crate::Invalid;

/// A type byte, then a length that counts its own four bytes ("Message Formats" in the manual).
pub const HEADER_BYTES: usize = 5;

/// A message whose last byte has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    pub tag: u8,
    /// As much of the body's beginning as the caller asked to keep.
    pub body: &'a [u8],
    /// The length of the whole body.
    pub length: usize,
}

impl Message<'_> {
    /// The message's size on the wire.
    pub fn wire_bytes(&self) -> usize {
        HEADER_BYTES + self.length
    }
}

/// Finds the messages of one direction. It copies only the wanted part of a message that spans
/// chunks, and only as that part arrives.
#[derive(Debug, Default)]
pub struct Framer {
    header: [u8; HEADER_BYTES],
    header_filled: usize,
    body_seen: usize,
    kept: Vec<u8>,
}

impl Framer {
    /// Consumes `input` up to the end of the next message, or all of it.
    /// `keep` says how many body bytes of a message type are wanted; the rest is skipped by length.
    #[inline]
    pub fn next<'a, 'input: 'a>(
        &'a mut self,
        input: &mut &'input [u8],
        keep: impl Fn(u8) -> usize,
    ) -> Result<Option<Message<'a>>, Invalid> {
        if self.at_boundary() {
            if self.kept.capacity() != 0 {
                self.kept = Vec::new();
            }
            let Some(&tag) = input.first() else { return Ok(None) };
            if let Some((header, rest)) = input.split_first_chunk() {
                let length = body_length(header)?;
                if let Some((body, rest)) = rest.split_at_checked(length) {
                    *input = rest;
                    return Ok(Some(Message { tag, body: &body[..length.min(keep(tag))], length }));
                }
            }
        }
        self.next_across_chunks(input, &keep)
    }

    /// Whether the next byte begins a message.
    pub fn at_boundary(&self) -> bool {
        self.header_filled == 0
    }

    /// The memory held for an unfinished message.
    pub fn held_bytes(&self) -> usize {
        self.kept.capacity()
    }

    /// Frees all but the first `most` bytes of an unfinished message, and keeps no more of it.
    pub fn keep_at_most(&mut self, most: usize) {
        self.kept.truncate(most);
        self.kept.shrink_to(most);
    }

    fn next_across_chunks(
        &mut self,
        input: &mut &[u8],
        keep: &dyn Fn(u8) -> usize,
    ) -> Result<Option<Message<'_>>, Invalid> {
        let header = take_up_to(input, HEADER_BYTES - self.header_filled);
        self.header[self.header_filled..][..header.len()].copy_from_slice(header);
        self.header_filled += header.len();
        if self.header_filled < HEADER_BYTES {
            return Ok(None);
        }

        let (tag, length) = (self.header[0], body_length(&self.header)?);
        let body = take_up_to(input, length - self.body_seen);
        let wanted = keep(tag).saturating_sub(self.body_seen);
        // If the limit rose in mid-message, what was skipped would leave a hole.
        if self.kept.len() == self.body_seen {
            let kept = &body[..body.len().min(wanted)];
            // Doubling as usual, but never past what the whole message will need.
            let room = (self.kept.len() + kept.len()).next_power_of_two();
            self.kept
                .reserve_exact(room.min(length).min(self.kept.len() + wanted) - self.kept.len());
            self.kept.extend_from_slice(kept);
        }
        self.body_seen += body.len();
        if self.body_seen < length {
            return Ok(None);
        }

        self.header_filled = 0;
        self.body_seen = 0;
        Ok(Some(Message { tag, body: &self.kept, length }))
    }
}

/// The number of bytes that follow a header.
#[inline]
pub fn body_length(header: &[u8; HEADER_BYTES]) -> Result<usize, Invalid> {
    let [_tag, length @ ..] = *header;
    let length = usize::try_from(i32::from_be_bytes(length)).map_err(|_| Invalid::Length)?;
    length.checked_sub(4).ok_or(Invalid::Length)
}

fn take_up_to<'a>(input: &mut &'a [u8], most: usize) -> &'a [u8] {
    let (taken, rest) = input.split_at(most.min(input.len()));
    *input = rest;
    taken
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::SmallRng};

    use super::*;

    const KEPT: usize = 10;

    #[test]
    fn any_cuts_give_the_same_messages() {
        let mut random = SmallRng::seed_from_u64(1);
        for _ in 0..300 {
            let (mut stream, mut expected) = (Vec::new(), Vec::new());
            for _ in 0..20 {
                let tag = random.random();
                let body: Vec<u8> =
                    (0..random.random_range(0..30)).map(|_| random.random()).collect();
                stream.push(tag);
                stream.extend((body.len() as u32 + 4).to_be_bytes());
                stream.extend(&body);
                expected.push((tag, body[..body.len().min(KEPT)].to_vec(), body.len()));
            }

            let (mut framer, mut found, mut rest) = (Framer::default(), Vec::new(), &stream[..]);
            while !rest.is_empty() {
                let mut chunk = take_up_to(&mut rest, random.random_range(0..40));
                while let Some(message) = framer.next(&mut chunk, |_| KEPT).unwrap() {
                    found.push((message.tag, message.body.to_vec(), message.length));
                }
            }
            assert_eq!(found, expected);
            assert_eq!(framer.held_bytes(), 0);
        }
    }

    #[test]
    fn a_declared_length_is_not_allocated() {
        let mut framer = Framer::default();
        assert_eq!(framer.next(&mut &b"Q\x7f\xff\xff\xffabc"[..], |_| usize::MAX), Ok(None));
        assert!(framer.held_bytes() < 64);
    }

    #[test]
    fn no_more_is_held_than_is_wanted() {
        let mut framer = Framer::default();
        assert_eq!(framer.next(&mut &b"Q\x7f\xff\xff\xff"[..], |_| 1025), Ok(None));
        for _ in 0..20 {
            assert_eq!(framer.next(&mut &[0; 128][..], |_| 1025), Ok(None));
        }
        assert_eq!(framer.held_bytes(), 1025);
    }

    #[test]
    fn short_and_negative_lengths_are_invalid() {
        for header in [b"Q\0\0\0\x03", b"Q\x80\0\0\0"] {
            assert_eq!(Framer::default().next(&mut &header[..], |_| 0), Err(Invalid::Length));
        }
    }
}
