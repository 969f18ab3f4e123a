//! Random changes, made to a server's world and to the oracle's picture of it alike.

use std::rc::Rc;

use rand::Rng;
use rand::seq::{IndexedRandom, IteratorRandom};
use tickwire::schema::{ComponentId, ComponentType, Field, Schema, Type, Value};
use tickwire::world::{Group, Room, Visibility};
use tickwire::{ClientId, Entity, World};

use super::oracle::{Thing, Truth};
use crate::random::{self, Random};

const SIDE: i32 = 100;

/// A position first, then random components and a resource.
pub fn components(random: &mut Random, private_chance: f64) -> Vec<ComponentType> {
    let place =
        Type::structure("Place", [Field::new("at", Type::array(Type::signed(16), 2)).position()]);
    let mut components = vec![ComponentType::new("Place", place)];
    for index in 0..random.random_range(1..5) {
        let component = ComponentType::new(
            format!("C{index}"),
            Type::structure("C", random::fields(random, 0, private_chance)),
        );
        components.push(if random.random_bool(private_chance) {
            component.owner_only()
        } else {
            component
        });
    }
    components.push(
        ComponentType::new("R", Type::structure("R", random::fields(random, 0, 0.0))).resource(),
    );
    components
}

pub struct Editor<'a> {
    pub random: &'a mut Random,
    pub schema: &'a Schema,
    pub world: &'a mut World,
    pub truth: &'a mut Truth,
    pub clients: &'a [ClientId],
}

impl Editor<'_> {
    fn any_component(&mut self) -> ComponentId {
        let components = self.schema.components().filter(|(_, component)| !component.is_resource());
        components.choose(self.random).unwrap().0
    }

    fn any_entity(&mut self) -> Option<Entity> {
        let from = Entity::from_id(
            self.random.random_range(0..=self.truth.things.last_key_value()?.0.id()?),
        );
        self.truth.things.range(from..).next().map(|(&entity, _)| entity)
    }

    fn any_room(&mut self) -> Room {
        Room(self.random.random_range(0..3))
    }

    fn any_point(&mut self) -> [i32; 2] {
        [0; 2].map(|_| self.random.random_range(-SIDE..SIDE))
    }

    fn thing(&mut self, entity: Entity) -> &mut Thing {
        Rc::make_mut(self.truth.things.get_mut(&entity).unwrap())
    }

    pub fn spawn(&mut self) {
        // Now and then an id that has been used before.
        let reused = self
            .random
            .random_ratio(1, 4)
            .then(|| self.world.spawn_as(self.random.random_range(0..20), ()).ok());
        let entity = reused.flatten().unwrap_or_else(|| self.world.spawn(()));
        self.truth.things.insert(entity, Rc::default());
        for _ in 0..self.random.random_range(1..4) {
            let component = self.any_component();
            self.write(entity, component);
        }
    }

    /// Inserts a component, or edits it.
    fn write(&mut self, entity: Entity, component: ComponentId) {
        let ty = self.schema.component(component).unwrap().ty();
        let value = if component.index() == 0 {
            let near = self.truth.things[&entity]
                .position
                .map(|at| at.map(|coordinate| coordinate + self.random.random_range(-9..=9)));
            let at = near.unwrap_or_else(|| self.any_point());
            self.thing(entity).position = Some(at);
            Value::Struct(vec![Value::List(
                at.map(|coordinate| Value::Int(coordinate.into())).into(),
            )])
        } else {
            let mut value = self.truth.things[&entity]
                .components
                .get(&component)
                .cloned()
                .unwrap_or_else(|| random::value(self.random, ty));
            random::edit(self.random, ty, &mut value);
            value
        };
        self.world.insert_value(entity, component, value.clone()).unwrap();
        self.thing(entity).components.insert(component, value);
    }

    pub fn change_state(&mut self) {
        let Some(entity) = self.any_entity() else { return self.spawn() };
        let component = self.any_component();
        match self.random.random_range(0..40) {
            0 | 1 => self.spawn(),
            2 | 3 => {
                assert!(self.world.despawn(entity));
                self.truth.things.remove(&entity);
            }
            4 => {
                assert_eq!(
                    self.world.remove_value(entity, component),
                    self.thing(entity).components.remove(&component).is_some()
                );
                self.thing(entity).position.take_if(|_| component.index() == 0);
            }
            5 => self.write(entity, component),
            6 => self.change_resource(),
            _ => {
                let held =
                    self.truth.things[&entity].components.keys().copied().choose(self.random);
                self.write(entity, held.unwrap_or(component));
            }
        }
    }

    fn change_resource(&mut self) {
        let (id, resource) = self.schema.components().last().unwrap();
        if self.random.random_ratio(1, 5) {
            assert_eq!(
                self.world.remove_resource_value(id),
                self.truth.resources.remove(&id).is_some()
            );
            return;
        }
        let value = self.truth.resources.entry(id).or_insert_with(|| Value::zero(resource.ty()));
        random::edit(self.random, resource.ty(), value);
        self.world.set_resource_value(id, value.clone()).unwrap();
    }

    pub fn change_sharing(&mut self) {
        let (Some(entity), Some(&client)) = (self.any_entity(), self.clients.choose(self.random))
        else {
            return;
        };
        let (yes, room, component, point) =
            (self.random.random(), self.any_room(), self.any_component(), self.any_point());
        match self.random.random_range(0..50) / 5 {
            0 => {
                self.thing(entity).owner = Some(client).filter(|_| yes);
                self.world.set_owner(entity, self.truth.things[&entity].owner);
            }
            1 => {
                self.thing(entity).visibility = *[
                    Visibility::Normal,
                    Visibility::Normal,
                    Visibility::AtAnyDistance,
                    Visibility::Hidden,
                ]
                .choose(self.random)
                .unwrap();
                self.world.set_visibility(entity, self.truth.things[&entity].visibility);
            }
            2 => {
                self.thing(entity).room = Some(room).filter(|_| yes);
                self.world.set_room(entity, self.truth.things[&entity].room);
            }
            3 => {
                self.thing(entity).shown.insert(client, yes);
                if yes {
                    self.world.show_to(entity, client)
                } else {
                    self.world.hide_from(entity, client)
                }
            }
            4 => {
                self.thing(entity).shown.remove(&client);
                self.world.reset_visibility_for(entity, client);
            }
            5 => {
                let allowed = &mut self.thing(entity).allowed;
                _ = if yes {
                    allowed.insert((client, component))
                } else {
                    allowed.remove(&(client, component))
                };
                self.world.allow_by_id(entity, component, client, yes);
            }
            6 => {
                let rooms = &mut self.truth.eyes.entry(client).or_default().rooms;
                _ = if yes { rooms.insert(room) } else { rooms.remove(&room) };
                if yes {
                    self.world.enter_room(client, room)
                } else {
                    self.world.leave_room(client, room)
                }
            }
            7 => {
                self.truth.eyes.entry(client).or_default().centre = Some(point);
                self.world.look_from(client, [point[0] as f32, point[1] as f32, 0.0]);
            }
            8 if self.random.random_ratio(1, 8) => {
                self.truth.view_distance =
                    *[None, Some(40.0), Some(90.0)].choose(self.random).unwrap();
                self.world.set_view_distance(self.truth.view_distance);
            }
            _ => {
                self.thing(entity).group = Some(Group(room.0)).filter(|_| yes);
                self.world.set_group(entity, self.truth.things[&entity].group);
                self.world.set_priority(entity, self.random.random_range(0.1..10.0));
            }
        }
    }
}
