//! Streams the packets of a pcap or pcapng file.

use std::io::{self, Read};

use pcap_parser::nom::{self, Offset};
use pcap_parser::{Block, InterfaceDescriptionBlock, Linktype, PcapError, PcapHeader};
use pgtally_stats::units::SECOND;

use crate::packet::{Link, Packet};

/// Small enough to stay in the processor's cache. It grows for a larger record.
const BUFFER_BYTES: usize = 128 << 10;
const MAX_RECORD_BYTES: usize = 16 << 20;
const MAX_INTERFACES: usize = 1 << 16;
/// Stamps past the year 2262 are damage, and would overflow sums of times.
const LAST_TIME: u64 = i64::MAX as u64;

const PCAPNG_MAGIC: [u8; 4] = [0x0a, 0x0d, 0x0d, 0x0a];

pub struct CaptureFile<R> {
    source: R,
    buffer: Vec<u8>,
    /// The unread part of `buffer`.
    start: usize,
    end: usize,
    /// Of `buffer[0]` in the file.
    offset: u64,
    format: Format,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error("it is neither a pcap nor a pcapng capture")]
    NotCapture,
    #[error(
        "its link type, {0}, is not supported: capture on an Ethernet or loopback interface, or \
         on `any`"
    )]
    LinkType(String),
    #[error("its packets have no time stamps: capture again with tcpdump or dumpcap")]
    NoStamps,
}

/// Why a file was not read to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Flaw {
    #[error("the capture is cut short, and was read up to byte {0}")]
    Cut(u64),
    #[error("the capture is damaged, and was read up to byte {0}")]
    Damaged(u64),
}

/// What is known from the records that have been read.
#[derive(Default)]
struct Format {
    is_pcapng: bool,
    /// `None` in a pcap file whose header is still to come.
    header: Option<PcapHeader>,
    big_endian: bool,
    interfaces: Vec<Interface>,
    dropped: u64,
    has_packets: bool,
    /// Why some packets were passed over.
    unreadable: Option<FileError>,
}

struct Interface {
    link: Result<Link, Linktype>,
    ticks_per_second: u64,
    offset_seconds: i64,
    dropped: u64,
}

type Parsed<'a> = nom::IResult<&'a [u8], Option<Packet<'a>>, PcapError<&'a [u8]>>;

/// Whether a file that begins with these bytes is a capture. Four are enough.
pub fn is_capture(start: &[u8]) -> bool {
    start.first_chunk::<4>().is_some_and(|magic| {
        *magic == PCAPNG_MAGIC
            || matches!(pcap_parser::parse_pcap_header(magic), Err(nom::Err::Incomplete(_)))
    })
}

impl<R: Read> CaptureFile<R> {
    pub fn open(mut source: R) -> Result<Self, FileError> {
        let mut buffer = Vec::new();
        let end = source.by_ref().take(4).read_to_end(&mut buffer)?;
        if !is_capture(&buffer) {
            return Err(FileError::NotCapture);
        }
        let format = Format { is_pcapng: buffer == PCAPNG_MAGIC, ..Format::default() };
        buffer.resize(BUFFER_BYTES, 0);
        Ok(CaptureFile { source, buffer, start: 0, end, offset: 0, format })
    }

    /// The stamp of the packet that comes next.
    pub fn next_time(&mut self) -> Result<Option<u64>, FileError> {
        let mut time = None;
        self.read_while(|packet| {
            time = Some(packet.time);
            false
        })?;
        Ok(time)
    }

    /// Gives `take` every packet, up to the end of the file or its first flaw.
    pub fn read(&mut self, mut take: impl FnMut(&Packet<'_>)) -> Result<Option<Flaw>, FileError> {
        self.read_while(|packet| {
            take(packet);
            true
        })
    }

    /// The packet that `take` refuses stays unread.
    fn read_while(
        &mut self,
        mut take: impl FnMut(&Packet<'_>) -> bool,
    ) -> Result<Option<Flaw>, FileError> {
        let flaw = loop {
            let unread = &self.buffer[self.start..self.end];
            match self.format.parse(unread) {
                Ok((rest, packet)) => {
                    if let Some(packet) = packet {
                        self.format.has_packets = true;
                        if !take(&packet) {
                            break None;
                        }
                    }
                    self.start += unread.offset(rest);
                }
                Err(nom::Err::Incomplete(needed)) => {
                    let needed = if let nom::Needed::Size(size) = needed { size.get() } else { 1 };
                    if unread.len().saturating_add(needed) > MAX_RECORD_BYTES {
                        break Some(Flaw::Damaged(self.position()));
                    }
                    if !self.fill()? {
                        break (self.start < self.end).then(|| Flaw::Cut(self.position()));
                    }
                }
                Err(_) => break Some(Flaw::Damaged(self.position())),
            }
        };
        match self.format.unreadable.take() {
            Some(error) if !self.format.has_packets => Err(error),
            _ => Ok(flaw),
        }
    }

    /// The packets that the capturing program says it lost. Only pcapng records them.
    pub fn dropped_packets(&self) -> u64 {
        let interfaces = self.format.interfaces.iter().map(|interface| interface.dropped);
        interfaces.fold(self.format.dropped, u64::saturating_add)
    }

    fn position(&self) -> u64 {
        self.offset + self.start as u64
    }

    /// Says whether the file had more.
    fn fill(&mut self) -> io::Result<bool> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.offset, self.start, self.end) = (self.position(), 0, self.end - self.start);
        }
        if self.end == self.buffer.len() {
            self.buffer.resize(2 * self.end, 0);
        }
        let length = loop {
            match self.source.read(&mut self.buffer[self.end..]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => break outcome?,
            }
        };
        self.end += length;
        Ok(length > 0)
    }
}

