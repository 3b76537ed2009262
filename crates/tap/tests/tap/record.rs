//! Writes down what a reassembler delivers.

use pgtally_tap::{Counts, Ending, Endpoints, Link, Packet, Reassembler, Server, Side, Streams};
use pgtally_testkit::packets::Segment;

pub const SERVER: Server = Server { host: None, port: 5432 };

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Bytes(Side, Vec<u8>, u64),
    Gap(Side),
    End(Ending),
}

#[derive(Debug, Default)]
pub struct Record {
    pub connections: Vec<(Endpoints, bool, Vec<Event>)>,
    pub idle: bool,
}

pub struct Tap {
    pub reassembler: Reassembler<Record>,
    pub record: Record,
}

impl Tap {
    pub fn new(server: Server) -> Tap {
        Tap { reassembler: Reassembler::new(server), record: Record::default() }
    }

    /// A whole capture.
    pub fn of(segments: &[Segment]) -> Tap {
        let mut tap = Tap::new(SERVER);
        tap.feed(segments).finish();
        tap
    }

    pub fn feed(&mut self, segments: &[Segment]) -> &mut Tap {
        for segment in segments {
            let bytes = &segment.to_ip();
            let (time, wire_length) = (segment.time, bytes.len());
            self.packet(&Packet { time, link: Link::RawIp, bytes, wire_length });
        }
        self
    }

    pub fn packet(&mut self, packet: &Packet<'_>) {
        self.reassembler.packet(packet, &mut self.record);
    }

    pub fn advance(&mut self, now: u64) -> &mut Tap {
        self.reassembler.advance(now, &mut self.record);
        self
    }

    pub fn finish(&mut self) -> &mut Tap {
        self.reassembler.finish(&mut self.record);
        assert_eq!(self.reassembler.held_bytes(), 0);
        self
    }

    pub fn counts(&self) -> Counts {
        self.reassembler.counts()
    }

    pub fn events(&self) -> &[Event] {
        assert_eq!(self.record.connections.len(), 1, "{:?}", self.record);
        &self.record.connections[0].2
    }

    /// Each connection as text, such as `>ask <answer >gap closed`.
    pub fn story(&self) -> Vec<String> {
        let word = |event: &Event| match event {
            Event::Bytes(Side::Client, bytes, _) => format!(">{}", bytes.escape_ascii()),
            Event::Bytes(Side::Server, bytes, _) => format!("<{}", bytes.escape_ascii()),
            Event::Gap(Side::Client) => ">gap".to_owned(),
            Event::Gap(Side::Server) => "<gap".to_owned(),
            Event::End(ending) => format!("{ending:?}").to_lowercase(),
        };
        let tell = |events: &Vec<Event>| events.iter().map(word).collect::<Vec<_>>().join(" ");
        self.record.connections.iter().map(|(_, _, events)| tell(events)).collect()
    }
}

impl Streams for Record {
    type Connection = usize;

    fn open(&mut self, endpoints: Endpoints, from_start: bool, _: u64) -> usize {
        self.connections.push((endpoints, from_start, Vec::new()));
        self.connections.len() - 1
    }

    fn bytes(&mut self, connection: &mut usize, from: Side, bytes: &[u8], now: u64) {
        self.connections[*connection].2.push(Event::Bytes(from, bytes.to_vec(), now));
    }

    fn gap(&mut self, connection: &mut usize, from: Side, _: u64) {
        self.connections[*connection].2.push(Event::Gap(from));
    }

    fn close(&mut self, connection: usize, ending: Ending, _: u64) {
        self.connections[connection].2.push(Event::End(ending));
    }

    fn is_idle(&self, _: &usize) -> bool {
        self.idle
    }
}
