//! The console: a listener of its own that answers a few commands from psql.

mod command;
mod login;
mod session;
mod socket;
mod tables;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::listener::{Bound, Listener};
use crate::service::Control;

pub(crate) use login::Password;

const MAX_SESSIONS: usize = 16;
const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn serve(bound: Bound, control: Arc<Control>) -> Listener {
    let permits = Arc::new(Semaphore::new(MAX_SESSIONS));
    bound.serve(move |stream, peer| {
        let (control, permits) = (Arc::clone(&control), Arc::clone(&permits));
        async move {
            let Some(password) = control.active().password.clone() else { return };
            let login = login::accept(socket::new(stream, peer), password, permits);
            if let Ok(Some((socket, permit))) = timeout(LOGIN_TIMEOUT, login).await {
                // A task of its own, which strangers who crowd the listener cannot push out.
                tokio::spawn(async move {
                    session::run(socket, &control).await;
                    drop(permit);
                });
            }
        }
    })
}
