//! What a tap has seen, and why that may give no statistics.

use std::ops::AddAssign;

use pgtally_observe::Side;
use serde::{Deserialize, Serialize};

use crate::packet::{Packet, Server};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// From clients, and from the server.
    pub packets: [u64; 2],
    /// Places where a connection lacks bytes.
    pub gaps: u64,
    /// Attempts to connect that the server refused or never answered.
    pub unreachable: u64,
    /// Packets that the snap length cut, and the most that was kept of one.
    pub cut_packets: u64,
    pub snap_length: usize,
    /// Packets of other ports, hosts and protocols.
    pub other_packets: u64,
    /// Another port to which a PostgreSQL start-up packet went.
    pub other_port: Option<u16>,
}

/// All that a tap counts besides statements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Figures {
    pub counts: Counts,
    pub dropped_packets: u64,
    pub accepted_logins: u64,
    pub rejected_logins: u64,
    pub abandoned_logins: u64,
    pub cancel_requests: u64,
    /// Connections whose login was not seen, but for the encrypted ones.
    pub joined_connections: u64,
    pub encrypted_connections: u64,
    pub encrypted_bytes: u64,
    /// Connections that speak another protocol.
    pub foreign_connections: u64,
}

/// The figures that are series of their own, and so go on across an upgrade.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Counters {
    pub packets: u64,
    pub dropped_packets: u64,
    pub gaps: u64,
}

/// A fault in what was captured, with its remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Diagnosis {
    #[error(
        "no packet to or from {0} was seen: check the port and the interface, and that clients \
         use TCP, not a Unix socket"
    )]
    Nothing(Server),
    #[error(
        "no packet to or from {server} was seen, but PostgreSQL logins went to port {port}: \
         use --port {port}"
    )]
    WrongPort { server: Server, port: u16 },
    #[error(
        "only one direction was captured, the packets {} {server}, and a call needs both: filter \
         by `port`, without `src` or `dst`, on an interface that carries both, such as `any`",
        if *seen == Side::Client { "to" } else { "from" }
    )]
    OneDirection { server: Server, seen: Side },
    #[error(
        "the snap length of {snap_length} bytes cut {packets} packets short, and their calls are \
         missing: capture whole packets, as `tcpdump -s 0` does"
    )]
    SnapLength { packets: u64, snap_length: usize },
    #[error(
        "every connection is encrypted with TLS or GSS, which a tap cannot read: use the proxy, \
         or tap a hop that is plain, such as the one behind a pooler or before a cloud SQL proxy"
    )]
    OnlyEncrypted,
    #[error("the traffic on {0} is not PostgreSQL's: check the port")]
    NotPostgres(Server),
}

impl Counts {
    pub fn total_packets(&self) -> u64 {
        self.packets.iter().sum()
    }

    /// What the packets alone show to be wrong.
    pub fn diagnose(&self, server: Server) -> Option<Diagnosis> {
        let (packets, snap_length) = (self.cut_packets, self.snap_length);
        Some(match (self.packets, self.other_port) {
            ([0, 0], Some(port)) if port != server.port => Diagnosis::WrongPort { server, port },
            ([0, 0], _) if packets == 0 => Diagnosis::Nothing(server),
            ([(1..), 0], _) => Diagnosis::OneDirection { server, seen: Side::Client },
            ([0, (1..)], _) => Diagnosis::OneDirection { server, seen: Side::Server },
            _ if packets > 0 => Diagnosis::SnapLength { packets, snap_length },
            _ => return None,
        })
    }

    pub(crate) fn count_cut(&mut self, packet: &Packet<'_>) {
        if packet.wire_length > packet.bytes.len() {
            self.cut_packets += 1;
            self.snap_length = self.snap_length.max(packet.bytes.len());
        }
    }
}

impl Counters {
    pub(crate) fn plus(self, figures: &Figures) -> Counters {
        Counters {
            packets: self.packets + figures.counts.total_packets(),
            dropped_packets: self.dropped_packets + figures.dropped_packets,
            gaps: self.gaps + figures.counts.gaps,
        }
    }
}

impl Figures {
    pub fn diagnose(&self, server: Server) -> Option<Diagnosis> {
        let plain = self.accepted_logins + self.joined_connections;
        self.counts.diagnose(server).or(match plain {
            0 if self.encrypted_connections > 0 => Some(Diagnosis::OnlyEncrypted),
            0 if self.foreign_connections > 0 && self.rejected_logins == 0 => {
                Some(Diagnosis::NotPostgres(server))
            }
            _ => None,
        })
    }

    /// What has made the statistics partial since `earlier`, as sentences for their readers.
    pub(crate) fn partial_causes(&self, earlier: &Figures) -> impl Iterator<Item = &'static str> {
        let causes = [
            (
                self.dropped_packets > earlier.dropped_packets,
                "The tap dropped packets that came faster than it read, so some calls are missing.",
            ),
            (
                self.counts.gaps > earlier.counts.gaps,
                "The tap met gaps in connections, so some calls are missing.",
            ),
            (
                self.encrypted_bytes > earlier.encrypted_bytes,
                "The tap cannot read encrypted connections, so their calls are missing.",
            ),
        ];
        causes.into_iter().filter_map(|(applies, cause)| applies.then_some(cause))
    }
}

impl AddAssign for Figures {
    fn add_assign(&mut self, more: Figures) {
        self.counts += more.counts;
        self.dropped_packets = self.dropped_packets.saturating_add(more.dropped_packets);
        self.accepted_logins += more.accepted_logins;
        self.rejected_logins += more.rejected_logins;
        self.abandoned_logins += more.abandoned_logins;
        self.cancel_requests += more.cancel_requests;
        self.joined_connections += more.joined_connections;
        self.encrypted_connections += more.encrypted_connections;
        self.encrypted_bytes += more.encrypted_bytes;
        self.foreign_connections += more.foreign_connections;
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Counts) {
        self.packets[0] += more.packets[0];
        self.packets[1] += more.packets[1];
        self.gaps += more.gaps;
        self.unreachable += more.unreachable;
        self.cut_packets += more.cut_packets;
        self.snap_length = self.snap_length.max(more.snap_length);
        self.other_packets += more.other_packets;
        self.other_port = self.other_port.or(more.other_port);
    }
}
