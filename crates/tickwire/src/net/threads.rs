//! The threads that serve sockets: one that sends keep-alives for all, and one for each look-up of a name.
//!
//! A program may unload the library, so the first ends with the last socket, and the others can be waited for.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};

use super::socket::Socket;
use crate::exclusive::Exclusive;
use crate::transport::KeepAlive;

struct Threads {
    sockets: usize,
    /// The thread ends when the sender is dropped.
    keep_alive: Option<(Sender<()>, JoinHandle<()>)>,
}

static THREADS: Exclusive<Threads> = Exclusive::new(Threads { sockets: 0, keep_alive: None });
static LOOKUPS: Exclusive<Vec<JoinHandle<()>>> = Exclusive::new(Vec::new());
/// The keep-alive thread holds this lock while it sends.
static KEPT_ALIVE: Exclusive<Vec<(Arc<Mutex<Socket>>, KeepAlive)>> = Exclusive::new(Vec::new());

/// A socket that the keep-alive thread can use too. Dropping it frees its port at once.
pub(super) struct SharedSocket(Arc<Mutex<Socket>>);

impl SharedSocket {
    pub fn new(socket: Socket) -> Self {
        THREADS.lock().sockets += 1;
        Self(Arc::new(Mutex::new(socket)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Socket> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn keep_alive(&self, keep_alive: KeepAlive) {
        KEPT_ALIVE.lock().push((Arc::clone(&self.0), keep_alive));
        let mut threads = THREADS.lock();
        if threads.keep_alive.is_some() {
            return;
        }
        let (stop, stopped) = mpsc::channel();
        match Builder::new().name("tickwire-alive".into()).spawn(move || send_keep_alives(&stopped))
        {
            Ok(thread) => threads.keep_alive = Some((stop, thread)),
            Err(error) => {
                tracing::warn!(%error, "no keep-alive thread: a long stall will end connections");
            }
        }
    }
}

impl Drop for SharedSocket {
    fn drop(&mut self) {
        let mut kept_alive = KEPT_ALIVE.lock();
        kept_alive.retain(|(socket, _)| !Arc::ptr_eq(socket, &self.0));
        if kept_alive.is_empty() {
            // Nothing would free it once the library is unloaded.
            *kept_alive = Vec::new();
        }
        drop(kept_alive);

        let mut threads = THREADS.lock();
        threads.sockets -= 1;
        if threads.sockets > 0 {
            return;
        }
        let keep_alive = threads.keep_alive.take().map(|(_stop, thread)| thread);
        drop(threads);
        if let Some(thread) = keep_alive {
            _ = thread.join();
        }
    }
}

fn send_keep_alives(stopped: &Receiver<()>) {
    while stopped.recv_timeout(KeepAlive::INTERVAL) == Err(RecvTimeoutError::Timeout) {
        KEPT_ALIVE.lock().retain(|(socket, keep_alive)| {
            keep_alive.tick(|to, beacon| {
                // A game that is using its socket has not stalled.
                if let Ok(mut socket) = socket.try_lock() {
                    socket.send(to, beacon);
                    socket.flush();
                }
            })
        });
    }
}

/// Runs `look_up` on a thread of its own.
pub(super) fn spawn_lookup<T: Send + 'static>(
    look_up: impl FnOnce() -> T + Send + 'static,
) -> io::Result<Receiver<T>> {
    let (sender, receiver) = mpsc::channel();
    // Nobody listens if the client was dropped.
    let run = move || _ = sender.send(look_up());
    let mut lookups = LOOKUPS.lock();
    for finished in lookups.extract_if(.., |thread| thread.is_finished()) {
        _ = finished.join();
    }
    lookups.push(Builder::new().name("tickwire-lookup".into()).spawn(run)?);
    Ok(receiver)
}

/// The system cannot cancel a look-up, so its thread goes on when its client is dropped.
pub(super) fn wait_for_lookups() {
    let lookups = std::mem::take(&mut *LOOKUPS.lock());
    for thread in lookups {
        _ = thread.join();
    }
}
