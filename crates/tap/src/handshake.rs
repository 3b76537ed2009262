//! Follows a connection up to the point where a session begins. Passwords are skipped by their
//! length, and never kept.

use pgtally_observe::Side;
use pgtally_wire::startup::{self, Packet};
use pgtally_wire::{Framer, backend, frontend};

/// Of the settings that follow AuthenticationOk, and of the requests that a client sends ahead.
const MAX_KEPT_BYTES: usize = 16 << 10;
/// How many changes of direction of a joined connection are searched for signs of encryption.
const TURNS: u8 = 8;

#[derive(Default)]
pub struct Handshake {
    stage: Stage,
    /// The start-up packet as far as it has come. After it, requests that were sent ahead.
    from_client: Vec<u8>,
    framers: [Framer; 2],
    identity: Option<Identity>,
    /// The settings that the server has reported.
    from_server: Vec<u8>,
    /// The SYN was not seen, so bytes that look like a start-up packet may be data.
    in_doubt: bool,
}

/// What the start-up packet and the server say about a session.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    pub database: Box<str>,
    pub user: Box<str>,
    pub application: Box<str>,
    pub replication: bool,
    pub pid: Option<i32>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Accepted(Welcome),
    Rejected,
    CancelRequest,
    Encrypted,
    NotPostgres,
    /// The connection is somewhere past its start. Go on calling [`Handshake::read`] while
    /// [`Handshake::may_be_encrypted`].
    Joined(Option<Identity>),
}

/// The beginning of a session: the server's bytes first, then the client's.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Welcome {
    pub identity: Identity,
    /// Its ParameterStatus messages, its ReadyForQuery and whatever followed that.
    pub from_server: Vec<u8>,
    pub from_client: Vec<u8>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Startup,
    /// The server's answer to an SSLRequest or a GSSENCRequest is due.
    Negotiating,
    Authenticating,
    Joined {
        last: Option<Side>,
        turns: u8,
        last_looked_encrypted: bool,
    },
}

impl Handshake {
    pub fn new(from_start: bool) -> Handshake {
        Handshake { in_doubt: !from_start, ..Handshake::default() }
    }

    /// Takes one segment. With [`Outcome::Joined`], the segment is also the session's first.
    pub fn read(&mut self, from: Side, bytes: &[u8]) -> Option<Outcome> {
        let outcome = match (self.stage, from) {
            (Stage::Joined { .. }, _) => return self.look_for_encryption(from, bytes),
            (Stage::Startup | Stage::Negotiating, Side::Client) => self.read_startup(bytes),
            (Stage::Startup | Stage::Negotiating, Side::Server) => self.read_answer(bytes),
            (Stage::Authenticating, Side::Client) => self.read_responses(bytes),
            (Stage::Authenticating, Side::Server) => self.read_challenges(bytes),
        };
        match outcome? {
            Outcome::NotPostgres if self.in_doubt || self.identity.is_some() => {
                let joined = self.gap();
                self.look_for_encryption(from, bytes);
                Some(joined)
            }
            outcome => Some(outcome),
        }
    }

    /// Bytes were lost, so the rest of the login cannot be followed.
    pub fn gap(&mut self) -> Outcome {
        let identity = self.identity.take().filter(|_| !self.in_doubt);
        let turns = if identity.is_some() { TURNS } else { 0 };
        let stage = Stage::Joined { last: None, turns, last_looked_encrypted: false };
        *self = Handshake { stage, ..Handshake::default() };
        Outcome::Joined(identity)
    }

    pub fn may_be_encrypted(&self) -> bool {
        !matches!(self.stage, Stage::Joined { turns: TURNS.., .. })
    }

    /// Whether a start-up packet has asked for a session that the server has not yet granted.
    pub fn is_logging_in(&self) -> bool {
        self.identity.is_some() && !self.in_doubt
    }

    fn read_startup(&mut self, bytes: &[u8]) -> Option<Outcome> {
        if self.from_client.is_empty() && !self.in_doubt && is_tls(bytes, startup::TLS_HANDSHAKE) {
            return Some(Outcome::Encrypted);
        }
        // A start-up packet in doubt must fill its segment.
        let is_whole = startup::packet_length(bytes) == Ok(Some(bytes.len()));
        if (self.in_doubt && !is_whole) || self.from_client.len() > MAX_KEPT_BYTES {
            return Some(Outcome::NotPostgres);
        }
        self.from_client.extend_from_slice(bytes);
        if self.stage == Stage::Startup { self.parse_startup() } else { None }
    }

    fn parse_startup(&mut self) -> Option<Outcome> {
        let Ok(length) = startup::packet_length(&self.from_client) else {
            return Some(Outcome::NotPostgres);
        };
        let length = length.filter(|&length| length <= self.from_client.len())?;
        let rest = self.from_client.split_off(length);
        let packet = std::mem::take(&mut self.from_client);
        match Packet::parse(&packet) {
            Ok(Packet::SslRequest | Packet::GssEncRequest) => {
                (self.stage, self.from_client) = (Stage::Negotiating, rest);
                None
            }
            Ok(Packet::StartupMessage(parameters)) => {
                let text = |name| String::from_utf8_lossy(name).into();
                self.identity = Some(Identity {
                    database: text(parameters.database),
                    user: text(parameters.user),
                    application: text(parameters.application_name),
                    replication: parameters.replication,
                    pid: None,
                });
                self.stage = Stage::Authenticating;
                self.read_responses(&rest)
            }
            Ok(Packet::CancelRequest { .. }) => Some(Outcome::CancelRequest),
            Err(_) => Some(Outcome::NotPostgres),
        }
    }

