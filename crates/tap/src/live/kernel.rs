//! A safe face on a packet socket's options and on the memory that it shares with the kernel.
//! It is all the `unsafe` of this crate. `Documentation/networking/packet_mmap.rst` in Linux
//! describes both.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use socket2::{SockFilter, Socket};

/// Of `block_status` in `tpacket_block_desc`.
const STATUS_OFFSET: usize = 8;

/// What another process must know to read a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Geometry {
    pub block_bytes: u32,
    pub blocks: u32,
}

impl Geometry {
    pub(super) fn bytes(self) -> usize {
        self.block_bytes as usize * self.blocks as usize
    }
}

/// The blocks of a ring. Each is the kernel's until it is marked ready, then ours until released.
pub(super) struct Blocks {
    start: *mut c_void,
    geometry: Geometry,
}

// SAFETY: the mapping belongs to the process, not to the thread that made it.
unsafe impl Send for Blocks {}

impl Blocks {
    /// The kernel refuses a size other than the ring's.
    pub(super) fn map(socket: &Socket, geometry: Geometry) -> io::Result<Blocks> {
        if geometry.block_bytes == 0 || !geometry.block_bytes.is_multiple_of(4096) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so no memory in use is replaced.
        let start =
            unsafe { mmap(null_mut(), geometry.bytes(), access, MapFlags::SHARED, socket, 0)? };
        Ok(Blocks { start, geometry })
    }

    pub(super) fn ready(&self, index: u32) -> Option<&[u8]> {
        let is_ready = self.status(index).load(Ordering::Acquire) & libc::TP_STATUS_USER != 0;
        let length = self.geometry.block_bytes as usize;
        // SAFETY: the block is within the mapping, and the kernel leaves it alone until `release`,
        // which cannot be called while this borrow lasts.
        is_ready.then(|| unsafe { std::slice::from_raw_parts(self.address(index), length) })
    }

    pub(super) fn release(&mut self, index: u32) {
        self.status(index).store(libc::TP_STATUS_KERNEL, Ordering::Release);
    }

    fn status(&self, index: u32) -> &AtomicU32 {
        // SAFETY: the word is within the mapping and aligned, since blocks are whole pages.
        unsafe { AtomicU32::from_ptr(self.address(index).wrapping_add(STATUS_OFFSET).cast()) }
    }

    fn address(&self, index: u32) -> *mut u8 {
        assert!(index < self.geometry.blocks);
        self.start.cast::<u8>().wrapping_add(index as usize * self.geometry.block_bytes as usize)
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and no borrow of it is left.
        let _ = unsafe { munmap(self.start, self.geometry.bytes()) };
    }
}

/// For an option that is a structure of 32-bit words.
pub(super) fn set_option(
    socket: &Socket,
    level: c_int,
    name: c_int,
    words: &[u32],
) -> io::Result<()> {
    let (value, length) = (words.as_ptr().cast(), size_of_val(words) as libc::socklen_t);
    // SAFETY: the kernel reads at most `length` bytes of `words`.
    check(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, value, length) })
}

/// Sets the program that picks a socket of this one's fan-out group for each packet.
pub(super) fn set_fanout_program(socket: &Socket, program: &[SockFilter]) -> io::Result<()> {
    let filter = program.as_ptr().cast_mut().cast();
    let program = libc::sock_fprog { len: program.len() as u16, filter };
    let (value, length) = ((&raw const program).cast(), size_of_val(&program) as libc::socklen_t);
    // SAFETY: the kernel only reads `program` and its instructions, and a `SockFilter` is a
    // transparent `sock_filter`.
    check(unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_PACKET,
            libc::PACKET_FANOUT_DATA,
            value,
            length,
        )
    })
}

pub(super) fn packet_option<const N: usize>(socket: &Socket, name: c_int) -> io::Result<[u32; N]> {
    let mut words = [0; N];
    let (value, mut length) = (words.as_mut_ptr().cast(), size_of_val(&words) as libc::socklen_t);
    // SAFETY: the kernel writes at most `length` bytes to `words`.
    check(unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_PACKET, name, value, &mut length)
    })?;
    Ok(words)
}

/// Starts the capture. Interface 0 is all of them.
pub(super) fn bind(socket: &Socket, interface: u32) -> io::Result<()> {
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: (libc::ETH_P_ALL as u16).to_be(),
        sll_ifindex: interface.cast_signed(),
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    };
    let length = size_of_val(&address) as libc::socklen_t;
    // SAFETY: the kernel reads at most `length` bytes of `address`.
    check(unsafe { libc::bind(socket.as_raw_fd(), (&raw const address).cast(), length) })
}

fn check(result: c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
