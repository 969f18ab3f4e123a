//! Attachment: an entity whose position and orientation count from those of its parent.

use super::WorldError;
use super::storage::Storage;
use crate::limits::MAX_ATTACHMENT_DEPTH;
use crate::schema::flat::Flat;
use crate::schema::layout::Layout;
use crate::schema::pose::Pose;
use crate::schema::reader::Reader;
use crate::schema::{BuiltIn, Entity, Schema};

/// Components as of some moment, from which poses follow.
pub(crate) trait Poses {
    fn schema(&self) -> &Schema;

    /// `None` if the entity lacks the component.
    fn read<T>(
        &self,
        entity: Entity,
        component: u16,
        read: impl Fn(&mut Reader<'_>) -> T + Copy,
    ) -> Option<T>;

    fn parent(&self, entity: Entity) -> Option<Entity> {
        self.read(entity, self.schema().built_in(BuiltIn::Parent)?, |it| it.entity())
    }

    /// The components with its position and its orientation.
    fn pose_components(&self, entity: Entity) -> Option<(u16, Option<u16>)> {
        let layout = |component: u16| self.schema().layout(component);
        let posed = self.schema().posed().iter().copied();
        let has = |&component: &u16| self.read(entity, component, |_| ()).is_some();
        let placed = posed.clone().filter(|&it| layout(it).has_position()).find(has)?;
        let dimensions = layout(placed).dimensions();
        let apart = || posed.filter(|&it| layout(it).is_orientation(dimensions)).find(has);
        Some((placed, layout(placed).has_orientation(dimensions).then_some(placed).or_else(apart)))
    }

    /// As its fields have it.
    fn local_pose(&self, entity: Entity) -> Option<Pose> {
        let (placed, turned) = self.pose_components(entity)?;
        let dimensions = self.schema().layout(placed).dimensions();
        let rotation =
            turned.and_then(|it| self.read(entity, it, |it| it.orientation(dimensions))?);
        let position = self.read(entity, placed, |it| it.place())??;
        Some(Pose { position, rotation: rotation.unwrap_or(Pose::ORIGIN.rotation) })
    }

    /// `None` if it or something that it is attached to is missing.
    fn world_pose(&self, mut entity: Entity) -> Option<Pose> {
        let mut pose = self.local_pose(entity)?;
        // A server or a recording could name a ring of parents.
        for _ in 0..=MAX_ATTACHMENT_DEPTH {
            let Some(parent) = self.parent(entity) else { return Some(pose) };
            (entity, pose) = (parent, self.local_pose(parent)?.then(pose));
        }
        None
    }
}

impl Poses for Storage {
    fn schema(&self) -> &Schema {
        self.schema()
    }

