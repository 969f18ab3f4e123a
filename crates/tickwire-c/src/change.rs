//! Notices of what has changed in a client's world, and of a change of map.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use tickwire::{Change, Departure};

use crate::connection::with_server;
use crate::foreign::{Text, c_string, entity_number, required, tw_entity};
use crate::handle::{tw_handle, with};
use crate::status::tw_status;

/// How a client's world has changed. Skip the kinds that you don't know.
pub type tw_change_kind = u32;
/// A `TW_ADDED` follows for each of its components.
pub const TW_SPAWNED: tw_change_kind = 1;
pub const TW_ADDED: tw_change_kind = 2;
/// A component has another value, or a resource was set, changed or removed.
pub const TW_CHANGED: tw_change_kind = 3;
pub const TW_REMOVED: tw_change_kind = 4;
/// The client has become the entity's owner, or is no longer.
pub const TW_OWNER_CHANGED: tw_change_kind = 5;
/// The server despawned it, or the map has changed.
pub const TW_DESPAWNED: tw_change_kind = 6;
/// The client may no longer see it. It may come back, with the same number.
pub const TW_OUT_OF_VIEW: tw_change_kind = 7;
/// The client has been given the authority over the entity, or has it no longer.
pub const TW_AUTHORITY_CHANGED: tw_change_kind = 8;
/// The entity has been attached, or has another parent or none.
pub const TW_PARENT_CHANGED: tw_change_kind = 9;

/// One change to a client's world.
#[repr(C)]
pub struct tw_change {
    kind: tw_change_kind,
    entity: tw_entity,
    /// Of the component or the resource, or empty. It is good until the next change is polled.
    type_name: *const c_char,
    reserved: [u64; 4],
}

/// Gives the next change to a client's world, or `TW_NONE`. Changes to one entity merge until they are asked for.
#[unsafe(no_mangle)]
pub extern "C" fn tw_poll_change(
    client: tw_handle,
    change: Option<&mut MaybeUninit<tw_change>>,
) -> tw_status {
    with(client, |peer| {
        let (out, client) = (required(change, "change")?, peer.end.client()?);
        while let Some(change) = client.poll_change() {
            let (kind, id) = match change {
                Change::Spawned(_) => (TW_SPAWNED, None),
                Change::Added(_, id) => (TW_ADDED, Some(id)),
                Change::Changed(_, id) | Change::Resource(id) => (TW_CHANGED, Some(id)),
                Change::Removed(_, id) => (TW_REMOVED, Some(id)),
                Change::Ownership(_) => (TW_OWNER_CHANGED, None),
                Change::Authority(_) => (TW_AUTHORITY_CHANGED, None),
                Change::Parent(_) => (TW_PARENT_CHANGED, None),
                Change::Despawned(_, Departure::OutOfView) => (TW_OUT_OF_VIEW, None),
                Change::Despawned(..) => (TW_DESPAWNED, None),
                _ => continue,
            };
            let entry =
                id.and_then(|id| peer.game.on_wire(client.world().schema().component(id)?.name()));
            peer.changed_type = c_string(entry.map_or("", |entry| &entry.name));
            let (entity, type_name) =
                (change.entity().map_or(0, entity_number), peer.changed_type.as_ptr());
            out.write(tw_change { kind, entity, type_name, reserved: [0; 4] });
            return Ok(true);
        }
        Ok(false)
    })
}

/// Empties every client's world, and gives each a `TW_MAP_CHANGED`. Nobody is dropped.
#[unsafe(no_mangle)]
pub extern "C" fn tw_change_map(server: tw_handle, name: Text) -> tw_status {
    with_server(server, |server| Ok(server.change_map(name.get("name")?)?))
}

/// Tells the server that this client is ready for the new map's state.
#[unsafe(no_mangle)]
pub extern "C" fn tw_map_loaded(client: tw_handle) -> tw_status {
    with(client, |peer| peer.end.client().map(tickwire::Client::map_loaded))
}
