//! A blocking client that speaks the protocol message by message.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use crate::backend::{Message, Reply};
use crate::frontend::{Batch, Startup, terminated, with_length};
use crate::wait::PATIENCE;

/// Every read and write gives up after [`PATIENCE`], and then panics.
pub struct Script {
    stream: BufReader<Box<dyn Stream>>,
    /// The socket under `stream`, for time-outs and half-closes.
    socket: OwnedFd,
    greeting: Reply,
}

impl Script {
    /// Logs in as the superuser at a loopback port.
    #[track_caller]
    pub fn connect(port: u16) -> Script {
        Script::connect_with(port, &Startup::new())
    }

    #[track_caller]
    pub fn connect_with(port: u16, startup: &Startup) -> Script {
        let mut script = Script::open(port);
        assert_eq!(script.login(startup).ok().state(), Some('I'), "the login was cut short");
        script
    }

    /// Connects to a loopback port and sends nothing yet.
    #[track_caller]
    pub fn open(port: u16) -> Script {
        Script::open_tcp((Ipv4Addr::LOCALHOST, port))
    }

    #[track_caller]
    pub fn open_tcp(address: impl ToSocketAddrs) -> Script {
        let stream = TcpStream::connect(address).expect("the address accepts connections");
        stream.set_nodelay(true).expect("a TCP socket");
        Script::over(stream.try_clone().expect("a free descriptor"), stream)
    }

    #[track_caller]
    pub fn open_unix(path: impl AsRef<Path>) -> Script {
        let stream = UnixStream::connect(path).expect("the socket accepts connections");
        Script::over(stream.try_clone().expect("a free descriptor"), stream)
    }

    /// Speaks through `stream`, such as a TLS session; `socket` is a clone of the socket under it.
    pub fn over(socket: impl Into<OwnedFd>, stream: impl Read + Write + Send + 'static) -> Script {
        let stream: Box<dyn Stream> = Box::new(stream);
        let script = Script {
            stream: BufReader::new(stream),
            socket: socket.into(),
            greeting: Reply::default(),
        };
        script.set_timeout(PATIENCE);
        script
    }

    /// Starts up and answers a SCRAM, md5 or password challenge. Returns all that the server sent,
    /// up to ReadyForQuery or the end of the connection.
    #[track_caller]
    pub fn login(&mut self, startup: &Startup) -> Reply {
        self.send(startup.to_bytes());
        let mut scram =
            ScramSha256::new(startup.password.as_bytes(), ChannelBinding::unsupported());
        let mut reply = Reply::default();
        while reply.state().is_none() {
            let Some(message) = self.next_message() else { break };
            if message.kind == b'R'
                && let Some(answer) = answer_challenge(&message.body, startup, &mut scram)
            {
                self.send(Batch::new().message(b'p', &answer));
            }
            reply.messages.push(message);
        }
        self.greeting = reply.clone();
        reply
    }

    /// What [`Script::login`] returned.
    pub fn greeting(&self) -> &Reply {
        &self.greeting
    }

    #[track_caller]
    pub fn backend_pid(&self) -> i32 {
        i32::from_be_bytes(*self.backend_key().first_chunk().expect("a process id"))
    }

    /// The CancelRequest for this connection, to send on another.
    #[track_caller]
    pub fn cancel_request(&self) -> Vec<u8> {
        with_length(&[&CANCEL_REQUEST_CODE.to_be_bytes()[..], self.backend_key()].concat())
    }

    /// Sends the CancelRequest to `port`, and waits until that connection is closed.
    #[track_caller]
    pub fn cancel(&self, port: u16) {
        let mut other = Script::open(port);
        other.send(self.cancel_request());
        assert_eq!(other.until_closed(), Reply::default());
    }

