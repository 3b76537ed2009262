//! One side of a connection: its TLS, and the bytes that its socket has not taken yet.

use std::io::{self, BufRead, Write};
use std::mem;

use pgtally_observe::Side;

use super::buffers::Buffers;

/// A driver's way to write at once. It returns how many bytes it took; the rest is kept as unsent.
pub(super) trait Output {
    fn write(&mut self, to: Side, bytes: &[u8]) -> usize;
}

/// Leaves all writing to the driver's next turn.
pub(super) struct Deferred;

impl Output for Deferred {
    fn write(&mut self, _to: Side, _bytes: &[u8]) -> usize {
        0
    }
}

pub(super) struct Leg {
    side: Side,
    tls: Option<Box<rustls::Connection>>,
    unsent: Vec<u8>,
    /// Nothing more will be read from it.
    pub ended: bool,
    /// Nothing more can be written to it.
    pub broken: bool,
    /// What is sent to it stays unsent for now.
    pub paused: bool,
    /// When it last sent something.
    pub heard_at: u64,
    /// It has been written to since it was last known to have acknowledged everything.
    pub awaits_ack: bool,
}

impl Leg {
    pub(super) fn new(side: Side, mut tls: Option<Box<rustls::Connection>>) -> Leg {
        if let Some(tls) = &mut tls {
            // Back-pressure already bounds what is written, to one read's worth.
            tls.set_buffer_limit(None);
        }
        Leg {
            side,
            tls,
            unsent: Vec::new(),
            ended: false,
            broken: false,
            paused: false,
            heard_at: 0,
            awaits_ack: false,
        }
    }

    pub(super) fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Appends what `received` decrypts to, and says whether the peer has ended its writing.
    pub(super) fn decrypt(&mut self, mut received: &[u8], plain: &mut Vec<u8>) -> io::Result<bool> {
        let Some(tls) = &mut self.tls else { return Ok(false) };
        loop {
            let state = tls.process_new_packets().map_err(io::Error::other)?;
            let mut reader = tls.reader();
            while let Ok(chunk @ [_, ..]) = reader.fill_buf() {
                plain.extend_from_slice(chunk);
                let length = chunk.len();
                reader.consume(length);
            }
            if received.is_empty() || state.peer_has_closed() {
                return Ok(state.peer_has_closed());
            }
            tls.read_tls(&mut received)?;
        }
    }

    #[inline]
    pub(super) fn send(&mut self, plain: &[u8], buffers: &mut Buffers, output: &mut impl Output) {
        match &mut self.tls {
            None => self.send_raw(plain, buffers, output),
            Some(tls) => {
                self.broken |= tls.writer().write_all(plain).is_err();
                self.send_records(buffers, output);
            }
        }
    }

    /// Tells a TLS peer that nothing more will be sent.
    pub(super) fn send_end(&mut self, buffers: &mut Buffers, output: &mut impl Output) {
        if let Some(tls) = &mut self.tls {
            tls.send_close_notify();
            self.send_records(buffers, output);
        }
    }

    pub(super) fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub(super) fn wants_write(&self) -> bool {
        self.has_unsent() && !self.paused
    }

    pub(super) fn unsent_bytes(&self) -> usize {
        self.unsent.len()
    }

    pub(super) fn take_unsent(&mut self) -> Vec<u8> {
        mem::take(&mut self.unsent)
    }

    /// Takes back a buffer of [`Self::take_unsent`], of which `sent` bytes were written.
    pub(super) fn restore_unsent(
        &mut self,
        mut buffer: Vec<u8>,
        sent: usize,
        buffers: &mut Buffers,
    ) {
        debug_assert!(self.unsent.is_empty(), "later bytes have overtaken these");
        if sent == buffer.len() || self.broken {
            return buffers.give(buffer);
        }
        buffer.drain(..sent);
        self.unsent = buffer;
    }

    fn send_records(&mut self, buffers: &mut Buffers, output: &mut impl Output) {
        let mut records = buffers.take();
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(&mut records).expect("writing to memory cannot fail");
        }
        self.send_raw(&records, buffers, output);
        buffers.give(records);
    }

    #[inline]
    fn send_raw(&mut self, mut bytes: &[u8], buffers: &mut Buffers, output: &mut impl Output) {
        if self.broken || bytes.is_empty() {
            return;
        }
        self.awaits_ack = true;
        if self.unsent.is_empty() {
            bytes = &bytes[if self.paused { 0 } else { output.write(self.side, bytes) }..];
            if bytes.is_empty() {
                return;
            }
            self.unsent = buffers.take();
        }
        self.unsent.extend_from_slice(bytes);
    }
}
