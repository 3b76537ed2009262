//! pgwire's codec on a stream that ends where a message grows too long.

use std::net::SocketAddr;

use futures::{SinkExt, StreamExt};
use pgwire::api::DefaultClient;
use pgwire::error::{ErrorInfo, PgWireError, PgWireResult};
use pgwire::messages::{PgWireBackendMessage, PgWireFrontendMessage};
use pgwire::tokio::server::PgWireMessageServerCodec;
use tokio::io::{AsyncReadExt, Join, Take, join};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio_util::codec::Framed;

pub(super) type Socket =
    Framed<Join<Take<OwnedReadHalf>, OwnedWriteHalf>, PgWireMessageServerCodec<()>>;

/// The codec alone would collect a Query of up to a gigabyte, even before the login.
const MAX_MESSAGE_BYTES: u64 = 16 << 10;

pub(super) fn new(stream: TcpStream, peer: SocketAddr) -> Socket {
    let _only_slower = stream.set_nodelay(true);
    let (reader, writer) = stream.into_split();
    let codec = PgWireMessageServerCodec::new(DefaultClient::new(peer, false));
    Framed::new(join(reader.take(MAX_MESSAGE_BYTES), writer), codec)
}

/// The next message, or `None` when the client has left. Cancel-safe.
pub(super) async fn receive(socket: &mut Socket) -> PgWireResult<Option<PgWireFrontendMessage>> {
    socket.get_mut().reader_mut().set_limit(MAX_MESSAGE_BYTES);
    match socket.next().await.transpose() {
        Err(_) if socket.get_ref().reader().limit() == 0 => {
            Err(fatal("54000", format!("a console message has at most {MAX_MESSAGE_BYTES} bytes")))
        }
        Ok(Some(PgWireFrontendMessage::Terminate(_))) => Ok(None),
        received => received,
    }
}

/// Tells the client why its connection ends, if it still listens.
pub(super) async fn close_with(mut socket: Socket, error: PgWireError) {
    let mut info = ErrorInfo::from(error);
    info.severity = "FATAL".to_owned();
    let _gone = socket.send(PgWireBackendMessage::ErrorResponse(info.into())).await;
}

pub(super) fn fatal(sqlstate: &str, message: impl Into<String>) -> PgWireError {
    PgWireError::UserError(Box::new(ErrorInfo::new(
        "FATAL".to_owned(),
        sqlstate.to_owned(),
        message.into(),
    )))
}
