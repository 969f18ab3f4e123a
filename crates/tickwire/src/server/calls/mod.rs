//! Making calls on a server.

mod receive;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Server;
use crate::call::draft::{Body, Draft};
use crate::call::inbox::Inbox;
use crate::call::outbox::{Outbox, Outgoing};
use crate::call::rate::Rate;
use crate::call::record::{Head, Wait};
use crate::call::request::Requests;
use crate::call::to::Audience;
use crate::call::{CallError, Callable, Caller, RequestId, ReturnAddress, To};
use crate::limits::{MAX_CALL_BYTES, MAX_CLIENT_CALL_BYTES, MAX_KEPT_CALL_BYTES};
use crate::snapshot::Standing;
use crate::{ClientId, ClientInfo, Time};

#[derive(Debug)]
struct Line {
    inbox: Inbox,
    outbox: Outbox,
    rate: Rate,
}

#[derive(Debug, Default)]
pub(super) struct Calls {
    lines: BTreeMap<ClientId, Line>,
    /// The clients for which calls wait.
    sending: BTreeSet<ClientId>,
    /// The clients whose calls wait, by when each has its next turn.
    turns: BTreeSet<(Time, ClientId)>,
    requests: Requests,
    /// Each with its place in the order of keeping.
    kept: BTreeMap<String, (u64, Outgoing)>,
    keeps: u64,
    kept_bytes: usize,
    /// It stays after that client has left, in case it comes back.
    host: Option<ClientId>,
}

impl Calls {
    /// The memory of the calls that wait for a client, with its part of those that it shares.
    pub fn backlog_bytes(&self, client: ClientId) -> usize {
        self.lines.get(&client).map_or(0, |line| line.outbox.share_of_memory())
    }
}

/// How far calls that name entities can go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flush {
    /// They wait for a snapshot.
    Nameless,
    /// The latest snapshot shows the world as it is.
    WithState,
    /// No snapshot is coming, but the latest shows the entities that have not changed since.
    Paused,
    /// The connection is ending, so nothing waits.
    Final,
}

impl Server {
    /// Calls one client, a group or [all](To::ALL). The call leaves with the tick, or with the next
    /// snapshot if it names an entity. A client that is loading a map gets it afterwards.
    pub fn call(&mut self, to: impl Into<To>, call: &impl Callable) -> Result<(), CallError> {
        let (index, body) = self.pack(call)?;
        self.post(&to.into(), Outgoing::new(Head::Call(index), body))
    }

    /// Calls all clients, and each that joins later. The call replaces one with the same key, and
    /// newcomers get the kept calls in the order in which they were made.
    pub fn keep(&mut self, key: &str, call: &impl Callable) -> Result<(), CallError> {
        let (index, body) = self.pack(call)?;
        let (mut outgoing, calls) = (Outgoing::new(Head::Call(index), body), &mut self.calls);
        outgoing.count_in(self.host.send_pool());
        let replaced = calls.kept.get(key).map_or(0, |(_, old)| key.len() + old.cost());
        let bytes = calls.kept_bytes - replaced + key.len() + outgoing.cost();
        if bytes > MAX_KEPT_CALL_BYTES {
            return Err(CallError::TooMuchKept(MAX_KEPT_CALL_BYTES));
        }
        (calls.kept_bytes, calls.keeps) = (bytes, calls.keeps + 1);
        calls.kept.insert(key.to_owned(), (calls.keeps, outgoing.clone()));
        self.post(&To::ALL, outgoing)
    }

    /// Keeps a call from those who join from now on. Returns whether it was kept.
    pub fn withdraw(&mut self, key: &str) -> bool {
        let kept = self.calls.kept.remove(key);
        kept.inspect(|(_, call)| self.calls.kept_bytes -= key.len() + call.cost()).is_some()
    }

    /// Withdraws every kept call, as when a new mission starts.
    pub fn withdraw_all(&mut self) {
        (self.calls.kept, self.calls.kept_bytes) = Default::default();
    }

