//! The signals that the process handles. One that comes while nobody waits for it is kept.

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::error::Fault;

pub(super) struct Signals {
    pub stop: Stop,
    pub reload: Signal,
    pub upgrade: Signal,
    /// Unhandled, it would end the process when a save meets RLIMIT_FSIZE. Now the write fails.
    _file_too_large: Signal,
}

pub(super) struct Stop([Signal; 2]);

impl Signals {
    pub fn listen() -> Result<Signals, Fault> {
        let listen =
            |kind| signal(kind).map_err(|cause| Fault::System { action: "handle signals", cause });
        Ok(Signals {
            stop: Stop([listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?]),
            reload: listen(SignalKind::hangup())?,
            upgrade: listen(SignalKind::user_defined2())?,
            _file_too_large: listen(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?,
        })
    }
}

impl Stop {
    /// It can be cancelled.
    pub async fn received(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
