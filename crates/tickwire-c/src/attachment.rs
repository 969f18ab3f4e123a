//! Entities that ride on others, and where they are in the world.

use std::mem::MaybeUninit;

use tickwire::World;

use crate::foreign::{self, entity_number, required, step_cursor, tw_entity};
use crate::handle::{WorldKind, tw_handle, visit_through, with};
use crate::peer::End;
use crate::status::{Failure, Outcome, guard, tw_status};
use crate::world::{Source, living};

/// A place and an orientation in the world. In a flat world the third coordinate is zero.
#[repr(C)]
#[derive(Default)]
pub struct tw_pose {
    position: [f32; 3],
    /// A quaternion, as x, y, z and w.
    rotation: [f32; 4],
    /// The same in a flat world, in radians from -pi to pi.
    angle: f32,
    reserved: [u64; 4],
}

fn change_parent(handle: tw_handle, body: impl FnOnce(&mut World) -> Outcome) -> tw_status {
    with(handle, |peer| {
        if let End::Client(_) = peer.end {
            peer.end.tick()?;
        }
        body(peer.end.world()?)
    })
}

fn read_parents(handle: tw_handle, read: impl FnOnce(&World) -> Outcome<bool>) -> tw_status {
    guard(|| {
        visit_through(handle, |peer, kind| match kind {
            WorldKind::Own => read(peer.end.world()?),
            WorldKind::View => read(peer.end.client()?.last_view()),
            WorldKind::Estimate | WorldKind::Rewind(_) => Err(Failure::not_allowed(
                "a rewind or an estimate does not tell what is attached: use `tw_get_pose`",
            )),
        })
    })
}

/// Makes an entity ride on another, and leaves it where it is. From now on its `TW_POSITION` counts from the parent,
/// and so does its angle in 2D or its rotation in 3D. It is seen when the parent is, and drawn on the parent's
/// timeline. A client can call it only in a tick, where it does nothing to what is not predicted.
#[unsafe(no_mangle)]
pub extern "C" fn tw_attach(handle: tw_handle, child: tw_entity, parent: tw_entity) -> tw_status {
    change_parent(handle, |world| Ok(world.attach(living(world, child)?, living(world, parent)?)?))
}

/// Undoes `tw_attach`, and leaves the entity where it is. So does despawning the parent.
#[unsafe(no_mangle)]
pub extern "C" fn tw_detach(handle: tw_handle, child: tw_entity) -> tw_status {
    change_parent(handle, |world| Ok(world.detach(living(world, child)?)?))
}

/// Tells what an entity is attached to in a world or a view, or gives `TW_NONE`.
#[unsafe(no_mangle)]
pub extern "C" fn tw_get_parent(
    handle: tw_handle,
    child: tw_entity,
    parent: Option<&mut MaybeUninit<tw_entity>>,
) -> tw_status {
    read_parents(handle, |world| {
        let (out, parent) = (required(parent, "parent")?, world.parent(foreign::entity(child)?));
        out.write(parent.map_or(0, entity_number));
        Ok(parent.is_some())
    })
}

/// Steps to the next entity that is attached to `parent` in a world or a view, from `TW_NO_ENTITY`. `TW_NONE` comes
/// after the last. The loop may detach and despawn.
#[unsafe(no_mangle)]
pub extern "C" fn tw_next_child(
    handle: tw_handle,
    parent: tw_entity,
    child: Option<&mut tw_entity>,
) -> tw_status {
    read_parents(handle, |world| {
        Ok(step_cursor(required(child, "child")?, world.children(foreign::entity(parent)?)))
    })
}

/// Tells where an entity is in a world, a view, a rewind or an estimate, whatever it is attached to. It gives `TW_NONE`
/// for one without a `TW_POSITION`, and on a client while the parent has not arrived.
#[unsafe(no_mangle)]
pub extern "C" fn tw_get_pose(
    handle: tw_handle,
    entity: tw_entity,
    pose: Option<&mut MaybeUninit<tw_pose>>,
) -> tw_status {
    guard(|| {
        visit_through(handle, |peer, kind| {
            let (out, entity) = (required(pose, "pose")?, foreign::entity(entity)?);
            let pose = Source::through(&mut peer.end, kind, |source| match source {
                Source::World(world) => world.pose(entity),
                Source::Glimpse(glimpse) => glimpse.pose(entity),
            })?;
            out.write(pose.map_or_else(tw_pose::default, |pose| tw_pose {
                position: pose.position(),
                rotation: pose.rotation(),
                angle: pose.angle(),
                reserved: [0; 4],
            }));
            Ok(pose.is_some())
        })
    })
}
