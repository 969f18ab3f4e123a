//! Letting clients' large messages in, in turn, within a fixed amount of memory.
//!
//! An upload gets memory for all of itself at once, so those that have begun can always finish. One
//! that stalls loses its grant. So does one that crawls, when that lets a faster client in.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::peers::PeerTable;
use crate::limits::{
    MAX_CONTENDED_TRANSFER, MAX_UPLOAD_STALL, MIN_LARGE_UPLOAD_POOL_BYTES, SMALL_UPLOAD_BYTES,
    SMALL_UPLOAD_POOL_BYTES,
};
use crate::transport::{Connection, Pool, UploadId};
use crate::{ClientId, Time};

/// The pace of an upload is first judged after this long, and then at this interval.
const FIRST_JUDGEMENT: Duration = Duration::from_secs(3);
const JUDGEMENT_INTERVAL: Duration = Duration::from_secs(10);
/// In bytes a second. Below this an upload crawls, however little is left of it.
const MIN_RATE: f64 = 16_000.0;
/// How often it looks at all uploads while some wait, and while none does.
const BUSY_POLL: Duration = Duration::from_millis(10);
const IDLE_POLL: Duration = Duration::from_millis(500);

/// Each kind has its own memory and waits for no other. Calls are apart because they are read at
/// the pace of the call rate, which their sender can exploit.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    System,
    Small,
    Large,
}

impl Kind {
    fn of(upload: UploadId) -> Self {
        match upload.bytes() {
            _ if upload.is_system() => Self::System,
            ..=SMALL_UPLOAD_BYTES => Self::Small,
            _ => Self::Large,
        }
    }
}

struct Running {
    client: ClientId,
    upload: UploadId,
    done_bytes: usize,
    progressed_at: Time,
    /// When its pace began to be measured, and how much had arrived then.
    measured_from: (Time, usize),
    judged_at: Time,
    /// Its bytes a second, if it crawled when it was last judged.
    crawl: Option<f64>,
}

impl Running {
    fn new(client: ClientId, upload: UploadId, now: Time) -> Self {
        Self {
            client,
            upload,
            done_bytes: 0,
            progressed_at: now,
            measured_from: (now, 0),
            judged_at: now + FIRST_JUDGEMENT,
            crawl: None,
        }
    }

    fn note_progress(&mut self, done_bytes: usize, now: Time) {
        if std::mem::replace(&mut self.done_bytes, done_bytes) < done_bytes {
            self.progressed_at = now;
        }
        if now >= self.judged_at {
            let (since, before) = std::mem::replace(&mut self.measured_from, (now, done_bytes));
            let pace = done_bytes.saturating_sub(before) as f64 / now.secs_since(since);
            let left = (self.upload.bytes() - done_bytes) as f64;
            let needed = MIN_RATE.max(left / MAX_CONTENDED_TRANSFER.as_secs_f64());
            self.crawl = (pace < needed).then_some(pace);
            self.judged_at = now + JUDGEMENT_INTERVAL;
        }
    }
}

/// The uploads of one kind.
struct Queue {
    kind: Kind,
    pool: Pool,
    bytes_per_client: usize,
    waiting: VecDeque<(ClientId, UploadId)>,
    running: Vec<Running>,
    /// The pace of each client that has had to give way. It goes after the others, and makes only
    /// a much slower one give way, or two slow clients would stop each other for ever.
    slow: BTreeMap<ClientId, f64>,
}

impl Queue {
    fn new(kind: Kind, pool_bytes: usize, bytes_per_client: usize) -> Self {
        Self {
            kind,
            pool: Pool::new(pool_bytes),
            bytes_per_client,
            waiting: VecDeque::new(),
            running: Vec::new(),
            slow: BTreeMap::new(),
        }
    }

    fn is_within_share(&self, connection: &Connection, upload: UploadId) -> bool {
        let granted = connection.granted_bytes(|other| Kind::of(other) == self.kind);
        granted + upload.bytes() <= self.bytes_per_client
    }

    fn grant(&mut self, client: ClientId, upload: UploadId, to: &mut Connection, now: Time) {
        to.grant_upload(upload, self.pool.reserve(upload.bytes()));
        self.running.push(Running::new(client, upload, now));
    }

    /// Forgets the uploads that have ended, and revokes those that have stalled.
    fn supervise(&mut self, peers: &mut PeerTable, now: Time) {
        self.running.retain_mut(|running| {
            let connection = peers.connection(running.client);
            let Some(progress) = connection.and_then(|it| it.upload_progress(running.upload))
            else {
                return false;
            };
            running.note_progress(progress.done_bytes, now);
            let has_stalled = now >= running.progressed_at + MAX_UPLOAD_STALL;
            if has_stalled {
                revoke(running, peers);
            }
            !has_stalled
        });
        self.forget_answered(peers);
        self.slow.retain(|&client, _| peers.connection(client).is_some());
    }

