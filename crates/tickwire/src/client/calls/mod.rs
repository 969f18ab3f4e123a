//! Making calls on a client.

mod receive;

use std::collections::BTreeSet;
use std::time::Duration;

use self::receive::Next;
use super::Client;
use crate::call::draft::{Body, Draft};
use crate::call::inbox::Inbox;
use crate::call::outbox::{Outbox, Outgoing};
use crate::call::rate::Rate;
use crate::call::record::{Head, Wait};
use crate::call::request::Requests;
use crate::call::routes::{Route, Routes, translate};
use crate::call::{CallError, Callable, RequestId, ReturnAddress};
use crate::limits::MAX_CLIENT_CALL_BYTES;
use crate::schema::signal::Bridge;

#[derive(Debug, Default)]
pub(super) struct Calls {
    pub routes: Option<Routes>,
    pub inbox: Inbox,
    /// It has been read, and waits for its state or its tick.
    next: Option<Next>,
    /// The tick and the watch of the state that all further records wait for.
    awaited_state: Option<(u64, u64)>,
    /// The server's calls that have been skipped with a warning.
    skipped: BTreeSet<usize>,
    outbox: Outbox,
    rate: Rate,
    requests: Requests,
    is_host: bool,
    /// A new map, with its epoch. The game hears of it after the calls that were made before.
    pub coming_map: Option<(u64, String)>,
    /// The changes of map that have come with the state, less those that have come among the calls.
    pub maps_ahead: i64,
}

impl Client {
    /// Calls the server. The call leaves with the next tick, [`flush`](Self::flush) or update.
    pub fn call(&mut self, call: &impl Callable) -> Result<(), CallError> {
        let (index, _, body) = self.pack(call)?;
        self.post_at_rate(Outgoing::new(Head::Call(index), body))
    }

    /// Calls the server and expects its answer. Exactly one [`Reply`](crate::ClientEvent::Reply)
    /// follows, after `timeout` at the latest.
    pub fn request(
        &mut self,
        request: &impl Callable,
        timeout: Duration,
    ) -> Result<RequestId, CallError> {
        let (call, route, body) = self.pack(request)?;
        if route.reply.is_none() {
            return Err(CallError::NoReply(route.call.from.description.name().into()));
        }
        let id = self.calls.requests.next_id()?;
        self.post_at_rate(Outgoing::new(Head::Request { call, id }, body))?;
        Ok(self.calls.requests.open(None, call, self.now() + timeout))
    }

    /// Answers the server's request, now or later. It does nothing if no reply is wanted.
    pub fn reply(
        &mut self,
        request: impl Into<ReturnAddress>,
        answer: &impl Callable,
    ) -> Result<(), CallError> {
        let request = request.into();
        let Some((id, call)) = request.request else { return Ok(()) };
        let route =
            self.calls.routes.as_ref().and_then(|routes| routes.incoming.get(call)?.as_ref());
        let bridge = route.and_then(|route| route.reply.as_ref());
        let bridge = bridge.ok_or_else(|| CallError::NoReply(request.name().into()))?;
        self.post(Outgoing::new(Head::Answer(id), carry(&Draft::of(answer), bridge)?))
    }

    /// Says no to the server's request. It does nothing if no reply is wanted.
    pub fn decline(
        &mut self,
        request: impl Into<ReturnAddress>,
        reason: &str,
    ) -> Result<(), CallError> {
        let request = request.into();
        request.request.map_or(Ok(()), |(id, _)| self.post(Outgoing::decline(id, reason)))
    }

    /// Whether this client may make the calls of [`Caller::Host`](crate::Caller::Host).
    pub fn is_host(&self) -> bool {
        self.calls.is_host
    }

    fn check_connected(&self) -> Result<(), CallError> {
        self.is_connected().then_some(()).ok_or(CallError::NotConnected)
    }

    /// With its place among the server's calls.
    fn pack(&self, call: &impl Callable) -> Result<(usize, &Route, Body), CallError> {
        let (draft, schema) = (Draft::of(call), self.world().schema());
        let own = self.check_connected().and_then(|()| draft.find(schema))?;
        let lacking =
            || CallError::NotOnServer(schema.call_signals()[own].description.name().into());
        let routes = self.calls.routes.as_ref().ok_or_else(lacking)?;
        let index = routes.on_server.get(own).copied().flatten().ok_or_else(lacking)?;
        let theirs = &routes.theirs.call_signals()[index].description;
        let may = theirs.caller().is_some_and(|caller| caller.includes_client(self.is_host()));
        let route = routes.outgoing[index].as_ref().filter(|_| may);
        let route = route.ok_or_else(|| CallError::not_allowed(theirs))?;
        Ok((index, route, carry(&draft, &route.call)?))
    }

    fn post_at_rate(&mut self, outgoing: Outgoing) -> Result<(), CallError> {
        let (now, per_sec) =
            (self.now(), self.dialer.admission.as_ref().map_or(1, |it| it.call_rate));
        if self.calls.rate.next() > now {
            return Err(CallError::TooFast(per_sec));
        }
        self.post(outgoing).inspect(|()| self.calls.rate.take(now, per_sec))
    }

    fn post(&mut self, outgoing: Outgoing) -> Result<(), CallError> {
        self.check_connected()?;
        if self.calls.outbox.is_full() {
            return Err(CallError::QueueFull(Vec::new()));
        }
        self.calls.outbox.push(outgoing);
        self.dialer.io.note_send();
        Ok(())
    }

    pub(super) fn flush_calls(&mut self) {
        self.calls.outbox.flush(
            &mut self.dialer.connection,
            false,
            true,
            |_| Some(Wait::default()),
        );
    }
}

/// Puts a draft in the server's schema.
fn carry(draft: &Draft<'_>, bridge: &Bridge) -> Result<Body, CallError> {
    let record = translate(bridge, &draft.quantise(&bridge.from)?);
    let record = record.map_err(|problem| CallError::Misfit {
        call: bridge.from.description.name().into(),
        problem,
    })?;
    Body::new(&bridge.to, &record, MAX_CLIENT_CALL_BYTES)
}

#[cfg(test)]
impl Client {
    pub(crate) fn requests(&mut self) -> &mut Requests {
        &mut self.calls.requests
    }
}
