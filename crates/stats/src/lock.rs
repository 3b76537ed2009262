use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic on one connection must not end the statistics of all the others.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
