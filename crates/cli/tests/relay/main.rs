//! The path of the traffic: start-up, TLS, cancel requests, streaming, limits and drain.

mod cancel;
mod counting;
mod cuts;
mod descriptors;
mod drain;
mod drivers;
mod limits;
mod long_statements;
mod peers;
mod stand_in;
mod startup;
mod streaming;
mod tls;
mod upgrade;

use pgtally_testkit::{Config, Proxy};

const BINARY: &str = env!("CARGO_BIN_EXE_pgtally");
const SSL_REQUEST: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x2f";
/// `auto` is io_uring wherever the kernel allows it.
const DRIVERS: [&str; 2] = ["epoll", "auto"];

fn start(config: Config) -> Proxy {
    Proxy::start(BINARY, config)
}

fn open_connections(proxy: &Proxy) -> usize {
    proxy.activity().len()
}
