use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use libc::{tpacket_block_desc, tpacket_hdr_v1, tpacket3_hdr};
use socket2::Socket;

use super::kernel::{self, Blocks, Geometry};
use crate::packet::{Link, Packet};

/// The kernel hands over a block that is not full after one to two of these.
pub(super) const BLOCK_TIMEOUT: Duration = Duration::from_millis(50);
const BLOCK_HEADER: usize = offset_of!(tpacket_block_desc, hdr);

/// One packet socket with its ring. It polls as readable when a block is ready.
pub struct Ring {
    socket: Socket,
    blocks: Blocks,
    geometry: Geometry,
    /// The block that is due, once it is known.
    next: Option<u32>,
}

impl Ring {
    /// How long after its stamp a packet is certain to be ready.
    pub const LATENCY: Duration = BLOCK_TIMEOUT.saturating_mul(3);

    /// Reads on where the socket's last reader stopped. It needs no privilege. Only one process
    /// may read at a time.
    pub fn adopt(socket: OwnedFd, geometry: Geometry) -> io::Result<Ring> {
        let socket = Socket::from(socket);
        Ok(Ring { blocks: Blocks::map(&socket, geometry)?, socket, geometry, next: None })
    }

    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// Gives `take` the packets of the next block, and says whether one was ready.
    #[inline]
    pub fn read_block(&mut self, mut take: impl FnMut(Packet<'_>)) -> bool {
        let Some(index) = self.next.or_else(|| self.oldest_ready()) else { return false };
        let Some(block) = self.blocks.ready(index) else { return false };
        let mut at = word(block, BLOCK_HEADER + offset_of!(tpacket_hdr_v1, offset_to_first_pkt));
        for _ in 0..word(block, BLOCK_HEADER + offset_of!(tpacket_hdr_v1, num_pkts)) {
            let frame = &block[at..];
            let header = &frame[..size_of::<tpacket3_hdr>()];
            let start = offset_of!(tpacket3_hdr, tp_net);
            let start = usize::from(u16::from_ne_bytes([header[start], header[start + 1]]));
            let seconds = word(header, offset_of!(tpacket3_hdr, tp_sec)) as u64;
            take(Packet {
                time: seconds * 1_000_000_000
                    + word(header, offset_of!(tpacket3_hdr, tp_nsec)) as u64,
                link: Link::RawIp,
                bytes: &frame[start..][..word(header, offset_of!(tpacket3_hdr, tp_snaplen))],
                wire_length: word(header, offset_of!(tpacket3_hdr, tp_len)),
            });
            at += word(header, offset_of!(tpacket3_hdr, tp_next_offset));
        }
        self.blocks.release(index);
        self.next = Some((index + 1) % self.geometry.blocks);
        true
    }

    /// The packets that found the ring full since the last call.
    pub fn take_dropped(&self) -> io::Result<u64> {
        let [_packets, dropped, _freezes] =
            kernel::packet_option(&self.socket, libc::PACKET_STATISTICS)?;
        Ok(dropped.into())
    }

    /// Why the socket polls as failed: its interface went down, or away.
    pub fn take_error(&self) -> Option<io::Error> {
        self.socket.take_error().unwrap_or_else(Some)
    }

    fn oldest_ready(&self) -> Option<u32> {
        let number = |index| {
            let at = BLOCK_HEADER + offset_of!(tpacket_hdr_v1, seq_num);
            self.blocks.ready(index)?[at..].first_chunk().copied().map(u64::from_ne_bytes)
        };
        let oldest =
            || (0..self.geometry.blocks).filter_map(|index| Some((number(index)?, index))).min();
        // A block can become ready behind a search, but none before one that a search has found.
        oldest().and_then(|_| oldest()).map(|(_, index)| index)
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

#[inline]
fn word(bytes: &[u8], at: usize) -> usize {
    u32::from_ne_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]) as usize
}
