//! From the first byte to an accepted password, by SCRAM. Any user and database name will do.

use std::sync::Arc;

use futures::SinkExt;
use pgwire::api::auth::sasl::SASLAuthStartupHandler;
use pgwire::api::auth::sasl::scram::ScramAuth;
use pgwire::api::auth::{DefaultServerParameterProvider, StartupHandler};
use pgwire::api::{ClientInfo, PgWireConnectionState};
use pgwire::error::{PgWireError, PgWireResult};
use pgwire::messages::response::{GssEncResponse, SslResponse};
use pgwire::messages::{
    PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend,
    SslNegotiationMetaMessage as Negotiation,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::socket::{Socket, close_with, fatal, receive};
use crate::control::Password;

pub(super) const MAX_SESSIONS: usize = 16;

/// The socket of a client that knows the password, and its permit among the sessions.
pub(super) async fn accept(
    mut socket: Socket,
    password: Password,
    permits: Arc<Semaphore>,
) -> Option<(Socket, OwnedSemaphorePermit)> {
    // A permit is taken only after the password, so that strangers cannot hold one.
    let outcome = match authenticate(&mut socket, password, &permits).await {
        Ok(true) => permits.try_acquire_owned().map_err(|_| no_permit()),
        Ok(false) => return None,
        Err(error) => Err(error),
    };
    match outcome {
        Ok(permit) => Some((socket, permit)),
        Err(error) => {
            close_with(socket, error).await;
            None
        }
    }
}

/// False if the client leaves first.
async fn authenticate(
    socket: &mut Socket,
    password: Password,
    permits: &Semaphore,
) -> PgWireResult<bool> {
    let mut parameters = DefaultServerParameterProvider::default();
    // psql warns of a server that is newer than itself or older than 9.2.
    parameters.server_version = format!("10.0 (pgtally {})", env!("CARGO_PKG_VERSION"));
    let handler = SASLAuthStartupHandler::new(Arc::new(parameters))
        .with_scram(ScramAuth::new(Arc::new(password)));

    while !matches!(socket.state(), PgWireConnectionState::ReadyForQuery) {
        match receive(socket).await? {
            None | Some(Frontend::CancelRequest(_)) => return Ok(false),
            Some(Frontend::SslNegotiation(Negotiation::PostgresSsl(_))) => {
                socket.send(Backend::SslResponse(SslResponse::Refuse)).await?;
            }
            Some(Frontend::SslNegotiation(Negotiation::PostgresGss(_))) => {
                socket.send(Backend::GssEncResponse(GssEncResponse::Refuse)).await?;
            }
            Some(Frontend::SslNegotiation(_)) => {
                socket.set_state(PgWireConnectionState::AwaitingStartup)
            }
            Some(message @ (Frontend::Startup(_) | Frontend::PasswordMessageFamily(_))) => {
                if permits.available_permits() == 0 {
                    return Err(no_permit());
                }
                handler.on_startup(socket, message).await?;
            }
            Some(_) => return Err(fatal("08P01", "expected a password")),
        }
    }
    Ok(true)
}

fn no_permit() -> PgWireError {
    fatal("53300", format!("the console is at its limit of {MAX_SESSIONS} sessions"))
}
