//! The store, and what happens when it fails.

use std::sync::{Arc, Mutex};

use tracing::{error, info};

use crate::open::{Open, lock};
use crate::period::{Key, Running};
use crate::settings::Settings;
use crate::store::{self, Error, Reader, Store};

pub(crate) struct Database {
    pub settings: Settings,
    /// None before the first write, after the last, and while the file cannot be opened.
    store: Option<Store>,
    open: Arc<Open>,
    /// Why the last write failed. It is apart, so that asking does not wait for a disk.
    problem: Arc<Mutex<Option<String>>>,
    /// Only the first opening can find calls that a crash cut off.
    has_recovered: bool,
    /// What was written before is out of reach now. Whoever acts on it clears it.
    pub was_replaced: bool,
}

impl Database {
    pub fn new(settings: Settings, open: Arc<Open>, problem: Arc<Mutex<Option<String>>>) -> Self {
        Self { settings, store: None, open, problem, has_recovered: false, was_replaced: false }
    }

    /// Closes a file. A store in memory stays.
    pub fn close(&mut self) {
        self.store.take_if(|store| store.path.is_some());
    }

    /// The bytes of a store in memory.
    pub fn image(&mut self) -> Vec<u8> {
        let in_memory = self.store.as_mut().filter(|store| store.path.is_none());
        in_memory.and_then(|store| store.image().ok()).unwrap_or_default()
    }

    /// Goes on with another process's store in memory.
    pub fn take_image(&mut self, image: &[u8]) -> Result<(), Error> {
        if self.settings.path.is_none() && !image.is_empty() {
            let store = Store::from_image(image)?;
            let recovered = store.recover()?;
            self.has_recovered = false;
            self.begin(store, recovered);
        }
        Ok(())
    }

    /// Runs `write` on the store, which is opened if need be. False if either failed.
    pub fn write(
        &mut self,
        write: impl FnOnce(&mut Store, &Settings) -> Result<(), Error>,
    ) -> bool {
        let outcome = self.open().and_then(|()| {
            self.store.as_mut().map_or(Ok(()), |store| write(store, &self.settings))
        });
        let problem = outcome.err().map(|error| self.describe(&error));
        // Only a change is logged, so that a full disk does not fill the log too.
        match (std::mem::replace(&mut *lock(&self.problem), problem.clone()), &problem) {
            (None, Some(cause)) => error!(cause, "history cannot be written"),
            (Some(_), None) => info!("history is written again"),
            _ => {}
        }
        problem.is_none()
    }

    /// None if the store cannot be read.
    pub fn read<T>(&mut self, read: impl FnOnce(&mut Reader<'_>) -> Result<T, Error>) -> Option<T> {
        let outcome = self.store.as_ref()?.reader().and_then(|mut reader| read(&mut reader));
        if let Err(error) = &outcome {
            let cause = self.describe(error);
            error!(cause, "history cannot be read");
        }
        outcome.ok()
    }

    /// Opens the store unless it is open. A file that cannot be read is set aside for a new one.
    fn open(&mut self) -> Result<(), Error> {
        let path = self.settings.path.clone();
        // After the file has been deleted or moved, writing on would fill one that nobody finds.
        let is_gone = path.as_ref().is_some_and(|path| !path.exists());
        self.was_replaced |= self.store.take_if(|store| store.path != path || is_gone).is_some();
        if self.store.is_some() {
            return Ok(());
        }
        let open = || Store::open(path.as_deref()).and_then(|store| Ok((store.recover()?, store)));
        let (recovered, store) = match open() {
            Err(error) if error.is_permanent() && self.set_aside(&error) => open()?,
            opened => opened?,
        };
        self.begin(store, recovered);
        Ok(())
    }

    fn begin(&mut self, store: Store, (last_reset, running): (u64, Vec<Running>)) {
        self.store = Some(store);
        if !std::mem::replace(&mut self.has_recovered, true) {
            let periods = &mut self.open.lock().periods;
            // What was counted before any reset of this process comes after the stored one.
            periods.resets =
                periods.resets.map(|reset| if reset == 0 { last_reset } else { reset });
            let early = std::mem::take(&mut periods.by_key).into_iter();
            let rekey =
                |key: Key| if key.reset == 0 { Key { reset: last_reset, ..key } } else { key };
            periods.by_key = early.map(|(key, period)| (rekey(key), period)).collect();
            running.iter().for_each(|call| periods.add_running(call));
        }
    }

    /// Also sets the file aside, if its content is at fault.
    fn describe(&mut self, error: &Error) -> String {
        if error.is_permanent() && self.store.is_some() {
            self.set_aside(error);
        }
        self.settings
            .path
            .as_ref()
            .map_or(error.to_string(), |path| format!("{}: {error}", path.display()))
    }

    fn set_aside(&mut self, cause: &Error) -> bool {
        self.was_replaced |= self.store.take().is_some();
        let Some(path) = &self.settings.path else { return true };
        let Ok(aside) = store::set_aside(path) else { return false };
        let (path, aside) = (path.display(), aside.display());
        error!(%path, %aside, %cause, "the history file cannot be read; it is set aside, and a new one begins");
        true
    }
}
