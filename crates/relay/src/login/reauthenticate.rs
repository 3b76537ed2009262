//! Answers the server's SCRAM challenge for a client whose own answer would bind to the wrong
//! certificate. The client's leg has TLS, and the password is dropped when the login ends.

use bytes::BytesMut;
use pgtally_wire::backend::Authentication;
use pgtally_wire::frontend;
use pgwire::messages::startup::Authentication as Challenge;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::frontend::{sasl_initial_response, sasl_response};

use super::authenticate::{challenge, response};
use super::{Client, Failure};
use crate::dial::Server;
use crate::refusal::{Refusal, encode};
use crate::route::Route;
use crate::tls::end_point_hash;
use crate::transport::Frame;

/// Returns the server's first message after its proof.
pub(super) async fn log_in(
    client: &mut Client,
    server: &mut Server,
    route: &Route,
) -> Result<Frame, Failure> {
    client.peer.send(&encode(&Challenge::CleartextPassword)).await.map_err(Failure::of_client)?;
    let answer = response(&mut client.peer).await?;
    let password = frontend::password_or_mechanism(answer.body());
    let password = password.map_err(|invalid| Refusal::Protocol(invalid.to_string()))?;

    let (mechanism, binding) = match server.certificate.as_deref().and_then(end_point_hash) {
        Some(hash) => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash)),
        None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
    };
    let mut scram = ScramSha256::new(password, binding);
    let failed = |cause| Failure::of_server(route, cause);
    let unproven = |cause: &dyn ToString| Failure::from(Refusal::ServerProof(cause.to_string()));

    let mut message = BytesMut::new();
    sasl_initial_response(mechanism, scram.message(), &mut message).map_err(failed)?;
    server.peer.send(&message.split()).await.map_err(failed)?;
    let frame = server.peer.frame().await.map_err(failed)?;
    let Some(Authentication::SaslContinue(salt)) = challenge(&frame, route)? else {
        return Err(unproven(&"it sent no salt"));
    };

    // Deriving the key takes thousands of hashes, which other logins should not wait for.
    let salt = salt.to_vec();
    let derived = tokio::task::spawn_blocking(move || scram.update(&salt).map(|()| scram)).await;
    let mut scram = derived.map_err(|cause| unproven(&cause))?.map_err(|cause| unproven(&cause))?;
    sasl_response(scram.message(), &mut message).map_err(failed)?;
    server.peer.send(&message).await.map_err(failed)?;
    let frame = server.peer.frame().await.map_err(failed)?;
    let Some(Authentication::SaslFinal(proof)) = challenge(&frame, route)? else {
        return Err(unproven(&"it sent no proof"));
    };
    scram.finish(proof).map_err(|cause| unproven(&cause))?;
    server.peer.frame().await.map_err(failed)
}
