//! Gives reassembled connections to an observer, from their login or from wherever they are met.

use std::sync::Arc;

use pgtally_observe::{Activity, Identity, Observer, Side, State, Summary, Work};
use pgtally_session::{Budgets, Settings};
use pgtally_stats::Registry;
use pgtally_stats::units::SECOND;

use crate::diagnosis::Figures;
use crate::handshake::{self, Handshake, Outcome};
use crate::packet::{Packet, Server};
use crate::tcp::{Ending, Endpoints, Reassembler, Streams};

/// The database and the user of a connection whose start-up packet was not read.
const UNKNOWN: &str = "(unknown)";
const UNSEEN_WAIT: &str = "Connections that the tap had only just joined were waiting for an answer, so they are missing from the load and from pile-ups.";

/// One thread's share of a server's traffic: packets in, statistics out.
pub(crate) struct Follower {
    reassembler: Reassembler<Sessions>,
    sessions: Sessions,
    registry: Arc<Registry>,
    /// What the registry has been told.
    reported: Figures,
    /// Packets of any connection may be missing up to this time.
    missed_until: u64,
}

struct Sessions {
    observer: Observer,
    upstream: Arc<str>,
    figures: Figures,
}

/// With neither a handshake nor a session, it is of no further interest.
struct Connection {
    endpoints: Endpoints,
    handshake: Option<Box<Handshake>>,
    observed: Option<pgtally_observe::Connection>,
    is_encrypted: bool,
}

impl Follower {
    pub fn new(
        (upstream, server): (&str, Server),
        settings: Settings,
        budgets: Budgets,
        registry: &Arc<Registry>,
        seed: u64,
    ) -> Follower {
        let observer = Observer::new(read_only(settings), budgets, registry, seed);
        Follower {
            reassembler: Reassembler::new(server),
            sessions: Sessions { observer, upstream: upstream.into(), figures: Figures::default() },
            registry: Arc::clone(registry),
            reported: Figures::default(),
            missed_until: 0,
        }
    }

    #[inline]
    pub fn packet(&mut self, packet: &Packet<'_>) {
        self.reassembler.packet(packet, &mut self.sessions);
    }

    pub fn advance(&mut self, now: u64) {
        self.reassembler.advance(now, &mut self.sessions);
    }

    pub fn clock_was_set(&mut self) {
        self.reassembler.clock_was_set(&mut self.sessions);
    }

    /// Statements that still run are no calls.
    pub fn finish(&mut self) {
        self.reassembler.finish(&mut self.sessions);
    }

    /// Counts packets that were lost before they came here, at `now` or earlier.
    pub fn count_dropped(&mut self, packets: u64, now: u64) {
        if packets > 0 {
            let dropped = &mut self.sessions.figures.dropped_packets;
            *dropped = dropped.saturating_add(packets);
            self.may_have_missed(now);
        }
    }

    /// Packets up to `now` may be missing.
    pub fn may_have_missed(&mut self, now: u64) {
        self.missed_until = now;
    }

    /// Another process has read the ring until now.
    pub fn count_earlier_reader(&mut self) {
        self.sessions.figures.counts.gaps += 1;
    }

    /// Also tells the registry if traffic was missed since the last call.
    pub fn report(&mut self, now: u64) -> Figures {
        let mut figures = self.sessions.figures;
        figures.counts += self.reassembler.counts();
        let earlier = std::mem::replace(&mut self.reported, figures);
        figures.partial_causes(&earlier).for_each(|cause| self.registry.mark_partial(cause, now));
        figures
    }

    pub fn configure(&mut self, settings: Settings) {
        self.sessions
            .observer
            .configure(read_only(settings), observed(&mut self.reassembler, self.missed_until));
    }

    pub fn activity(&mut self, now: u64) -> Vec<Activity> {
        self.sessions.observer.activity(observed(&mut self.reassembler, self.missed_until), now)
    }

    pub fn work(&mut self, now: u64) -> Vec<Work> {
        let waits_unseen = |(last_seen, connection): (u64, &mut Connection)| {
            (self.missed_until..now.saturating_sub(SECOND)).contains(&last_seen)
                && connection.observed.as_ref().is_some_and(|one| one.seems_to_wait())
        };
        if self.reassembler.connections().any(waits_unseen) {
            self.registry.mark_partial(UNSEEN_WAIT, now);
        }
        self.sessions.observer.work(observed(&mut self.reassembler, self.missed_until), now)
    }

    pub fn summaries(&mut self, now: u64) -> Vec<Summary> {
        let connections =
            observed(&mut self.reassembler, self.missed_until).map(|connection| &*connection);
        self.sessions.observer.summaries(connections, now)
    }
}

/// A tap cannot add the Flush messages that these settings need.
fn read_only(mut settings: Settings) -> Settings {
    (settings.track_planning, settings.track_pipelines) = (false, false);
    settings
}

