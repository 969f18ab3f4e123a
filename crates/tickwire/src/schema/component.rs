//! The description of one component, resource, input or event.

use std::any::{Any, TypeId};
use std::sync::Arc;

use super::{SchemaError, Type, Wire};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Component,
    Resource,
    Input,
    Event,
}

/// A component's place in one [`Schema`](super::Schema).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ComponentId(pub(crate) u16);

impl ComponentId {
    /// Its index in [`Schema::components`](super::Schema::components).
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// The description of a component, or of a resource, an input or an event.
#[derive(Debug, Clone)]
pub struct ComponentType {
    pub(super) name: String,
    pub(super) ty: Type,
    pub(super) owner_only: bool,
    pub(super) role: Role,
    pub(super) every_tick: bool,
    pub(super) owner_writes: bool,
    /// The Rust type behind it, if any, and what the world needs to store that type.
    pub(crate) binding: Option<(TypeId, Arc<dyn Any + Send + Sync>)>,
}

impl ComponentType {
    /// A component whose values are [`Value`](super::Value)s.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self {
            name: name.into(),
            ty,
            owner_only: false,
            role: Role::Component,
            every_tick: false,
            owner_writes: false,
            binding: None,
        }
    }

    /// A component named after its Rust type.
    pub(crate) fn named_after<T: Wire>() -> Result<Self, SchemaError> {
        let ty = Type::of::<T>()?;
        match &ty {
            Type::Struct { name, .. } | Type::Enum { name, .. } => Ok(Self::new(name.clone(), ty)),
            _ => Err(SchemaError::new("a component is a struct or an enum")),
        }
    }

    /// Sends the component only to the entity's owner and to clients whom the game
    /// [allows](crate::World::allow). To others the entity does not have it.
    #[must_use]
    pub fn owner_only(mut self) -> Self {
        self.owner_only = true;
        self
    }

    /// Makes it a resource: one of a kind, on no entity.
    #[must_use]
    pub fn resource(mut self) -> Self {
        self.role = Role::Resource;
        self
    }

    /// Makes it the game's [input](crate::ProtocolBuilder::input).
    #[must_use]
    pub fn input(mut self) -> Self {
        self.role = Role::Input;
        self
    }

    /// Makes it an [event](crate::ProtocolBuilder::event).
    #[must_use]
    pub fn event(mut self) -> Self {
        self.role = Role::Event;
        self
    }

    /// Has clients get the component's value [at every tick](crate::ProtocolBuilder::every_tick).
    #[must_use]
    pub fn every_tick(mut self) -> Self {
        self.every_tick = true;
        self
    }

    /// Lets an entity's [owner write](crate::ProtocolBuilder::owner_writes) the component.
    #[must_use]
    pub fn owner_writes(mut self) -> Self {
        self.owner_writes = true;
        self
    }

    pub(crate) fn is_written_by_owner(&self) -> bool {
        self.owner_writes
    }

    pub(crate) fn rust_type(&self) -> Option<TypeId> {
        self.binding.as_ref().map(|(id, _)| *id)
    }

    /// The name by which builds match it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its values.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// See [`ComponentType::owner_only`].
    pub fn is_owner_only(&self) -> bool {
        self.owner_only
    }

    /// See [`ComponentType::resource`].
    pub fn is_resource(&self) -> bool {
        self.role == Role::Resource
    }
}

/// Equal if they describe the same data, whether or not a Rust type stands behind them.
impl PartialEq for ComponentType {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.ty, self.owner_only, self.role, self.every_tick, self.owner_writes)
            == (
                &other.name,
                &other.ty,
                other.owner_only,
                other.role,
                other.every_tick,
                other.owner_writes,
            )
    }
}