    /// What a server says before it has a StartupMessage.
    fn read_answer(&mut self, bytes: &[u8]) -> Option<Outcome> {
        let was_asked = self.stage == Stage::Negotiating;
        match bytes {
            [b'S' | b'G'] if was_asked => Some(Outcome::Encrypted),
            [b'N', rest @ ..] if was_asked => {
                (self.stage, self.in_doubt) = (Stage::Startup, false);
                let outcome = self.parse_startup();
                outcome
                    .or_else(|| if rest.is_empty() { None } else { self.read(Side::Server, rest) })
            }
            [backend::ERROR_RESPONSE, ..] if was_asked || !self.in_doubt => Some(Outcome::Rejected),
            _ => Some(Outcome::NotPostgres),
        }
    }

    fn read_responses(&mut self, mut bytes: &[u8]) -> Option<Outcome> {
        let framer = &mut self.framers[Side::Client as usize];
        while let Some(&tag) = bytes.first() {
            let is_request = framer.at_boundary() && tag != frontend::PASSWORD_MESSAGE;
            if is_request || !self.from_client.is_empty() {
                return keep(&mut self.from_client, &[bytes]);
            }
            if framer.next(&mut bytes, |_| 0).is_err() {
                return Some(Outcome::NotPostgres);
            }
        }
        None
    }

    fn read_challenges(&mut self, mut bytes: &[u8]) -> Option<Outcome> {
        let framer = &mut self.framers[Side::Server as usize];
        let wanted = |tag| match tag {
            backend::PARAMETER_STATUS => MAX_KEPT_BYTES,
            // The process ID without the secret, or the transaction's state.
            backend::BACKEND_KEY_DATA | backend::READY_FOR_QUERY => 4,
            _ => 0,
        };
        loop {
            let Ok(message) = framer.next(&mut bytes, wanted) else {
                return Some(Outcome::NotPostgres);
            };
            let message = message?;
            let length = (message.length as u32 + 4).to_be_bytes();
            let whole = [&[message.tag][..], &length, message.body];
            match message.tag {
                backend::AUTHENTICATION => self.in_doubt = false,
                backend::NOTICE_RESPONSE | backend::NEGOTIATE_PROTOCOL_VERSION => {}
                _ if self.in_doubt => return Some(Outcome::NotPostgres),
                backend::ERROR_RESPONSE => return Some(Outcome::Rejected),
                backend::BACKEND_KEY_DATA => {
                    self.identity.as_mut()?.pid = backend::process_id(message.body).ok();
                }
                backend::PARAMETER_STATUS => {
                    if let Some(outcome) = keep(&mut self.from_server, &whole) {
                        return Some(outcome);
                    }
                }
                backend::READY_FOR_QUERY if message.length == 1 => {
                    return Some(Outcome::Accepted(Welcome {
                        from_server: [&self.from_server[..], &whole.concat(), bytes].concat(),
                        from_client: std::mem::take(&mut self.from_client),
                        identity: self.identity.take()?,
                    }));
                }
                _ => return Some(Outcome::NotPostgres),
            }
        }
    }

    /// A connection is encrypted if both sides in turn begin with a record of TLS or GSS. No
    /// message of PostgreSQL's begins as they do.
    fn look_for_encryption(&mut self, from: Side, bytes: &[u8]) -> Option<Outcome> {
        let Stage::Joined { last, turns, last_looked_encrypted } = &mut self.stage else {
            return None;
        };
        if last.replace(from) == Some(from) {
            return None;
        }
        *turns = turns.saturating_add(1);
        // A length, then the identifier of a Kerberos wrap token (RFC 4121).
        let is_gss = matches!(bytes, [0, 0, _, _, 5, 4, ..]);
        let looks_encrypted = is_gss || (0x14..=0x17).any(|record| is_tls(bytes, record));
        let both = std::mem::replace(last_looked_encrypted, looks_encrypted) && looks_encrypted;
        both.then_some(Outcome::Encrypted)
    }
}

/// A record's type, then as much of a version from SSL 3 to TLS 1.3 as there is.
fn is_tls(bytes: &[u8], record: u8) -> bool {
    bytes.first() == Some(&record) && matches!(bytes[1..], [] | [3] | [3, 0..=4, ..])
}

/// Past the limit, the login is given up and the session joined later.
fn keep(kept: &mut Vec<u8>, parts: &[&[u8]]) -> Option<Outcome> {
    if kept.len() + parts.iter().map(|part| part.len()).sum::<usize>() > MAX_KEPT_BYTES {
        return Some(Outcome::NotPostgres);
    }
    parts.iter().for_each(|part| kept.extend_from_slice(part));
    None
}
