//! Reads a client's first packets, and starts TLS if it asks.

use std::io;

use bytes::Bytes;
use pgtally_wire::Invalid;
use pgtally_wire::startup::{self, Packet};
use tokio::time::{Instant, timeout_at};

use super::Client;
use crate::listener::Arrival;
use crate::refusal::Refusal;
use crate::route::Route;
use crate::shared::Shared;
use crate::tls::{ALPN, Credentials};
use crate::transport::{Peer, tune};

/// The first packet that is not about encryption.
pub(super) enum Greeting {
    LogIn(Startup),
    Cancel { key: Bytes, packet: Bytes },
}

pub(super) struct Startup {
    pub packet: Bytes,
    pub database: Box<str>,
    pub user: Box<str>,
    pub application: Box<str>,
    pub replication: bool,
}

impl Greeting {
    fn parse(packet: Bytes) -> Result<Greeting, Refusal> {
        let text = |bytes| String::from_utf8_lossy(bytes).into();
        match Packet::parse(&packet) {
            Ok(Packet::StartupMessage(parameters)) => Ok(Greeting::LogIn(Startup {
                database: text(parameters.database),
                user: text(parameters.user),
                application: text(parameters.application_name),
                replication: parameters.replication,
                packet: packet.clone(),
            })),
            Ok(Packet::CancelRequest { key }) => {
                Ok(Greeting::Cancel { key: packet.slice_ref(key), packet: packet.clone() })
            }
            Ok(_) => Err(Refusal::Protocol("encryption was requested twice".to_owned())),
            Err(version @ Invalid::Version { .. }) => Err(Refusal::Version(version)),
            Err(invalid) => Err(Refusal::Protocol(invalid.to_string())),
        }
    }
}

/// `None` if there is no longer a way to talk to the client. It can be cancelled.
pub(super) async fn greet(
    arrival: Arrival,
    route: &Route,
    shared: &Shared,
    deadline: Instant,
) -> Option<(Client, Result<Greeting, Refusal>)> {
    let (mut client, direct) = timeout_at(deadline, arrive(arrival)).await.ok()?.ok()?;
    let credentials = route.credentials.as_ref().filter(|_| client.address.is_some());
    let secure = async |client, credentials| {
        let secured = timeout_at(deadline, start_tls(client, credentials, direct)).await.ok()?;
        secured.inspect_err(|cause| log_handshake(cause, route, shared)).ok()
    };
    if direct {
        client = secure(client, credentials?).await?;
    }

    let (mut asked_tls, mut asked_gss) = (direct, direct);
    loop {
        let timed_out = Refusal::LoginTimeout(route.config.login_timeout);
        let packet =
            match timeout_at(deadline, packet(&mut client.peer)).await.unwrap_or(Err(timed_out)) {
                Ok(packet) => packet?,
                Err(refusal) => return Some((client, Err(refusal))),
            };
        let (asked, credentials) = match Packet::parse(&packet) {
            Ok(Packet::SslRequest) if !asked_tls => (&mut asked_tls, credentials),
            Ok(Packet::GssEncRequest) if !asked_gss => (&mut asked_gss, None),
            _ => return Some((client, Greeting::parse(packet))),
        };
        *asked = true;
        // They could have been put there by someone on the path (CVE-2021-23214).
        if !client.peer.unread.is_empty() {
            let cause = "unencrypted data followed a request for encryption".to_owned();
            return Some((client, Err(Refusal::Protocol(cause))));
        }
        client.peer.send(if credentials.is_some() { b"S" } else { b"N" }).await.ok()?;
        if let Some(credentials) = credentials {
            client = secure(client, credentials).await?;
            asked_gss = true;
        }
    }
}

/// The client, and whether it opens with a TLS handshake.
async fn arrive(arrival: Arrival) -> io::Result<(Client, bool)> {
    Ok(match arrival {
        Arrival::Unix(stream) => {
            (Client { peer: Peer::new(stream), address: None, has_tls: false }, false)
        }
        Arrival::Tcp(stream, mut address) => {
            tune(&stream)?;
            address.set_ip(address.ip().to_canonical());
            let mut first = [0];
            stream.peek(&mut first).await?;
            let client = Client { peer: Peer::new(stream), address: Some(address), has_tls: false };
            (client, first == [startup::TLS_HANDSHAKE])
        }
    })
}

/// `None` if the client has gone.
async fn packet(peer: &mut Peer) -> Result<Option<Bytes>, Refusal> {
    loop {
        let length = startup::packet_length(&peer.unread);
        let length = length.map_err(|invalid| Refusal::Protocol(invalid.to_string()))?;
        if let Some(length) = length.filter(|&length| length <= peer.unread.len()) {
            return Ok(Some(peer.unread.split_to(length).freeze()));
        }
        if peer.fill(peer.unread.len() + 1).await.is_err() {
            return Ok(None);
        }
    }
}

async fn start_tls(client: Client, credentials: &Credentials, direct: bool) -> io::Result<Client> {
    let stream = credentials.acceptor.accept(client.peer.stream).await?;
    if direct && stream.get_ref().1.alpn_protocol() != Some(ALPN) {
        return Err(io::Error::other("direct TLS needs the ALPN protocol \"postgresql\""));
    }
    Ok(Client { peer: Peer::new(stream), address: client.address, has_tls: true })
}

fn log_handshake(cause: &io::Error, route: &Route, shared: &Shared) {
    if let Some(suppressed) = shared.log_limit.allow("handshake") {
        let upstream = &route.config.name;
        tracing::warn!(upstream, %cause, suppressed, "a client's TLS handshake failed");
    }
}
