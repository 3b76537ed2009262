use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use pgtally_testkit::{Config, PATIENCE, Proxy, Startup};

const WELCOME: &[u8] = b"R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I";

/// A server whose every byte the test chooses.
pub struct StandIn(TcpListener);

impl StandIn {
    pub fn new() -> StandIn {
        StandIn(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    pub fn config(&self) -> Config {
        Config::new(self.0.local_addr().unwrap()).proxy("upstream_tls = 'disable'")
    }

    /// The next connection and its first packet.
    pub fn accept(&self) -> (TcpStream, Vec<u8>) {
        let mut server = patient(self.0.accept().unwrap().0);
        let mut packet = read(&mut server, 4);
        let length = u32::from_be_bytes(packet[..].try_into().unwrap());
        packet.extend(read(&mut server, length as usize - 4));
        (server, packet)
    }

    /// The client's and the server's end of a connection that has logged in through `proxy`.
    pub fn pair(&self, proxy: &Proxy) -> (TcpStream, TcpStream) {
        let mut client = patient(TcpStream::connect(proxy.address()).unwrap());
        client.write_all(&Startup::new().to_bytes()).unwrap();
        let (mut server, _) = self.accept();
        server.write_all(WELCOME).unwrap();
        assert_eq!(read(&mut client, WELCOME.len()), WELCOME);
        (client, server)
    }
}

/// A proxy that finds names in the file `hosts` and nowhere else.
pub fn start_with_hosts(hosts: &Path, config: Config) -> Proxy {
    let script = r#"echo 'hosts: files' > "$0.conf" && mount --bind "$0.conf" /etc/nsswitch.conf &&
                    mount --bind "$0" /etc/hosts && exec "$@""#;
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(hosts).arg(crate::BINARY);
    command.env("RESOLV_MULTI", "on");
    Proxy::try_start(command, config).unwrap()
}

pub fn read(stream: &mut TcpStream, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    stream.read_exact(&mut bytes).unwrap();
    bytes
}

pub fn read_to_end(stream: &mut TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

fn patient(stream: TcpStream) -> TcpStream {
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}
