use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use pgtally_observe::Summary;
use tokio_rustls::TlsConnector;

use crate::descriptors::Lease;
use crate::error::RelayError;
use crate::settings::ProxySettings;
use crate::tls::{self, Credentials};

/// One proxy's settings with its certificates loaded. A login keeps the one that it began with.
pub(super) struct Route {
    pub config: ProxySettings,
    pub credentials: Option<Credentials>,
    pub connector: Option<TlsConnector>,
    pub upstream: Arc<Upstream>,
}

impl Route {
    pub(super) fn new(
        config: &ProxySettings,
        upstream: Arc<Upstream>,
    ) -> Result<Route, RelayError> {
        let files = config.tls_cert.as_deref().zip(config.tls_key.as_deref());
        Ok(Route {
            credentials: files
                .map(|(certificate, key)| Credentials::load(certificate, key))
                .transpose()?,
            connector: tls::connector(config)?,
            config: config.clone(),
            upstream,
        })
    }
}

/// The counters of one upstream name, which outlive reloads.
pub(super) struct Upstream {
    pub name: Arc<str>,
    pub cancel_requests: AtomicU64,
    logins: [AtomicU64; Outcome::ALL.len()],
    connections: AtomicUsize,
}

/// How a login ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Accepted,
    /// By the server.
    Rejected,
    /// By the proxy.
    Refused,
    Unreachable,
    Abandoned,
}

impl Outcome {
    const ALL: [(Outcome, &str); 5] = [
        (Outcome::Accepted, "accepted"),
        (Outcome::Rejected, "rejected"),
        (Outcome::Refused, "refused"),
        (Outcome::Unreachable, "unreachable"),
        (Outcome::Abandoned, "abandoned"),
    ];
}

impl Upstream {
    pub(super) fn new(name: &str) -> Upstream {
        Upstream {
            name: name.into(),
            cancel_requests: AtomicU64::new(0),
            logins: Default::default(),
            connections: AtomicUsize::new(0),
        }
    }

    pub(super) fn admit(self: &Arc<Self>, max_connections: usize) -> Option<Permit> {
        let one_more = |connections| (connections < max_connections).then_some(connections + 1);
        self.connections.fetch_update(SeqCst, SeqCst, one_more).ok()?;
        Some(Permit { upstream: Arc::clone(self), descriptors: None })
    }

    pub(super) fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }

    pub(super) fn count_login(&self, outcome: Outcome) {
        self.logins[outcome as usize].fetch_add(1, Relaxed);
    }

    /// The counters that no worker has.
    pub(super) fn summary(&self) -> Summary {
        let mut summary = Summary::new(&self.name);
        let logins = |outcome| self.logins[outcome as usize].load(Relaxed);
        summary.logins = Outcome::ALL.map(|(outcome, name)| (name.into(), logins(outcome))).into();
        summary.cancel_requests = Some(self.cancel_requests.load(Relaxed));
        summary
    }
}

/// One of an upstream's `max_connections`, given back on drop.
pub(super) struct Permit {
    upstream: Arc<Upstream>,
    /// A socket that outlives its connection takes this along.
    pub descriptors: Option<Lease>,
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.upstream.connections.fetch_sub(1, SeqCst);
    }
}
