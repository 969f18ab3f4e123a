//! A server's say in who owns and sees each entity.

use tickwire::world::{Group, Room, Visibility};
use tickwire::{Entity, World};

use crate::connection::with_server;
use crate::foreign::{
    self, Text, not_negative, optional_client, tw_client, tw_entity, unless_zero,
};
use crate::handle::{tw_handle, with};
use crate::status::{Failure, Outcome, tw_status};
use crate::world::{component_id, living};

/// Who sees an entity. Its owner always does.
pub type tw_visibility = u32;
/// Those in its room, if it has one, and within the view distance.
pub const TW_VISIBLE_NEARBY: tw_visibility = 0;
/// For all: those in its room, however far away. For one client: that client, whatever else holds.
pub const TW_VISIBLE: tw_visibility = 1;
pub const TW_HIDDEN: tw_visibility = 2;

fn with_world(server: tw_handle, body: impl FnOnce(&mut World) -> Outcome) -> tw_status {
    with_server(server, |server| body(server.world_mut()))
}

pub(crate) fn with_entity(
    server: tw_handle,
    entity: tw_entity,
    body: impl FnOnce(&mut World, Entity) -> Outcome,
) -> tw_status {
    with_world(server, |world| body(world, living(world, entity)?))
}

fn set<T>(
    server: tw_handle,
    entity: tw_entity,
    setter: fn(&mut World, Entity, T),
    value: T,
) -> tw_status {
    with_entity(server, entity, |world, entity| {
        setter(world, entity, value);
        Ok(())
    })
}

/// Gives an entity an owner, or none.
#[unsafe(no_mangle)]
pub extern "C" fn tw_set_owner(
    server: tw_handle,
    entity: tw_entity,
    owner: tw_client,
) -> tw_status {
    set(server, entity, World::set_owner, optional_client(owner))
}

/// Sets whether an entity's owner runs it ahead of the server.
#[unsafe(no_mangle)]
pub extern "C" fn tw_set_predicted(
    server: tw_handle,
    entity: tw_entity,
    is_predicted: bool,
) -> tw_status {
    set(server, entity, World::set_predicted, is_predicted)
}

/// Sets who sees an entity: for one client, or for all with `TW_NO_CLIENT`. A client's own setting counts first, until
/// it is `TW_VISIBLE_NEARBY` again.
#[unsafe(no_mangle)]
pub extern "C" fn tw_set_visibility(
    server: tw_handle,
    entity: tw_entity,
    client: tw_client,
    visibility: tw_visibility,
) -> tw_status {
    with_entity(server, entity, |world, entity| {
        match (visibility, optional_client(client)) {
            (TW_VISIBLE_NEARBY, None) => world.set_visibility(entity, Visibility::Normal),
            (TW_VISIBLE, None) => world.set_visibility(entity, Visibility::AtAnyDistance),
            (TW_HIDDEN, None) => world.set_visibility(entity, Visibility::Hidden),
            (TW_VISIBLE_NEARBY, Some(client)) => world.reset_visibility_for(entity, client),
            (TW_VISIBLE, Some(client)) => world.show_to(entity, client),
            (TW_HIDDEN, Some(client)) => world.hide_from(entity, client),
            _ => {
                return Err(Failure::argument(format_args!(
                    "{visibility} is not a `tw_visibility`"
                )));
            }
        }
        Ok(())
    })
}

/// Lets another client than its owner get what is `TW_OWNER_ONLY` in one of an entity's components, or ends that.
#[unsafe(no_mangle)]
pub extern "C" fn tw_allow(
    server: tw_handle,
    entity: tw_entity,
    type_name: Text,
    client: tw_client,
    is_allowed: bool,
) -> tw_status {
    with(server, |peer| {
        let world = peer.end.server()?.world_mut();
        let component = component_id(peer.game.entry(type_name.get("type_name")?)?, world)?;
        world.allow_by_id(living(world, entity)?, component, foreign::client(client)?, is_allowed);
        Ok(())
    })
}

/// Puts an entity in a room, where only the clients in that room see it. Zero is no room.
#[unsafe(no_mangle)]
pub extern "C" fn tw_set_room(server: tw_handle, entity: tw_entity, room: u32) -> tw_status {
    set(server, entity, World::set_room, unless_zero(room).map(Room))
}

/// Has a client enter a room, or leave it. It can be in many.
#[unsafe(no_mangle)]
pub extern "C" fn tw_set_in_room(
    server: tw_handle,
    client: tw_client,
    room: u32,
    is_in: bool,
) -> tw_status {
    with_world(server, |world| {
        let room =
            unless_zero(room).map(Room).ok_or_else(|| Failure::argument("`room` is zero"))?;
        let change = if is_in { World::enter_room } else { World::leave_room };
        foreign::client(client).map(|client| change(world, client, room))
    })
}

/// Sets how far one client sees entities that have a `TW_POSITION`, or all with `TW_NO_CLIENT`. Zero ends that.
#[unsafe(no_mangle)]
pub extern "C" fn tw_set_view_distance(
    server: tw_handle,
    client: tw_client,
    distance: f32,
) -> tw_status {
    with_world(server, |world| {
        let distance = not_negative(distance, "distance")?;
        match optional_client(client) {
            Some(client) => world.set_view_distance_for(client, unless_zero(distance)),
            None => world.set_view_distance(unless_zero(distance)),
        }
        Ok(())
    })
}

/// Sets how much an entity counts when a link has no room for all: from 1/64 to 64, and 1 at first.
#[unsafe(no_mangle)]
pub extern "C" fn tw_set_priority(
    server: tw_handle,
    entity: tw_entity,
    priority: f32,
) -> tw_status {
    set(server, entity, World::set_priority, priority)
}

/// Entities in one group reach a client together, as a cart and its driver should. Zero is no group.
#[unsafe(no_mangle)]
pub extern "C" fn tw_set_group(server: tw_handle, entity: tw_entity, group: u32) -> tw_status {
    set(server, entity, World::set_group, unless_zero(group).map(Group))
}
