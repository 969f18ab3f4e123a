//! Whole entities, and one field of many.

use tickwire::schema::{ComponentId, Value};
use tickwire::{Entity, World};
use tickwire_js::bytes::{Reader, Writer};
use tickwire_js::{Outcome, fail, values};

pub fn ids(entities: impl IntoIterator<Item = Entity>) -> Vec<u32> {
    entities.into_iter().filter_map(Entity::id).collect()
}

pub fn component(world: &World, index: usize) -> ComponentId {
    world.schema().components().nth(index).expect("the index is of this schema").0
}

/// Whether it is there, and then each component behind a flag.
pub fn write(world: &World, entity: Entity, with_input: bool, out: &mut Writer) {
    out.flag(world.contains(entity));
    let schema = world.schema();
    let components = world.components_of(entity).map(|id| (id.index(), world.value(entity, id)));
    // The input comes right after the components.
    let input = with_input.then(|| (schema.components().len(), world.input_value(entity)));
    for (index, value) in components.chain(input) {
        if let Some(value) = value {
            values::write(schema.descriptions()[index].ty(), &value, out.flag(true).count(index));
        }
    }
    out.flag(false);
}

/// Gives an entity just these components. One that is as it was does not count as written, so a resting body costs nothing.
pub fn store(world: &mut World, entity: Entity, input: &mut Reader<'_>) -> Outcome {
    let mut others = Vec::from_iter(world.components_of(entity));
    while input.flag() {
        let id = component(world, input.count());
        let value = values::read(world.schema().descriptions()[id.index()].ty(), input);
        others.retain(|&other| other != id);
        if world.value(entity, id).as_ref() != Some(&value) {
            world.insert_value(entity, id, value).map_err(fail)?;
        }
    }
    others.into_iter().for_each(|id| _ = world.remove_value(entity, id));
    Ok(())
}

/// For each entity that has the component, the numbers in the field that `path` leads to. Their ids follow.
pub fn column(world: &World, index: usize, path: &[u32]) -> Vec<f64> {
    let (mut numbers, mut ids) = (Vec::new(), Vec::new());
    for (entity, value) in world.values(component(world, index)) {
        ids.push(entity.id().map_or(0.0, f64::from));
        flatten(path.iter().fold(&value, |value, &at| &parts(value)[at as usize]), &mut numbers);
    }
    numbers.append(&mut ids);
    numbers
}

fn parts(value: &Value) -> &[Value] {
    match value {
        Value::Struct(parts) | Value::List(parts) => parts,
        _ => &[],
    }
}

fn flatten(value: &Value, out: &mut Vec<f64>) {
    match value {
        Value::Struct(parts) | Value::List(parts) => {
            parts.iter().for_each(|part| flatten(part, out))
        }
        number => out.push(values::number(number)),
    }
}
