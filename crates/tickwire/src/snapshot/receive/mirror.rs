//! Writing rows, which are in the server's schema, into a world that has the client's.

use crate::schema::flat::{Flat, Record};
use crate::schema::project::{Flow, Projection};
use crate::schema::reader::Reader;
use crate::schema::writer::Writer;
use crate::schema::{ComponentId, Entity, Schema, SchemaError, Value};
use crate::snapshot::history::Pose;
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
pub(crate) struct Mirror {
    pub(super) theirs: Schema,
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
        theirs.admit(ours)?;
        let pairs = theirs.components().zip(theirs.pair_components(ours));
        let targets = pairs.map(|((_, their), own)| {
            let Some(component) = own else { return Ok(None) };
            let types = Some((their.ty(), ours.at(component).ty())).filter(|(a, b)| a != b);
            let projection = types.map(|(from, to)| Projection::between(from, to, Flow::ToClient));
            Ok::<_, SchemaError>(Some(Target { component, projection: projection.transpose()? }))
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
        let (old, row) = match world.storage().row(entity) {
            Some(row) => (old, row),
            None => (None, world.storage_mut().row_or_spawn(entity)),
        };
        world.mirror_control(row, new.mine, new.is_predicted(&self.theirs), new.teleports);
        let is_owner = new.mine && old.is_some_and(|old| old.mine);
        let is_overruled = old.is_some_and(|old| (old.mine, old.epoch) != (new.mine, new.epoch));
        if is_overruled || old.is_none() && new.mine {
            world.mirror_epoch(row, new.epoch);
        }
        let is_owners = |theirs| self.theirs.at(theirs).is_written_by_owner();
        self.compare(old, new, |theirs, target, difference| match difference {
            Difference::Removed => _ = world.remove_value(entity, ComponentId(target.component)),
            Difference::Changed(_) if is_owner && is_owners(theirs) => {}
            Difference::Added(record) | Difference::Changed(record) => {
                self.store(world, row, theirs, Reader::new(self.theirs.layout(theirs), record))
            }
        });
        for (theirs, record) in
            new.records(&self.theirs).take_while(|_| is_overruled).filter(|&(id, _)| is_owners(id))
        {
            self.store(world, row, theirs, Reader::new(self.theirs.layout(theirs), record));
        }
    }

    /// Puts a pose in a world that shows the entity as `shown`, if that is known.
    pub fn draw(&self, world: &mut World, shown: Option<&Row>, pose: Pose<'_>) {
        let (new, Some(entity)) = (pose.row(), self.local(pose.row().entity)) else { return };
        let (shown, row) =
            (shown.filter(|_| world.contains(entity)), world.storage_mut().row_or_spawn(entity));
        world.mirror_control(row, new.mine, false, new.teleports);
        if shown.is_none_or(|shown| !shown.same_shape(new)) {
            let is_kept = |own: u16| {
                new.components.iter().any(|&theirs| {
                    self.target(theirs).is_some_and(|target| target.component == own)
                })
            };
            for gone in
                world.components_of(entity).filter(|own| !is_kept(own.0)).collect::<Vec<_>>()
            {
                world.remove_value(entity, gone);
            }
        }
        let mut before = shown.map(|shown| shown.records(&self.theirs));
        for &theirs in &new.components {
            let (layout, Some((record, floats))) =
                (self.theirs.layout(theirs), pose.component(&self.theirs, theirs))
            else {
                continue;
            };
            let is_fluid = layout.is_smooth() || self.theirs.sampled().any(|(_, id)| id == theirs);
            if is_fluid
                || before
                    .as_mut()
                    .and_then(|before| before.seek(theirs))
                    .is_none_or(|before| before.differs(record))
            {
                self.store(world, row, theirs, Reader::new(layout, record).with(&floats));
            }
        }
    }

    /// Reads one of this build's components from a pose.
    pub fn read<T>(
        &self,
        ours: &Schema,
        component: u16,
        pose: Pose<'_>,
        read: impl FnOnce(&mut Reader<'_>) -> T,
    ) -> Option<T> {
        let (theirs, target) = pose.row().components.iter().find_map(|&theirs| {
            Some((theirs, self.target(theirs).filter(|target| target.component == component)?))
        })?;
        let (record, floats) = pose.component(&self.theirs, theirs)?;
        let mut input = Reader::new(self.theirs.layout(theirs), record).with(&floats);
        let Some(projection) = &target.projection else { return Some(read(&mut input)) };
        let value = projection.apply(Value::read(self.theirs.at(theirs).ty(), &mut input));
        let (layout, mut record) = (ours.exact_layout(component), Flat::default());
        Writer::append(layout, &mut record, |out| value.write(out));
        Some(read(&mut Reader::new(layout, record.all())))
    }

    fn target(&self, theirs: u16) -> Option<&Target> {
        self.targets[usize::from(self.theirs.plain(theirs))].as_ref()
    }

    fn store(&self, world: &mut World, row: u32, theirs: u16, mut input: Reader<'_>) {
        match self.target(theirs) {
            Some(Target { component, projection: None }) => {
                world.storage_mut().store_from(row, *component, &mut input)
            }
            Some(Target { component, projection: Some(projection) }) => {
                let value = Value::read(self.theirs.at(theirs).ty(), &mut input);
                let value = projection.apply(value);
                if theirs == self.theirs.plain(theirs) {
                    return world.storage_mut().store_value(row, *component, value);
                }
                // What is predicted must not be rounded on the way.
                let (layout, mut record) =
                    (world.schema().exact_layout(*component), Flat::default());
                Writer::append(layout, &mut record, |out| value.write(out));
                world.storage_mut().store_exact(row, *component, record.all());
            }
            None => {}
        }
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
            if let Some(target) = self.target(component) {
                differs(component, target, difference);
            }
        };
        // As itself or as its exact twin.
        let has = |row: &Row, component| {
            let plain = self.theirs.plain(component);
            [plain, self.theirs.exact(plain)]
                .iter()
                .any(|form| row.components.binary_search(form).is_ok())
        };
        let mut before = old.map(|old| old.records(&self.theirs));
        for (component, record) in new.records(&self.theirs) {
            match before.as_mut().and_then(|before| before.seek(component)) {
                None if old.is_some_and(|old| has(old, component)) => {
                    report(component, Difference::Changed(record))
                }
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
            if !has(new, component) {
                report(component, Difference::Removed);
            }
        }
    }
}
