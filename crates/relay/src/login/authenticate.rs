//! Relays the challenges and responses of a login, up to AuthenticationOk.

use pgtally_wire::backend::{self, Authentication};
use pgtally_wire::frontend;
use pgwire::messages::startup::Authentication as Challenge;
use postgres_protocol::authentication::sasl::{SCRAM_SHA_256, SCRAM_SHA_256_PLUS};

use super::{Client, Failure, reauthenticate};
use crate::dial::Server;
use crate::refusal::{Refusal, encode};
use crate::route::Route;
use crate::transport::{Frame, Peer};

/// `first` is the server's answer to the start-up packet.
pub(super) async fn relay(
    client: &mut Client,
    server: &mut Server,
    first: Frame,
    route: &Route,
) -> Result<(), Failure> {
    let mut frame = first;
    let mut challenged = false;
    let mut binding_cannot_work = false;
    loop {
        let mut for_client = frame.0.clone();
        match challenge(&frame, route)? {
            Some(Authentication::Ok)
                if !challenged && !may_skip_password(client, server, route) =>
            {
                // A Terminate keeps the server's log free of a lost connection.
                let _ = server.peer.send(frontend::TERMINATE_MESSAGE).await;
                return Err(Refusal::Passwordless.into());
            }
            Some(Authentication::Ok) => {
                return client.peer.send(&for_client).await.map_err(Failure::of_client);
            }
            Some(Authentication::Sasl { mechanisms })
                if mechanisms.contains(&SCRAM_SHA_256_PLUS.as_bytes()) =>
            {
                challenged = true;
                let own = route.credentials.as_ref().map(|credentials| &credentials.certificate);
                if !client.has_tls {
                    for_client = without_binding(&mechanisms);
                } else if own != server.certificate.as_ref() {
                    if route.config.reauthenticate && mechanisms.contains(&SCRAM_SHA_256.as_bytes())
                    {
                        frame = reauthenticate::log_in(client, server, route).await?;
                        continue;
                    }
                    binding_cannot_work = true;
                }
            }
            Some(_) => challenged = true,
            None => {}
        }
        client.peer.send(&for_client).await.map_err(Failure::of_client)?;

        // Not every challenge wants a response, and the server may give up while it waits for one.
        frame = loop {
            let response = tokio::select! {
                biased;
                frame = server.peer.frame() => break frame.map_err(|cause| Failure::of_server(route, cause))?,
                response = response(&mut client.peer) => response?,
            };
            if std::mem::take(&mut binding_cannot_work) && binds_channel(&response) {
                return Err(Refusal::ChannelBinding.into());
            }
            server
                .peer
                .send(&response.0)
                .await
                .map_err(|cause| Failure::of_server(route, cause))?;
        };
    }
}

/// `None` for a message that is passed on and asks nothing.
pub(super) fn challenge<'a>(
    frame: &'a Frame,
    route: &Route,
) -> Result<Option<Authentication<'a>>, Failure> {
    match frame.tag() {
        backend::AUTHENTICATION => Authentication::parse(frame.body())
            .map(Some)
            .map_err(|cause| Failure::of_server(route, cause)),
        backend::ERROR_RESPONSE => Err(Failure::Rejected(frame.0.clone())),
        backend::NEGOTIATE_PROTOCOL_VERSION | backend::NOTICE_RESPONSE => Ok(None),
        _ => Err(Failure::of_server(route, "it does not speak PostgreSQL's protocol")),
    }
}

/// The client's next authentication message. A request sent ahead of time stays unread until the
/// login is over. It can be cancelled.
pub(super) async fn response(client: &mut Peer) -> Result<Frame, Failure> {
    client.fill(1).await.map_err(Failure::of_client)?;
    match client.unread[0] {
        frontend::PASSWORD_MESSAGE => client.frame().await.map_err(Failure::of_client),
        frontend::QUERY | frontend::PARSE => std::future::pending().await,
        frontend::TERMINATE => Err(Failure::ClientGone),
        _ => {
            Err(Refusal::Protocol("expected a response to the server's challenge".to_owned())
                .into())
        }
    }
}

/// The server sees the proxy's address, or on a Unix socket the proxy's user, and not the client's.
fn may_skip_password(client: &Client, server: &Server, route: &Route) -> bool {
    let is_local = client.address.is_none_or(|address| address.ip().is_loopback());
    route.config.allow_passwordless || (is_local && server.addresses.is_some())
}

/// libpq refuses an offer of channel binding on a connection without TLS.
fn without_binding(mechanisms: &[&[u8]]) -> bytes::Bytes {
    let names = mechanisms.iter().map(|name| String::from_utf8_lossy(name).into_owned());
    encode(&Challenge::SASL(names.filter(|name| name != SCRAM_SHA_256_PLUS).collect())).freeze()
}

fn binds_channel(initial_response: &Frame) -> bool {
    frontend::password_or_mechanism(initial_response.body()) == Ok(SCRAM_SHA_256_PLUS.as_bytes())
}
