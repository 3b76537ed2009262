//! Just enough of the protocol's framing for the stand-in and its clients. It shares no code with
//! the proxy, and holds no message.

/// Finds message boundaries in chunks cut anywhere.
#[derive(Default)]
pub struct Framer {
    header: [u8; 5],
    header_length: usize,
    body_left: usize,
    /// The first bytes of the current body.
    start: Vec<u8>,
}

impl Framer {
    /// Calls `complete` with the type and the first bytes of each message that ends in `chunk`.
    pub fn feed(&mut self, mut chunk: &[u8], mut complete: impl FnMut(u8, &[u8])) {
        while !chunk.is_empty() {
            if self.header_length < 5 {
                let taken = chunk.len().min(5 - self.header_length);
                self.header[self.header_length..][..taken].copy_from_slice(&chunk[..taken]);
                self.header_length += taken;
                chunk = &chunk[taken..];
                if self.header_length < 5 {
                    return;
                }
                let [_, length @ ..] = self.header;
                self.body_left = (u32::from_be_bytes(length) as usize).saturating_sub(4);
                self.start.clear();
            }
            let (body, rest) = chunk.split_at(chunk.len().min(self.body_left));
            if self.header[0] != b'D' {
                self.start.extend_from_slice(&body[..body.len().min(KEPT - self.start.len())]);
            }
            self.body_left -= body.len();
            chunk = rest;
            if self.body_left == 0 {
                self.header_length = 0;
                complete(self.header[0], &self.start);
            }
        }
    }
}

/// Appends one message.
pub fn put(out: &mut Vec<u8>, kind: u8, body: &[u8]) {
    out.push(kind);
    out.extend_from_slice(&(body.len() as u32 + 4).to_be_bytes());
    out.extend_from_slice(body);
}

const KEPT: usize = 64;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_chunk_size_gives_the_same_messages() {
        let mut bytes = Vec::new();
        put(&mut bytes, b'Q', &[b'x'; 100]);
        put(&mut bytes, b'S', b"");
        put(&mut bytes, b'Z', b"I");
        put(&mut bytes, b'X', b"");
        for size in 1..=bytes.len() {
            let (mut framer, mut seen) = (Framer::default(), Vec::new());
            for chunk in bytes.chunks(size) {
                framer.feed(chunk, |kind, start| seen.push((kind, start.len())));
            }
            assert_eq!(seen, [(b'Q', KEPT), (b'S', 0), (b'Z', 1), (b'X', 0)], "chunks of {size}");
        }
    }
}