    /// Calls a client and expects its answer. Exactly one [`Reply`](crate::ServerEvent::Reply) follows,
    /// after `timeout` at the latest.
    pub fn request(
        &mut self,
        client: ClientId,
        request: &impl Callable,
        timeout: Duration,
    ) -> Result<RequestId, CallError> {
        let ((call, body), schema) = (self.pack(request)?, self.protocol.schema());
        if schema.reply_signal(call).is_none() {
            return Err(CallError::NoReply(schema.call_signals()[call].description.name().into()));
        }
        let id = self.calls.requests.next_id()?;
        self.post(&client.into(), Outgoing::new(Head::Request { call, id }, body))?;
        let id = self.calls.requests.open(Some(client), call, self.now() + timeout);
        if !self.calls.lines.contains_key(&client) {
            self.abandon_requests(client);
        }
        Ok(id)
    }

    /// Answers a client's request, now or later. It does nothing if no reply is wanted.
    pub fn reply(
        &mut self,
        request: impl Into<ReturnAddress>,
        answer: &impl Callable,
    ) -> Result<(), CallError> {
        let request = request.into();
        let Some((client, (id, call))) = request.sender.zip(request.request) else {
            return Ok(());
        };
        let signal = self.protocol.schema().reply_signal(call);
        let signal = signal.ok_or_else(|| CallError::NoReply(request.name().into()))?;
        let body = Body::new(signal, &Draft::of(answer).quantise(signal)?, MAX_CALL_BYTES)?;
        self.post(&client.into(), Outgoing::new(Head::Answer(id), body))
    }

    /// Says no to a client's request. It does nothing if no reply is wanted.
    pub fn decline(
        &mut self,
        request: impl Into<ReturnAddress>,
        reason: &str,
    ) -> Result<(), CallError> {
        let request = request.into();
        let Some((client, (id, _))) = request.sender.zip(request.request) else {
            return Ok(());
        };
        self.post(&client.into(), Outgoing::decline(id, reason))
    }

    /// Gives one client the calls of [`Caller::Host`], or nobody. A player who is dropped and comes back
    /// keeps them. While there is no host, a [local](Self::connect_local) client that joins becomes it.
    /// A protocol without calls has no host.
    pub fn set_host(&mut self, client: impl Into<Option<ClientId>>) {
        let (new, calls) = (client.into(), &mut self.calls);
        let old = std::mem::replace(&mut calls.host, new);
        for (client, is_host) in [(old, false), (new, true)].into_iter().filter(|_| old != new) {
            if let Some((client, line)) =
                client.and_then(|it| Some((it, calls.lines.get_mut(&it)?)))
            {
                line.outbox.push(Outgoing::new(Head::Host(is_host), Body::default()));
                calls.sending.insert(client);
            }
        }
    }

    /// The host, while it is there.
    pub fn host(&self) -> Option<ClientId> {
        self.calls.host.filter(|host| self.calls.lines.contains_key(host))
    }

    /// Whether the server, a client or the host could make this call. It sends nothing, and is for an engine whose
    /// host plays in the server's own world.
    pub fn check_call(&self, call: &impl Callable, from: Caller) -> Result<(), CallError> {
        self.pack_from(call, from).map(drop)
    }

    fn pack(&self, call: &impl Callable) -> Result<(usize, Body), CallError> {
        self.pack_from(call, Caller::Server)
    }

    fn pack_from(&self, call: &impl Callable, from: Caller) -> Result<(usize, Body), CallError> {
        let (draft, schema) = (Draft::of(call), self.protocol.schema());
        let index = draft.find(schema)?;
        let signal = &schema.call_signals()[index];
        let may = |caller: Caller| match from {
            Caller::Server => caller.includes_server(),
            _ => caller.includes_client(from == Caller::Host),
        };
        if !signal.description.caller().is_some_and(may) {
            return Err(CallError::not_allowed(&signal.description));
        }
        let limit = if from == Caller::Server { MAX_CALL_BYTES } else { MAX_CLIENT_CALL_BYTES };
        Ok((index, Body::new(signal, &draft.quantise(signal)?, limit)?))
    }

