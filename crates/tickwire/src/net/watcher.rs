//! A thread that wakes an endpoint when its socket has something to read.
//!
//! It exists only for a socket that is awaited, or waited on together with other carriers.

use std::io;
use std::net::UdpSocket;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Waker;
use std::thread::{Builder, JoinHandle};

use polling::{Event, Events, Poller};

struct Shared {
    poller: Poller,
    /// The poller has reported the socket, and will not again until it is asked to.
    has_fired: AtomicBool,
    must_stop: AtomicBool,
}

pub(super) struct Watcher {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
    /// A second handle of the socket, so that it stays open for as long as the poller knows it.
    socket: Option<UdpSocket>,
}

impl Watcher {
    pub fn start(waker: Waker) -> io::Result<Self> {
        let (has_fired, must_stop) = Default::default();
        let shared = Arc::new(Shared { poller: Poller::new()?, has_fired, must_stop });
        let for_thread = Arc::clone(&shared);
        let thread =
            Builder::new().name("tickwire-wake".into()).spawn(move || for_thread.run(&waker));
        Ok(Self { shared, thread: Some(thread?), socket: None })
    }

    #[expect(unsafe_code, reason = "a poller keeps the bare handle of a socket")]
    pub fn watch(&mut self, socket: &UdpSocket) -> io::Result<()> {
        self.unwatch();
        let socket = socket.try_clone()?;
        // SAFETY: `unwatch` deletes the socket from the poller before it is dropped.
        unsafe { self.shared.poller.add(&socket, Event::readable(0)) }?;
        self.socket = Some(socket);
        Ok(())
    }

    pub fn unwatch(&mut self) {
        if let Some(socket) = self.socket.take() {
            _ = self.shared.poller.delete(&socket);
        }
    }

    /// Call it when the socket has been read empty.
    pub fn rearm(&self) -> io::Result<()> {
        match &self.socket {
            Some(socket) if self.shared.has_fired.swap(false, SeqCst) => {
                self.shared.poller.modify(socket, Event::readable(0))
            }
            _ => Ok(()),
        }
    }
}

impl Shared {
    fn run(&self, waker: &Waker) {
        let mut events = Events::new();
        while !self.must_stop.load(SeqCst) {
            events.clear();
            if let Err(error) = self.poller.wait(&mut events, None) {
                return tracing::error!(%error, "cannot wait for a socket");
            }
            if !events.is_empty() {
                self.has_fired.store(true, SeqCst);
                waker.wake_by_ref();
            }
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.unwatch();
        self.shared.must_stop.store(true, SeqCst);
        if let Some(thread) = self.thread.take().filter(|_| self.shared.poller.notify().is_ok()) {
            _ = thread.join();
        }
    }
}
