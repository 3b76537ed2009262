//! A safe interface to io_uring.
//!
//! Receives land in buffers that the kernel picks, so a waiting connection holds none. Sends never
//! wait, and a turn ends only when each has reported how much it sent. So no operation refers to a
//! connection's memory between turns.

use std::alloc::{Layout, alloc_zeroed, handle_alloc_error};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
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
    /// Keeps the descriptors in `queued` open, so that no other socket can take their numbers.
    named: Vec<Arc<OwnedFd>>,
    /// The token and the bytes of each send, until it completes.
    sends: Vec<Option<(u64, Vec<u8>)>>,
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
    /// Needs Linux 6.1. Tokens must be below 2^63.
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
            named: Vec::new(),
            sends: Vec::new(),
            finished_sends: Vec::new(),
            completions: Vec::new(),
        };
        (0..BUFFERS).for_each(|buffer| ring.provide(buffer));
        Ok(ring)
    }

    /// Waits for data first, since trying a socket that was just emptied is wasted work.
    pub(super) fn receive(&mut self, socket: &Arc<OwnedFd>, token: u64) {
        let receive = opcode::Recv::new(self.name(socket), std::ptr::null_mut(), 0);
        let entry = receive.buf_group(BUFFER_GROUP).ioprio(POLL_FIRST).build();
        self.queued.push(entry.flags(squeue::Flags::BUFFER_SELECT).user_data(token));
    }

    pub(super) fn send(&mut self, socket: &Arc<OwnedFd>, token: u64, bytes: Vec<u8>) {
        let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
        let send = opcode::Send::new(self.name(socket), bytes.as_ptr(), bytes.len() as u32);
        self.queued.push(send.flags(flags).build().user_data(SEND | self.sends.len() as u64));
        self.sends.push(Some((token, bytes)));
    }

    /// `events` are those of poll(2).
    pub(super) fn poll(&mut self, socket: &Arc<OwnedFd>, events: i16, token: u64) {
        let poll = opcode::PollAdd::new(self.name(socket), events as u32);
        self.queued.push(poll.build().user_data(token));
    }

    pub(super) fn cancel(&mut self, token: u64) {
        let cancel = opcode::AsyncCancel::new(token).build().flags(squeue::Flags::SKIP_SUCCESS);
        self.queued.push(cancel.user_data(IGNORED));
    }

    /// Submits what is queued and gathers completions, in one system call as a rule.
    pub(super) fn turn(&mut self, wait: bool) -> io::Result<()> {
        let outcome = self.submit(wait);
        if outcome.is_err() {
            // The kernel may still read the bytes of a send that has not completed.
            std::mem::forget(std::mem::take(&mut self.sends));
        }
        self.queued.clear();
        self.named.clear();
        self.sends.clear();
        outcome
    }

    fn submit(&mut self, wait: bool) -> io::Result<()> {
        let (mut next, mut unfinished_sends) = (0, self.sends.len());
        loop {
            let mut submission = self.ring.submission();
            let room = submission.capacity() - submission.len();
            let batch = &self.queued[next..self.queued.len().min(next + room)];
            // SAFETY: only sends refer to memory, which `sends` holds until their completions.
            unsafe { submission.push_multiple(batch) }.expect("the batch fits the room");
            next += batch.len();
            drop(submission);

            let all_pushed = next == self.queued.len();
            let is_idle = self.completions.is_empty() && self.finished_sends.is_empty();
            let blocks = all_pushed && (unfinished_sends > 0 || (wait && is_idle));
            match self.ring.submit_and_wait(blocks.into()).map_err(|cause| cause.raw_os_error()) {
                Ok(_) | Err(Some(libc::EINTR | libc::EBUSY | libc::EAGAIN)) => {}
                Err(code) => return Err(io::Error::from_raw_os_error(code.unwrap_or(libc::EIO))),
            }
            for completion in self.ring.completion() {
                let Some(index) = completion.user_data().checked_sub(SEND) else {
                    self.completions.push(completion);
                    continue;
                };
                if let Some((token, bytes)) =
                    self.sends.get_mut(index as usize).and_then(Option::take)
                {
                    self.finished_sends.push(Sent {
                        token,
                        bytes,
                        result: outcome(completion.result()),
                    });
                    unfinished_sends -= 1;
                }
            }
            if all_pushed && unfinished_sends == 0 && self.ring.submission().is_empty() {
                return Ok(());
            }
        }
    }

    pub(super) fn sent(&mut self) -> impl Iterator<Item = Sent> {
        self.finished_sends.drain(..)
    }

    /// Gives each other completion's token, with the bytes of a receive.
    pub(super) fn complete(&mut self, mut handle: impl FnMut(u64, Result<&[u8], Errno>)) {
        let mut completions = std::mem::take(&mut self.completions);
        for completion in completions.drain(..) {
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

    fn name(&mut self, socket: &Arc<OwnedFd>) -> Fd {
        self.named.push(Arc::clone(socket));
        Fd(socket.as_raw_fd())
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