    /// Grants what waits, in order, up to the first upload for which no room can be made.
    fn admit(&mut self, peers: &mut PeerTable, now: Time) {
        let mut in_turn = Vec::from_iter(self.waiting.iter().copied());
        in_turn.sort_by_key(|(client, _)| self.slow.contains_key(client));
        let mut has_granted = false;
        for (client, upload) in in_turn {
            if !peers.connection(client).is_some_and(|it| self.is_within_share(it, upload)) {
                continue;
            }
            if !self.make_room(client, upload.bytes(), peers) {
                break;
            }
            if let Some(connection) = peers.connection_mut(client) {
                self.grant(client, upload, connection, now);
                has_granted = true;
            }
        }
        if has_granted {
            self.forget_answered(peers);
        }
    }

    fn forget_answered(&mut self, peers: &PeerTable) {
        self.waiting.retain(|&(client, upload)| {
            peers.connection(client).is_some_and(|connection| connection.awaits_grant(upload))
        });
    }

    /// Revokes crawling uploads, the slowest first, if that frees `bytes` for `client`.
    fn make_room(&mut self, client: ClientId, bytes: usize, peers: &mut PeerTable) -> bool {
        if bytes <= self.pool.free() {
            return true;
        }
        let own_pace = self.slow.get(&client).copied().unwrap_or(f64::INFINITY);
        let gives_way = |it: &Running| {
            it.client != client && it.crawl.is_some_and(|pace| 2.0 * pace < own_pace)
        };
        let yielding = self.running.iter().filter(|it| gives_way(it));
        if self.pool.free() + yielding.map(|it| it.upload.bytes()).sum::<usize>() < bytes {
            return false;
        }
        let pace = |it: &Running| it.crawl.unwrap_or(f64::INFINITY);
        self.running.sort_by(|a, b| pace(a).total_cmp(&pace(b)));
        self.running.retain(|running| {
            let stays = bytes <= self.pool.free() || !gives_way(running);
            if !stays {
                revoke(running, peers);
                // One that sent nothing may have been loading a level, which says nothing of its link.
                if pace(running) > 0.0 {
                    self.slow.insert(running.client, pace(running));
                }
            }
            stays
        });
        true
    }
}

fn revoke(running: &Running, peers: &mut PeerTable) {
    let (client, bytes) = (running.client, running.upload.bytes());
    tracing::debug!(%client, bytes, "an upload has stalled, and will start again");
    if let Some(connection) = peers.connection_mut(client) {
        connection.revoke_upload(running.upload);
    }
}

pub(super) struct Uploads {
    /// In the order of [`Kind`].
    queues: [Queue; 3],
    next_review: Time,
}

impl Uploads {
    pub fn new(max_message_bytes: usize) -> Self {
        let small = |kind| Queue::new(kind, SMALL_UPLOAD_POOL_BYTES, 2 * SMALL_UPLOAD_BYTES);
        let large_pool = MIN_LARGE_UPLOAD_POOL_BYTES.max(2 * max_message_bytes);
        let large = Queue::new(Kind::Large, large_pool, max_message_bytes);
        Self { queues: [small(Kind::System), small(Kind::Small), large], next_review: Time::NEVER }
    }

    /// Grants a connection's new requests at once if nothing is in their way, and queues the rest.
    pub fn take_requests(&mut self, client: ClientId, connection: &mut Connection, now: Time) {
        while let Some(upload) = connection.next_upload_request() {
            let queue = &mut self.queues[Kind::of(upload) as usize];
            let has_room = queue.waiting.is_empty() && upload.bytes() <= queue.pool.free();
            if has_room && queue.is_within_share(connection, upload) {
                queue.grant(client, upload, connection, now);
            } else {
                queue.waiting.push_back((client, upload));
            }
            self.next_review = self.next_review.min(now + BUSY_POLL);
        }
    }

    pub fn next_review(&self) -> Time {
        self.next_review
    }

    pub fn review(&mut self, peers: &mut PeerTable, now: Time) {
        self.next_review = Time::NEVER;
        for queue in &mut self.queues {
            queue.supervise(peers, now);
            queue.admit(peers, now);
            if !queue.waiting.is_empty() {
                self.next_review = now + BUSY_POLL;
            } else if !queue.running.is_empty() {
                self.next_review = self.next_review.min(now + IDLE_POLL);
            }
        }
    }

    /// The server's own stall of this length must not count against its clients.
    pub fn extend_deadlines(&mut self, stall: Duration) {
        for running in self.queues.iter_mut().flat_map(|queue| &mut queue.running) {
            running.progressed_at += stall;
            running.measured_from.0 += stall;
            running.judged_at += stall;
        }
    }
}