/// Marks as stale those that have been silent since a loss. Their answer or their end may be among
/// the lost packets, and they would then seem to be busy for hours.
fn observed(
    reassembler: &mut Reassembler<Sessions>,
    missed_until: u64,
) -> impl Iterator<Item = &mut pgtally_observe::Connection> {
    reassembler.connections().filter_map(move |(last_seen, connection)| {
        let observed = connection.observed.as_mut()?;
        observed.set_stale(last_seen < missed_until);
        Some(observed)
    })
}

impl Streams for Sessions {
    type Connection = Connection;

    fn open(&mut self, endpoints: Endpoints, from_start: bool, _: u64) -> Connection {
        let handshake = Some(Box::new(Handshake::new(from_start)));
        Connection { endpoints, handshake, observed: None, is_encrypted: false }
    }

    #[inline]
    fn bytes(&mut self, connection: &mut Connection, from: Side, bytes: &[u8], now: u64) {
        if connection.handshake.is_some() && !self.follow_handshake(connection, from, bytes, now) {
            return;
        }
        if connection.is_encrypted {
            self.figures.encrypted_bytes += bytes.len() as u64;
        }
        if let Some(observed) = &mut connection.observed {
            self.observer.saw(observed, from, bytes, now);
        }
    }

    fn gap(&mut self, connection: &mut Connection, from: Side, now: u64) {
        if let Some(observed) = &mut connection.observed {
            self.observer.gap(observed, from, now);
        } else if let Some(handshake) = &mut connection.handshake {
            let outcome = handshake.gap();
            self.begin(connection, outcome, now);
        }
    }

    fn close(&mut self, connection: Connection, ending: Ending, now: u64) {
        let was_logging_in =
            connection.handshake.is_some_and(|handshake| handshake.is_logging_in());
        self.figures.abandoned_logins += u64::from(was_logging_in);
        match (connection.observed, ending) {
            (Some(observed), Ending::Closed) => self.observer.close(observed, now),
            (Some(observed), Ending::Unseen) => self.observer.abandon(observed, now),
            (None, _) => {}
        }
    }

    fn is_idle(&self, connection: &Connection) -> bool {
        connection.observed.as_ref().is_some_and(|observed| observed.state().0 == State::Idle)
    }
}

impl Sessions {
    /// Says whether the observer has still to see `bytes`.
    #[cold]
    fn follow_handshake(
        &mut self,
        connection: &mut Connection,
        from: Side,
        bytes: &[u8],
        now: u64,
    ) -> bool {
        let outcome =
            connection.handshake.as_mut().and_then(|handshake| handshake.read(from, bytes));
        let is_welcome = matches!(outcome, Some(Outcome::Accepted(_)));
        if let Some(outcome) = outcome {
            self.begin(connection, outcome, now);
        }
        connection.handshake.take_if(|handshake| !handshake.may_be_encrypted());
        !is_welcome
    }

    fn begin(&mut self, connection: &mut Connection, outcome: Outcome, now: u64) {
        let endpoints = connection.endpoints;
        if !matches!(outcome, Outcome::Joined(_)) {
            connection.handshake = None;
        }
        match outcome {
            Outcome::Accepted(welcome) => {
                self.figures.accepted_logins += 1;
                let identity = self.identity(endpoints, Some(welcome.identity));
                let observed = connection.observed.insert(self.observer.open(identity, now));
                self.observer.saw(observed, Side::Server, &welcome.from_server, now);
                if !welcome.from_client.is_empty() {
                    self.observer.saw(observed, Side::Client, &welcome.from_client, now);
                }
            }
            Outcome::Joined(known) => {
                self.figures.joined_connections += 1;
                connection.observed =
                    Some(self.observer.join(self.identity(endpoints, known), now));
            }
            Outcome::Encrypted => {
                self.figures.encrypted_connections += 1;
                let encrypted = self.observer.open_encrypted(self.identity(endpoints, None), now);
                if let Some(joined) = connection.observed.replace(encrypted) {
                    self.figures.joined_connections -= 1;
                    self.observer.abandon(joined, now);
                }
                connection.is_encrypted = true;
            }
            Outcome::Rejected => self.figures.rejected_logins += 1,
            Outcome::CancelRequest => self.figures.cancel_requests += 1,
            Outcome::NotPostgres => self.figures.foreign_connections += 1,
        }
    }

    fn identity(&self, endpoints: Endpoints, known: Option<handshake::Identity>) -> Identity {
        let mut identity = Identity::new(Arc::clone(&self.upstream), UNKNOWN, UNKNOWN);
        identity.client = Some(endpoints.client);
        identity.upstream_local_port = Some(endpoints.client.port());
        if let Some(known) = known {
            (identity.database, identity.user) = (known.database, known.user);
            (identity.application, identity.replication) = (known.application, known.replication);
            identity.pid = known.pid;
        }
        identity
    }
}
