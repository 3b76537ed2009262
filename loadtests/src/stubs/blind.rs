//! Relays that look at nothing: the least that a hop costs on epoll, and on tokio.

use std::io::{self, ErrorKind, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

/// One read and one write for each event. Writes block, which no real proxy could allow.
pub fn on_epoll(listener: TcpListener, upstream: u16) -> io::Result<()> {
    let mut poll = Poll::new()?;
    let mut events = Events::with_capacity(256);
    let mut buffer = vec![0; BUFFER];
    // A token is twice the pair's index, plus the side.
    let mut pairs: Vec<Option<[TcpStream; 2]>> = Vec::new();
    watch(&poll, &listener, LISTENER)?;
    loop {
        match poll.poll(&mut events, None) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            result => result?,
        }
        for event in &events {
            if event.token() == LISTENER {
                while let Some(pair) = accept_pair(&listener, upstream)? {
                    for (side, socket) in pair.iter().enumerate() {
                        watch(&poll, socket, Token(pairs.len() * 2 + side))?;
                    }
                    pairs.push(Some(pair));
                }
                continue;
            }
            let (index, side) = (event.token().0 / 2, event.token().0 % 2);
            let Some(pair) = &pairs[index] else { continue };
            let passed = pass(&pair[side], &pair[1 - side], &mut buffer);
            if passed.is_err() || event.is_read_closed() {
                pairs[index] = None;
            }
        }
    }
}

pub async fn on_tokio(listener: TcpListener, upstream: u16) -> io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        let (mut client, _) = listener.accept().await?;
        tokio::spawn(async move {
            let mut server =
                tokio::net::TcpStream::connect((Ipv4Addr::LOCALHOST, upstream)).await?;
            client.set_nodelay(true)?;
            server.set_nodelay(true)?;
            tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER, BUFFER).await
        });
    }
}

/// A client that is waiting, and a connection to the server for it.
pub fn accept_pair(listener: &TcpListener, upstream: u16) -> io::Result<Option<[TcpStream; 2]>> {
    let Ok((client, _)) = listener.accept() else { return Ok(None) };
    let pair = [client, TcpStream::connect((Ipv4Addr::LOCALHOST, upstream))?];
    pair.iter().try_for_each(|socket| socket.set_nodelay(true))?;
    Ok(Some(pair))
}

const BUFFER: usize = 64 * 1024;
const LISTENER: Token = Token(usize::MAX);

fn watch(poll: &Poll, socket: &impl AsRawFd, token: Token) -> io::Result<()> {
    poll.registry().register(&mut SourceFd(&socket.as_raw_fd()), token, Interest::READABLE)
}

/// A short read has emptied the socket, so no read follows it.
fn pass(from: &TcpStream, mut to: &TcpStream, buffer: &mut [u8]) -> io::Result<()> {
    loop {
        let length = match recv(from, &mut *buffer, RecvFlags::DONTWAIT) {
            Err(Errno::AGAIN) => return Ok(()),
            result => result?.0,
        };
        to.write_all(&buffer[..length])?;
        if length < buffer.len() {
            return Ok(());
        }
    }
}
