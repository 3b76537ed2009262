//! What can stand between the load and the server.

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Kind {
    /// No proxy
    Direct,
    /// No proxy, with pg_stat_statements
    Pgss,
    /// HAProxy in TCP mode, one thread
    Haproxy,
    /// PgBouncer in session mode
    Pgbouncer,
    /// A minimal blind relay on epoll
    Floor,
    /// A minimal blind relay on io_uring, with multishot receives
    RingFloor,
    /// A blind relay on tokio's current-thread runtime
    Tokio,
    /// pgtally on epoll
    Epoll,
    /// pgtally on io_uring
    IoUring,
    /// No proxy, beside a loop that reads a packet ring and does nothing else
    Capture,
    /// No proxy, beside pgtally's tap
    Tap,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Direct => "direct",
            Kind::Pgss => "pgss",
            Kind::Haproxy => "haproxy",
            Kind::Pgbouncer => "pgbouncer",
            Kind::Floor => "floor",
            Kind::RingFloor => "ring_floor",
            Kind::Tokio => "tokio",
            Kind::Epoll => "epoll",
            Kind::IoUring => "io_uring",
            Kind::Capture => "capture",
            Kind::Tap => "tap",
        }
    }

    pub fn is_pgtally(self) -> bool {
        self.is_driver() || self == Kind::Tap
    }

    pub fn is_driver(self) -> bool {
        matches!(self, Kind::Epoll | Kind::IoUring)
    }

    pub fn captures(self) -> bool {
        matches!(self, Kind::Capture | Kind::Tap)
    }
}