impl Format {
    #[inline]
    fn parse<'a>(&mut self, input: &'a [u8]) -> Parsed<'a> {
        if self.is_pcapng { self.parse_block(input) } else { self.parse_record(input) }
    }

    #[inline]
    fn parse_record<'a>(&mut self, input: &'a [u8]) -> Parsed<'a> {
        let Some(header) = &self.header else {
            let (rest, header) = pcap_parser::parse_pcap_header(input)?;
            self.header = Some(header);
            return Ok((rest, None));
        };
        let (rest, record) = if header.is_modified_format() {
            pcap_parser::parse_pcap_frame_modified(input)?
        } else if header.is_bigendian() {
            pcap_parser::parse_pcap_frame_be(input)?
        } else {
            pcap_parser::parse_pcap_frame(input)?
        };
        let unit = if header.is_nanosecond_precision() { 1 } else { 1000 };
        let time = u64::from(record.ts_sec) * SECOND + u64::from(record.ts_usec) * unit;
        // The upper bits describe a frame check sequence, which the IP length leaves out anyway.
        let link = link(Linktype(header.network.0 & 0xffff));
        Ok((rest, self.packet(link, time, record.data, record.origlen)))
    }

    fn parse_block<'a>(&mut self, input: &'a [u8]) -> Parsed<'a> {
        let parse =
            if self.big_endian { pcap_parser::parse_block_be } else { pcap_parser::parse_block_le };
        let (rest, block) = parse(input)?;
        let damaged = || nom::Err::Failure(PcapError::HeaderNotRecognized);
        match block {
            Block::EnhancedPacket(packet) => {
                let interface = self.interfaces.get(packet.if_id as usize).ok_or_else(damaged)?;
                let time =
                    interface.time(u64::from(packet.ts_high) << 32 | u64::from(packet.ts_low));
                let (time, link) = (time.ok_or_else(damaged)?, interface.link);
                let bytes = packet.data.get(..packet.caplen as usize).ok_or_else(damaged)?;
                return Ok((rest, self.packet(link, time, bytes, packet.origlen)));
            }
            Block::SectionHeader(section) => {
                self.big_endian = section.big_endian();
                let interfaces = self.interfaces.drain(..).map(|interface| interface.dropped);
                self.dropped = interfaces.fold(self.dropped, u64::saturating_add);
            }
            Block::InterfaceDescription(_) if self.interfaces.len() == MAX_INTERFACES => {
                return Err(damaged());
            }
            Block::InterfaceDescription(description) => {
                let interface = Interface::new(&description, self.big_endian);
                self.interfaces.push(interface.ok_or_else(damaged)?);
            }
            Block::InterfaceStatistics(statistics) => {
                // `isb_ifdrop` and `isb_osdrop`, both counted from the start of the capture.
                let drops =
                    statistics.options.iter().filter(|option| matches!(option.code.0, 5 | 7));
                let read = if self.big_endian { u64::from_be_bytes } else { u64::from_le_bytes };
                let drops = drops.filter_map(|option| Some(read(*option.value().first_chunk()?)));
                if let Some(interface) = self.interfaces.get_mut(statistics.if_id as usize) {
                    interface.dropped = drops.fold(0, u64::saturating_add);
                }
            }
            Block::SimplePacket(_) => self.unreadable = Some(FileError::NoStamps),
            _ => {}
        }
        Ok((rest, None))
    }

    #[inline]
    fn packet<'a>(
        &mut self,
        link: Result<Link, Linktype>,
        time: u64,
        bytes: &'a [u8],
        wire_length: u32,
    ) -> Option<Packet<'a>> {
        match link {
            Ok(link) => Some(Packet { time, link, bytes, wire_length: wire_length as usize }),
            Err(unknown) => {
                self.unreadable.get_or_insert_with(|| FileError::LinkType(unknown.0.to_string()));
                None
            }
        }
    }
}

impl Interface {
    fn new(description: &InterfaceDescriptionBlock<'_>, big_endian: bool) -> Option<Interface> {
        // pcap-parser refuses resolutions in powers of two, and reads offsets as little-endian.
        let ticks_per_second = match description.if_tsresol {
            power @ ..0x80 => 10_u64.checked_pow(power.into())?,
            power => 2_u64.checked_pow((power - 0x80).into())?,
        };
        let offset = description.if_tsoffset;
        let offset_seconds = if big_endian { offset.swap_bytes() } else { offset };
        let link = link(description.linktype);
        Some(Interface { link, ticks_per_second, offset_seconds, dropped: 0 })
    }

    fn time(&self, ticks: u64) -> Option<u64> {
        let nanos = match self.ticks_per_second {
            SECOND => ticks,
            1_000_000 => ticks.checked_mul(1000)?,
            other => {
                u64::try_from(u128::from(ticks) * u128::from(SECOND) / u128::from(other)).ok()?
            }
        };
        let time = nanos.checked_add_signed(self.offset_seconds.checked_mul(SECOND as i64)?)?;
        (time <= LAST_TIME).then_some(time)
    }
}

#[inline]
fn link(link_type: Linktype) -> Result<Link, Linktype> {
    match link_type {
        Linktype::ETHERNET => Ok(Link::Ethernet),
        Linktype::LINUX_SLL => Ok(Link::LinuxCooked),
        Linktype::LINUX_SLL2 => Ok(Link::LinuxCooked2),
        // 12 and 14 are the systems' own numbers for raw IP, which older programs wrote.
        Linktype::RAW | Linktype::IPV4 | Linktype::IPV6 | Linktype(12 | 14) => Ok(Link::RawIp),
        Linktype::NULL | Linktype::LOOP => Ok(Link::BsdLoopback),
        other => Err(other),
    }
}
