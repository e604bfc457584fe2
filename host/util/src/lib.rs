//! Plumbing that several crates share, so that there is one of each.

#![warn(missing_docs)]

pub mod address;
pub mod atomic;
pub mod dir;
pub mod env;
#[cfg(feature = "http")]
pub mod http;
pub mod pid_lock;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex, even if a thread has panicked while it held it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
