//! Inputs: from the player at this machine, and onto the entities that players control.

use std::marker::PhantomData;

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use tickwire::Wire;
use tickwire::predict::InputLatch;

use crate::binding::{Binding, put};
use crate::links::{Links, map_component};
use crate::server::local_client;
use crate::{NetClient, NetServer, Owns, Predicted, Replicable};

#[derive(Resource)]
pub(crate) struct Inputs<I: Wire + Component> {
    /// A host's. It is missing only for a type that the protocol refuses too.
    latch: Option<InputLatch<I>>,
    /// The entities that were given one in the last tick.
    dealt: Vec<Entity>,
}

impl<I: Wire + Component> Default for Inputs<I> {
    fn default() -> Self {
        Self { latch: InputLatch::new().ok(), dealt: Vec::new() }
    }
}

pub(crate) struct InputBinding<I>(pub PhantomData<I>);

impl<I: Replicable + Wire> Binding for InputBinding<I> {
    /// The fixed schedule runs on without a server, and would repeat the last input, presses and all.
    fn disconnect(&self, world: &mut World) {
        for entity in std::mem::take(&mut *world.resource_mut::<Inputs<I>>()).dealt {
            put::<I>(world, entity, None);
        }
    }
}

/// The input of the player at this machine, on a client or a host.
#[derive(SystemParam)]
pub struct LocalInput<'w, I: Wire + Component> {
    inputs: ResMut<'w, Inputs<I>>,
    server: Option<Res<'w, NetServer>>,
    client: Option<ResMut<'w, NetClient>>,
}

impl<I: Wire + Component> LocalInput<'_, I> {
    /// Sets what the player is doing. Call it every frame, outside the fixed schedule.
    ///
    /// A `#[wire(press)]` field is in exactly one tick, so set it from `just_pressed`.
    pub fn set(&mut self, mut input: I) {
        if let Some(client) = &mut self.client {
            map_component(&mut input, |it| client.links.outward(it));
            if let Err(error) = client.set_input(&input) {
                tracing::error!("{error}");
            }
        } else if let Some((server, latch)) = self.server.as_ref().zip(self.inputs.latch.as_mut()) {
            map_component(&mut input, |it| server.links.outward(it));
            latch.set(&input);
        }
    }
}

pub(crate) fn deal<I: Replicable + Wire + tickwire::Component>(world: &mut World) {
    let owned = local_client(world).and_then(|client| world.get::<Owns>(client));
    let hosts = owned.into_iter().flat_map(RelationshipTarget::iter);
    let hosts = Vec::from_iter(hosts.filter(|&it| world.get::<Predicted>(it).is_some()));
    let input = world.resource_mut::<Inputs<I>>().latch.as_mut().map(InputLatch::take);
    let hosts = hosts.into_iter().filter_map(|entity| Some((entity, input.clone()?)));

    let Some((links, theirs)) = Links::of_ref(world) else { return };
    // A server's disabled player is not predicted, but still has its input.
    let players = theirs
        .query::<&I>()
        .filter(|&(id, _)| theirs.is_predicted(id) || theirs.owner(id).is_some());
    let players = players.filter_map(|(id, input)| Some((links.entity(id)?, input.clone())));
    let players = players.filter(|&(entity, _)| world.get::<Predicted>(entity).is_some());
    let mut inputs = Vec::from_iter(players.chain(hosts));
    inputs.iter_mut().for_each(|(_, input)| _ = map_component(input, |it| links.inward(it)));

    let mut dealt = Vec::from_iter(inputs.iter().map(|(entity, _)| *entity));
    dealt.sort_unstable();
    let mut idle = std::mem::replace(&mut world.resource_mut::<Inputs<I>>().dealt, dealt.clone());
    idle.retain(|entity| dealt.binary_search(entity).is_err());
    idle.into_iter().for_each(|entity| put::<I>(world, entity, None));
    inputs.into_iter().for_each(|(entity, input)| put(world, entity, Some(input)));
}
