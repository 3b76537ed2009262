use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::AsFd;

use pgtally_tap::{OpenError, Ring, Server, give_up_capture_privilege};
use pgtally_testkit::eventually;
use pgtally_testkit::network::isolated;
use socket2::{Domain, Socket, Type};

use crate::record::{SERVER, Tap};

const STORY: &str = ">ask <answer closed";
const MIB: usize = 1 << 20;

fn converse(host: impl Into<IpAddr>, port: u16) {
    let address = SocketAddr::new(host.into(), port);
    converse_from(Socket::new(Domain::for_address(address), Type::STREAM, None).unwrap(), address);
}

fn converse_from(mut client: Socket, address: SocketAddr) {
    let listener = TcpListener::bind(address).unwrap();
    client.connect(&address.into()).unwrap();
    let (mut server, _) = listener.accept().unwrap();
    client.write_all(b"ask").unwrap();
    server.read_exact(&mut [0; 3]).unwrap();
    server.write_all(b"answer").unwrap();
    client.read_exact(&mut [0; 6]).unwrap();
}

/// Reads each ring into a tap of its own, until they have `connections` whole ones together.
fn read(rings: &mut [Ring], connections: usize) -> Vec<Tap> {
    let mut taps: Vec<_> = rings.iter().map(|_| Tap::new(SERVER)).collect();
    eventually("the connections are captured", || {
        for (ring, tap) in rings.iter_mut().zip(&mut taps) {
            while ring.read_block(|packet| tap.packet(&packet)) {}
        }
        taps.iter().flat_map(Tap::story).filter(|story| story == STORY).count() >= connections
    });
    assert_eq!(taps.iter().flat_map(Tap::story).count(), connections);
    taps
}

#[test]
fn only_the_servers_packets_arrive_and_connections_are_shared_out() {
    isolated(|| {
        for interface in ["lo", "any"] {
            let mut rings = Ring::open(interface, SERVER, 32 * MIB, 8).unwrap();
            for _ in 0..20 {
                converse(Ipv4Addr::LOCALHOST, 5433);
                converse(Ipv6Addr::LOCALHOST, 5433);
                converse(Ipv4Addr::LOCALHOST, 5432);
                converse(Ipv6Addr::LOCALHOST, 5432);
            }
            let taps = read(&mut rings, 40);
            assert_eq!(taps.len(), 2);
            for counts in taps.iter().map(Tap::counts) {
                assert!(counts.total_packets() > 0 && counts.other_packets == 0, "{counts:?}");
            }
        }
    });
}

/// Only a worker that has both can tell that one is a copy of the other.
#[test]
fn connections_that_differ_only_in_the_servers_address_share_a_ring() {
    isolated(|| {
        let mut rings = Ring::open("any", SERVER, 32 * MIB, 2).unwrap();
        for port in (20000..20040).step_by(2) {
            for host in [[127, 0, 0, 2], [127, 0, 0, 3]] {
                let client = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
                client.set_reuse_address(true).unwrap();
                client.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into()).unwrap();
                converse_from(client, (host, 5432).into());
            }
        }
        for tap in read(&mut rings, 40) {
            let ports = Vec::from_iter(tap.record.connections.iter().map(|it| it.0.client.port()));
            let is_paired = |pair: &[u16]| pair.len() == 2 && pair[0] == pair[1];
            assert!(!ports.is_empty() && ports.chunks(2).all(is_paired), "{ports:?}");
        }
    });
}

#[test]
fn the_kernel_filters_by_host() {
    isolated(|| {
        let hosts = ["127.0.0.2", "127.0.0.3", "::1"].map(|host| host.parse::<IpAddr>().unwrap());
        for host in hosts {
            let mut rings =
                Ring::open("lo", Server { host: Some(host), ..SERVER }, MIB, 1).unwrap();
            hosts.into_iter().chain([host]).for_each(|host| converse(host, 5432));
            let connections = &read(&mut rings, 2)[0].record.connections;
            assert!(connections.iter().all(|(endpoints, ..)| endpoints.server.ip() == host));
        }
    });
}

#[test]
fn a_ring_is_adopted_without_privilege() {
    isolated(|| {
        let mut rings = Ring::open("lo", SERVER, 8 * MIB, 1).unwrap();
        give_up_capture_privilege().unwrap();
        assert!(matches!(Ring::open("lo", SERVER, MIB, 1), Err(OpenError::Privilege)));
        for _ in 0..3 {
            converse(Ipv4Addr::LOCALHOST, 5432);
            let socket = rings[0].as_fd().try_clone_to_owned().unwrap();
            rings[0] = Ring::adopt(socket, rings[0].geometry()).unwrap();
            read(&mut rings, 1);
        }
    });
}

#[test]
fn a_full_ring_counts_what_it_drops() {
    isolated(|| {
        let rings = Ring::open("lo", SERVER, MIB, 1).unwrap();
        assert_eq!(rings[0].take_dropped().unwrap(), 0);
        eventually("packets are dropped", || {
            converse(Ipv4Addr::LOCALHOST, 5432);
            rings[0].take_dropped().unwrap() > 0
        });
    });
}

#[test]
fn a_wrong_interface_is_named() {
    isolated(|| {
        for name in ["eth9", "a-name-that-is-far-too-long", ""] {
            assert!(matches!(Ring::open(name, SERVER, MIB, 1), Err(OpenError::NoInterface(_))));
        }
        pgtally_testkit::run(
            pgtally_testkit::tools::command("ip").args(["link", "set", "lo", "down"]),
        );
        assert!(matches!(Ring::open("lo", SERVER, MIB, 1), Err(OpenError::Down(_))));
    });
}
