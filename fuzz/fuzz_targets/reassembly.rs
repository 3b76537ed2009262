//! Any segments in any order: no panic, no byte twice or out of place without a gap, and nothing
//! left held. The input is also read as a capture file and as a login.
#![no_main]

use libfuzzer_sys::fuzz_target;
use pgtally_tap::{
    CaptureFile, Ending, Endpoints, Handshake, Link, Packet, Reassembler, Server, Side, Streams,
};

const SERVER: Server = Server { host: None, port: 5432 };

/// With `numbered`, every byte is the low byte of its own sequence number.
struct Check {
    numbered: bool,
    open: usize,
}

struct Connection {
    due: [Option<u8>; 2],
    time: u64,
    handshake: Handshake,
}

impl Streams for Check {
    type Connection = Connection;

    fn open(&mut self, _: Endpoints, from_start: bool, time: u64) -> Connection {
        self.open += 1;
        Connection { due: [None; 2], time, handshake: Handshake::new(from_start) }
    }

    fn bytes(&mut self, connection: &mut Connection, from: Side, bytes: &[u8], now: u64) {
        assert!(now >= std::mem::replace(&mut connection.time, now), "time went back");
        connection.handshake.read(from, bytes);
        for &byte in bytes.iter().filter(|_| self.numbered) {
            let due = connection.due[from as usize].replace(byte.wrapping_add(1));
            assert!(due.is_none_or(|due| due == byte));
        }
    }

    fn gap(&mut self, connection: &mut Connection, from: Side, _: u64) {
        (connection.due[from as usize], connection.time) = (None, 0);
        connection.handshake.gap();
    }

    fn close(&mut self, _: Connection, _: Ending, _: u64) {
        self.open -= 1;
    }

    fn is_idle(&self, _: &Connection) -> bool {
        false
    }
}

fuzz_target!(|input: &[u8]| {
    let (mut reassembler, mut check) =
        (Reassembler::new(SERVER), Check { numbered: false, open: 0 });
    if let Ok(mut file) = CaptureFile::open(input) {
        let _ = file.read(|packet| reassembler.packet(packet, &mut check));
    }
    reassembler.finish(&mut check);

    let mut handshake = Handshake::new(input.len().is_multiple_of(2));
    for (turn, bytes) in input.split(|&byte| byte == 0xfe).enumerate() {
        handshake.read(if turn % 2 == 0 { Side::Client } else { Side::Server }, bytes);
    }

    check.numbered = true;
    let mut time: u64 = 1 << 60;
    for &[flags, sequence, acknowledged, length, pause] in input.as_chunks().0 {
        time = time.wrapping_add_signed(i64::from(pause.cast_signed()).pow(5));
        let bytes = &segment(flags, number(sequence), number(acknowledged), length % 32);
        let bytes = &bytes[..if length >= 240 { bytes.len() - 1 } else { bytes.len() }];
        let wire_length = bytes.len() + usize::from(length >= 240);
        reassembler.packet(&Packet { time, link: Link::RawIp, bytes, wire_length }, &mut check);
    }
    reassembler.finish(&mut check);
    assert_eq!((reassembler.held_bytes(), check.open), (0, 0));
});

/// Mostly close to the wrap of the sequence numbers, and sometimes far from it.
fn number(byte: u8) -> u32 {
    match byte {
        ..240 => u32::from(byte).wrapping_sub(100),
        _ => u32::from(byte - 239) << 25,
    }
}

/// The top bit of `flags` is the direction, and the next one the client's port.
fn segment(flags: u8, sequence: u32, acknowledged: u32, length: u8) -> Vec<u8> {
    let mut ends = [(1, 40000 + u16::from(flags >> 6 & 1)), (5, SERVER.port)];
    ends.rotate_left(usize::from(flags >> 7));
    let [(source, source_port), (destination, destination_port)] = ends;
    let mut packet = vec![0x45, 0, 0, 40 + length, 0, 0, 0, 0, 64, 6, 0, 0];
    packet.extend([10, 0, 0, source, 10, 0, 0, destination]);
    packet.extend([source_port, destination_port].map(u16::to_be_bytes).as_flattened());
    packet.extend([sequence, acknowledged].map(u32::to_be_bytes).as_flattened());
    packet.extend([0x50, flags & 0x17, 0, 0, 0, 0, 0, 0]);
    let first = (sequence as u8).wrapping_add(flags >> 1 & 1);
    packet.extend((0..length).map(|index| first.wrapping_add(index)));
    packet
}
