//! A peer's socket before a worker takes it over, with or without TLS.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use pgtally_wire::{HEADER_BYTES, body_length};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::{client, server};

/// How long, and for how many bytes, a peer may write on to a connection that has ended. Until
/// then it can finish a request and read the error; after that its write fails.
pub(super) const LINGER: Duration = Duration::from_secs(2);
pub(super) const LINGER_BYTES: u64 = 8 << 20;

pub(super) trait Transport: AsyncRead + AsyncWrite + Send + Sync + Unpin {
    /// Takes the non-blocking socket away from tokio.
    fn detach(self: Box<Self>) -> io::Result<Detached>;
}

pub(super) struct Detached {
    pub socket: OwnedFd,
    pub tls: Option<Box<rustls::Connection>>,
}

impl Transport for TcpStream {
    fn detach(self: Box<Self>) -> io::Result<Detached> {
        Ok(Detached { socket: self.into_std()?.into(), tls: None })
    }
}

impl Transport for UnixStream {
    fn detach(self: Box<Self>) -> io::Result<Detached> {
        Ok(Detached { socket: self.into_std()?.into(), tls: None })
    }
}

impl Transport for server::TlsStream<Box<dyn Transport>> {
    fn detach(self: Box<Self>) -> io::Result<Detached> {
        let (inner, tls) = self.into_inner();
        Ok(Detached { tls: Some(Box::new(tls.into())), ..inner.detach()? })
    }
}

impl Transport for client::TlsStream<Box<dyn Transport>> {
    fn detach(self: Box<Self>) -> io::Result<Detached> {
        let (inner, tls) = self.into_inner();
        Ok(Detached { tls: Some(Box::new(tls.into())), ..inner.detach()? })
    }
}

pub(super) fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)
}

/// One whole message of a login.
pub(super) struct Frame(pub Bytes);

impl Frame {
    pub(super) fn tag(&self) -> u8 {
        self.0[0]
    }

    pub(super) fn body(&self) -> &[u8] {
        &self.0[HEADER_BYTES..]
    }
}

pub(super) struct Peer {
    pub stream: Box<dyn Transport>,
    pub unread: BytesMut,
}

impl Peer {
    /// The server's own limit on an authentication token, `PG_MAX_AUTH_TOKEN_LENGTH`.
    const MAX_FRAME_BYTES: usize = 65_535;

    pub(super) fn new(stream: impl Transport + 'static) -> Peer {
        Peer { stream: Box::new(stream), unread: BytesMut::new() }
    }

    /// Reads until `bytes` are unread. It can be cancelled.
    pub(super) async fn fill(&mut self, bytes: usize) -> io::Result<()> {
        while self.unread.len() < bytes {
            self.unread.reserve(512);
            if self.stream.read_buf(&mut self.unread).await? == 0 {
                return Err(io::Error::new(
                    io::ErrorKind::UnexpectedEof,
                    "it closed the connection",
                ));
            }
        }
        Ok(())
    }

    /// It can be cancelled.
    pub(super) async fn frame(&mut self) -> io::Result<Frame> {
        self.fill(HEADER_BYTES).await?;
        let length = self.unread.first_chunk().and_then(|header| body_length(header).ok());
        let Some(length) = length.filter(|&length| length <= Self::MAX_FRAME_BYTES) else {
            let cause =
                "a message of the login is not PostgreSQL's, or is longer than 65,535 bytes";
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        };
        self.fill(HEADER_BYTES + length).await?;
        Ok(Frame(self.unread.split_to(HEADER_BYTES + length).freeze()))
    }

    pub(super) async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes).await?;
        self.stream.flush().await
    }

    /// Sends `final_messages` and waits briefly for the peer to close. Closing with unread input
    /// would reset the connection, and the messages could be lost.
    pub(super) async fn close_with(mut self, final_messages: &[u8]) {
        let closing = async {
            self.send(final_messages).await?;
            self.stream.shutdown().await?;
            tokio::io::copy(&mut (&mut self.stream).take(LINGER_BYTES), &mut tokio::io::sink())
                .await
        };
        // An error means that the peer has already gone.
        let _ = tokio::time::timeout(LINGER, closing).await;
    }
}

/// Does for a worker's socket what [`Peer::close_with`] does.
pub(super) async fn linger(socket: OwnedFd) {
    // Reading and closing are the same calls for a Unix socket.
    if let Ok(stream) = TcpStream::from_std(socket.into()) {
        Peer::new(stream).close_with(&[]).await;
    }
}
