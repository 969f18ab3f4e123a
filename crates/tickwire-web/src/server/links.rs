//! The queues between the game's thread and the open links. A link is one WebTransport session or one WebSocket.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;
use std::time::Instant;

use bytes::Bytes;
use tickwire::transport::{KeepAlive, Route};
use tokio::sync::Notify;
use tokio::time::sleep_until;

use super::lock;
use crate::DATAGRAM_BYTES;
use crate::limits::{IDLE_TIME, MAX_QUEUE_TIME, MAX_QUEUED_DATAGRAMS, MAX_UNREAD_DATAGRAMS};

/// What a link can have waiting however much the others have.
const FEW_DATAGRAMS: usize = 8;

#[derive(Default)]
pub(super) struct Links {
    outgoing: Mutex<Outgoing>,
    incoming: Mutex<Incoming>,
    waker: OnceLock<Waker>,
    keep_alive: OnceLock<KeepAlive>,
}

#[derive(Default)]
struct Outgoing {
    queues: HashMap<Route, Arc<Queue>>,
    /// Those that have been sent to since the last flush.
    unflushed: Vec<Arc<Queue>>,
}

struct Queue {
    state: Mutex<QueueState>,
    flushed: Notify,
}

struct QueueState {
    datagrams: VecDeque<(Instant, Bytes)>,
    sent_at: Instant,
    is_flushed: bool,
}

/// It outlasts a link, whose last datagram may say why the client has left.
#[derive(Default)]
struct Incoming {
    queues: HashMap<Route, VecDeque<Box<[u8]>>>,
    /// Links take turns, so one that floods delays only itself.
    turns: VecDeque<Route>,
    count: usize,
}

impl QueueState {
    fn drop_stale(&mut self, now: Instant) {
        while self
            .datagrams
            .pop_front_if(|(at, _)| now.duration_since(*at) > MAX_QUEUE_TIME)
            .is_some()
        {}
    }
}

impl Links {
    pub fn send(&self, to: Route, datagram: &[u8]) {
        let Outgoing { queues, unflushed } = &mut *lock(&self.outgoing);
        let Some(queue) = queues.get(&to) else { return };
        let (now, mut state) = (Instant::now(), lock(&queue.state));
        state.drop_stale(now);
        state.sent_at = now;
        if state.datagrams.len() < MAX_QUEUED_DATAGRAMS {
            state.datagrams.push_back((now, Bytes::copy_from_slice(datagram)));
        }
        if std::mem::take(&mut state.is_flushed) {
            unflushed.push(Arc::clone(queue));
        }
    }

    pub fn flush(&self) {
        for queue in lock(&self.outgoing).unflushed.drain(..) {
            lock(&queue.state).is_flushed = true;
            queue.flushed.notify_one();
        }
    }

    pub fn receive(&self) -> Option<(Box<[u8]>, Route)> {
        let Incoming { queues, turns, count } = &mut *lock(&self.incoming);
        let from = turns.pop_front()?;
        let Entry::Occupied(mut queue) = queues.entry(from) else { return None };
        let datagram = queue.get_mut().pop_front()?;
        *count -= 1;
        if queue.get().is_empty() {
            queue.remove();
        } else {
            turns.push_back(from);
        }
        Some((datagram, from))
    }

    pub fn set_waker(&self, waker: Waker) {
        _ = self.waker.set(waker);
    }

    pub fn set_keep_alive(&self, keep_alive: KeepAlive) {
        _ = self.keep_alive.set(keep_alive);
    }

    /// Sends beacons if the game has stalled.
    pub fn keep_alive(&self) {
        if let Some(keep_alive) = self.keep_alive.get() {
            keep_alive.tick(|to, beacon| self.send(to, beacon));
            self.flush();
        }
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.outgoing).queues.is_empty()
    }

    /// An earlier link with this route gets nothing from now on, and so ends as idle.
    pub fn open(&self, route: Route) -> Link<'_> {
        let state =
            QueueState { datagrams: VecDeque::new(), sent_at: Instant::now(), is_flushed: true };
        let queue = Arc::new(Queue { state: state.into(), flushed: Notify::new() });
        lock(&self.outgoing).queues.insert(route, Arc::clone(&queue));
        Link { links: self, route, queue }
    }
}

/// One link's end of the queues.
pub(super) struct Link<'a> {
    links: &'a Links,
    route: Route,
    queue: Arc<Queue>,
}

impl Link<'_> {
    /// Passes a datagram on to the server, if there is room.
    pub fn deliver(&self, datagram: &[u8]) {
        let mut incoming = lock(&self.links.incoming);
        let most = match incoming.count {
            count if count < MAX_UNREAD_DATAGRAMS / 2 => MAX_QUEUED_DATAGRAMS,
            ..MAX_UNREAD_DATAGRAMS => FEW_DATAGRAMS,
            _ => 0,
        };
        let waiting = incoming.queues.get(&self.route).map_or(0, VecDeque::len);
        if waiting >= most || datagram.len() > DATAGRAM_BYTES {
            return;
        }
        if waiting == 0 {
            incoming.turns.push_back(self.route);
        }
        incoming.queues.entry(self.route).or_default().push_back(datagram.into());
        incoming.count += 1;
        drop(incoming);
        if let Some(waker) = self.links.waker.get() {
            waker.wake_by_ref();
        }
    }

    /// The next datagram to send that is still fresh.
    pub fn next(&self) -> Option<Bytes> {
        let mut state = lock(&self.queue.state);
        state.drop_stale(Instant::now());
        state.datagrams.pop_front().map(|(_, datagram)| datagram)
    }

    /// Waits until there may be more to send.
    pub async fn flushed(&self) {
        self.queue.flushed.notified().await;
    }

    /// Waits until the server has no more use for the link.
    pub async fn idle(&self) {
        let deadline = || lock(&self.queue.state).sent_at + IDLE_TIME;
        while Instant::now() < deadline() {
            sleep_until(deadline().into()).await;
        }
    }
}

impl Drop for Link<'_> {
    fn drop(&mut self) {
        if let Entry::Occupied(entry) = lock(&self.links.outgoing).queues.entry(self.route)
            && Arc::ptr_eq(entry.get(), &self.queue)
        {
            entry.remove();
        }
    }
}
