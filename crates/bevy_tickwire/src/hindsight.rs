//! The world at other moments than the present.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use tickwire::{Step, Wire};

use crate::links::Links;
use crate::{GameProtocol, NetClient, NetServer};

/// For hit tests, and rules in which players touch. It works in the fixed schedule, and gives nothing outside it.
///
/// `W` is a component, or what [travels for](crate::WireForm) one.
#[derive(SystemParam)]
pub struct Hindsight<'w> {
    protocol: Res<'w, GameProtocol>,
    server: Option<ResMut<'w, NetServer>>,
    client: Option<ResMut<'w, NetClient>>,
}

impl Hindsight<'_> {
    /// Each entity's `W` as the owner of `shooter` saw it when it gave this tick's input.
    pub fn rewind<W: Wire + tickwire::Component>(&mut self, shooter: Entity) -> Vec<(Entity, W)> {
        self.look(|tick, links| Some(tick.rewind(links.id(shooter)?).all()))
    }

    /// Each entity's `W` as it probably is when this tick begins. See [`Step::estimate`].
    pub fn estimate<W: Wire + tickwire::Component>(&mut self) -> Vec<(Entity, W)> {
        self.look(|tick, _| Some(tick.estimate().all()))
    }

    fn look<W: 'static>(
        &mut self,
        read: impl FnOnce(&Step<'_>, &Links) -> Option<Vec<(tickwire::Entity, W)>>,
    ) -> Vec<(Entity, W)> {
        let (tick, links) = match (self.server.as_deref_mut(), self.client.as_deref_mut()) {
            (Some(NetServer { server, links, .. }), _) => (server.current_tick(), links),
            (_, Some(NetClient { client, links, .. })) => (client.current_tick(), links),
            (None, None) => return Vec::new(),
        };
        let all = tick.and_then(|tick| read(&tick, links)).into_iter().flatten();
        let mut all =
            Vec::from_iter(all.filter_map(|(id, value)| Some((links.entity(id)?, value))));
        for (_, value) in &mut all {
            self.protocol.map(value, |it| links.inward(it));
        }
        all
    }
}
