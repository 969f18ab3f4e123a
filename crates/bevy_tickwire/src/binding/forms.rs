//! The types in which one component travels.

use bevy_ecs::prelude::*;

use super::{Undo, Writer};
use crate::links::{Id, Links, map_component};
use crate::{Replicable, WireForm};

/// Each holds a part of the component, and a client may get only some of them.
#[derive(Resource, Clone)]
pub(crate) struct Forms<C: Component>(Vec<Form<C>>);

#[derive(Clone)]
pub(super) struct Form<C> {
    pub writer: Writer,
    write: fn(&mut tickwire::World, Id, Option<&C>),
    read: fn(&tickwire::World, Id, Option<&C>) -> Option<C>,
    has: fn(&tickwire::World, Id) -> bool,
    /// The second, with this form's part of the first.
    copy: fn(&C, &C) -> C,
    take: fn(&mut tickwire::World, Id) -> Undo,
}

impl<C: Component> Default for Forms<C> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<C: Component> Forms<C> {
    pub fn add<W: WireForm<C>>(&mut self, writer: Writer) {
        self.0.push(Form {
            writer,
            write: |theirs, id, value| set(theirs, id, value.map(W::from_component)),
            read: |theirs, id, old| Some(theirs.get::<W>(id)?.to_component(old)),
            has: |theirs, id| theirs.get::<W>(id).is_some(),
            copy: |from, to| W::from_component(from).to_component(Some(to)),
            take: |theirs, id| {
                let old = theirs.remove::<W>(id);
                Box::new(move |theirs| set(theirs, id, old))
            },
        });
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Form<C>> {
        self.0.iter()
    }

    pub fn has_writers(&self) -> bool {
        self.0.iter().any(|form| form.writer != Writer::Server)
    }

    pub fn write(&self, theirs: &mut tickwire::World, id: Id, value: Option<&C>) {
        self.0.iter().for_each(|form| (form.write)(theirs, id, value));
    }

    /// `old` with the part of each form that is there, or `None` if none is.
    ///
    /// The part of a missing form is as a newcomer would have it, and not the last that this client saw.
    pub fn read(&self, theirs: &tickwire::World, id: Id, old: Option<&C>) -> Option<C> {
        let mut cleared = None;
        for missing in self.0.iter().filter(|form| !(form.has)(theirs, id)) {
            let blank = self.overlay(theirs, id, None)?;
            cleared = cleared.as_ref().or(old).map(|old| (missing.copy)(&blank, old));
        }
        self.overlay(theirs, id, cleared.as_ref().or(old))
    }

    fn overlay(&self, theirs: &tickwire::World, id: Id, old: Option<&C>) -> Option<C> {
        self.0
            .iter()
            .fold(None, |value, form| (form.read)(theirs, id, value.as_ref().or(old)).or(value))
    }

    /// Removes them all, and returns how to put them back.
    pub fn take(&self, theirs: &mut tickwire::World, id: Id) -> Undo {
        let undos = Vec::from_iter(self.0.iter().map(|form| (form.take)(theirs, id)));
        Box::new(|theirs| undos.into_iter().for_each(|undo| undo(theirs)))
    }
}

impl<C: Replicable> Forms<C> {
    /// Bevy's `value`, with the part of each form that `pick` picks as tickwire has it.
    pub(super) fn merge(
        &self,
        links: &Links,
        theirs: &tickwire::World,
        id: Id,
        mut value: C,
        pick: impl Fn(&Form<C>) -> bool,
    ) -> C {
        for form in self.0.iter().filter(|form| pick(form)) {
            let Some(mut new) = (form.read)(theirs, id, Some(&value)) else { continue };
            // An entity that does not travel must not be lost on the way there and back.
            let mut before = map_component(&mut value, |it| it).into_iter();
            map_component(&mut new, |stand_in| match (links.inward(stand_in), before.next()) {
                (entity, Some(local))
                    if entity == Entity::PLACEHOLDER && links.id(local).is_none() =>
                {
                    local
                }
                (entity, _) => entity,
            });
            // Nor must a form round what has not changed.
            if form.differs(&new, &value) {
                value = new;
            }
        }
        value
    }
}

impl<C: Replicable> Form<C> {
    pub fn write(&self, theirs: &mut tickwire::World, id: Id, value: Option<&C>) {
        (self.write)(theirs, id, value);
    }

    pub fn is_on(&self, theirs: &tickwire::World, id: Id) -> bool {
        (self.has)(theirs, id)
    }

    /// Whether they differ in this form's part.
    pub fn differs(&self, one: &C, other: &C) -> bool {
        (self.copy)(one, other) != (self.copy)(other, other)
    }
}

fn set<W: tickwire::Component>(theirs: &mut tickwire::World, id: Id, form: Option<W>) {
    match form {
        Some(form) => _ = theirs.insert(id, form),
        None => _ = theirs.remove::<W>(id),
    }
}
