//! Whose input an entity gets, and which clients predict it.

use bevy_ecs::prelude::*;
use tickwire::{LocalPlayer, Predictors};

use crate::binding::put;
use crate::server::client_id;
use crate::{
    ControlledBy, LocalClient, Mine, NetServer, OwnedBy, Owns, Predicted, Replicated, unfiltered,
};

/// Gives the entity this client's input, and has that client see and predict it. Its owner stays, as when a player
/// drives a car that is not its own. It goes before a [`ControlledBy`], and is removed when the client leaves.
#[derive(Component, Debug, Clone, Copy, PartialEq)]
#[relationship(relationship_target = Drives)]
#[require(Replicated)]
#[doc(alias("set_controller", "input authority"))]
pub struct DrivenBy(pub Entity);

/// All that a client drives.
#[derive(Component, Debug)]
#[relationship_target(relationship = DrivenBy)]
pub struct Drives(Vec<Entity>);

/// Beside [`ControlledBy`] or [`DrivenBy`]: which of that client's players it is. Without it, that is the first,
/// which is 0. It must be below the protocol's [`local_players`](tickwire::ProtocolBuilder::local_players).
#[derive(Component, Debug, Clone, Copy, Default, PartialEq, Eq)]
#[doc(alias("split screen", "LocalPlayer"))]
pub struct PlayerIndex(pub u8);

/// The player at this machine with this index controls or drives the entity. The plugin sets it.
#[derive(Component, Debug, Clone, Copy, PartialEq, Eq)]
pub struct LocallyControlled(pub u8);

/// On a server: the other clients that predict this entity, unless it is disabled. They get its input too.
#[derive(Component, Debug, Clone, PartialEq)]
#[require(Replicated)]
#[doc(alias("set_predictors", "PredictionTarget"))]
pub struct PredictedBy(pub Predictors);

/// A client's entity, and the index of one of its players.
pub(crate) type Player = (Entity, u8);

/// What tickwire has been told of an entity, as far as it can't be asked.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct AppliedControl {
    pub controller: Option<Player>,
    has_predictors: bool,
}

pub(crate) fn controller(world: &World, entity: Entity) -> Option<Player> {
    player_if::<ControlledBy>(world, entity)
}

/// Whose input it gets: its controller, or else its owner if that predicts it.
pub(crate) fn player(world: &World, entity: Entity) -> Option<Player> {
    player_if::<Predicted>(world, entity)
}

/// Its driver, or else its owner if it has a `C`.
fn player_if<C: Component>(world: &World, entity: Entity) -> Option<Player> {
    let it = world.get_entity(entity).ok()?;
    let owner = it.get::<OwnedBy>().filter(|_| it.contains::<C>()).map(|owner| owner.0);
    let client = it.get::<DrivenBy>().map(|driver| driver.0).or(owner)?;
    Some((client, it.get::<PlayerIndex>().map_or(0, |index| index.0)))
}

/// What a client drives, and then what it owns.
pub(crate) fn entities_of(world: &World, client: Entity) -> impl Iterator<Item = Entity> {
    let driven = world.get::<Drives>(client).into_iter().flat_map(RelationshipTarget::iter);
    driven.chain(world.get::<Owns>(client).into_iter().flat_map(RelationshipTarget::iter))
}

/// Tells tickwire an entity's owner, controller and predictors.
pub(crate) fn apply(
    world: &mut World,
    entity: Entity,
    old: &AppliedControl,
) -> Option<AppliedControl> {
    let id = world.get_resource::<NetServer>()?.links.id(entity)?;
    let is_host = |client| world.get::<LocalClient>(client).is_some();
    let owner = world.get::<OwnedBy>(entity).map(|owner| owner.0);
    let is_mine = owner.is_some_and(is_host);
    let owner = owner.and_then(|owner| client_id(world, owner));
    let controller = controller(world, entity);
    let local = controller.filter(|&(client, _)| is_host(client));
    let remote =
        controller.and_then(|(it, index)| Some(LocalPlayer::new(client_id(world, it)?, index)));
    // The server's step skips a disabled entity, so a client that ran it ahead would always be wrong.
    let is_enabled = !unfiltered::is_disabled(world, entity);
    let is_played = player(world, entity).is_some_and(|(it, _)| client_id(world, it).is_some());
    let predictors = world.get::<PredictedBy>(entity).filter(|_| is_enabled).cloned();
    let has_predictors = predictors.is_some();

    let theirs = world.resource_mut::<NetServer>().into_inner().world_mut();
    theirs.set_owner(id, owner);
    if theirs.controller(id) != remote {
        theirs.set_controller(id, None);
        if let Some(remote) = remote {
            theirs.set_controller(id, remote);
        }
    }
    // tickwire refuses a player that the protocol lacks, and warns of that.
    theirs.set_predicted(id, is_played && is_enabled && theirs.controller(id) == remote);
    if has_predictors || old.has_predictors {
        theirs.set_predictors(id, predictors.map_or_else(Predictors::nobody, |it| it.0));
    }
    put(world, entity, is_mine.then_some(Mine));
    put(world, entity, local.map(|(_, index)| LocallyControlled(index)));
    Some(AppliedControl { controller, has_predictors })
}
