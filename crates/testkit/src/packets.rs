//! Made-up TCP packets and capture files. Times are nanoseconds since the Unix epoch.

use std::net::{IpAddr, SocketAddr};

use bytes::BufMut;

use crate::{Batch, Startup};

pub const FIN: u8 = 0x01;
pub const SYN: u8 = 0x02;
pub const RST: u8 = 0x04;
pub const ACK: u8 = 0x10;

/// The link types of capture files.
pub const BSD_LOOPBACK: u16 = 0;
pub const ETHERNET: u16 = 1;
pub const RAW_IP: u16 = 101;
pub const LINUX_COOKED: u16 = 113;
pub const LINUX_COOKED_2: u16 = 276;

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1000 * MILLISECOND;
/// When a [`Conversation`] begins: 2026-01-01T00:00:00Z.
pub const START: u64 = 1_767_225_600 * SECOND;

#[derive(Clone, Debug)]
pub struct Segment {
    pub time: u64,
    pub source: SocketAddr,
    pub destination: SocketAddr,
    pub sequence: u32,
    pub acknowledges: u32,
    pub flags: u8,
    pub payload: Vec<u8>,
}

/// One connection without loss. Each segment is a microsecond after the last.
pub struct Conversation {
    pub segments: Vec<Segment>,
    pub now: u64,
    /// The client's, then the server's.
    pub ends: [SocketAddr; 2],
    pub sequences: [u32; 2],
    pub max_segment_bytes: usize,
}

/// How to write a capture file.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub pcapng: bool,
    pub big_endian: bool,
    pub nanoseconds: bool,
    pub link: u16,
    pub vlan_tags: usize,
    pub snap_length: usize,
}

impl Conversation {
    /// From this port of 10.0.0.1 to 10.0.0.5:5432.
    pub fn new(client_port: u16) -> Conversation {
        Conversation {
            segments: Vec::new(),
            now: START,
            ends: [([10, 0, 0, 1], client_port).into(), ([10, 0, 0, 5], 5432).into()],
            sequences: [1000 + u32::from(client_port), 900_000],
            max_segment_bytes: 1448,
        }
    }

    pub fn connect(&mut self) -> &mut Self {
        self.send(0, SYN, &[]).send(1, SYN | ACK, &[]).send(0, ACK, &[])
    }

    /// Connects and logs in, with the server's process ID 4242.
    pub fn log_in(&mut self, startup: &Startup) -> &mut Self {
        let welcome = Batch::new()
            .message(b'R', &[0; 4])
            .message(b'S', b"client_encoding\0UTF8\0")
            .message(b'S', b"standard_conforming_strings\0on\0")
            .message(b'K', b"\0\0\x10\x92key!")
            .message(b'Z', b"I");
        self.connect().client(startup.to_bytes()).server(welcome)
    }

    /// A Query that selects one row and takes `nanos`.
    pub fn query(&mut self, sql: &str, nanos: u64) -> &mut Self {
        let answer = Batch::new()
            .message(b'T', b"\0\x01a\0\0\0\0\0\0\0\0\0\0\x19\xff\xff\xff\xff\xff\xff\0\0")
            .message(b'D', b"\0\x01\0\0\0\x011")
            .message(b'C', b"SELECT 1\0")
            .message(b'Z', b"I");
        self.client(Batch::new().query(sql)).wait(nanos - 1000).server(answer)
    }

    pub fn client(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.write(0, bytes.as_ref())
    }

    pub fn server(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.write(1, bytes.as_ref())
    }

    pub fn wait(&mut self, nanos: u64) -> &mut Self {
        self.now += nanos;
        self
    }

    pub fn close(&mut self) -> &mut Self {
        self.send(0, FIN | ACK, &[]).send(1, FIN | ACK, &[]).send(0, ACK, &[])
    }

    /// One segment from the client (0) or the server (1).
    pub fn send(&mut self, from: usize, flags: u8, payload: &[u8]) -> &mut Self {
        self.now += 1000;
        self.segments.push(Segment {
            time: self.now,
            source: self.ends[from],
            destination: self.ends[1 - from],
            sequence: self.sequences[from],
            acknowledges: self.sequences[1 - from],
            flags,
            payload: payload.to_vec(),
        });
        let length = payload.len() as u32 + u32::from(flags & (SYN | FIN) != 0);
        self.sequences[from] = self.sequences[from].wrapping_add(length);
        self
    }

    /// The segments so far.
    pub fn take(&mut self) -> Vec<Segment> {
        std::mem::take(&mut self.segments)
    }

    fn write(&mut self, from: usize, bytes: &[u8]) -> &mut Self {
        for payload in bytes.chunks(self.max_segment_bytes) {
            self.send(from, ACK, payload);
        }
        self
    }
}

