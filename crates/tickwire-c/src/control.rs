//! Players: whose input an entity gets, and from where each player of a client looks.

use tickwire::world::Controller;
use tickwire::{Entity, LocalPlayer, World};

use crate::foreign::{self, optional_client, required, step_cursor, tw_client, tw_entity};
use crate::handle::{tw_handle, with};
use crate::status::{Outcome, tw_status};
use crate::world::living;

fn give(
    server: tw_handle,
    entity: tw_entity,
    client: tw_client,
    local_player: usize,
    setter: fn(&mut World, Entity, Controller),
) -> tw_status {
    with(server, |peer| {
        let world = peer.end.server()?.world_mut();
        let index = peer.game.local_player(local_player)?;
        let controller = match optional_client(client) {
            Some(client) => LocalPlayer::new(client, index).into(),
            None => None.into(),
        };
        living(world, entity).map(|entity| setter(world, entity, controller))
    })
}

fn with_player(
    server: tw_handle,
    client: tw_client,
    local_player: usize,
    body: impl FnOnce(&mut World, LocalPlayer) -> Outcome,
) -> tw_status {
    with(server, |peer| {
        let world = peer.end.server()?.world_mut();
        let index = peer.game.local_player(local_player)?;
        body(world, LocalPlayer::new(foreign::client(client)?, index))
    })
}

/// Makes an entity a client's player. That client owns it, looks from it and predicts it, and at each tick the entity
/// has that client's input. With `TW_NO_CLIENT` nobody plays it any more.
#[unsafe(no_mangle)]
pub extern "C" fn tw_control(server: tw_handle, entity: tw_entity, client: tw_client) -> tw_status {
    tw_control_for(server, entity, client, 0)
}

/// `tw_control` for one of several `local_players`, counted from zero.
#[unsafe(no_mangle)]
pub extern "C" fn tw_control_for(
    server: tw_handle,
    entity: tw_entity,
    client: tw_client,
    local_player: usize,
) -> tw_status {
    give(server, entity, client, local_player, World::control)
}

/// Gives an entity a player's input, and has that client see and predict it. Its owner stays, as when a player drives
/// a car that is not its own. `local_player` is zero but in split screen. With `TW_NO_CLIENT` its input is zero.
#[unsafe(no_mangle)]
pub extern "C" fn tw_set_controller(
    server: tw_handle,
    entity: tw_entity,
    client: tw_client,
    local_player: usize,
) -> tw_status {
    give(server, entity, client, local_player, World::set_controller)
}

/// Steps to the next entity that one of a client's players controls, from `TW_NO_ENTITY`. `TW_NONE` comes after the
/// last.
#[unsafe(no_mangle)]
pub extern "C" fn tw_next_controlled(
    client: tw_handle,
    local_player: usize,
    entity: Option<&mut tw_entity>,
) -> tw_status {
    with(client, |peer| {
        let (cursor, world) = (required(entity, "entity")?, peer.end.client()?.world());
        Ok(step_cursor(cursor, world.controlled(peer.game.local_player(local_player)?)))
    })
}

/// Has a client look from wherever an entity is.
#[unsafe(no_mangle)]
pub extern "C" fn tw_follow(server: tw_handle, client: tw_client, entity: tw_entity) -> tw_status {
    tw_follow_for(server, client, 0, entity)
}

/// `tw_follow` for one of several `local_players`. The client sees what any of them does.
#[unsafe(no_mangle)]
pub extern "C" fn tw_follow_for(
    server: tw_handle,
    client: tw_client,
    local_player: usize,
    entity: tw_entity,
) -> tw_status {
    with_player(server, client, local_player, |world, player| {
        living(world, entity).map(|entity| world.follow(player, entity))
    })
}

/// Has a client look from a point.
#[unsafe(no_mangle)]
pub extern "C" fn tw_look_from(
    server: tw_handle,
    client: tw_client,
    x: f32,
    y: f32,
    z: f32,
) -> tw_status {
    tw_look_from_for(server, client, 0, x, y, z)
}

/// `tw_look_from` for one of several `local_players`.
#[unsafe(no_mangle)]
pub extern "C" fn tw_look_from_for(
    server: tw_handle,
    client: tw_client,
    local_player: usize,
    x: f32,
    y: f32,
    z: f32,
) -> tw_status {
    with_player(server, client, local_player, |world, player| {
        world.look_from(player, [x, y, z]);
        Ok(())
    })
}

/// Has a player look from nowhere, as when one of a split screen has quit.
#[unsafe(no_mangle)]
pub extern "C" fn tw_stop_looking(
    server: tw_handle,
    client: tw_client,
    local_player: usize,
) -> tw_status {
    with_player(server, client, local_player, |world, player| {
        world.stop_looking(player);
        Ok(())
    })
}
