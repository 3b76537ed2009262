//! The least that any tap costs: the kernel fills a ring, and a loop empties it.

use std::hint::black_box;
use std::io;
use std::net::IpAddr;

use pgtally_tap::{Ring, Server, TapSettings};
use pgtally_testkit::network;
use rustix::event::{PollFd, PollFlags, poll};

pub fn count_packets(host: IpAddr, port: u16) -> io::Result<()> {
    assert!(network::is_isolated(), "a capture needs a network namespace of its own");
    let (server, buffer) = (Server { host: Some(host), port }, TapSettings::default().buffer);
    let mut ring =
        Ring::open("lo", server, buffer.0 as usize, 1).map_err(io::Error::other)?.remove(0);
    loop {
        poll(&mut [PollFd::new(&ring, PollFlags::IN)], None)?;
        while ring.read_block(|packet| _ = black_box(packet)) {}
    }
}