impl Segment {
    /// Without checksums. A length that does not fit its field is 0, as offloading leaves it.
    pub fn to_ip(&self) -> Vec<u8> {
        let length = |headers: usize| u16::try_from(headers + self.payload.len()).unwrap_or(0);
        let mut packet = Vec::new();
        match (self.source.ip(), self.destination.ip()) {
            (IpAddr::V4(source), IpAddr::V4(destination)) => {
                packet.put_u16(0x4500);
                packet.put_u16(length(40));
                packet.extend([0, 0, 0x40, 0, 64, 6, 0, 0]);
                packet.extend([source.octets(), destination.octets()].as_flattened());
            }
            (IpAddr::V6(source), IpAddr::V6(destination)) => {
                packet.put_u32(0x6000_0000);
                packet.put_u16(length(20));
                packet.extend([6, 64]);
                packet.extend([source.octets(), destination.octets()].as_flattened());
            }
            _ => panic!("both ends have the same version of IP"),
        }
        packet.put_u16(self.source.port());
        packet.put_u16(self.destination.port());
        packet.put_u32(self.sequence);
        packet.put_u32(self.acknowledges);
        packet.extend([0x50, self.flags, 0xff, 0xff, 0, 0, 0, 0]);
        packet.extend(&self.payload);
        packet
    }
}

impl Default for Format {
    /// What tcpdump writes.
    fn default() -> Format {
        Format {
            pcapng: false,
            big_endian: false,
            nanoseconds: false,
            link: ETHERNET,
            vlan_tags: 0,
            snap_length: 1 << 18,
        }
    }
}

impl Format {
    pub fn file(self, segments: &[Segment]) -> Vec<u8> {
        let mut file = self.header();
        for segment in segments {
            let frame = self.frame(segment);
            let kept = &frame[..frame.len().min(self.snap_length)];
            let lengths = [kept.len() as u32, frame.len() as u32];
            let unit = if self.nanoseconds { 1 } else { 1000 };
            if self.pcapng {
                let ticks = segment.time / unit;
                let head =
                    self.words(&[0, (ticks >> 32) as u32, ticks as u32, lengths[0], lengths[1]]);
                file.extend(self.block(6, &[&head[..], kept].concat()));
            } else {
                let time = [segment.time / SECOND, segment.time % SECOND / unit];
                file.extend(self.words(&[time[0] as u32, time[1] as u32, lengths[0], lengths[1]]));
                file.extend(kept);
            }
        }
        file
    }

    /// A pcapng block.
    pub fn block(self, kind: u32, body: &[u8]) -> Vec<u8> {
        let mut body = body.to_vec();
        body.resize(body.len().next_multiple_of(4), 0);
        let length = body.len() as u32 + 12;
        [self.words(&[kind, length]), body, self.words(&[length])].concat()
    }

    fn header(self) -> Vec<u8> {
        let snap_length = self.snap_length as u32;
        if !self.pcapng {
            let magic = if self.nanoseconds { 0xa1b2_3c4d } else { 0xa1b2_c3d4 };
            return self.words(&[magic, self.halves(2, 4), 0, 0, snap_length, self.link.into()]);
        }
        let section = self.words(&[0x1a2b_3c4d, self.halves(1, 0), u32::MAX, u32::MAX]);
        let mut interface =
            self.words(&[self.halves(self.link, 0), snap_length, self.halves(9, 1)]);
        interface.extend([if self.nanoseconds { 9 } else { 6 }, 0, 0, 0, 0, 0, 0, 0]);
        [self.block(0x0a0d_0d0a, &section), self.block(1, &interface)].concat()
    }

    fn frame(self, segment: &Segment) -> Vec<u8> {
        let is_ipv4 = segment.source.is_ipv4();
        let ether_type = if is_ipv4 { [0x08, 0x00] } else { [0x86, 0xdd] };
        let types = [[0x81, 0x00, 0x00, 0x07].repeat(self.vlan_tags), ether_type.to_vec()].concat();
        let header = match self.link {
            ETHERNET => [&[2; 12][..], &types].concat(),
            LINUX_COOKED => [&[0; 14][..], &types].concat(),
            LINUX_COOKED_2 => [&types[..2], &[0; 18], &types[2..]].concat(),
            BSD_LOOPBACK => self.words(&[if is_ipv4 { 2 } else { 30 }]),
            _ => Vec::new(),
        };
        let mut frame = [header, segment.to_ip()].concat();
        if self.link == ETHERNET {
            frame.resize(frame.len().max(60), 0);
        }
        frame
    }

    fn words(self, words: &[u32]) -> Vec<u8> {
        let bytes = if self.big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
        words.iter().copied().flat_map(bytes).collect()
    }

    /// The word that is written as these two 16-bit numbers.
    fn halves(self, first: u16, second: u16) -> u32 {
        let [high, low] = if self.big_endian { [first, second] } else { [second, first] };
        u32::from(high) << 16 | u32::from(low)
    }
}
