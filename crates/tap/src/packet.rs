//! Finds the TCP segment in a captured packet.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use etherparse::{
    EtherType, IpNumber, Ipv4HeaderSlice, Ipv6ExtensionsSlice, Ipv6HeaderSlice, TcpHeaderSlice,
};

/// The server whose traffic is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Server {
    /// `None` is every server on the port.
    pub host: Option<IpAddr>,
    pub port: u16,
}

#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    pub time: u64,
    pub link: Link,
    pub bytes: &'a [u8],
    /// More than `bytes` holds, if the snap length cut the packet.
    pub wire_length: usize,
}

/// What precedes the IP header. tcpdump.org's "Link-layer header types" has the layouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Link {
    /// With any number of VLAN tags.
    Ethernet,
    LinuxCooked,
    LinuxCooked2,
    RawIp,
    BsdLoopback,
}

/// An IPv4 address is mapped into IPv6.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub host: u128,
    pub port: u16,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment<'a> {
    pub time: u64,
    /// Of the first byte of the payload, so a SYN is already counted.
    pub sequence: u32,
    pub acknowledges: Option<u32>,
    pub syn: bool,
    pub fin: bool,
    pub reset: bool,
    /// Empty if any of it was not captured.
    pub payload: &'a [u8],
    /// Of the payload as it was sent.
    pub length: u32,
}

pub(crate) enum Decoded<'a> {
    Tcp {
        source: Address,
        destination: Address,
        segment: Segment<'a>,
    },
    /// The snap length cut the headers.
    Cut,
    Other,
}

/// The part of an IP packet that is TCP's.
struct Datagram<'a> {
    source: u128,
    destination: u128,
    bytes: &'a [u8],
    wire_length: usize,
}

impl<'a> Packet<'a> {
    /// Checksums are not verified: on the sending host the card adds them after the capture.
    #[inline]
    pub(crate) fn decode(&self) -> Decoded<'a> {
        let missing = self.wire_length.saturating_sub(self.bytes.len());
        let datagram = self.link.ip_packet(self.bytes).and_then(|ip| match ip.first()? >> 4 {
            4 => Datagram::in_ipv4(ip, missing),
            6 => Datagram::in_ipv6(ip, missing),
            _ => None,
        });
        let Some(datagram) = datagram else { return Decoded::Other };
        let Ok(tcp) = TcpHeaderSlice::from_slice(datagram.bytes) else {
            return if missing > 0 { Decoded::Cut } else { Decoded::Other };
        };
        let header_length = tcp.slice().len();
        let is_whole = datagram.bytes.len() == datagram.wire_length;
        Decoded::Tcp {
            source: Address { host: datagram.source, port: tcp.source_port() },
            destination: Address { host: datagram.destination, port: tcp.destination_port() },
            segment: Segment {
                time: self.time,
                sequence: tcp.sequence_number().wrapping_add(u32::from(tcp.syn())),
                acknowledges: tcp.ack().then(|| tcp.acknowledgment_number()),
                syn: tcp.syn(),
                fin: tcp.fin(),
                reset: tcp.rst(),
                payload: if is_whole { &datagram.bytes[header_length..] } else { &[] },
                length: (datagram.wire_length - header_length).min(MAX_SEGMENT_BYTES) as u32,
            },
        }
    }
}

/// Far above any real segment, and far below half of the sequence space.
const MAX_SEGMENT_BYTES: usize = 1 << 24;

impl Link {
    #[inline]
    fn ip_packet(self, frame: &[u8]) -> Option<&[u8]> {
        let (type_at, header_length) = match self {
            Link::RawIp => return Some(frame),
            // The address family's number differs between systems; the IP version does not.
            Link::BsdLoopback => return frame.get(4..),
            Link::Ethernet => (12, 14),
            Link::LinuxCooked => (14, 16),
            Link::LinuxCooked2 => (0, 20),
        };
        let mut ether_type = *frame.get(type_at..)?.first_chunk()?;
        let mut rest = frame.get(header_length..)?;
        loop {
            match EtherType(u16::from_be_bytes(ether_type)) {
                EtherType::IPV4 | EtherType::IPV6 => return Some(rest),
                EtherType::VLAN_TAGGED_FRAME
                | EtherType::PROVIDER_BRIDGING
                | EtherType::VLAN_DOUBLE_TAGGED_FRAME => {
                    let (&[_, _, high, low], inner) = rest.split_first_chunk()?;
                    (ether_type, rest) = ([high, low], inner);
                }
                _ => return None,
            }
        }
    }
}

impl<'a> Datagram<'a> {
    /// Later fragments are passed over, so a fragmented segment ends in a gap.
    #[inline]
    fn in_ipv4(packet: &'a [u8], missing: usize) -> Option<Self> {
        let header = Ipv4HeaderSlice::from_slice(packet).ok()?;
        if header.protocol() != IpNumber::TCP || header.fragments_offset().value() != 0 {
            return None;
        }
        let (bytes, wire_length) =
            payload(packet, header.slice().len(), usize::from(header.total_len()), missing)?;
        let mapped = |address| Ipv4Addr::from(address).to_ipv6_mapped().to_bits();
        let (source, destination) = (mapped(header.source()), mapped(header.destination()));
        Some(Datagram { source, destination, bytes, wire_length })
    }

    fn in_ipv6(packet: &'a [u8], missing: usize) -> Option<Self> {
        let header = Ipv6HeaderSlice::from_slice(packet).ok()?;
        let fixed_length = header.slice().len();
        let (extensions, protocol, rest) =
            Ipv6ExtensionsSlice::from_slice(header.next_header(), &packet[fixed_length..]).ok()?;
        if protocol != IpNumber::TCP || extensions.is_fragmenting_payload() {
            return None;
        }
        let declared = match usize::from(header.payload_length()) {
            0 => 0,
            length => fixed_length + length,
        };
        let (bytes, wire_length) = payload(packet, packet.len() - rest.len(), declared, missing)?;
        let [source, destination] =
            [header.source(), header.destination()].map(u128::from_be_bytes);
        Some(Datagram { source, destination, bytes, wire_length })
    }
}

/// What follows the IP headers without the link's padding, and its length on the wire. An
/// offloaded packet that is too long for the length field declares 0.
#[inline]
fn payload(
    packet: &[u8],
    header_length: usize,
    declared: usize,
    missing: usize,
) -> Option<(&[u8], usize)> {
    let total = if declared == 0 { packet.len() + missing } else { declared };
    Some((packet.get(header_length..total.min(packet.len()))?, total - header_length))
}

impl Segment<'_> {
    /// The sequence number of whatever follows this segment.
    pub(crate) fn end(&self) -> u32 {
        self.sequence.wrapping_add(self.length).wrapping_add(u32::from(self.fin))
    }

    pub(crate) fn is_cut(&self) -> bool {
        self.payload.len() != self.length as usize
    }
}

impl Server {
    #[inline]
    pub(crate) fn is_at(&self, address: Address) -> bool {
        address.port == self.port
            && self.host.is_none_or(|host| {
                host.to_canonical() == std::net::Ipv6Addr::from_bits(address.host).to_canonical()
            })
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host {
            Some(host) => write!(f, "port {} of {host}", self.port),
            None => write!(f, "port {}", self.port),
        }
    }
}
