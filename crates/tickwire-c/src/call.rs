//! Calls, requests and replies.

use std::collections::{BTreeMap, HashMap};
use std::mem::MaybeUninit;
use std::sync::Arc;

use tickwire::call::{RequestId, ReturnAddress};
use tickwire::world::Room;
use tickwire::{Call, ClientId, Operator, To};

use crate::arguments;
use crate::connection::with_server;
use crate::foreign::{
    self, SetIfSome, Text, check_reserved, millis, optional_client, tw_client, tw_in, unless_zero,
};
use crate::game::{Entry, Game};
use crate::handle::{tw_handle, with};
use crate::peer::{End, Peer};
use crate::status::{Failure, Outcome, tw_status};
use crate::table::{TW_CALL, TW_OPERATOR};

/// The requests that can wait for the game's reply. Beyond that the oldest is forgotten, and times out.
const MAX_UNANSWERED: usize = 65_536;

/// Whom a server calls. Set one of `all`, `clients`, `all_but` and `room`. With none, as with an empty list, nobody gets the call.
#[repr(C)]
pub struct tw_to {
    all: bool,
    clients: *const tw_client,
    client_count: usize,
    all_but: tw_client,
    room: u32,
    /// The call comes when a client's view shows its tick, and not as soon as it arrives.
    on_timeline: bool,
    reserved: [u64; 4],
}

/// The requests that have had no reply yet.
#[derive(Default)]
pub(crate) struct Unanswered {
    last: u64,
    theirs: BTreeMap<u64, ReturnAddress>,
    /// Each with the type of its reply.
    ours: HashMap<u64, Arc<Entry>>,
}

impl Unanswered {
    /// The number by which the game answers, or zero if no reply is wanted.
    pub fn add(&mut self, call: &Call) -> u64 {
        if !call.is_request() {
            return 0;
        }
        if self.theirs.len() == MAX_UNANSWERED {
            self.theirs.pop_first();
        }
        self.last += 1;
        self.theirs.insert(self.last, call.into());
        self.last
    }

    pub fn close(&mut self, own: RequestId) -> Option<Arc<Entry>> {
        self.ours.remove(&own.get())
    }
}

impl tw_to {
    fn audience(&self) -> Outcome<To> {
        check_reserved(&self.reserved, 0, 0)?;
        // SAFETY: the header asks for that many clients.
        let clients = unsafe { foreign::slice(self.clients, self.client_count, "clients") }?;
        let to = match (self.all, clients, optional_client(self.all_but), unless_zero(self.room)) {
            (true, [], None, None) => To::ALL,
            (false, _, None, None) => To::clients(clients.iter().copied().map(ClientId::from_bits)),
            (false, [], Some(client), None) => To::all_but(client),
            (false, [], None, Some(room)) => Room(room).into(),
            _ => {
                return Err(Failure::argument(
                    "set only one of `all`, `clients`, `all_but` and `room`",
                ));
            }
        };
        Ok(to.when(self.on_timeline, To::on_timeline))
    }
}

fn draft(game: &Game, value: tw_in) -> Outcome<Operator> {
    let entry = game.entry(value.name()?)?.playing(&[TW_CALL, TW_OPERATOR], "a call")?;
    Ok(match entry.role {
        TW_OPERATOR => Operator::new(&entry.wire_name).args(arguments::given(value)?),
        _ => Operator::with_value(&entry.wire_name, entry.read(value.memory()?)?),
    })
}

/// Has the other side do something: exactly once, in order, and after the state that it names. A server calls `to`,
/// or all if that is null. A client calls its server, but does nothing in a tick, so that one step serves both sides.
#[unsafe(no_mangle)]
pub extern "C" fn tw_call(handle: tw_handle, to: Option<&tw_to>, call: tw_in) -> tw_status {
    with(handle, |peer| {
        let (call, audience) = (draft(&peer.game, call)?, to.map_or(Ok(To::ALL), tw_to::audience)?);
        if let Some(mut tick) = peer.end.open_tick()? {
            return Ok(tick.call(audience, &call)?);
        }
        match &mut peer.end {
            End::Client(client) if to.is_none() => Ok(client.call(&call)?),
            other => Ok(other.server()?.call(audience, &call)?),
        }
    })
}

