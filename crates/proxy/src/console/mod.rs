//! The console: a listener of its own that answers a few commands from psql.

mod command;
mod login;
mod session;
mod socket;
mod tables;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::login::MAX_SESSIONS;
use crate::control::Control;

const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);

/// What the connections of one listener share.
#[derive(Clone)]
pub(crate) struct Server {
    control: Arc<Control>,
    permits: Arc<Semaphore>,
}

impl Server {
    pub fn new(control: Arc<Control>) -> Server {
        Server { control, permits: Arc::new(Semaphore::new(MAX_SESSIONS)) }
    }

    pub async fn serve(self, stream: TcpStream, peer: SocketAddr) {
        let Some(password) = self.control.active().password.clone() else { return };
        let login = login::accept(socket::new(stream, peer), password, self.permits);
        if let Ok(Some((socket, permit))) = timeout(LOGIN_TIMEOUT, login).await {
            // A task of its own, which the listener does not evict for peers without a password.
            tokio::spawn(async move {
                session::run(socket, &self.control).await;
                drop(permit);
            });
        }
    }
}
