//! Who may ask for what.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

use super::page;
use super::refusal::Refusal;
use crate::control::Control;

/// Stands before every route but the health routes.
pub(super) async fn guard(
    State(control): State<Arc<Control>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let verdict = admit(
        control.active().token.as_deref(),
        peer.ip(),
        request.uri().path(),
        request.headers(),
    );
    let Err(denial) = verdict else { return next.run(request).await };
    let accepted = request.headers().get(header::ACCEPT).and_then(|types| types.to_str().ok());
    let answer = match accepted.is_some_and(|types| types.starts_with("text/html")) {
        true => page::refusal(denial.advice()),
        false => Refusal::new(StatusCode::FORBIDDEN, denial.cause()).into_response(),
    };
    if denial != Denial::Token {
        return (StatusCode::FORBIDDEN, answer).into_response();
    }
    // Basic makes a browser ask for the token, which it cannot send as a bearer.
    let schemes = ["Bearer realm=\"pgtally\"", "Basic realm=\"pgtally\""];
    let challenges = AppendHeaders(schemes.map(|scheme| (header::WWW_AUTHENTICATE, scheme)));
    (StatusCode::UNAUTHORIZED, challenges, answer).into_response()
}

#[derive(Debug, PartialEq)]
enum Denial {
    Token,
    Peer,
    Host,
    Origin,
}

impl Denial {
    fn cause(&self) -> &'static str {
        match self {
            Self::Token => {
                "the token of http.token_file is missing or wrong; send it as a bearer token"
            }
            Self::Peer => "without http.token_file, only peers on loopback are served",
            Self::Host => "without http.token_file, Host must be localhost or a loopback address",
            Self::Origin => "requests from another origin are refused",
        }
    }

    /// For a person at a browser, in HTML.
    fn advice(&self) -> &'static str {
        match self {
            Self::Token => {
                "The password is missing or wrong. It is the token in the proxy's \
                 <code>http.token_file</code>, and any user name will do. <a href=''>Try again</a>"
            }
            Self::Peer | Self::Host => {
                "This page is served only at <code>localhost</code>. Forward the port, as in \
                 <code>ssh -L 6434:127.0.0.1:6434 HOST</code>, or set <code>http.token_file</code>."
            }
            Self::Origin => "Another site made this request. Open the address yourself.",
        }
    }
}

fn admit(token: Option<&str>, peer: IpAddr, path: &str, headers: &HeaderMap) -> Result<(), Denial> {
    let host = headers.get(header::HOST);
    let is_own = |origin: &HeaderValue| host.is_some_and(|host| is_origin_of(origin, host));
    if !headers.get_all(header::ORIGIN).iter().all(is_own) {
        return Err(Denial::Origin);
    }
    match token {
        Some(token) => {
            let offered = headers.get(header::AUTHORIZATION).and_then(offered_token);
            let right = offered.is_some_and(|offered| offered.ct_eq(token.as_bytes()).into());
            if right { Ok(()) } else { Err(Denial::Token) }
        }
        None if path == "/metrics" => Ok(()),
        None if !peer.to_canonical().is_loopback() => Err(Denial::Peer),
        // A page from elsewhere can have its own name resolve to loopback, but not change its Host.
        None if !headers.get_all(header::HOST).iter().all(is_local) => Err(Denial::Host),
        None => Ok(()),
    }
}

/// A bearer token, or the password of Basic authentication.
fn offered_token(authorization: &HeaderValue) -> Option<Vec<u8>> {
    let (scheme, credentials) = str::from_utf8(authorization.as_bytes()).ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(credentials.trim().into()),
        "basic" => {
            let pair = BASE64_STANDARD.decode(credentials.trim()).ok()?;
            pair.splitn(2, |&byte| byte == b':').nth(1).map(Vec::from)
        }
        _ => None,
    }
}

fn is_origin_of(origin: &HeaderValue, host: &HeaderValue) -> bool {
    let authority = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
    authority
        .is_some_and(|(_, authority)| authority.as_bytes().eq_ignore_ascii_case(host.as_bytes()))
}

fn is_local(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(
        token: Option<&str>,
        peer: &str,
        path: &str,
        headers: &[(&'static str, &str)],
    ) -> Result<(), Denial> {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        admit(token, peer.parse().unwrap(), path, &headers.collect())
    }

    #[test]
    fn without_a_token_a_remote_peer_gets_only_the_metrics() {
        assert_eq!(ask(None, "192.0.2.1", "/metrics", &[("host", "db-proxy:6434")]), Ok(()));
        for path in ["/", "/api/v1/statements", "/api/v1/reset", "/metrics/../api/v1/snapshot"] {
            assert_eq!(ask(None, "192.0.2.1", path, &[("host", "localhost")]), Err(Denial::Peer));
        }
        for peer in ["127.0.0.2", "::1", "::ffff:127.0.0.1"] {
            assert_eq!(ask(None, peer, "/api/v1/statements", &[("host", "[::1]:6434")]), Ok(()));
        }
    }

    #[test]
    fn with_a_token_any_peer_and_host_will_do() {
        let headers = [("host", "db-proxy:6434"), ("authorization", "bearer sesame")];
        assert_eq!(ask(Some("sesame"), "192.0.2.1", "/api/v1/statements", &headers), Ok(()));
        assert_eq!(ask(Some("sesame2"), "127.0.0.1", "/metrics", &headers), Err(Denial::Token));
    }
}
