//! A relay that looks at nothing: the least that a hop costs on io_uring.
//!
//! Receives are multishot, and bytes are sent from the buffer that they arrived in. It has no
//! back-pressure, and keeps the order only of sends that fit the socket: it is for small messages.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU16, Ordering};

use io_uring::types::{BufRingEntry, Fd};
use io_uring::{IoUring, cqueue, opcode, squeue};

use super::blind::accept_pair;

const BUFFERS: usize = 256;
const BUFFER_BYTES: usize = 8 << 10;
/// The other tokens are indexes of sockets. A pair's two differ in the lowest bit.
const LISTENER: u64 = u64::MAX;
/// Its other bits are the buffer's number.
const SEND: u64 = 1 << 32;

#[repr(C, align(65536))]
struct Memory {
    entries: [BufRingEntry; BUFFERS],
    buffers: [[u8; BUFFER_BYTES]; BUFFERS],
}

struct Ring {
    ring: IoUring,
    /// Never freed.
    memory: *mut Memory,
    tail: u16,
}

pub fn on_io_uring(listener: TcpListener, upstream: u16) -> io::Result<()> {
    let mut ring = Ring::new()?;
    let (mut sockets, mut completions) = (Vec::<TcpStream>::new(), Vec::<cqueue::Entry>::new());
    let fd = |socket: &dyn AsRawFd| Fd(socket.as_raw_fd());
    let poll = opcode::PollAdd::new(fd(&listener), libc::POLLIN as u32).build();
    let receive = |socket: &TcpStream| opcode::RecvMulti::new(fd(socket), 0).build();
    ring.push(poll.clone(), LISTENER)?;
    loop {
        match ring.ring.submit_and_wait(1) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            result => result?,
        };
        completions.extend(ring.ring.completion());
        for completion in completions.drain(..) {
            let (token, result) = (completion.user_data(), completion.result());
            if token == LISTENER {
                for socket in accept_pair(&listener, upstream)?.into_iter().flatten() {
                    ring.push(receive(&socket), sockets.len() as u64)?;
                    sockets.push(socket);
                }
                ring.push(poll.clone(), LISTENER)?;
                continue;
            }
            if token >= SEND {
                ring.provide(token as u16);
                continue;
            }
            let (from, to) = (&sockets[token as usize], &sockets[token as usize ^ 1]);
            if let Some(buffer) = cqueue::buffer_select(completion.flags()) {
                let send = opcode::Send::new(fd(to), ring.address(buffer), result as u32);
                let send = send.flags(libc::MSG_WAITALL | libc::MSG_NOSIGNAL).build();
                ring.push(send, SEND | u64::from(buffer))?;
            }
            if result <= 0 && result != -libc::ENOBUFS {
                // What is queued for it goes first.
                ring.ring.submit()?;
                let _already_closed = to.shutdown(Shutdown::Write);
            } else if !cqueue::more(completion.flags()) {
                ring.push(receive(from), token)?;
            }
        }
    }
}

impl Ring {
    fn new() -> io::Result<Ring> {
        let ring = IoUring::builder().setup_single_issuer().setup_defer_taskrun().build(1024)?;
        // SAFETY: the size is not zero.
        let memory = unsafe { std::alloc::alloc_zeroed(std::alloc::Layout::new::<Memory>()) };
        // SAFETY: the entries begin at a page and are never freed. The kernel refuses a null.
        unsafe {
            ring.submitter().register_buf_ring_with_flags(memory as u64, BUFFERS as u16, 0, 0)?
        };
        let mut ring = Ring { ring, memory: memory.cast(), tail: 0 };
        (0..BUFFERS as u16).for_each(|buffer| ring.provide(buffer));
        Ok(ring)
    }

    fn push(&mut self, entry: squeue::Entry, token: u64) -> io::Result<()> {
        // SAFETY: an entry refers only to `memory`.
        unsafe { self.ring.submission().push(&entry.user_data(token)) }.map_err(io::Error::other)
    }

    fn provide(&mut self, buffer: u16) {
        let entries = self.memory.cast::<BufRingEntry>();
        // SAFETY: the index is within the entries, and the kernel reads none at or past the tail.
        let entry = unsafe { &mut *entries.add(usize::from(self.tail) % BUFFERS) };
        entry.set_addr(self.address(buffer) as u64);
        entry.set_len(BUFFER_BYTES as u32);
        entry.set_bid(buffer);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: the tail is an aligned u16 within the first entry.
        unsafe { AtomicU16::from_ptr(BufRingEntry::tail(entries).cast_mut()) }
            .store(self.tail, Ordering::Release);
    }

    fn address(&self, buffer: u16) -> *const u8 {
        // SAFETY: `memory` is allocated, and no reference to it is made.
        unsafe { &raw const (*self.memory).buffers[usize::from(buffer)] }.cast()
    }
}
