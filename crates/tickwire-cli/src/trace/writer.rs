//! Writing a client's world as a trace.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;

use tickwire::schema::{ComponentId, Schema, Value};
use tickwire::{Entity, World};

use super::Moment;
use super::header::{self, FINER_TIME, Kind, fields_of};
use super::reader::Components;
use super::values::{self, write_list, write_object, write_text};

pub struct Writer {
    /// By component.
    kinds: Vec<Kind>,
    entities: HashMap<u32, Components>,
    resources: BTreeMap<ComponentId, Vec<Value>>,
}

/// The keys of one line, each as its entries.
#[derive(Default)]
struct Changes {
    del: Vec<u32>,
    new: Vec<(String, String)>,
    set: Vec<(String, String)>,
    res: Vec<(String, String)>,
}

impl Writer {
    pub fn new(schema: &Schema) -> Self {
        let kinds = schema.components().map(|(id, component)| Kind::of(id, component)).collect();
        Self { kinds, entities: HashMap::new(), resources: BTreeMap::new() }
    }

    pub fn header(&self) -> String {
        header::write(&self.kinds)
    }

    /// The line that leads to this world, in which only the entities `touched` have changed.
    pub fn line(&mut self, mut t: Moment, world: &World, touched: &BTreeSet<u32>) -> String {
        let mut changes = Changes::default();
        touched.iter().for_each(|&id| self.entity(id, world, &mut changes));
        for kind in self.kinds.iter().filter(|kind| kind.is_resource) {
            let (old, new) =
                (self.resources.remove(&kind.id), world.resource_value(kind.id).map(fields_of));
            let change = match (&old, &new) {
                (_, Some(new)) if kind.name == FINER_TIME => {
                    t.finer = if let [Value::Float(t)] = new[..] {
                        Some(t).filter(|t| t.is_finite())
                    } else {
                        None
                    };
                    continue;
                }
                (None, Some(new)) => differences(kind, &kind.zeros(), new).or(Some("{}".into())),
                (Some(old), Some(new)) => differences(kind, old, new),
                (old, None) => old.as_ref().map(|_| "null".into()),
            };
            changes.res.extend(change.map(|change| (kind.name.clone(), change)));
            self.resources.extend(new.map(|new| (kind.id, new)));
        }

        let mut line = format!("{{\"t\":{t}");
        if !changes.del.is_empty() {
            line.push_str(",\"del\":");
            write_list(&mut line, changes.del, |out, id| _ = write!(out, "{id}"));
        }
        for (key, entries) in [("new", changes.new), ("set", changes.set), ("res", changes.res)] {
            if !entries.is_empty() {
                _ = write!(line, ",\"{key}\":{}", object(entries));
            }
        }
        line + "}"
    }

    fn entity(&mut self, id: u32, world: &World, changes: &mut Changes) {
        let entity = Entity::from_id(id);
        let values = world
            .components_of(entity)
            .filter_map(|component| Some((component, fields_of(world.value(entity, component)?))));
        let new: Components = values.collect();
        let kinds = |components: &Components| {
            components
                .iter()
                .map(|(component, _)| &self.kinds[component.index()])
                .collect::<Vec<_>>()
        };
        let mut old = self.entities.remove(&id);
        // A trace has no way to change an entity's kinds but to replace it.
        if old
            .take_if(|old| !old.iter().map(|(id, _)| id).eq(new.iter().map(|(id, _)| id)))
            .is_some()
        {
            changes.del.push(id);
        }
        if new.is_empty() {
            return;
        }
        let old = old.unwrap_or_else(|| {
            let mut names = String::new();
            match kinds(&new)[..] {
                [only] => write_text(&mut names, &only.name),
                ref several => {
                    write_list(&mut names, several, |out, kind| write_text(out, &kind.name))
                }
            }
            changes.new.push((id.to_string(), names));
            kinds(&new).into_iter().map(|kind| (kind.id, kind.zeros())).collect()
        });
        let pairs = kinds(&new).into_iter().zip(old.iter().zip(&new));
        let mut changed: Vec<_> = pairs
            .filter_map(|(kind, (old, new))| {
                Some((kind.name.clone(), differences(kind, &old.1, &new.1)?))
            })
            .collect();
        let set = if new.len() == 1 {
            changed.pop().map(|(_, fields)| fields)
        } else {
            (!changed.is_empty()).then(|| object(changed))
        };
        changes.set.extend(set.map(|set| (id.to_string(), set)));
        self.entities.insert(id, new);
    }
}

/// The fields that differ, as an object, if any do.
fn differences(kind: &Kind, old: &[Value], new: &[Value]) -> Option<String> {
    let fields = kind.fields.iter().zip(old.iter().zip(new));
    let mut changed = fields
        .filter(|(field, (old, new))| !values::matches(field.ty(), old, new, true))
        .peekable();
    changed.peek()?;
    let mut out = String::new();
    values::write_fields(&mut out, changed.map(|(field, (_, new))| (field, new)));
    Some(out)
}

fn object(entries: Vec<(String, String)>) -> String {
    let mut out = String::new();
    write_object(&mut out, entries, |out, json| out.push_str(&json));
    out
}
