//! Opens the packet sockets of a tap.

use std::io;

use rustix::io::Errno;
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use socket2::{Domain, Socket, Type};

use super::filter;
use super::kernel::{self, Geometry};
use super::ring::{BLOCK_TIMEOUT, Ring};
use crate::packet::Server;

/// Holds the largest packet that Linux makes by default eight times.
const BLOCK_BYTES: u32 = 512 << 10;
/// One connection can take a ring alone, so more workers must not make the rings too small.
const MIN_RING_BYTES: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    #[error(
        "capturing packets needs the capability CAP_NET_RAW: run as root, grant it with `setcap \
         cap_net_raw+ep` on the program, or add NET_RAW to the container or the service"
    )]
    Privilege,
    #[error("there is no interface {0:?}: `ip link` lists them, and \"any\" is all of them")]
    NoInterface(String),
    #[error("the interface {0:?} is down: bring it up, or tap \"any\"")]
    Down(String),
    #[error("the kernel has no memory for a ring of {0} bytes: lower `buffer`")]
    Memory(usize),
    #[error("cannot open a packet socket: {0}")]
    System(io::Error),
}

impl From<io::Error> for OpenError {
    fn from(cause: io::Error) -> OpenError {
        OpenError::System(cause)
    }
}

/// Takes `CAP_NET_RAW` from this thread and those that it starts later. Capabilities belong to
/// threads, so call it before the process has a second one.
pub fn give_up_capture_privilege() -> io::Result<()> {
    let mut sets = capabilities(None)?;
    if !(sets.permitted | sets.inheritable).contains(CapabilitySet::NET_RAW) {
        return Ok(());
    }
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        set.remove(CapabilitySet::NET_RAW);
    }
    Ok(set_capabilities(None, sets)?)
}

impl Ring {
    /// Divides `buffer_bytes` among at most `workers` rings. Both directions of a connection
    /// arrive in the same one.
    pub fn open(
        interface: &str,
        server: Server,
        buffer_bytes: usize,
        workers: usize,
    ) -> Result<Vec<Ring>, OpenError> {
        let count = workers.min(buffer_bytes / MIN_RING_BYTES).max(1);
        let blocks = (buffer_bytes / count / BLOCK_BYTES as usize).clamp(2, 1 << 12) as u32;
        let geometry = Geometry { block_bytes: BLOCK_BYTES, blocks };
        let index = index_of(interface)?;
        // Linux gives loopback the index 1. Packets that leave it need not even reach the filter.
        let is_loopback = index == 1;

        let mut sockets = Vec::new();
        let mut group = None;
        for _ in 0..count {
            let socket = unbound(geometry)?;
            if is_loopback {
                // Before Linux 4.20 the filter does this alone.
                let _ = set(&socket, libc::PACKET_IGNORE_OUTGOING, &[1]);
            }
            kernel::bind(&socket, index)?;
            if socket.take_error()?.is_some() {
                return Err(OpenError::Down(interface.to_owned()));
            }
            if count > 1 {
                group = Some(join_group(&socket, group, is_loopback)?);
            }
            sockets.push(socket);
        }
        // Until the group is whole, a connection's packets would go now here and now there.
        let program = filter::only(server);
        let start = |socket: Socket| {
            socket.attach_filter(&program)?;
            // Whoever holds the socket later cannot widen what it receives.
            kernel::set_option(&socket, libc::SOL_SOCKET, libc::SO_LOCK_FILTER, &[1])?;
            Ok(Ring::adopt(socket.into(), geometry)?)
        };
        sockets.into_iter().map(start).collect()
    }
}

fn index_of(interface: &str) -> Result<u32, OpenError> {
    if interface == "any" {
        return Ok(0);
    }
    let socket = Socket::new(Domain::UNIX, Type::DGRAM, None)?;
    rustix::net::netdevice::name_to_index(&socket, interface).map_err(|cause| match cause {
        Errno::NODEV | Errno::INVAL => OpenError::NoInterface(interface.to_owned()),
        cause => OpenError::System(cause.into()),
    })
}

/// A socket with no protocol receives nothing. As a datagram socket it drops the link's header.
fn unbound(geometry: Geometry) -> Result<Socket, OpenError> {
    let socket = Socket::new(Domain::PACKET, Type::DGRAM, None).map_err(|cause| {
        let is_denied = cause.kind() == io::ErrorKind::PermissionDenied;
        if is_denied { OpenError::Privilege } else { cause.into() }
    })?;
    socket.attach_filter(&filter::nothing())?;
    set(&socket, libc::PACKET_VERSION, &[libc::tpacket_versions::TPACKET_V3 as u32])?;
    // A `tpacket_req3`. Packets are packed into blocks, so the frames only have to add up.
    let Geometry { block_bytes, blocks } = geometry;
    let request =
        [block_bytes, blocks, block_bytes, blocks, BLOCK_TIMEOUT.as_millis() as u32, 0, 0];
    set(&socket, libc::PACKET_RX_RING, &request).map_err(|cause| match cause.kind() {
        io::ErrorKind::OutOfMemory => OpenError::Memory(geometry.bytes()),
        _ => cause.into(),
    })?;
    Ok(socket)
}

/// Joins the fan-out group `id`, or a new one, and gives its id.
fn join_group(socket: &Socket, id: Option<u32>, ignore_outgoing: bool) -> io::Result<u32> {
    let mut mode = libc::PACKET_FANOUT_CBPF;
    if ignore_outgoing {
        mode |= libc::PACKET_FANOUT_FLAG_IGNORE_OUTGOING;
    }
    if id.is_none() {
        mode |= libc::PACKET_FANOUT_FLAG_UNIQUEID;
    }
    set(socket, libc::PACKET_FANOUT, &[mode << 16 | id.unwrap_or(0)])?;
    if id.is_none() {
        kernel::set_fanout_program(socket, &filter::by_ports())?;
    }
    let [joined] = kernel::packet_option(socket, libc::PACKET_FANOUT)?;
    Ok(joined & 0xffff)
}

fn set(socket: &Socket, name: libc::c_int, words: &[u32]) -> io::Result<()> {
    kernel::set_option(socket, libc::SOL_PACKET, name, words)
}
