use std::net::{Ipv6Addr, SocketAddr};

use super::streams::Endpoints;
use crate::packet::Address;

/// What tells the connections to one port apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub client: u128,
    pub server: u128,
    pub client_port: u16,
}

impl Key {
    pub(super) fn new(client: Address, server: Address) -> Key {
        Key { client: client.host, server: server.host, client_port: client.port }
    }

    pub(super) fn endpoints(&self, server_port: u16) -> Endpoints {
        let address = |host, port| SocketAddr::new(Ipv6Addr::from_bits(host).to_canonical(), port);
        Endpoints {
            client: address(self.client, self.client_port),
            server: address(self.server, server_port),
        }
    }
}
