//! A connection from its first byte to the server's first ReadyForQuery.

mod authenticate;
mod greeting;
mod reauthenticate;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use pgtally_observe::{Identity, describe_client};
use pgtally_wire::backend::{self, ErrorFields};
use tokio::time::{Instant, timeout_at};

use self::greeting::{Greeting, Startup};
use crate::dial::{Dial, Server};
use crate::listener::{Arrival, Evicted};
use crate::refusal::Refusal;
use crate::route::{Outcome, Permit, Route};
use crate::shared::Shared;
use crate::transport::{Frame, Peer};
use crate::words::UpstreamTls;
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
    let logging_in = timeout_at(deadline, log_in(&mut client, &startup.packet, permit, &route));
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
            let forwarded = timeout_at(deadline, shared.cancel_keys.forward(&key, &packet, route));
            if let Ok(Err(cause)) = forwarded.await
                && let Some(suppressed) = shared.may_log("cancel")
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
) -> Result<Accepted, Failure> {
    let (mut server, first) = open(packet, route).await?;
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

/// Connects, sends the start-up packet, and reads the first answer.
async fn open(packet: &[u8], route: &Route) -> Result<(Server, Frame), Failure> {
    let attempt = async |dial: Dial| {
        let address = route.config.upstream.to_string();
        let connected = dial.connect(route).await;
        let mut server = connected.map_err(|cause| Refusal::Unreachable { address, cause })?;
        let failed = |cause| Failure::of_server(route, cause);
        server.peer.send(packet).await.map_err(failed)?;
        let first = server.peer.frame().await.map_err(failed)?;
        Ok::<_, Failure>((server, first))
    };
    let is_unauthorised = |frame: &Frame| {
        frame.tag() == backend::ERROR_RESPONSE
            && &ErrorFields::parse(frame.body()).sqlstate == b"28000"
    };

    let (server, first) = attempt(Dial::default()).await?;
    // As libpq does, `prefer` tries again without TLS, for a `hostnossl` line in pg_hba.conf.
    if route.config.upstream_tls == UpstreamTls::Prefer
        && server.certificate.is_some()
        && is_unauthorised(&first)
        && let Ok(plain) = attempt(Dial { without_tls: true, ..Dial::default() }).await
        && !is_unauthorised(&plain.1)
    {
        return Ok(plain);
    }
    Ok((server, first))
}

fn hand_over(
    client: Client,
    Accepted { server, messages, key, permit }: Accepted,
    startup: Startup,
    route: &Arc<Route>,
    shared: &Shared,
) -> io::Result<()> {
    let resolved = server.addresses.map(|addresses| addresses.remote);
    let key = key.as_ref().map(Frame::body);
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
        cancel_key: key.map(|key| shared.cancel_keys.register(key, route, resolved)),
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
    let Some(suppressed) = shared.may_log(sqlstate) else { return };
    let (upstream, client) = (&route.config.name, describe_client(client.address));
    let retries_plain = matches!(refusal, Refusal::ChannelBinding) && !route.config.tls_required;
    let advice = retries_plain.then_some(
        "with sslmode=prefer this client now retries without TLS: set tls_required = true",
    );
    tracing::warn!(upstream, client, sqlstate, cause = %refusal, advice, suppressed, "login refused");
}