/// Calls all, and each client that joins later. Another call with the same key replaces it. On a client it does
/// nothing.
#[unsafe(no_mangle)]
pub extern "C" fn tw_keep(handle: tw_handle, key: Text, call: tw_in) -> tw_status {
    with(handle, |peer| {
        let (key, call) = (key.get("key")?, draft(&peer.game, call)?);
        match &mut peer.end {
            End::Client(_) => Ok(()),
            other => Ok(other.server()?.keep(key, &call)?),
        }
    })
}

/// Ends a kept call, or gives `TW_NONE` if there is none with this key.
#[unsafe(no_mangle)]
pub extern "C" fn tw_withdraw(handle: tw_handle, key: Text) -> tw_status {
    with(handle, |peer| match &mut peer.end {
        End::Client(_) => Ok(false),
        other => Ok(other.server()?.withdraw(key.get("key")?)),
    })
}

/// Makes a call that has a `reply`, on a server to `client`. Exactly one `TW_REPLIED` or `TW_UNANSWERED` follows,
/// with this `id`, which may be null.
#[unsafe(no_mangle)]
pub extern "C" fn tw_request(
    handle: tw_handle,
    client: tw_client,
    request: tw_in,
    timeout_ms: u32,
    id: Option<&mut MaybeUninit<u64>>,
) -> tw_status {
    with(handle, |peer| {
        let (call, entry) = (draft(&peer.game, request)?, peer.game.entry(request.name()?)?);
        let reply = peer
            .game
            .entry(entry.reply.as_ref().ok_or_else(|| entry.is_not("a call with a `reply`"))?)?;
        let made = match &mut peer.end {
            End::Server(server) => {
                server.request(foreign::client(client)?, &call, millis(timeout_ms))?
            }
            End::Client(own) => own.request(&call, millis(timeout_ms))?,
            other => return Err(other.has_no_world()),
        };
        peer.unanswered.ours.insert(made.get(), reply.clone());
        id.map(|id| id.write(made.get()));
        Ok(())
    })
}

fn answer(
    handle: tw_handle,
    id: u64,
    send: impl FnOnce(&mut Peer, ReturnAddress) -> Outcome,
) -> tw_status {
    with(handle, |peer| {
        let unknown = || Failure::argument(format_args!("no request {id} waits for a reply"));
        let address = peer.unanswered.theirs.get(&id).ok_or_else(unknown)?.clone();
        send(peer, address)?;
        peer.unanswered.theirs.remove(&id);
        Ok(())
    })
}

/// Answers the request with the `id` of a `TW_CALLED`, at once or later.
#[unsafe(no_mangle)]
pub extern "C" fn tw_reply(handle: tw_handle, id: u64, reply: tw_in) -> tw_status {
    answer(handle, id, |peer, address| {
        let entry = peer.game.entry(reply.name()?)?;
        if peer.game.on_wire(address.name()).and_then(|request| request.reply.as_ref())
            != Some(&entry.name)
        {
            return Err(entry.is_not("the reply to this request"));
        }
        let reply = Operator::with_value(&entry.wire_name, entry.read(reply.memory()?)?);
        match &mut peer.end {
            End::Client(client) => Ok(client.reply(address, &reply)?),
            other => Ok(other.server()?.reply(address, &reply)?),
        }
    })
}

/// Says no to such a request.
#[unsafe(no_mangle)]
pub extern "C" fn tw_decline(handle: tw_handle, id: u64, reason: Text) -> tw_status {
    answer(handle, id, |peer, address| match &mut peer.end {
        End::Client(client) => Ok(client.decline(address, reason.get("reason")?)?),
        other => Ok(other.server()?.decline(address, reason.get("reason")?)?),
    })
}

/// Gives one client the calls of `TW_FROM_HOST`, or nobody. A local client has them if nobody else does.
#[unsafe(no_mangle)]
pub extern "C" fn tw_set_host(server: tw_handle, client: tw_client) -> tw_status {
    with_server(server, |server| {
        server.set_host(optional_client(client));
        Ok(())
    })
}
