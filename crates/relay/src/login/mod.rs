//! A connection from its first byte to the server's first ReadyForQuery.

mod authenticate;
mod greeting;
mod open;
mod reauthenticate;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use pgtally_observe::{Identity, describe_client};
use pgtally_wire::backend;
use tokio::time::{Instant, timeout_at};

use self::greeting::{Greeting, Startup};
use crate::dial::Server;
use crate::listener::{Arrival, Evicted};
use crate::refusal::Refusal;
use crate::route::{Outcome, Permit, Route};
use crate::shared::Shared;
use crate::transport::{Frame, Peer};
use crate::worker::Established;

/// Of the settings and notices that follow AuthenticationOk.
const MAX_STARTUP_ANSWER_BYTES: usize = 1 << 20;

struct Client {
    peer: Peer,
    /// `None` on a Unix socket.
    address: Option<SocketAddr>,
    has_tls: bool,
}

enum Failure {
    Refused(Refusal),
    /// By the server, with these final messages.
    Rejected(Bytes),
    ClientGone,
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Failure {
        Failure::Refused(refusal)
    }
}

impl Failure {
    fn of_client(cause: io::Error) -> Failure {
        match cause.kind() {
            io::ErrorKind::InvalidData => Refusal::Protocol(cause.to_string()).into(),
            _ => Failure::ClientGone,
        }
    }

    fn of_server(route: &Route, cause: impl ToString) -> Failure {
        let address = route.config.upstream.to_string();
        Refusal::ServerFailed { address, cause: cause.to_string() }.into()
    }
}

/// A login that the server has accepted.
struct Accepted {
    server: Server,
    /// All that the server sent after AuthenticationOk.
    messages: BytesMut,
    key: Option<Frame>,
    permit: Permit,
}

/// `evicted` ends a connection that has no permit when its place is needed.
pub(super) async fn serve(
    arrival: Arrival,
    route: Arc<Route>,
    shared: Arc<Shared>,
    evicted: Evicted,
) {
    let deadline = Instant::now() + route.config.login_timeout;
    let admitted = tokio::select! {
        biased;
        admitted = receive(arrival, &route, &shared, deadline) => admitted,
        _ = evicted => None,
    };
    let Some((mut client, startup, permit)) = admitted else { return };

    let timed_out = Refusal::LoginTimeout(route.config.login_timeout);
    let logging_in =
        timeout_at(deadline, log_in(&mut client, &startup.packet, permit, &route, &shared));
    match logging_in.await.unwrap_or(Err(timed_out.into())) {
        Ok(accepted) => {
            let handed_over = hand_over(client, accepted, startup, &route, &shared);
            let outcome = handed_over.map_or(Outcome::Abandoned, |()| Outcome::Accepted);
            route.upstream.count_login(outcome);
        }
        Err(failure) => fail(client, failure, &route, &shared).await,
    }
}

/// Deals with every connection but one that may go on to log in. It can be cancelled.
async fn receive(
    arrival: Arrival,
    route: &Arc<Route>,
    shared: &Shared,
    deadline: Instant,
) -> Option<(Client, Startup, Permit)> {
    let (client, greeting) = greeting::greet(arrival, route, shared, deadline).await?;
    let refusal = match greeting {
        Ok(Greeting::LogIn(startup)) => match admit(&client, route, shared) {
            Ok(permit) => return Some((client, startup, permit)),
            Err(refusal) => refusal,
        },
        Ok(Greeting::Cancel { key, packet }) => {
            let Shared { cancel_keys, older, log_limit, .. } = shared;
            let forwarded = cancel_keys.forward(&key, &packet, route, older.get(), log_limit);
            if let Ok(Err(cause)) = timeout_at(deadline, forwarded).await
                && let Some(suppressed) = log_limit.allow("cancel")
            {
                let upstream = &route.config.name;
                tracing::warn!(upstream, %cause, suppressed, "cannot pass on a cancel request");
            }
            client.peer.close_with(&[]).await;
            return None;
        }
        Err(refusal) => refusal,
    };
    fail(client, refusal.into(), route, shared).await;
    None
}

fn admit(client: &Client, route: &Route, shared: &Shared) -> Result<Permit, Refusal> {
    if route.config.tls_required && !client.has_tls && client.address.is_some() {
        return Err(Refusal::TlsRequired);
    }
    shared.admit(route)
}

async fn log_in(
    client: &mut Client,
    packet: &[u8],
    permit: Permit,
    route: &Route,
    shared: &Shared,
) -> Result<Accepted, Failure> {
    let mut server = open::open(packet, route, shared).await?;
    let first = server.peer.frame().await.map_err(|cause| Failure::of_server(route, cause))?;
    authenticate::relay(client, &mut server, first, route).await?;
    let (mut messages, mut key) = (BytesMut::new(), None);
    while messages.len() <= MAX_STARTUP_ANSWER_BYTES {
        let frame = server.peer.frame().await.map_err(|cause| Failure::of_server(route, cause))?;
        messages.extend_from_slice(&frame.0);
        match frame.tag() {
            backend::READY_FOR_QUERY => {
                messages.extend_from_slice(&server.peer.unread);
                return Ok(Accepted { server, messages, key, permit });
            }
            backend::ERROR_RESPONSE => return Err(Failure::Rejected(messages.freeze())),
            backend::BACKEND_KEY_DATA => key = Some(frame),
            _ => {}
        }
    }
    Err(Failure::of_server(route, "it sent more than 1 MiB before ReadyForQuery"))
}

fn hand_over(
    client: Client,
    Accepted { server, messages, key, permit }: Accepted,
    startup: Startup,
    route: &Arc<Route>,
    shared: &Shared,
) -> io::Result<()> {
    let (key, redial) = (key.as_ref().map(Frame::body), server.redial());
    let upstream = Arc::clone(&route.upstream.name);
    let mut identity = Identity::new(upstream, &startup.database, &startup.user);
    identity.application = startup.application;
    identity.replication = startup.replication;
    identity.pid = key.and_then(|key| backend::process_id(key).ok());
    identity.client = client.address;
    identity.upstream_local_port = server.addresses.map(|addresses| addresses.local.port());
    shared.workers.adopt(Established {
        sockets: [client.peer.stream.detach()?, server.peer.stream.detach()?],
        unread: [client.peer.unread, messages],
        identity,
        permit,
        cancel_key: key.map(|key| shared.cancel_keys.register(key, route, redial)),
    });
    Ok(())
}

async fn fail(client: Client, failure: Failure, route: &Route, shared: &Shared) {
    let (outcome, final_messages) = match failure {
        Failure::ClientGone => return route.upstream.count_login(Outcome::Abandoned),
        Failure::Rejected(final_messages) => (Outcome::Rejected, final_messages),
        Failure::Refused(refusal) => {
            log(&refusal, &client, route, shared);
            (refusal.outcome(), refusal.to_message().freeze())
        }
    };
    route.upstream.count_login(outcome);
    client.peer.close_with(&final_messages).await;
}

fn log(refusal: &Refusal, client: &Client, route: &Route, shared: &Shared) {
    let sqlstate = refusal.sqlstate();
    let Some(suppressed) = shared.log_limit.allow(sqlstate) else { return };
    let (upstream, client) = (&route.config.name, describe_client(client.address));
    let retries_plain = matches!(refusal, Refusal::ChannelBinding) && !route.config.tls_required;
    let advice = retries_plain.then_some(
        "with sslmode=prefer this client now retries without TLS: set tls_required = true",
    );
    tracing::warn!(upstream, client, sqlstate, cause = %refusal, advice, suppressed, "login refused");
}
