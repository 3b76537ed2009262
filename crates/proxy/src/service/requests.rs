//! Reloads and upgrades that are asked for by pid, with the outcome as the answer. A service
//! manager knows the pid, but not the HTTP address or the token.

use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, SocketAddr};
use std::process;
use std::sync::Arc;
use std::time::Duration;

use pgtally_relay::listener::{Arrival, Bound, Listener};
use rustix::net::sockopt::socket_peercred;
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::time::timeout;

use crate::control::Control;

const MAX_CONNECTIONS: usize = 16;
const MAX_REQUEST_BYTES: u64 = 64;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Request {
    Reload,
    Upgrade,
}

/// As the HTTP API would answer, or why it was refused.
pub type Outcome = Result<serde_json::Value, String>;

/// Blocks until the process `pid` has carried `request` out.
pub fn request(pid: u32, request: Request) -> io::Result<Outcome> {
    let mut stream = net::UnixStream::connect_addr(&address(pid)?)?;
    // Anyone can listen on an abstract name.
    if socket_peercred(&stream)?.pid.as_raw_pid().cast_unsigned() != pid {
        return Err(io::Error::other("another process listens in its place"));
    }
    stream.set_read_timeout(Some(ANSWER_TIMEOUT))?;
    stream.write_all(&serde_json::to_vec(&request)?)?;
    stream.shutdown(std::net::Shutdown::Write)?;
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer)?;
    Ok(serde_json::from_slice(&answer)?)
}

pub(super) fn listen(control: &Arc<Control>) -> io::Result<Listener> {
    let socket = net::UnixListener::bind_addr(&address(process::id())?)?;
    let control = Arc::clone(control);
    let serve_one = move |arrival, evicted| {
        let control = Arc::clone(&control);
        async move {
            let Arrival::Unix(stream) = arrival else { return };
            tokio::select! {
                _ = answer(stream, &control) => {}
                Ok(()) = evicted => {}
            }
        }
    };
    Ok(Bound::new(socket.into())?.serve(|| MAX_CONNECTIONS, serve_one))
}

async fn answer(mut stream: UnixStream, control: &Control) -> io::Result<()> {
    let mut request = Vec::new();
    timeout(REQUEST_TIMEOUT, (&mut stream).take(MAX_REQUEST_BYTES).read_to_end(&mut request))
        .await??;
    let may_signal = [0, geteuid().as_raw()].contains(&stream.peer_cred()?.uid());
    let outcome: Outcome = match serde_json::from_slice(&request) {
        _ if !may_signal => {
            Err("only root and the user that pgtally runs as may ask this".to_owned())
        }
        Ok(Request::Reload) => control
            .reload()
            .await
            .map(|()| serde_json::json!({ "reloaded": true }))
            .map_err(|error| error.to_string()),
        Ok(Request::Upgrade) => control
            .upgrade()
            .await
            .map(|to| serde_json::json!(to))
            .map_err(|error| error.to_string()),
        Err(_) => Err("this release does not know that request".to_owned()),
    };
    stream.write_all(&serde_json::to_vec(&outcome)?).await
}

fn address(pid: u32) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("pgtally/{pid}"))
}
