//! Gets a server's first answer to a start-up packet, with the second tries of libpq's `prefer`.

use bytes::BytesMut;
use pgtally_wire::backend::{self, ErrorFields};

use super::{Failure, MAX_STARTUP_ANSWER_BYTES};
use crate::dial::{Dial, DialError, Server};
use crate::refusal::Refusal;
use crate::route::Route;
use crate::shared::Shared;
use crate::transport::Peer;
use crate::words::UpstreamTls;

/// The answer is left unread.
pub(super) async fn open(packet: &[u8], route: &Route, shared: &Shared) -> Result<Server, Failure> {
    let mut server =
        Dial::default().start_up(route, packet).await.map_err(|cause| match cause {
            DialError::BrokeOff(cause) => Failure::of_server(route, cause),
            cause => {
                Refusal::Unreachable { address: route.config.upstream.to_string(), cause }.into()
            }
        })?;
    server.warn_of_plain_text(route, &shared.log_limit);
    // pg_hba.conf may have a `hostnossl` line for this login.
    let without_tls = Dial { without_tls: true, ..server.redial() };
    if route.config.upstream_tls == UpstreamTls::Prefer
        && server.certificate.is_some()
        && is_unauthorised(&mut server.peer).await
        && let Ok(mut plain) = without_tls.start_up(route, packet).await
        && !is_unauthorised(&mut plain.peer).await
    {
        return Ok(plain);
    }
    Ok(server)
}

/// Looks past the messages that may come before the server's verdict, and leaves them all unread.
async fn is_unauthorised(server: &mut Peer) -> bool {
    let mut read = BytesMut::new();
    let mut is_unauthorised = false;
    while read.len() <= MAX_STARTUP_ANSWER_BYTES
        && let Ok(frame) = server.frame().await
    {
        read.extend_from_slice(&frame.0);
        if ![backend::NEGOTIATE_PROTOCOL_VERSION, backend::NOTICE_RESPONSE].contains(&frame.tag()) {
            is_unauthorised = frame.tag() == backend::ERROR_RESPONSE
                && &ErrorFields::parse(frame.body()).sqlstate == b"28000";
            break;
        }
    }
    read.extend_from_slice(&server.unread);
    server.unread = read;
    is_unauthorised
}
