//! The errors that the proxy itself sends to a client.

use std::time::Duration;

use bytes::BytesMut;
use pgwire::messages::Message;
use pgwire::messages::response::ErrorResponse;

use crate::dial::DialError;
use crate::route::Outcome;

/// The texts go to the client and to the log, so they hold nothing that a client sent.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("cannot reach the server at {address}: {cause}")]
    Unreachable { address: String, cause: DialError },
    #[error("the server at {address} broke off the login: {cause}")]
    ServerFailed { address: String, cause: String },
    #[error("too many connections: max_connections is {0}")]
    Full(usize),
    #[error(
        "too many connections for the proxy's limit of {0} file descriptors: raise it with \
         ulimit -n or LimitNOFILE"
    )]
    NoDescriptors(usize),
    #[error("the proxy is shutting down")]
    Draining,
    #[error("TLS is required here: connect with sslmode=require")]
    TlsRequired,
    #[error("the login took longer than login_timeout ({})", humantime::format_duration(*.0))]
    LoginTimeout(Duration),
    #[error("{0}")]
    Protocol(String),
    #[error(transparent)]
    Version(pgtally_wire::Invalid),
    #[error(
        "the server accepted this login without a password, but it saw the proxy and not the \
         client. Require a password in pg_hba.conf, or set allow_passwordless = true"
    )]
    Passwordless,
    #[error(
        "SCRAM channel binding cannot work, because the proxy's TLS certificate is not the \
         server's. Set reauthenticate = true in the proxy, connect with channel_binding=disable, \
         or give the proxy the server's certificate"
    )]
    ChannelBinding,
    #[error("the server did not prove that it knows the password: {0}")]
    ServerProof(String),
}

impl Refusal {
    pub(super) fn sqlstate(&self) -> &'static str {
        match self {
            _ if self.dial_had_no_descriptor() => "53300",
            Refusal::Unreachable { .. } => "08001",
            Refusal::ServerFailed { .. } => "08006",
            Refusal::Full(_) | Refusal::NoDescriptors(_) => "53300",
            Refusal::Draining => "57P03",
            Refusal::LoginTimeout(_) => "57014",
            Refusal::Protocol(_) => "08P01",
            Refusal::Version(_) => "0A000",
            Refusal::TlsRequired
            | Refusal::Passwordless
            | Refusal::ChannelBinding
            | Refusal::ServerProof(_) => "28000",
        }
    }

    pub(super) fn outcome(&self) -> Outcome {
        match self {
            _ if self.dial_had_no_descriptor() => Outcome::Refused,
            Refusal::Unreachable { .. } | Refusal::ServerFailed { .. } => Outcome::Unreachable,
            Refusal::LoginTimeout(_) => Outcome::Abandoned,
            _ => Outcome::Refused,
        }
    }

    pub(super) fn to_message(&self) -> BytesMut {
        fatal(self.sqlstate(), format!("pgtally: {self}"))
    }

    /// The rest of the process, or of the system, has taken more than the reserve.
    fn dial_had_no_descriptor(&self) -> bool {
        matches!(self, Refusal::Unreachable { cause: DialError::Io(cause), .. }
            if matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)))
    }
}

/// Word for word what a server sends when it shuts down, since drivers know it.
pub(super) fn admin_shutdown() -> BytesMut {
    fatal("57P01", "terminating connection due to administrator command".to_owned())
}

pub(super) fn encode(message: &impl Message) -> BytesMut {
    let mut bytes = BytesMut::new();
    message.encode(&mut bytes).expect("the proxy's own messages are short");
    bytes
}

fn fatal(sqlstate: &str, text: String) -> BytesMut {
    let severity = || "FATAL".to_owned();
    let fields =
        vec![(b'S', severity()), (b'V', severity()), (b'C', sqlstate.to_owned()), (b'M', text)];
    encode(&ErrorResponse::new(fields))
}
