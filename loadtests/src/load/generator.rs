//! Clients of the stand-in server that do little more than write and read.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use pgtally_testkit::{Batch, PASSWORD, PATIENCE, Startup};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

use super::{Outcome, Running, Slice};
use crate::framing::Framer;

/// One thread, whose clients each send `depth` simple Queries at a time.
#[derive(Clone)]
pub struct Generator {
    pub sql: String,
    pub depth: usize,
    pub clients: usize,
}

/// A connection that holds one descriptor and no buffer.
pub struct Client {
    socket: TcpStream,
    framer: Framer,
    /// Messages that are still awaited.
    pending: usize,
    sent: Instant,
}

pub struct Generating {
    poll: Poll,
    clients: Vec<Client>,
    request: Batch,
    depth: usize,
    slices: Vec<Slice>,
}

impl Generator {
    pub fn start(&self, port: u16) -> Result<Generating> {
        let poll = Poll::new()?;
        let clients =
            (0..self.clients).map(|_| Client::connect(port)).collect::<Result<Vec<_>>>()?;
        for (index, client) in clients.iter().enumerate() {
            let socket = &mut SourceFd(&client.socket.as_raw_fd());
            poll.registry().register(socket, Token(index), Interest::READABLE)?;
        }
        let request = (0..self.depth).fold(Batch::new(), |batch, _| batch.query(&self.sql));
        Ok(Generating { poll, clients, request, depth: self.depth, slices: Vec::new() })
    }
}

impl Client {
    pub fn connect(port: u16) -> Result<Client> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        let mut client =
            Client { socket, framer: Framer::default(), pending: 0, sent: Instant::now() };
        client.send(Startup::new().to_bytes(), 1)?;
        client.wait(b'R', &mut [0; 512], || ())?;
        client.send(Batch::new().message(b'p', format!("{PASSWORD}\0").as_bytes()), 1)?;
        client.wait(b'Z', &mut [0; 512], || ())?;
        Ok(client)
    }

    /// `answers` is the number of ReadyForQuery messages that `request` earns.
    pub fn send(&mut self, request: impl AsRef<[u8]>, answers: usize) -> Result<()> {
        self.pending += answers;
        self.sent = Instant::now();
        Ok(self.socket.write_all(request.as_ref())?)
    }

    /// Reads all that is awaited, calling `before_read` each time.
    pub fn receive(&mut self, before_read: impl FnMut()) -> Result<()> {
        self.wait(b'Z', &mut vec![0; BUFFER], before_read)
    }

    fn wait(&mut self, kind: u8, buffer: &mut [u8], mut before_read: impl FnMut()) -> Result<()> {
        while self.pending > 0 {
            before_read();
            let length = self.socket.read(buffer).context("no answer came")?;
            self.take(kind, &buffer[..length])?;
        }
        Ok(())
    }

    /// Reads what has arrived.
    fn drain(&mut self, buffer: &mut [u8]) -> Result<()> {
        loop {
            let length = match recv(&self.socket, &mut *buffer, RecvFlags::DONTWAIT) {
                Err(Errno::AGAIN) => return Ok(()),
                result => result?.0,
            };
            self.take(b'Z', &buffer[..length])?;
            if length < buffer.len() {
                return Ok(());
            }
        }
    }

    fn take(&mut self, awaited: u8, chunk: &[u8]) -> Result<()> {
        ensure!(!chunk.is_empty(), "the connection was closed");
        let mut error = None;
        self.framer.feed(chunk, |kind, start| match kind {
            b'E' => error = Some(start.escape_ascii().to_string()),
            _ if kind == awaited => self.pending -= 1,
            _ => {}
        });
        match error {
            Some(error) => bail!("the answer is an error: {error}"),
            None => Ok(()),
        }
    }
}

impl Running for Generating {
    fn slice(&mut self, length: Duration) -> Result<()> {
        let mut events = Events::with_capacity(self.clients.len());
        let mut buffer = vec![0; BUFFER];
        let mut slice = Slice::default();
        let start = Instant::now();
        for client in &mut self.clients {
            client.send(&self.request, self.depth)?;
        }
        let mut busy = self.clients.len();
        while busy > 0 {
            self.poll.poll(&mut events, Some(PATIENCE))?;
            ensure!(!events.is_empty(), "no answer came");
            for event in &events {
                let client = &mut self.clients[event.token().0];
                let was_pending = client.pending > 0;
                client.drain(&mut buffer)?;
                if !was_pending || client.pending > 0 {
                    continue;
                }
                let now = Instant::now();
                slice.queries += self.depth as u64;
                slice.latencies.push((now - client.sent).as_secs_f64() * 1e6);
                if now - start < length {
                    client.send(&self.request, self.depth)?;
                } else {
                    busy -= 1;
                }
            }
        }
        slice.seconds = start.elapsed().as_secs_f64();
        self.slices.push(slice);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Outcome> {
        let statements = self.slices.iter().map(|slice| slice.queries).sum();
        Ok(Outcome { slices: self.slices, statements: statements..=statements })
    }
}

const BUFFER: usize = 64 * 1024;
