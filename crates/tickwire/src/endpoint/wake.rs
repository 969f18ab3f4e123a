//! One flag for all carriers of an endpoint, which a thread or an async task can sleep on.

use std::sync::{Arc, Condvar, PoisonError};
use std::task::{Wake, Waker};
use std::time::Duration;

use crate::exclusive::Exclusive;

#[derive(Default)]
struct State {
    is_set: bool,
    task: Option<Waker>,
}

#[derive(Default)]
pub(super) struct WakeFlag {
    state: Exclusive<State>,
    changed: Condvar,
}

impl WakeFlag {
    pub fn set(&self) {
        let mut state = self.state.lock();
        if std::mem::replace(&mut state.is_set, true) {
            return;
        }
        let task = state.task.take();
        drop(state);
        self.changed.notify_all();
        if let Some(task) = task {
            task.wake();
        }
    }

    /// Call it before reading, so that nothing which arrives meanwhile is missed.
    pub fn clear(&self) {
        self.state.lock().is_set = false;
    }

    pub fn is_set(&self) -> bool {
        self.state.lock().is_set
    }

    /// Blocks until it is set. Returns whether the time ran out first.
    pub fn wait(&self, timeout: Duration) -> bool {
        let waited = self.changed.wait_timeout_while(self.state.lock(), timeout, |it| !it.is_set);
        waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    /// Has `task` woken when it is next set. Returns whether it is set already.
    #[cfg(net)]
    pub fn register(&self, task: &Waker) -> bool {
        let mut state = self.state.lock();
        state.task = Some(task.clone());
        state.is_set
    }
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.set();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.set();
    }
}
