//! Tries an upstream without logging in, and says what clients will meet.

use std::sync::Arc;

use crate::address::ListenAddress;
use crate::dial::{self, Dial, DialError, Server};
use crate::error::RelayError;
use crate::route::{Route, Upstream};
use crate::settings::ProxySettings;
use crate::words::UpstreamTls;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    pub verdict: Verdict,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Ok,
    Warning,
    Failure,
}

/// Loads the certificates of both legs. It binds nothing.
pub fn check_certificates(proxy: &ProxySettings) -> Result<(), RelayError> {
    route(proxy).map(drop)
}

/// Connects to the upstream, and says how each leg and SCRAM will fare.
pub async fn diagnose(proxy: &ProxySettings) -> Vec<Diagnosis> {
    let route = match route(proxy) {
        Ok(route) => route,
        Err(cause) => return vec![Verdict::Failure.saying(cause.to_string())],
    };
    let mut found = vec![client_leg(proxy)];
    match probe(&route).await {
        Ok((server, offers_tls)) => {
            found.push(server_leg(proxy, &server, offers_tls));
            found.push(scram(&route, &server));
        }
        Err(cause) => {
            let text = format!("server leg: cannot reach {}: {cause}", proxy.upstream);
            found.push(Verdict::Failure.saying(text));
        }
    }
    found
}

impl Verdict {
    fn saying(self, text: impl Into<String>) -> Diagnosis {
        Diagnosis { verdict: self, text: text.into() }
    }
}

fn route(proxy: &ProxySettings) -> Result<Route, RelayError> {
    Route::new(proxy, Arc::new(Upstream::new(&proxy.name)))
}

/// The connection, and whether the server offers TLS.
async fn probe(route: &Route) -> Result<(Server, bool), DialError> {
    let mut server = Dial::default().connect(route).await?;
    if server.certificate.is_some() || server.failed_handshake.is_some() {
        return Ok((server, true));
    }
    // A server answers one SSLRequest per connection, and this one may have had its turn.
    server = server.redial().connect(route).await?;
    let limit = route.config.connect_timeout;
    let answer = tokio::time::timeout(limit, dial::offers_tls(&mut server.peer)).await;
    Ok((server, answer.map_err(|_| DialError::Timeout(limit))??))
}

fn client_leg(proxy: &ProxySettings) -> Diagnosis {
    let exposed =
        matches!(proxy.listen, ListenAddress::Tcp(address) if !address.ip().is_loopback());
    let (verdict, state) = match (proxy.tls_cert.is_some(), proxy.tls_required) {
        (true, true) => (Verdict::Ok, "requires TLS"),
        (true, false) => (Verdict::Ok, "offers TLS, and accepts plain clients too"),
        (false, _) if exposed => {
            (Verdict::Warning, "is open to the network without TLS: set tls_cert and tls_key")
        }
        (false, _) => {
            (Verdict::Ok, "is local and plain, so clients need sslmode=prefer or disable")
        }
    };
    verdict.saying(format!("client leg: {} {state}", proxy.listen))
}

fn server_leg(proxy: &ProxySettings, server: &Server, offers_tls: bool) -> Diagnosis {
    if let Some(cause) = &server.failed_handshake {
        let state = format!("without TLS, since the handshake failed: {cause}");
        return Verdict::Warning.saying(format!("server leg: {} answers {state}", proxy.upstream));
    }
    let (verdict, state) = match (server.certificate.is_some(), proxy.upstream_tls) {
        (true, UpstreamTls::VerifyFull) => {
            (Verdict::Ok, "over TLS, with its certificate and name verified")
        }
        (true, UpstreamTls::Prefer) => (Verdict::Ok, "over TLS, with its certificate not verified"),
        (true, UpstreamTls::Require) if proxy.upstream_ca.is_none() => {
            (Verdict::Ok, "over TLS, with its certificate not verified")
        }
        (true, _) => (Verdict::Ok, "over TLS, with its certificate verified but not its name"),
        (false, _) if offers_tls => {
            (Verdict::Warning, "without TLS, though it offers TLS and may insist on it")
        }
        (false, _) => (Verdict::Ok, "without TLS, which it does not offer"),
    };
    verdict.saying(format!("server leg: {} answers {state}", proxy.upstream))
}

fn scram(route: &Route, server: &Server) -> Diagnosis {
    match (&route.credentials, &server.certificate) {
        (Some(own), Some(theirs)) if own.certificate == *theirs => Verdict::Ok
            .saying("SCRAM: works with channel binding, since both legs have one certificate"),
        (Some(_), Some(_)) if route.config.reauthenticate => Verdict::Ok
            .saying("SCRAM: the proxy asks TLS clients for their password and logs in for them"),
        (Some(_), Some(_)) => Verdict::Warning.saying(
            "SCRAM: fails for TLS clients that use channel binding, as libpq does, because the \
             proxy's certificate is not the server's. Set reauthenticate = true, connect with \
             channel_binding=disable, or give the proxy the server's certificate. Set tls_required \
             = true too, or sslmode=prefer retries without TLS",
        ),
        _ => Verdict::Ok.saying("SCRAM: works, without channel binding"),
    }
}
