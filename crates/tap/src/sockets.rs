//! The packet sockets of a process's taps, between opening them and reading them.

use std::io;
use std::num::NonZero;
use std::os::fd::OwnedFd;
use std::thread;

use serde::{Deserialize, Serialize};

use crate::diagnosis::Counters;
use crate::live::{Geometry, OpenError, Ring, give_up_capture_privilege};
use crate::settings::TapSettings;

#[derive(Default)]
pub struct Sockets(pub(crate) Vec<Opened>);

pub(crate) struct Opened {
    pub settings: TapSettings,
    pub rings: Vec<Ring>,
    /// Those of the process that had this tap before, and knew its connections.
    pub inherited: Option<Counters>,
}

/// What goes with one tap's descriptors to the process that takes them over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Handover {
    pub settings: TapSettings,
    pub geometry: Geometry,
    /// As they stood when the tap was suspended.
    #[serde(default)]
    pub counters: Counters,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TapError {
    #[error("tap {name}: {cause}")]
    Open { name: String, cause: OpenError },
    #[error("cannot give up CAP_NET_RAW: {0}")]
    Privilege(io::Error),
    #[error("cannot start a tap's thread: {0}")]
    Thread(io::Error),
}

impl Sockets {
    /// Adopts the inherited sockets that suit `taps`, opens the rest for `workers` threads (0 is
    /// one for each core), and gives up `CAP_NET_RAW`. Call it before the process has a second
    /// thread, which would keep that capability.
    pub fn open(
        taps: &[TapSettings],
        workers: usize,
        mut inherited: Vec<(Handover, Vec<OwnedFd>)>,
    ) -> Result<Sockets, TapError> {
        if taps.is_empty() {
            return Ok(Sockets::default());
        }
        let workers = NonZero::new(workers).or_else(|| thread::available_parallelism().ok());
        let handed: Vec<_> = inherited.iter().map(|(handover, _)| handover.clone()).collect();
        let mut sockets = Sockets::default();
        for tap in taps {
            let suits = |(handover, _): &mut (Handover, _)| {
                TapSettings { name: tap.name.clone(), ..handover.settings.clone() } == *tap
            };
            let adopted = inherited.extract_if(.., suits).next();
            // Series go by name, whichever sockets the tap has now.
            let namesake = handed.iter().find(|handover| handover.settings.name == tap.name);
            let counters = namesake.map(|handover| handover.counters);
            let counters = counters.or(adopted.is_some().then(Counters::default));
            let rings = match adopted {
                Some((Handover { geometry, .. }, descriptors)) => descriptors
                    .into_iter()
                    .map(|socket| Ok(Ring::adopt(socket, geometry)?))
                    .collect(),
                None => {
                    let workers = workers.map_or(1, usize::from);
                    Ring::open(&tap.interface, tap.server(), tap.buffer.0 as usize, workers)
                }
            };
            let rings = rings.map_err(|cause| TapError::Open { name: tap.name.clone(), cause })?;
            sockets.0.push(Opened { settings: tap.clone(), rings, inherited: counters });
        }
        give_up_capture_privilege().map_err(TapError::Privilege)?;
        Ok(sockets)
    }
}
