//! What a worker is sent.

use bytes::BytesMut;
use pgtally_observe::{Activity, Identity, Summary};
use tokio::sync::oneshot;

use crate::cancel::Registration;
use crate::route::Permit;
use crate::settings::Settings;
use crate::transport::Detached;

pub(super) enum Command {
    Adopt(Box<Established>),
    Configure(Box<Settings>),
    Activity(oneshot::Sender<Vec<Activity>>),
    Summaries(oneshot::Sender<Vec<Summary>>),
    CheckPeers,
    Drain,
    Stop(oneshot::Sender<()>),
}

/// A connection whose login the server has accepted. Arrays hold the client, then the server.
pub(crate) struct Established {
    pub sockets: [Detached; 2],
    /// Read during the login, and not yet passed on.
    pub unread: [BytesMut; 2],
    pub identity: Identity,
    pub permit: Permit,
    pub cancel_key: Option<Registration>,
}