    fn read<T>(
        &self,
        entity: Entity,
        component: u16,
        read: impl Fn(&mut Reader<'_>) -> T + Copy,
    ) -> Option<T> {
        let row = self.row(entity).filter(|&row| self.replicated_at(row).contains(&component))?;
        let record = self.exact_record(row, component);
        Some(read(&mut Reader::new(self.schema().exact_layout(component), record.all())))
    }
}

/// Writes an entity's fields. Unless the position is within its range, it writes nothing and returns false.
pub(crate) fn set_local_pose(storage: &mut Storage, row: u32, pose: Pose) -> bool {
    let (schema, entity) = (storage.schema().clone(), storage.entity_at(row));
    let Some((placed, turned)) = storage.pose_components(entity) else { return false };
    let mut record = storage.exact_record(row, placed);
    if !schema.exact_layout(placed).put_position(&mut record, pose.position) {
        return false;
    }
    storage.amend(row, placed, record.all());
    if let Some(turned) = turned {
        let (mut record, dimensions) =
            (storage.exact_record(row, turned), schema.layout(placed).dimensions());
        schema.exact_layout(turned).put_orientation(&mut record, dimensions, pose);
        storage.amend(row, turned, record.all());
    }
    true
}

/// Gives an entity another parent or none, and leaves it where it is in the world.
pub(super) fn reparent(
    storage: &mut Storage,
    row: u32,
    parent: Option<u32>,
) -> Result<(), WorldError> {
    let child = storage.entity_at(row);
    if storage.parent_row(row) == parent && storage.parent_at(row).is_some() == parent.is_some() {
        return Ok(());
    }
    if let Some(parent) = parent {
        check_chain(storage, row, parent)?;
    }
    let parent = parent.map(|row| storage.entity_at(row));
    let pose_of = |entity| storage.world_pose(entity).ok_or(WorldError::NoPosition(entity));
    let pose = pose_of(child)?.relative_to(parent.map_or(Ok(Pose::ORIGIN), pose_of)?);
    if !set_local_pose(storage, row, pose) {
        return Err(WorldError::PositionOutOfRange(child));
    }
    storage.set_parent(row, parent);
    Ok(())
}

/// Call it before the entity is despawned.
pub(super) fn release_child(storage: &mut Storage, row: u32) {
    if reparent(storage, row, None).is_err() {
        storage.set_parent(row, None);
    }
}

/// Whether a row can have that parent.
pub(crate) fn can_attach(storage: &Storage, row: u32, parent: Entity) -> bool {
    let parent = storage.world_pose(parent).and(storage.row(parent));
    parent.is_some_and(|parent| check_chain(storage, row, parent).is_ok())
}

/// A record with its position counted from another parent, as both are now.
pub(crate) fn rebase(
    storage: &Storage,
    layout: &Layout,
    record: &Flat,
    parents: [Option<Entity>; 2],
) -> Option<Flat> {
    let [from, to] = parents.map(|it| it.map_or(Some(Pose::ORIGIN), |it| storage.world_pose(it)));
    let input = Reader::new(layout, record.all());
    let rotation =
        layout.has_orientation(layout.dimensions()).then(|| input.orientation(layout.dimensions()));
    let local = Pose {
        position: input.place()?,
        rotation: rotation.flatten().unwrap_or(Pose::ORIGIN.rotation),
    };
    let (pose, mut record) = (from?.then(local).relative_to(to?), record.clone());
    layout.put_position(&mut record, pose.position);
    if layout.has_orientation(layout.dimensions()) {
        layout.put_orientation(&mut record, layout.dimensions(), pose);
    }
    Some(record)
}

fn check_chain(storage: &Storage, row: u32, parent: u32) -> Result<(), WorldError> {
    let child = storage.entity_at(row);
    if ancestry(storage, parent).any(|above| above == row) {
        return Err(WorldError::AttachedToItself(child));
    }
    let below = subtree(storage, row).last().map_or(0, |&(_, depth)| depth);
    match ancestry(storage, parent).count() + below {
        ..=MAX_ATTACHMENT_DEPTH => Ok(()),
        _ => Err(WorldError::AttachedTooDeeply(child)),
    }
}

/// A row, its parent's, and so on.
pub(crate) fn ancestry(storage: &Storage, row: u32) -> impl Iterator<Item = u32> + '_ {
    std::iter::successors(Some(row), |&row| storage.parent_row(row)).take(MAX_ATTACHMENT_DEPTH + 1)
}

pub(crate) fn root(storage: &Storage, row: u32) -> u32 {
    ancestry(storage, row).last().unwrap_or(row)
}

/// A row and all that is attached to it, each with its depth below that, shallowest first.
pub(crate) fn subtree(storage: &Storage, row: u32) -> Vec<(u32, usize)> {
    let (mut rows, mut next) = (vec![(row, 0)], 0);
    while let Some(&(parent, depth)) = rows.get(next).filter(|it| it.1 < MAX_ATTACHMENT_DEPTH) {
        rows.extend(storage.child_rows(parent).map(|child| (child, depth + 1)));
        next += 1;
    }
    rows
}

/// Adds to a list from [`Storage::changed_rows`] those whose audience follows from a row in it.
pub(crate) fn add_dependants(storage: &Storage, changed: &mut Vec<(u32, bool)>) {
    if !storage.has_attachments() {
        return;
    }
    let matters = |&&(row, reshaped): &&(u32, bool)| reshaped || storage.parent_at(row).is_none();
    let roots = changed.iter().filter(matters).map(|&(row, _)| (root(storage, row), row));
    let roots = roots.filter(|&(root, _)| storage.child_rows(root).next().is_some());
    for root in std::collections::BTreeSet::from_iter(roots.map(|(root, _)| root)) {
        changed.extend(subtree(storage, root).into_iter().map(|(row, _)| (row, true)));
    }
    changed.sort_unstable_by_key(|&(row, reshaped)| (row, !reshaped));
    changed.dedup_by_key(|&mut (row, _)| row);
}
