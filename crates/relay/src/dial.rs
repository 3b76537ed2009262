//! Opens the server's leg, up to the point where a start-up packet can be sent.

mod resolve;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::BytesMut;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::address::UpstreamAddress;
use crate::log_limit::LogLimit;
use crate::route::Route;
use crate::transport::{Peer, tune};
use crate::words::UpstreamTls;

/// Of each address of a name over the next, as in RFC 8305.
const HEAD_START_TO_CONNECT: Duration = Duration::from_millis(250);
/// Longer, so that a server that is only far away or busy does not lose its clients to the next.
const HEAD_START_TO_ANSWER: Duration = Duration::from_secs(1);

pub(super) struct Server {
    pub peer: Peer,
    /// `None` on a Unix socket.
    pub addresses: Option<Addresses>,
    /// `None` without TLS.
    pub certificate: Option<CertificateDer<'static>>,
    /// Why `prefer` went on without the TLS that the server offered.
    pub failed_handshake: Option<io::Error>,
}

#[derive(Clone, Copy)]
pub(super) struct Addresses {
    pub local: SocketAddr,
    pub remote: SocketAddr,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Dial {
    /// The address to use in place of resolving the upstream's name.
    pub resolved: Option<SocketAddr>,
    pub without_tls: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum DialError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("no answer within connect_timeout ({})", humantime::format_duration(*.0))]
    Timeout(Duration),
    #[error("its name was not resolved within connect_timeout ({})", humantime::format_duration(*.0))]
    LookupTimeout(Duration),
    /// After it was sent a start-up packet.
    #[error(transparent)]
    BrokeOff(io::Error),
    #[error("it does not offer TLS, but upstream_tls is \"{0}\"")]
    NoTls(UpstreamTls),
    #[error("the TLS handshake failed: {0}")]
    Handshake(io::Error),
    #[error("it sent unencrypted data after agreeing to TLS")]
    Injection,
    /// Before TLS, anyone on the path may have written the error, so its text is not repeated.
    #[error(
        "it answered a TLS request with an error, as a server does that cannot start a process"
    )]
    ErrorBeforeTls,
    #[error("it does not speak PostgreSQL's protocol")]
    NotPostgres,
}

impl Server {
    pub(super) fn warn_of_plain_text(&self, route: &Route, log_limit: &LogLimit) {
        if let Some(cause) = &self.failed_handshake
            && let Some(suppressed) = log_limit.allow("plain text")
        {
            tracing::warn!(
                upstream = route.config.name,
                %cause,
                advice = "upstream_tls = \"require\" forbids this",
                suppressed,
                "the TLS handshake with the server failed; going on in plain text"
            );
        }
    }

    /// How to reach this very server again, as it was reached now.
    pub(super) fn redial(&self) -> Dial {
        let resolved = self.addresses.map(|addresses| addresses.remote);
        Dial { resolved, without_tls: self.certificate.is_none() }
    }
}

impl Dial {
    /// It can be cancelled.
    pub(super) async fn connect(self, route: &Route) -> Result<Server, DialError> {
        self.open(route, None).await
    }

    /// Also sends a start-up packet, and waits for the first byte of its answer. It can be cancelled.
    pub(super) async fn start_up(self, route: &Route, packet: &[u8]) -> Result<Server, DialError> {
        self.open(route, Some(packet)).await
    }

    async fn open(self, route: &Route, packet: Option<&[u8]>) -> Result<Server, DialError> {
        let limit = route.config.connect_timeout;
        let attempt = Attempt {
            route,
            without_tls: self.without_tls,
            packet,
            deadline: Instant::now() + limit,
        };
        match (&route.config.upstream, self.resolved) {
            (UpstreamAddress::Unix(path), _) => {
                let peer = Peer::new(attempt.in_time(connect_unix(path)).await?);
                attempt
                    .first_answer(Server {
                        peer,
                        addresses: None,
                        certificate: None,
                        failed_handshake: None,
                    })
                    .await
            }
            (UpstreamAddress::Tcp { host, .. }, Some(address)) => {
                attempt.race(host, &[address]).await
            }
            (UpstreamAddress::Tcp { host, port }, None) => {
                let found = timeout_at(attempt.deadline, resolve::addresses(host, *port)).await;
                attempt.race(host, &found.map_err(|_| DialError::LookupTimeout(limit))??).await
            }
        }
    }
}

struct Attempt<'a> {
    route: &'a Route,
    without_tls: bool,
    packet: Option<&'a [u8]>,
    /// For all but the answer to `packet`, which is a part of the login.
    deadline: Instant,
}

