//! A link's statistics, which another thread takes over while the link holds long SQL.

use pgtally_observe::{Connection, Observer, Side};

/// Reading this much SQL takes about a millisecond.
const LONG_TEXT_BYTES: usize = 64 << 10;
/// Past it the link is not read until the other thread has caught up.
const MAX_BACKLOG_BYTES: usize = 1 << 20;

pub struct Observed {
    /// `None` while it is lent to the other thread.
    pub connection: Option<Connection>,
    backlog: Vec<Chunk>,
    backlog_bytes: usize,
}

/// Bytes that have been relayed but not observed yet.
pub struct Chunk {
    pub from: Side,
    pub bytes: Box<[u8]>,
    pub time: u64,
}

impl Observed {
    pub fn new(connection: Connection) -> Observed {
        Observed { connection: Some(connection), backlog: Vec::new(), backlog_bytes: 0 }
    }

    /// The offsets at which to add a Flush, or `None` if the bytes have joined the backlog.
    #[inline]
    pub fn saw<'a>(
        &mut self,
        from: Side,
        bytes: &[u8],
        time: u64,
        observer: &'a mut Observer,
    ) -> Option<&'a [usize]> {
        if let Some(connection) = &mut self.connection
            && self.backlog.is_empty()
            && !is_slow_to_observe(connection)
        {
            return Some(observer.saw(connection, from, bytes, time));
        }
        self.backlog_bytes += size_of::<Chunk>() + bytes.len();
        self.backlog.push(Chunk { from, bytes: bytes.into(), time });
        None
    }

    /// The connection, if it has observed every byte.
    pub fn up_to_date(&self) -> Option<&Connection> {
        self.connection.as_ref().filter(|_| self.backlog.is_empty())
    }

    pub fn has_room(&self) -> bool {
        self.backlog_bytes < MAX_BACKLOG_BYTES
    }

    pub fn is_due_to_be_lent(&self) -> bool {
        !self.backlog.is_empty() && self.connection.is_some()
    }

    pub fn has_answers_in_backlog(&self) -> bool {
        self.backlog.iter().any(|chunk| chunk.from == Side::Server)
    }

    pub fn take_backlog(&mut self) -> Vec<Chunk> {
        self.backlog_bytes = 0;
        std::mem::take(&mut self.backlog)
    }
}

#[inline]
pub fn is_slow_to_observe(connection: &Connection) -> bool {
    connection.longest_text() >= LONG_TEXT_BYTES
}

pub fn catch_up(connection: &mut Connection, backlog: Vec<Chunk>, observer: &mut Observer) {
    for Chunk { from, bytes, time } in backlog {
        observer.saw(connection, from, &bytes, time);
    }
}
