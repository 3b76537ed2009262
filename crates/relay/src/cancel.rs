//! Sends a CancelRequest to the server that issued its key.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::dial::{Dial, DialError};
use crate::log_limit::LogLimit;
use crate::older::OlderProcesses;
use crate::route::Route;

/// The keys of all open connections.
#[derive(Clone, Default)]
pub(super) struct CancelKeys(Arc<Mutex<HashMap<Arc<[u8]>, Issuer>>>);

/// A name may resolve to another server by now, and a reload may have changed the upstream.
#[derive(Clone)]
struct Issuer {
    route: Arc<Route>,
    dial: Dial,
}

/// Forgets its key on drop.
pub(super) struct Registration {
    keys: CancelKeys,
    key: Arc<[u8]>,
}

impl CancelKeys {
    pub(super) fn register(&self, key: &[u8], route: &Arc<Route>, dial: Dial) -> Registration {
        let key = Arc::from(key);
        self.issuers().insert(Arc::clone(&key), Issuer { route: Arc::clone(route), dial });
        Registration { keys: self.clone(), key }
    }

    /// Returns when the server has closed the connection, which is how it says that it has acted.
    pub(super) async fn forward(
        &self,
        key: &[u8],
        packet: &[u8],
        listener: &Arc<Route>,
        older: Option<&Arc<dyn OlderProcesses>>,
        log_limit: &LogLimit,
    ) -> Result<(), DialError> {
        let issuer = self.issuers().get(key).cloned();
        if let Some(older) = older.filter(|older| issuer.is_none() && !older.is_empty()) {
            let (older, packet) = (Arc::clone(older), packet.to_vec());
            if tokio::task::spawn_blocking(move || older.cancel(&packet)).await.unwrap_or(false) {
                return Ok(());
            }
        }
        let Issuer { route, dial } =
            issuer.unwrap_or_else(|| Issuer { route: Arc::clone(listener), dial: Dial::default() });
        route.upstream.cancel_requests.fetch_add(1, Relaxed);
        let mut server = dial.connect(&route).await?;
        server.warn_of_plain_text(&route, log_limit);
        // Poolers such as pgcat take nothing but a login after an SSLRequest that they declined.
        if server.certificate.is_none() && route.connector.is_some() && !dial.without_tls {
            server = server.redial().connect(&route).await?;
        }
        let mut server = server.peer;
        server.send(packet).await?;
        // A server need not close TLS in good order, so an error is an end like any other.
        let _ = server.fill(1).await;
        Ok(())
    }

    pub(super) fn route_of(&self, key: &[u8]) -> Option<Arc<Route>> {
        self.issuers().get(key).map(|issuer| Arc::clone(&issuer.route))
    }

    fn issuers(&self) -> MutexGuard<'_, HashMap<Arc<[u8]>, Issuer>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.keys.issuers().remove(&self.key);
    }
}
