//! Writing rows, which are in the server's schema, into a world that has the client's.

use crate::schema::flat::Record;
use crate::schema::project::Projection;
use crate::schema::reader::Reader;
use crate::schema::{ComponentId, Entity, Schema, SchemaError, Value};
use crate::snapshot::row::Row;
use crate::world::World;

use super::change::Change;

/// Where one of the server's components goes.
#[derive(Debug)]
struct Target {
    component: u16,
    /// `None` if the two builds agree on its type.
    projection: Option<Projection>,
}

#[derive(Debug, Default)]
pub(super) struct Mirror {
    theirs: Schema,
    /// By the server's component; `None` for one that this build lacks.
    targets: Vec<Option<Target>>,
}

/// How a component differs between two rows.
enum Difference<'a> {
    Added(Record<'a>),
    Changed(Record<'a>),
    Removed,
}

impl Mirror {
    pub fn new(theirs: &Schema, ours: &Schema) -> Result<Self, SchemaError> {
        let targets = theirs.components().map(|(_, component)| {
            let Some(id) = ours.id_by_name(component.name()) else { return Ok(None) };
            let own = ours.at(id.0);
            if own.is_resource() != component.is_resource() {
                return Err(SchemaError::new(
                    "it is a resource in one build and a component in the other",
                )
                .within(own.name()));
            }
            let projection =
                (own.ty() != component.ty()).then(|| Projection::between(component.ty(), own.ty()));
            let projection = projection.transpose().map_err(|error| error.within(own.name()))?;
            Ok(Some(Target { component: id.0, projection }))
        });
        Ok(Self { theirs: theirs.clone(), targets: targets.collect::<Result<_, _>>()? })
    }

    /// The entity under which the client's world keeps a row; `None` for an unknown resource.
    pub fn local(&self, entity: Entity) -> Option<Entity> {
        let Some(resource) = entity.resource() else { return Some(entity) };
        Some(Entity::for_resource(self.targets.get(resource)?.as_ref()?.component))
    }

    /// Changes an entity from what `old` holds to what `new` does.
    pub fn write(&self, world: &mut World, old: Option<&Row>, new: &Row) {
        let Some(entity) = self.local(new.entity) else { return };
        // The game may have despawned it.
        let (old, row) = match world.row(entity) {
            Some(row) => (old, row),
            None => (None, world.row_or_spawn(entity)),
        };
        world.set_mine(row, new.mine);
        self.compare(old, new, |theirs, target, difference| {
            match (difference, &target.projection) {
                (Difference::Removed, _) => {
                    _ = world.remove_value(entity, ComponentId(target.component))
                }
                (Difference::Added(record) | Difference::Changed(record), None) => {
                    world.store_record(row, target.component, record)
                }
                (Difference::Added(record) | Difference::Changed(record), Some(projection)) => {
                    let value = Value::read(
                        self.theirs.at(theirs).ty(),
                        &mut Reader::new(self.theirs.layout(theirs), record),
                    );
                    world.store_value(row, target.component, projection.apply(value));
                }
            }
        });
    }

    /// Tells how `new` differs from what the game was last told.
    pub fn describe(&self, told: Option<&Row>, new: &Row, out: &mut impl Extend<Change>) {
        let entity = new.entity;
        match told {
            _ if entity.is_resource() => {}
            None => out.extend([Change::Spawned(entity)]),
            Some(told) => out.extend((told.mine != new.mine).then_some(Change::Ownership(entity))),
        }
        self.compare(told, new, |_, target, difference| {
            let component = ComponentId(target.component);
            out.extend([match difference {
                _ if entity.is_resource() => Change::Resource(component),
                Difference::Added(_) => Change::Added(entity, component),
                Difference::Changed(_) => Change::Changed(entity, component),
                Difference::Removed => Change::Removed(entity, component),
            }]);
        });
    }

    /// Calls `differs` for each component that this build knows.
    fn compare<'a>(
        &'a self,
        old: Option<&Row>,
        new: &'a Row,
        mut differs: impl FnMut(u16, &Target, Difference<'a>),
    ) {
        let mut report = |component: u16, difference| {
            if let Some(target) = &self.targets[usize::from(component)] {
                differs(component, target, difference);
            }
        };
        let mut before = old.map(|old| old.records(&self.theirs));
        for (component, record) in new.records(&self.theirs) {
            match before.as_mut().and_then(|before| before.seek(component)) {
                None => report(component, Difference::Added(record)),
                Some(before) if before.differs(record) => {
                    report(component, Difference::Changed(record))
                }
                Some(_) => {}
            }
        }
        for &component in
            old.iter().filter(|old| !old.same_shape(new)).flat_map(|old| &old.components)
        {
            if new.components.binary_search(&component).is_err() {
                report(component, Difference::Removed);
            }
        }
    }
}