impl Attempt<'_> {
    /// The first address that answers. Each gets a head start, and goes on trying after it.
    async fn race(&self, host: &str, addresses: &[SocketAddr]) -> Result<Server, DialError> {
        let share = self.route.config.connect_timeout / addresses.len().max(1) as u32;
        let mut addresses = addresses.iter();
        let (mut connecting, mut greeting) = (FuturesUnordered::new(), FuturesUnordered::new());
        let mut failure: Option<DialError> = None;
        let mut next_at = Instant::now();
        while addresses.len() + connecting.len() + greeting.len() > 0 {
            let cause = tokio::select! {
                biased;
                Some(greeted) = greeting.next() => match greeted {
                    Ok(server) => return Ok(server),
                    Err(cause) => cause,
                },
                Some(connected) = connecting.next() => match connected {
                    Ok(stream) => {
                        greeting.push(self.greet(host, stream));
                        next_at = Instant::now() + HEAD_START_TO_ANSWER.min(share);
                        continue;
                    }
                    Err(cause) => cause,
                },
                () = until(next_at), if addresses.len() > 0 => {
                    connecting.extend(addresses.next().map(|&address| self.in_time(TcpStream::connect(address))));
                    next_at = Instant::now() + HEAD_START_TO_CONNECT.min(share);
                    continue;
                }
            };
            // A wrong certificate says more than that another address has nothing listening.
            failure =
                failure.filter(|earlier| !matches!(earlier, DialError::Io(_))).or(Some(cause));
            next_at = Instant::now();
        }
        Err(failure.unwrap_or_else(|| io::Error::other("the name has no address").into()))
    }

    async fn greet(&self, host: &str, stream: TcpStream) -> Result<Server, DialError> {
        let address = stream.peer_addr()?;
        let server = match self.in_time(self.secure(host, stream)).await {
            Err(DialError::Handshake(cause))
                if self.route.config.upstream_tls == UpstreamTls::Prefer =>
            {
                let stream = self.in_time(TcpStream::connect(address)).await?;
                Server { failed_handshake: Some(cause), ..plain(stream)? }
            }
            secured => secured?,
        };
        self.first_answer(server).await
    }

    async fn secure(&self, host: &str, stream: TcpStream) -> Result<Server, DialError> {
        let address = stream.peer_addr()?.ip();
        let mut server = plain(stream)?;
        let Some(connector) = self.route.connector.as_ref().filter(|_| !self.without_tls) else {
            return Ok(server);
        };
        if !offers_tls(&mut server.peer).await? {
            return match self.route.config.upstream_tls {
                UpstreamTls::Prefer => Ok(server),
                mode => Err(DialError::NoTls(mode)),
            };
        }
        // A name that SNI cannot carry, such as `db.1`, is left out. The verifier knows it anyway.
        let name = ServerName::try_from(host.to_owned()).unwrap_or(address.into());
        let stream =
            connector.connect(name, server.peer.stream).await.map_err(DialError::Handshake)?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).cloned();
        Ok(Server { peer: Peer::new(stream), certificate, ..server })
    }

    async fn first_answer(&self, mut server: Server) -> Result<Server, DialError> {
        if let Some(packet) = self.packet {
            server.peer.send(packet).await.map_err(DialError::BrokeOff)?;
            server.peer.fill(1).await.map_err(DialError::BrokeOff)?;
        }
        Ok(server)
    }

    async fn in_time<T, E>(&self, step: impl Future<Output = Result<T, E>>) -> Result<T, DialError>
    where
        DialError: From<E>,
    {
        let timed_out = DialError::Timeout(self.route.config.connect_timeout);
        Ok(timeout_at(self.deadline, step).await.or(Err(timed_out))??)
    }
}

/// tokio's timer rounds up to the next millisecond, which every login would wait for.
async fn until(time: Instant) {
    if time > Instant::now() {
        sleep_until(time).await;
    }
}

fn plain(stream: TcpStream) -> io::Result<Server> {
    tune(&stream)?;
    let addresses = Some(Addresses { local: stream.local_addr()?, remote: stream.peer_addr()? });
    Ok(Server { peer: Peer::new(stream), addresses, certificate: None, failed_handshake: None })
}

/// Sends an SSLRequest.
pub(super) async fn offers_tls(peer: &mut Peer) -> Result<bool, DialError> {
    let mut request = BytesMut::new();
    postgres_protocol::message::frontend::ssl_request(&mut request);
    peer.send(&request).await?;
    peer.fill(1).await?;
    match peer.unread.split()[..] {
        [b'S'] => Ok(true),
        [b'N'] => Ok(false),
        [b'S', ..] => Err(DialError::Injection),
        [b'E', ..] => Err(DialError::ErrorBeforeTls),
        _ => Err(DialError::NotPostgres),
    }
}

async fn connect_unix(path: &std::path::Path) -> io::Result<UnixStream> {
    loop {
        match UnixStream::connect(path).await {
            // The server's backlog is full. A blocking client would wait here.
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            result => return result,
        }
    }
}
