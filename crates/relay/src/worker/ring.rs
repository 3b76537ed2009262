//! A safe face on io_uring, and the only `unsafe` in the project.
//!
//! Receives land in buffers that the kernel picks, so a waiting connection holds none. Sends never
//! wait: each has succeeded, come up short or failed by the time its turn ends, and only the last
//! two post a completion. So no operation refers to a connection's memory between turns.

use std::alloc::{Layout, alloc_zeroed, handle_alloc_error};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU16, Ordering};

use io_uring::types::{BufRingEntry, Fd};
use io_uring::{IoUring, cqueue, opcode, squeue};
use rustix::io::Errno;

/// What a server writes at a time. The kernel uses the buffers in turn, so all become resident.
pub(super) const BUFFER_BYTES: usize = 8 << 10;
const BUFFERS: u16 = 128;
const BUFFER_GROUP: u16 = 0;
const SUBMISSIONS: u32 = 1024;
const COMPLETIONS: u32 = 4096;
/// `IORING_RECVSEND_POLL_FIRST` in `io_uring.h`.
const POLL_FIRST: u16 = 1;
/// Marks the `user_data` of a send, whose other bits index `sends`.
const SEND: u64 = 1 << 63;
const IGNORED: u64 = u64::MAX;

pub(super) struct Ring {
    ring: IoUring,
    /// Both are never freed, since the kernel tears a ring down in its own time.
    entries: *mut BufRingEntry,
    buffers: *mut u8,
    tail: u16,
    queued: Vec<squeue::Entry>,
    sends: Vec<Sent>,
    finished_sends: Vec<Sent>,
    completions: Vec<cqueue::Entry>,
}

pub(super) struct Sent {
    pub token: u64,
    pub bytes: Vec<u8>,
    /// How many of them the socket took.
    pub result: Result<usize, Errno>,
}

impl Ring {
    /// Needs Linux 6.1. Tokens must be below 2^63, and a socket must stay open until the turn
    /// after it was named.
    pub(super) fn new() -> io::Result<Ring> {
        let ring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_taskrun_flag()
            .setup_submit_all()
            .setup_cqsize(COMPLETIONS)
            .build(SUBMISSIONS)?;
        let entries = leak_pages(usize::from(BUFFERS) * size_of::<BufRingEntry>()).cast();
        // SAFETY: `entries` is page-aligned, has room for `BUFFERS` entries and is never freed.
        unsafe {
            ring.submitter().register_buf_ring_with_flags(
                entries as u64,
                BUFFERS,
                BUFFER_GROUP,
                0,
            )?
        };
        let mut ring = Ring {
            ring,
            entries,
            buffers: leak_pages(usize::from(BUFFERS) * BUFFER_BYTES),
            tail: 0,
            queued: Vec::new(),
            sends: Vec::new(),
            finished_sends: Vec::new(),
            completions: Vec::new(),
        };
        (0..BUFFERS).for_each(|buffer| ring.provide(buffer));
        Ok(ring)
    }

    /// Waits for data first, since trying a socket that was just emptied is wasted work.
    pub(super) fn receive(&mut self, socket: BorrowedFd<'_>, token: u64) {
        let receive = opcode::Recv::new(Fd(socket.as_raw_fd()), std::ptr::null_mut(), 0);
        let entry = receive.buf_group(BUFFER_GROUP).ioprio(POLL_FIRST).build();
        self.queued.push(entry.flags(squeue::Flags::BUFFER_SELECT).user_data(token));
    }

    pub(super) fn send(&mut self, socket: BorrowedFd<'_>, token: u64, bytes: Vec<u8>) {
        // With MSG_WAITALL a short send counts as a failure, and so is reported.
        let flags = libc::MSG_DONTWAIT | libc::MSG_WAITALL | libc::MSG_NOSIGNAL;
        let send = opcode::Send::new(Fd(socket.as_raw_fd()), bytes.as_ptr(), bytes.len() as u32);
        let entry = send.flags(flags).build().flags(squeue::Flags::SKIP_SUCCESS);
        self.queued.push(entry.user_data(SEND | self.sends.len() as u64));
        self.sends.push(Sent { token, result: Ok(bytes.len()), bytes });
    }

    /// `events` are those of poll(2).
    pub(super) fn poll(&mut self, socket: BorrowedFd<'_>, events: i16, token: u64) {
        let poll = opcode::PollAdd::new(Fd(socket.as_raw_fd()), events as u32);
        self.queued.push(poll.build().user_data(token));
    }

