//! Acting a trace out in a server's world, and checking a client's world against it.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use tickwire::schema::{ComponentId, Schema, Type, Value};
use tickwire::world::Visibility;
use tickwire::{Entity, World};

use super::header::FINER_TIME;
use super::reader::Components;
use super::{Line, values};

/// The most entities that wait out of view.
const MAX_HIDDEN: usize = 4096;

/// A trace does not say why an entity goes. It is hidden, not despawned, so that it costs what it
/// would in a game where things go out of view and come back.
#[derive(Debug, Default)]
pub struct Stage {
    shown: HashMap<u32, Components>,
    resources: BTreeMap<ComponentId, Vec<Value>>,
    /// Each hidden entity with the turn on which it went, and the other way round.
    hidden: HashMap<u32, u64>,
    turns: BTreeMap<u64, u32>,
    turn: u64,
}

impl Stage {
    pub fn apply(&mut self, line: Line, world: &mut World) -> Result<()> {
        for (id, components) in line.entities {
            match components {
                Some(components) => self.show(id, components, world)?,
                None => self.hide(id, world),
            }
        }
        let finer_time = world
            .schema()
            .id_by_name(FINER_TIME)
            .map(|id| (id, line.t.finer.map(|t| vec![Value::Float(t)])));
        for (resource, fields) in line.resources.into_iter().chain(finer_time) {
            match fields {
                Some(fields) => {
                    world.set_resource_value(resource, Value::Struct(fields.clone()))?;
                    self.resources.insert(resource, fields);
                }
                None => {
                    world.remove_resource_value(resource);
                    self.resources.remove(&resource);
                }
            }
        }
        Ok(())
    }

    fn show(&mut self, id: u32, components: Components, world: &mut World) -> Result<()> {
        let entity = Entity::from_id(id);
        if let Some(turn) = self.hidden.remove(&id) {
            self.turns.remove(&turn);
            world.set_visibility(entity, Visibility::Normal);
        } else if !world.contains(entity) {
            world.spawn_recorded(id, ())?;
        }
        let dropped: Vec<_> = world
            .components_of(entity)
            .filter(|old| !components.iter().any(|(new, _)| new == old))
            .collect();
        dropped.into_iter().for_each(|component| _ = world.remove_value(entity, component));
        for (component, fields) in &components {
            world.insert_value(entity, *component, Value::Struct(fields.clone()))?;
        }
        self.shown.insert(id, components);
        Ok(())
    }

    fn hide(&mut self, id: u32, world: &mut World) {
        if self.shown.remove(&id).is_none() {
            return;
        }
        world.set_visibility(Entity::from_id(id), Visibility::Hidden);
        self.turn += 1;
        self.hidden.insert(id, self.turn);
        self.turns.insert(self.turn, id);
        if self.turns.len() > MAX_HIDDEN
            && let Some((_, oldest)) = self.turns.pop_first()
        {
            self.hidden.remove(&oldest);
            world.despawn(Entity::from_id(oldest));
        }
    }

    /// Whether a client's world has the trace's state, given that only these entities may differ.
    pub fn is_matched_by(&self, world: &World, suspects: impl IntoIterator<Item = u32>) -> bool {
        let schema = world.schema();
        let entity_matches = |id| {
            let (entity, expected) =
                (Entity::from_id(id), self.shown.get(&id).map_or(&[][..], Vec::as_slice));
            world.components_of(entity).eq(expected.iter().map(|&(component, _)| component))
                && expected.iter().all(|(component, fields)| {
                    matches(schema, *component, Some(fields), world.value(entity, *component))
                })
        };
        let mut resources = schema.components().filter(|(_, component)| component.is_resource());
        world.len() == self.shown.len()
            && suspects.into_iter().all(entity_matches)
            && resources.all(|(id, _)| {
                matches(schema, id, self.resources.get(&id), world.resource_value(id))
            })
    }
}

fn matches(
    schema: &Schema,
    id: ComponentId,
    sent: Option<&Vec<Value>>,
    got: Option<Value>,
) -> bool {
    match (schema.component(id), sent, got) {
        (Some(component), Some(sent), Some(got)) => {
            values::matches(component.ty(), &Value::Struct(sent.clone()), &got, false)
        }
        (_, sent, got) => sent.is_none() && got.is_none(),
    }
}

/// Whether a client has all of a world that it may see, when nothing is hidden from it but owner-only data.
pub fn is_received(sent: &World, got: &World) -> bool {
    let schema = sent.schema();
    let is_alike = |id, is_owner, sent: Option<Value>, got: Option<Value>| {
        let Some(component) = schema.component(id) else { return false };
        match (sent.filter(|_| is_owner || !component.is_owner_only()), got) {
            (Some(mut sent), Some(got)) => {
                if !is_owner {
                    hide_private(component.ty(), &mut sent);
                }
                values::matches(component.ty(), &sent, &got, false)
            }
            (sent, got) => sent.is_none() && got.is_none(),
        }
    };
    let mut resources = schema.components().filter(|(_, it)| it.is_resource());
    resources.all(|(id, _)| is_alike(id, false, sent.resource_value(id), got.resource_value(id)))
        && sent.entities().chain(got.entities().filter(|&it| !sent.contains(it))).all(|entity| {
            let mut components = sent.components_of(entity).chain(got.components_of(entity));
            components.all(|id| {
                is_alike(
                    id,
                    sent.owner(entity).is_some(),
                    sent.value(entity, id),
                    got.value(entity, id),
                )
            })
        })
}

fn hide_private(ty: &Type, value: &mut Value) {
    let (fields, values) = match (ty, value) {
        (Type::Struct { fields, .. }, Value::Struct(values)) => (&fields[..], values),
        (Type::Enum { variants, .. }, Value::Variant(index, values)) => {
            (variants[*index].fields(), values)
        }
        (Type::Option(item), Value::Option(Some(value))) => return hide_private(item, value),
        (Type::List(item) | Type::Array(item, _), Value::List(items)) => {
            return items.iter_mut().for_each(|it| hide_private(item, it));
        }
        (Type::Map(_, item), Value::Map(entries)) => {
            return entries.iter_mut().for_each(|(_, it)| hide_private(item, it));
        }
        _ => return,
    };
    for (field, value) in fields.iter().zip(values) {
        if field.is_owner_only() {
            *value = Value::zero(field.ty())
        } else {
            hide_private(field.ty(), value)
        }
    }
}