    /// Writes a [`Batch`] or raw bytes at once.
    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.try_send(bytes).expect("the peer takes what is sent");
    }

    pub fn try_send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        let stream = self.stream.get_mut();
        stream.write_all(bytes.as_ref())?;
        stream.flush()
    }

    /// Sends `batch` and reads up to the next ReadyForQuery.
    #[track_caller]
    pub fn exchange(&mut self, batch: impl AsRef<[u8]>) -> Reply {
        self.send(batch);
        self.until_ready()
    }

    /// A simple Query that must succeed.
    #[track_caller]
    pub fn query(&mut self, sql: impl AsRef<[u8]>) -> Reply {
        self.try_query(sql).ok()
    }

    /// A simple Query that may fail.
    #[track_caller]
    pub fn try_query(&mut self, sql: impl AsRef<[u8]>) -> Reply {
        self.exchange(Batch::new().query(sql))
    }

    #[track_caller]
    pub fn until_ready(&mut self) -> Reply {
        self.until(b'Z')
    }

    /// Reads up to and including the next message of this type.
    #[track_caller]
    pub fn until(&mut self, kind: u8) -> Reply {
        let mut reply = Reply::default();
        while reply.messages.last().is_none_or(|message| message.kind != kind) {
            match self.read_message() {
                Ok(message) => reply.messages.push(message),
                Err(error) => panic!("no {:?} came after {reply:?}: {error}", char::from(kind)),
            }
        }
        reply
    }

    #[track_caller]
    pub fn until_closed(&mut self) -> Reply {
        Reply { messages: std::iter::from_fn(|| self.next_message()).collect() }
    }

    /// The next message, or `None` once the peer has closed or reset the connection.
    #[track_caller]
    pub fn next_message(&mut self) -> Option<Message> {
        match self.read_message() {
            Ok(message) => Some(message),
            Err(error) => match error.kind() {
                ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => None,
                _ => panic!("no message came: {error}"),
            },
        }
    }

    pub fn read_message(&mut self) -> io::Result<Message> {
        let [kind, length @ ..] = self.read_array::<5>()?;
        let length = u32::from_be_bytes(length).checked_sub(4).ok_or(ErrorKind::InvalidData)?;
        let mut body = Vec::new();
        if (&mut self.stream).take(length.into()).read_to_end(&mut body)? < length as usize {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(Message { kind, body })
    }

    /// Raw bytes, such as the one that answers an SSLRequest.
    pub fn read_array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.stream.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Whether the peer neither sends nor closes for this long.
    pub fn is_silent_for(&mut self, duration: Duration) -> bool {
        self.set_timeout(duration);
        let silent =
            self.stream.fill_buf().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        self.set_timeout(PATIENCE);
        silent
    }

    pub fn set_timeout(&self, timeout: Duration) {
        for direction in [Timeout::Recv, Timeout::Send] {
            set_socket_timeout(&self.socket, direction, Some(timeout)).expect("a socket");
        }
    }

    /// `Shutdown::Write` is a half-close.
    pub fn shutdown(&self, how: Shutdown) {
        let how = match how {
            Shutdown::Read => rustix::net::Shutdown::Read,
            Shutdown::Write => rustix::net::Shutdown::Write,
            Shutdown::Both => rustix::net::Shutdown::Both,
        };
        rustix::net::shutdown(&self.socket, how).expect("a connected socket");
    }

    #[track_caller]
    fn backend_key(&self) -> &[u8] {
        &self.greeting.of_kind(b'K').next().expect("the server sent BackendKeyData").body
    }
}

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

/// "Message Formats" in PostgreSQL's manual defines this, and the challenges' numbers below.
const CANCEL_REQUEST_CODE: u32 = 80_877_102;

fn answer_challenge(body: &[u8], startup: &Startup, scram: &mut ScramSha256) -> Option<Vec<u8>> {
    let (code, data) = body.split_first_chunk().expect("an authentication code");
    match u32::from_be_bytes(*code) {
        3 => Some(terminated(&startup.password)),
        5 => {
            let salt = data.try_into().expect("four bytes of salt");
            Some(terminated(md5_hash(startup.user().as_bytes(), startup.password.as_bytes(), salt)))
        }
        10 => {
            let length = (scram.message().len() as u32).to_be_bytes();
            Some([&terminated(SCRAM_SHA_256)[..], &length, scram.message()].concat())
        }
        11 => {
            scram.update(data).expect("a valid SCRAM challenge");
            Some(scram.message().to_vec())
        }
        12 => {
            scram.finish(data).expect("the server knows the password");
            None
        }
        _ => None,
    }
}
