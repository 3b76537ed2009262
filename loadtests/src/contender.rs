//! Starts what stands between the load and the server.

use std::path::Path;

use anyhow::Result;
use pgtally_testkit::{Config, Process, Proxy, network};

use crate::case::{Arm, Sockets};
use crate::endpoint::{Endpoint, Upstream, ssl_mode};
use crate::kind::Kind;
use crate::peers;
use crate::rig::Rig;
use crate::stubs::Stub;

pub struct Contender {
    pub endpoint: Endpoint,
    middle: Middle,
    /// A tap tells the stand-in's traffic apart by its port, so it has one to itself.
    _stand_in: Option<Stub>,
}

enum Middle {
    Nothing,
    Peer(Process),
    Stub(Stub),
    Pgtally(Proxy),
}

impl Contender {
    /// Keeps its files in `folder`.
    pub fn start(rig: &Rig, arm: &Arm, upstream: Upstream, folder: &Path) -> Result<Contender> {
        let mut endpoint = Endpoint {
            tls: upstream.tls,
            pg_stat_statements: arm.kind == Kind::Pgss,
            ..Endpoint::tcp(upstream.port)
        };
        let stand_in =
            (arm.kind.captures() && upstream.is_stand_in).then(Stub::stand_in).transpose()?;
        match &stand_in {
            Some(stand_in) => endpoint.port = stand_in.port,
            None if arm.kind.captures() => endpoint.host = network::unused_host().to_string(),
            None => {}
        }
        let middle = match arm.kind {
            Kind::Capture => {
                Middle::Stub(Stub::start(&["capture", &endpoint.host, &endpoint.port.to_string()])?)
            }
            Kind::Tap => Middle::Pgtally(rig.pgtally.tap(&endpoint.host, endpoint.port, arm)?),
            Kind::Direct | Kind::Pgss => {
                if arm.sockets == Sockets::Unix {
                    endpoint.host = rig.postgres.folder().display().to_string();
                }
                Middle::Nothing
            }
            Kind::Haproxy | Kind::Pgbouncer => {
                let start =
                    if arm.kind == Kind::Haproxy { peers::haproxy } else { peers::pgbouncer };
                let (process, port) = start(rig, upstream, folder)?;
                endpoint.port = port;
                Middle::Peer(process)
            }
            Kind::Floor | Kind::RingFloor | Kind::Tokio => {
                let stub = Stub::start(&[arm.kind.name(), &upstream.port.to_string()])?;
                endpoint.port = stub.port;
                Middle::Stub(stub)
            }
            Kind::Epoll | Kind::IoUring => {
                let proxy = rig.pgtally.start(arm.kind, configure(rig, arm, upstream, folder))?;
                match arm.sockets {
                    Sockets::Tcp => endpoint.port = proxy.port(),
                    _ => endpoint.host = folder.display().to_string(),
                }
                Middle::Pgtally(proxy)
            }
        };
        Ok(Contender { endpoint, middle, _stand_in: stand_in })
    }

    /// `None` for a direct connection.
    pub fn pid(&self) -> Option<u32> {
        match &self.middle {
            Middle::Nothing => None,
            Middle::Peer(process) => Some(process.pid()),
            Middle::Stub(stub) => Some(stub.pid()),
            Middle::Pgtally(proxy) => Some(proxy.pid()),
        }
    }

    pub fn pgtally(&self) -> Option<&Proxy> {
        match &self.middle {
            Middle::Pgtally(proxy) => Some(proxy),
            _ => None,
        }
    }
}

fn configure(rig: &Rig, arm: &Arm, upstream: Upstream, folder: &Path) -> Config {
    let mut config = match arm.sockets {
        Sockets::Unix => Config::new(rig.postgres.socket().display()),
        _ => Config::new(format!("127.0.0.1:{}", upstream.port)),
    };
    if arm.sockets != Sockets::Tcp {
        config =
            config.proxy(&format!("listen = '{}/.s.PGSQL.{}'", folder.display(), upstream.port));
    }
    if upstream.tls {
        config = config.tls(&rig.certificate);
    }
    config
        .top(&format!("workers = {}", arm.workers))
        .proxy(&format!("upstream_tls = '{}'", ssl_mode(upstream.tls)))
        .set("stats", &arm.stats)
}
