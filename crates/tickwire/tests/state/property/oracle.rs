//! What each client should see, worked out from the rules in the docs alone.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use tickwire::schema::{ComponentId, Schema, Value};
use tickwire::world::{Group, Room, Visibility};
use tickwire::{Client, ClientId, Entity};

use crate::random::public;

#[derive(Debug, Clone, Default)]
pub struct Thing {
    pub components: BTreeMap<ComponentId, Value>,
    pub position: Option<[i32; 2]>,
    pub owner: Option<ClientId>,
    pub visibility: Visibility,
    pub room: Option<Room>,
    pub group: Option<Group>,
    pub shown: BTreeMap<ClientId, bool>,
    pub allowed: BTreeSet<(ClientId, ComponentId)>,
}

#[derive(Debug, Clone, Default)]
pub struct Eye {
    pub centre: Option<[i32; 2]>,
    pub rooms: BTreeSet<Room>,
}

/// The server's world at one tick.
#[derive(Debug, Clone, Default)]
pub struct Truth {
    pub things: BTreeMap<Entity, Rc<Thing>>,
    pub resources: BTreeMap<ComponentId, Value>,
    pub eyes: BTreeMap<ClientId, Eye>,
    pub view_distance: Option<f32>,
}

#[derive(Debug, PartialEq)]
pub struct Seen {
    mine: bool,
    components: Vec<(ComponentId, Value)>,
}

pub fn seen_by(client: &Client, entity: Entity) -> Option<Seen> {
    let world = client.world();
    let components = world
        .components_of(entity)
        .map(|component| (component, world.value(entity, component).unwrap()));
    world
        .contains(entity)
        .then(|| Seen { mine: world.is_mine(entity), components: components.collect() })
}

impl Truth {
    /// What a client may see of an entity, and whether it must. In the margin it need not.
    pub fn view(&self, schema: &Schema, client: ClientId, entity: Entity) -> Option<(Seen, bool)> {
        let (thing, eye) =
            (self.things.get(&entity)?, self.eyes.get(&client).cloned().unwrap_or_default());
        let mine = thing.owner == Some(client);
        let mut certain = true;
        match thing.shown.get(&client) {
            _ if mine => {}
            Some(true) => {}
            Some(false) => return None,
            None if thing.visibility == Visibility::Hidden => return None,
            None if thing.room.is_some_and(|room| !eye.rooms.contains(&room)) => return None,
            None => {
                if let (Some(limit), Some([x, y]), Visibility::Normal) =
                    (self.view_distance, thing.position, thing.visibility)
                {
                    let distance = eye
                        .centre
                        .map(|[from_x, from_y]| ((x - from_x) as f32).hypot((y - from_y) as f32))?;
                    certain = distance < limit * 0.999;
                    (distance < limit * 1.101).then_some(())?;
                }
            }
        }
        let components = thing.components.iter().filter_map(|(&id, value)| {
            let component = schema.component(id).unwrap();
            if mine || thing.allowed.contains(&(client, id)) {
                return Some((id, value.clone()));
            }
            (!component.is_owner_only()).then(|| (id, public(component.ty(), value)))
        });
        let components: Vec<_> = components.collect();
        (!components.is_empty()).then_some((Seen { mine, components }, certain))
    }
}
