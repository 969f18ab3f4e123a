//! Keeping each client's copy of the schedule up to date.

use std::collections::BTreeMap;
use std::time::Duration;

use super::ServerClock;
use super::wire::{ClockPayload, Opening, Report};
use crate::endpoint::ServerEndpoint;
use crate::transport::PayloadKind;
use crate::{ClientId, Time};

/// A change is sent again this often until it is acknowledged, if no snapshot comes first.
const RESEND: Duration = Duration::from_millis(55);

/// What a client may lack.
#[derive(Debug, Default)]
struct Lacking {
    /// Revisions of the schedule, each with the first segment that it changed. Ascending in both.
    changes: Vec<(u64, u64)>,
    has_opening: bool,
}

#[derive(Debug, Default)]
pub(crate) struct ClockSender {
    clients: BTreeMap<ClientId, Lacking>,
    revision: u64,
    /// When to send again, if any client lacks something.
    resend_at: Option<Time>,
    bytes: Vec<u8>,
}

impl ClockSender {
    pub fn add_client(&mut self, client: ClientId) {
        let changes = vec![(self.revision, 0)];
        self.clients.insert(client, Lacking { changes, has_opening: false });
        self.resend_at = Some(Time::ZERO);
    }

    pub fn remove_client(&mut self, client: ClientId) {
        self.clients.remove(&client);
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.resend_at.is_some_and(|then| then <= now)
    }

    /// Queues what each client lacks, with the report on its inputs if there is one.
    pub fn send(
        &mut self,
        clock: &mut ServerClock,
        mut report: impl FnMut(ClientId, &ServerClock) -> Option<Report>,
        endpoint: &mut ServerEndpoint,
    ) {
        let (now, change) = (endpoint.now(), clock.take_change());
        self.revision += u64::from(change.is_some());
        self.resend_at = None;
        for (&client, Lacking { changes, has_opening }) in &mut self.clients {
            if let Some(first) = change {
                // What the schedule has dropped need not be told apart.
                let (oldest, _) = clock.schedule().since(0);
                while changes.pop_if(|(_, other)| *other >= first).is_some() {}
                changes.push((self.revision, first));
                changes.drain(..changes.iter().rposition(|it| it.1 <= oldest).unwrap_or(0));
            }
            let mut payload = ClockPayload { report: report(client, clock), ..Default::default() };
            if payload.report.is_none() && changes.is_empty() {
                continue;
            }
            let Some(connection) = endpoint.connection_mut(client) else { continue };
            if let Some(&(_, first)) = changes.first() {
                self.resend_at = Some(now + RESEND);
                if payload.report.is_none() && !connection.takes_payloads(now) {
                    continue;
                }
                let (first, segments) = clock.schedule().since(first);
                (payload.first, payload.segments) = (first, segments.copied().collect());
                let opening = Opening { send_rate: clock.send_rate(), sent_at: now.secs() };
                payload.opening = Some(opening).filter(|_| !*has_opening);
            }
            payload.write_over(&mut self.bytes);
            connection.send_payload(PayloadKind::Clock, self.revision, &self.bytes);
        }
    }

    pub fn acknowledge(&mut self, client: ClientId, revision: u64) {
        if let Some(lacking) = self.clients.get_mut(&client) {
            lacking.changes.retain(|&(then, _)| then > revision);
            lacking.has_opening = true;
        }
    }
}