    fn post(&mut self, to: &To, mut outgoing: Outgoing) -> Result<(), CallError> {
        let Calls { lines, sending, .. } = &mut self.calls;
        let everyone = lines.keys().copied();
        let clients = match &to.audience {
            Audience::AllBut(other) => everyone.filter(|&client| Some(client) != *other).collect(),
            Audience::Room(room) => everyone
                .filter(|&client| {
                    self.world.viewer(client).is_some_and(|it| it.rooms.contains(room))
                })
                .collect(),
            Audience::Clients(clients) => clients.clone(),
        };
        outgoing.timed = to.is_timed.then_some(self.clock.tick);
        outgoing.count_in(self.host.send_pool());
        let mut full = Vec::new();
        for client in clients {
            match lines.get_mut(&client) {
                Some(line) if line.outbox.is_full() => full.push(client),
                Some(line) => {
                    line.outbox.push(outgoing.clone());
                    sending.insert(client);
                }
                None => {}
            }
        }
        self.host.io.note_send();
        if full.is_empty() { Ok(()) } else { Err(CallError::QueueFull(full)) }
    }

    pub(super) fn open_line(&mut self, client: ClientId, info: &ClientInfo) {
        if self.protocol.schema().call_signals().is_empty() {
            return;
        }
        let mut kept: Vec<_> = self.calls.kept.values().collect();
        kept.sort_unstable_by_key(|(order, _)| order);
        let outbox = Outbox::counted_in(self.host.send_pool());
        let mut line = Line { inbox: Inbox::default(), outbox, rate: Rate::default() };
        kept.into_iter().for_each(|(_, call)| line.outbox.push(call.clone()));
        self.calls.lines.insert(client, line);
        self.calls.sending.insert(client);
        let was_host = self.calls.host.is_some() && info.previous_client() == self.calls.host;
        if was_host || self.host().is_none() && self.is_local(info) {
            self.set_host(client);
        }
    }

    pub(super) fn mark_map_change(&mut self) {
        self.calls.lines.values_mut().for_each(|line| line.outbox.note_map_change());
        self.calls.sending.extend(self.calls.lines.keys());
    }

    pub(super) fn has_calls_to_send(&self) -> bool {
        !self.calls.sending.is_empty()
    }

    /// Hands the calls for one client, or for all, to their connections.
    pub(super) fn flush_calls(&mut self, only: Option<ClientId>, flush: Flush) {
        let (Calls { lines, sending, .. }, Some(snapshots)) =
            (&mut self.calls, &mut self.snapshots)
        else {
            return;
        };
        sending.retain(|&client| {
            if only.is_some_and(|only| only != client) {
                return true;
            }
            let is_loading =
                flush != Flush::Final && snapshots.standing(client) == Some(Standing::Loading);
            let Some((line, connection)) = lines.get_mut(&client).zip(self.host.connection(client))
            else {
                return false;
            };
            let (follows_state, mut is_watching) = (self.protocol.calls_follow_state, false);
            let can_wait = flush != Flush::Final;
            line.outbox.flush(connection, is_loading, can_wait, |names| match flush {
                _ if names.is_empty() && !follows_state => Some(Wait::default()),
                Flush::Nameless => None,
                Flush::Final => Some(Wait::default()),
                Flush::Paused if follows_state && self.world.has_changes() => None,
                Flush::Paused if names.iter().any(|&it| self.world.has_changed(it)) => None,
                Flush::WithState | Flush::Paused => {
                    let (tick, watch, presence) = snapshots.watch(client, names, &self.world)?;
                    // Records run in order, so the first waits for them all.
                    let is_first = follows_state && !std::mem::replace(&mut is_watching, true);
                    let state_watch = if is_first { snapshots.watch_all(client) } else { 0 };
                    let (tick, is_refilling) = (tick.get(), snapshots.is_refilling(client));
                    Some(Wait { tick, is_timed: false, watch, presence, state_watch, is_refilling })
                }
            });
            !line.outbox.is_empty()
        });
    }
}

#[cfg(test)]
impl Server {
    pub(crate) fn requests(&mut self) -> &mut Requests {
        &mut self.calls.requests
    }
}
