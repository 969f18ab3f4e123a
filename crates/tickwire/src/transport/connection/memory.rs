//! What a server needs of a connection in order to share its memory among all of them.

use super::Connection;
use crate::transport::{Progress, Reservation, UploadId};

impl Connection {
    /// An upload that has newly asked for a grant.
    pub fn next_upload_request(&mut self) -> Option<UploadId> {
        self.inbox.next_upload_request()
    }

    pub fn awaits_grant(&self, id: UploadId) -> bool {
        self.reason.is_none() && self.inbox.uploads().any(|it| it.id() == id && it.is_waiting())
    }

    /// The upload keeps `memory` until the game has read it.
    pub fn grant_upload(&mut self, id: UploadId, memory: Reservation) {
        self.inbox.decide_upload(id, |upload| upload.grant(memory));
    }

    /// Drops what has arrived of an upload. Its sender will ask again.
    pub fn revoke_upload(&mut self, id: UploadId) {
        self.inbox.decide_upload(id, |upload| upload.revoke());
    }

    /// `None` unless it has a grant and is unfinished.
    pub fn upload_progress(&self, id: UploadId) -> Option<Progress> {
        self.inbox.uploads().find(|upload| upload.id() == id)?.progress()
    }

    /// The memory of those of its uploads that `counts`.
    pub fn granted_bytes(&self, counts: impl Fn(UploadId) -> bool) -> usize {
        self.inbox.uploads().filter(|it| counts(it.id())).map(|it| it.reserved_bytes()).sum()
    }

    /// The memory that its send queues hold, with its part of what they share with others.
    pub fn backlog_bytes(&mut self) -> usize {
        self.outbox.share_of_memory()
    }

    /// The reliable bytes that the peer has acknowledged so far.
    pub fn delivered_bytes(&self) -> u64 {
        self.outbox.delivered_bytes()
    }

    /// Whether a message was refused for want of room in the server, since this was last asked.
    pub fn take_crowded_out(&mut self) -> bool {
        std::mem::take(&mut self.outbox.was_crowded_out)
    }
}
