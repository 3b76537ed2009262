//! Work in the background: the registry's maintenance, history, and saving.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use tokio::sync::{Mutex, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};
use tracing::{error, info};

use super::error::{Fault, ServiceError};
use super::history::HistoryThreads;
use super::save::Store;
use crate::control::Control;

pub(super) struct Background {
    control: Arc<Control>,
    maintaining: Arc<AtomicBool>,
    maintainer: thread::JoinHandle<()>,
    history: HistoryThreads,
    stop_saving: oneshot::Sender<()>,
    saver: JoinHandle<()>,
    /// Held for the whole of a save.
    pub store: Arc<Mutex<Store>>,
}

const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(1);

impl Background {
    pub fn start(
        control: &Arc<Control>,
        store: Arc<Mutex<Store>>,
    ) -> Result<Background, ServiceError> {
        let maintaining = Arc::new(AtomicBool::new(true));
        let (registry, clock) = (Arc::clone(&control.registry), control.clock);
        let go_on = Arc::clone(&maintaining);
        let maintainer = thread::Builder::new()
            .name("maintenance".to_owned())
            .spawn(move || {
                while go_on.load(Ordering::Relaxed) {
                    registry.maintain(clock.now());
                    registry.wait_for_work(MAINTENANCE_INTERVAL);
                }
            })
            .map_err(|cause| Fault::System { action: "start a thread", cause })?;
        let history = HistoryThreads::start(control)
            .map_err(|cause| Fault::System { action: "start a thread", cause })?;
        let (stop_saving, stopped) = oneshot::channel();
        let saver =
            tokio::spawn(save_at_intervals(Arc::clone(control), Arc::clone(&store), stopped));
        Ok(Background {
            control: Arc::clone(control),
            maintaining,
            maintainer,
            history,
            stop_saving,
            saver,
            store,
        })
    }

    /// Ends all three, and saves once more.
    pub async fn finish(self) -> Result<(), ServiceError> {
        let Background { control, maintaining, maintainer, history, stop_saving, saver, store } =
            self;
        maintaining.store(false, Ordering::Relaxed);
        control.registry.wake();
        drop(stop_saving);
        let _already_reported = saver.await;
        let saved = save(&control, &store).await;
        blocking(move || history.finish()).await;
        let _already_reported = blocking(move || maintainer.join()).await;
        Ok(saved?)
    }
}

async fn save_at_intervals(
    control: Arc<Control>,
    store: Arc<Mutex<Store>>,
    mut stop: oneshot::Receiver<()>,
) {
    let mut reloads = control.active.subscribe();
    let mut last_save = Instant::now();
    loop {
        let due = last_save + reloads.borrow_and_update().settings.stats.save_interval;
        tokio::select! {
            _ = &mut stop => return,
            _ = reloads.changed() => continue,
            () = sleep_until(due) => {}
        }
        let outcome = save(&control, &store).await;
        // Only a change is logged, so that a full disk does not fill the log too.
        match (control.last_save_succeeded.swap(outcome.is_ok(), Ordering::Relaxed), outcome) {
            (true, Err(error)) => error!(%error, "saving fails"),
            (false, Ok(())) => info!("saving no longer fails"),
            _ => {}
        }
        last_save = Instant::now();
    }
}

/// The writing has a thread of its own, so that a slow disk holds up no reader.
async fn save(control: &Control, store: &Arc<Mutex<Store>>) -> Result<(), Fault> {
    let mut store = Arc::clone(store).lock_owned().await;
    let path = control.active().settings.stats.save.clone();
    let Some(path) = path.filter(|_| !store.is_handed_over) else { return Ok(()) };
    let snapshot = control.snapshot().await;
    blocking(move || store.write(&path, &snapshot).map_err(|cause| Fault::Save { path, cause }))
        .await
}

/// Runs `work` off the runtime's threads, to its end even if the caller goes away.
pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops the caller next.
        Err(Err(_cancelled)) => std::future::pending().await,
    }
}
