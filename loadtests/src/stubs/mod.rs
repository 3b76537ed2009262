//! Small servers that this program runs as child processes, so that their CPU is their own.

mod blind;
mod capture;
#[expect(unsafe_code, reason = "the kernel reads and writes memory that Rust cannot track")]
mod ring;
mod stand_in;

use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr};
use std::process::{self, Command, Stdio};
use std::{env, thread};

use anyhow::{Context, Result};
use clap::Subcommand;
use pgtally_testkit::Process;
use socket2::{Domain, Socket, Type};

pub use stand_in::stream_query;

#[derive(Subcommand)]
pub enum Role {
    Floor {
        upstream: u16,
    },
    #[command(name = "ring_floor")]
    RingFloor {
        upstream: u16,
    },
    Tokio {
        upstream: u16,
    },
    StandIn,
    Capture {
        host: IpAddr,
        port: u16,
    },
}

pub struct Stub {
    pub port: u16,
    process: Process,
}

impl Role {
    /// Prints its port, and serves until the parent closes its standard input.
    pub fn serve(self) -> Result<()> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.bind(&std::net::SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
        socket.listen(1024)?;
        socket.set_nonblocking(true)?;
        let listener = std::net::TcpListener::from(socket);
        println!("{}", listener.local_addr()?.port());
        thread::spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            process::exit(0)
        });
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_io().build();
        Ok(match self {
            Role::Floor { upstream } => blind::on_epoll(listener, upstream),
            Role::RingFloor { upstream } => ring::on_io_uring(listener, upstream),
            Role::Tokio { upstream } => runtime()?.block_on(blind::on_tokio(listener, upstream)),
            Role::Capture { host, port } => capture::count_packets(host, port),
            Role::StandIn => runtime()?.block_on(stand_in::serve(listener)),
        }?)
    }
}

impl Stub {
    pub fn stand_in() -> Result<Stub> {
        Stub::start(&["stand-in"])
    }

    /// `role` is a [`Role`] as a command line.
    pub fn start(role: &[&str]) -> Result<Stub> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("stub").args(role).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::try_spawn(&mut command)?;
        let mut port = String::new();
        BufReader::new(process.stdout.take().context("no pipe")?).read_line(&mut port)?;
        let port = port.trim().parse().with_context(|| format!("{role:?} did not start"))?;
        Ok(Stub { port, process })
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }
}