    pub(super) fn cancel(&mut self, token: u64) {
        let cancel = opcode::AsyncCancel::new(token).build().flags(squeue::Flags::SKIP_SUCCESS);
        self.queued.push(cancel.user_data(IGNORED));
    }

    /// Submits what is queued and gathers completions, in one system call as a rule.
    pub(super) fn turn(&mut self, wait: bool) -> io::Result<()> {
        let mut next = 0;
        loop {
            let mut submission = self.ring.submission();
            let room = submission.capacity() - submission.len();
            let batch = &self.queued[next..self.queued.len().min(next + room)];
            // SAFETY: only sends refer to memory. `sends` holds it untouched until this loop has
            // seen the queue empty, and MSG_DONTWAIT ends a send within its submission.
            unsafe { submission.push_multiple(batch) }.expect("the batch fits the room");
            next += batch.len();
            drop(submission);

            let all_pushed = next == self.queued.len();
            let blocks = wait && all_pushed && self.completions.is_empty();
            match self
                .ring
                .submit_and_wait(usize::from(blocks))
                .map_err(|cause| cause.raw_os_error())
            {
                Ok(_) | Err(Some(libc::EINTR | libc::EBUSY | libc::EAGAIN)) => {}
                Err(code) => return Err(io::Error::from_raw_os_error(code.unwrap_or(libc::EIO))),
            }
            self.completions.extend(self.ring.completion());
            let submission = self.ring.submission();
            // A failed send could be among the completions that did not fit.
            if all_pushed && submission.is_empty() && !submission.cq_overflow() {
                break;
            }
        }
        self.queued.clear();
        for failed in self.completions.iter().filter(|completion| completion.user_data() >= SEND) {
            if let Some(send) = self.sends.get_mut((failed.user_data() - SEND) as usize) {
                send.result = outcome(failed.result());
            }
        }
        self.finished_sends.append(&mut self.sends);
        Ok(())
    }

    pub(super) fn sent(&mut self) -> impl Iterator<Item = Sent> {
        self.finished_sends.drain(..)
    }

    /// Gives each other completion's token, with the bytes of a receive.
    pub(super) fn complete(&mut self, mut handle: impl FnMut(u64, Result<&[u8], Errno>)) {
        let mut completions = std::mem::take(&mut self.completions);
        for completion in completions.drain(..).filter(|completion| completion.user_data() < SEND) {
            let buffer = cqueue::buffer_select(completion.flags());
            let bytes = outcome(completion.result()).map(|length| match buffer {
                // SAFETY: the kernel has written `length` bytes to this buffer, and leaves it
                // alone until it is provided again, after `handle` has returned.
                Some(buffer) => unsafe { std::slice::from_raw_parts(self.address(buffer), length) },
                None => &[],
            });
            handle(completion.user_data(), bytes);
            if let Some(buffer) = buffer {
                self.provide(buffer);
            }
        }
        self.completions = completions;
    }

    fn provide(&mut self, buffer: u16) {
        // SAFETY: the index is within the ring, and the kernel reads no entry at or past the tail.
        let entry = unsafe { &mut *self.entries.add(usize::from(self.tail % BUFFERS)) };
        entry.set_addr(self.address(buffer) as u64);
        entry.set_len(BUFFER_BYTES as u32);
        entry.set_bid(buffer);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: the tail is an aligned u16 within the first entry, which lives for ever.
        let tail = unsafe { AtomicU16::from_ptr(BufRingEntry::tail(self.entries).cast_mut()) };
        tail.store(self.tail, Ordering::Release);
    }

    fn address(&self, buffer: u16) -> *mut u8 {
        self.buffers.wrapping_add(usize::from(buffer) * BUFFER_BYTES)
    }
}

fn outcome(result: i32) -> Result<usize, Errno> {
    usize::try_from(result).map_err(|_| Errno::from_raw_os_error(-result))
}

fn leak_pages(bytes: usize) -> *mut u8 {
    // The largest page size of any architecture that Linux commonly runs on.
    let layout = Layout::from_size_align(bytes, 64 << 10).expect("the sizes are small constants");
    // SAFETY: the size is not zero.
    let pages = unsafe { alloc_zeroed(layout) };
    if pages.is_null() { handle_alloc_error(layout) } else { pages }
}
