//! Opens the server's leg, up to the point where a start-up packet can be sent.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::BytesMut;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::net::{TcpStream, UnixStream};

use crate::address::UpstreamAddress;
use crate::route::Route;
use crate::transport::{Peer, tune};
use crate::words::UpstreamTls;

/// The head start of each address of a name over the next, as in RFC 8305.
const NEXT_ADDRESS_AFTER: Duration = Duration::from_millis(250);

pub(super) struct Server {
    pub peer: Peer,
    /// `None` on a Unix socket.
    pub addresses: Option<Addresses>,
    /// `None` without TLS.
    pub certificate: Option<CertificateDer<'static>>,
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

impl Dial {
    /// It can be cancelled.
    pub(super) async fn connect(self, route: &Route) -> Result<Server, DialError> {
        let limit = route.config.connect_timeout;
        let connecting = async {
            match self.attempt(route).await {
                Err(DialError::Handshake(_))
                    if route.config.upstream_tls == UpstreamTls::Prefer =>
                {
                    Dial { without_tls: true, ..self }.attempt(route).await
                }
                result => result,
            }
        };
        tokio::time::timeout(limit, connecting).await.map_err(|_| DialError::Timeout(limit))?
    }

    async fn attempt(self, route: &Route) -> Result<Server, DialError> {
        let (host, port) = match &route.config.upstream {
            UpstreamAddress::Tcp { host, port } => (host, *port),
            UpstreamAddress::Unix(path) => {
                let peer = Peer::new(connect_unix(path).await?);
                return Ok(Server { peer, addresses: None, certificate: None });
            }
        };
        let stream = match self.resolved {
            Some(address) => TcpStream::connect(address).await?,
            None => connect_any(host, port).await?,
        };
        tune(&stream)?;
        let addresses =
            Some(Addresses { local: stream.local_addr()?, remote: stream.peer_addr()? });
        let mut peer = Peer::new(stream);

        let Some(connector) = route.connector.as_ref().filter(|_| !self.without_tls) else {
            return Ok(Server { peer, addresses, certificate: None });
        };
        if !offers_tls(&mut peer).await? {
            return match route.config.upstream_tls {
                UpstreamTls::Prefer => Ok(Server { peer, addresses, certificate: None }),
                mode => Err(DialError::NoTls(mode)),
            };
        }
        let name = ServerName::try_from(host.clone()).map_err(io::Error::other);
        let stream = connector.connect(name.map_err(DialError::Handshake)?, peer.stream).await;
        let stream = stream.map_err(DialError::Handshake)?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).cloned();
        Ok(Server { peer: Peer::new(stream), addresses, certificate })
    }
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

async fn connect_any(host: &str, port: u16) -> io::Result<TcpStream> {
    let mut addresses = tokio::net::lookup_host((host, port)).await?;
    let mut attempts = FuturesUnordered::new();
    let mut failure = io::Error::other("the name has no address");
    loop {
        attempts.extend(addresses.next().map(TcpStream::connect));
        match tokio::time::timeout(NEXT_ADDRESS_AFTER, attempts.next()).await {
            Ok(Some(Ok(stream))) => return Ok(stream),
            Ok(Some(Err(cause))) => failure = cause,
            Ok(None) => return Err(failure),
            Err(_still_connecting) => {}
        }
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
