//! The list of a game's components.

use std::any::{Any, TypeId};
use std::sync::Arc;

use super::layout::{Compiler, Layout};
use super::{MAX_COMPONENTS, MAX_LABEL_BYTES, SchemaError, Type, Wire};

/// A component's place in one [`Schema`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ComponentId(pub(crate) u16);

impl ComponentId {
    /// Its index in [`Schema::components`].
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// The description of a component or a resource.
#[derive(Debug, Clone)]
pub struct ComponentType {
    pub(super) name: String,
    pub(super) ty: Type,
    pub(super) owner_only: bool,
    pub(super) resource: bool,
    /// The Rust type behind it, if any, and what the world needs to store that type.
    pub(crate) binding: Option<(TypeId, Arc<dyn Any + Send + Sync>)>,
}

impl ComponentType {
    /// A component whose values are [`Value`](super::Value)s.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty, owner_only: false, resource: false, binding: None }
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
        self.resource = true;
        self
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
        self.resource
    }
}

/// Equal if they describe the same data, whether or not a Rust type stands behind them.
impl PartialEq for ComponentType {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.ty, self.owner_only, self.resource)
            == (&other.name, &other.ty, other.owner_only, other.resource)
    }
}

/// The components and resources that a game replicates. Cloning one is cheap.
///
/// A [`Protocol`](crate::Protocol) builds one, and the server sends it to each client that joins.
#[derive(Debug, Clone, Default)]
pub struct Schema(Arc<Compiled>);

#[derive(Debug, Default)]
struct Compiled {
    components: Vec<ComponentType>,
    roots: Vec<Arc<Layout>>,
    layouts: Vec<Arc<Layout>>,
}

impl Schema {
    /// Checks these components and puts them in a schema, in order.
    pub fn new(components: impl IntoIterator<Item = ComponentType>) -> Result<Self, SchemaError> {
        let components: Vec<_> = components.into_iter().collect();
        if components.len() > MAX_COMPONENTS {
            return Err(SchemaError::new(format_args!(
                "a schema holds at most {MAX_COMPONENTS} components"
            )));
        }
        let mut compiler = Compiler::default();
        let mut roots = Vec::new();
        for (index, component) in components.iter().enumerate() {
            let fail = |cause: &str| Err(SchemaError::new(cause).within(&component.name));
            if components[..index].iter().any(|earlier| earlier.name == component.name) {
                return fail(
                    "two components have this name; register each once, or give one `#[wire(name = \"...\")]`",
                );
            }
            if component.resource && component.owner_only {
                return fail("a resource has no owner, so it can't be owner-only");
            }
            roots.push(compiler.component(&component.name, &component.ty, component.owner_only)?);
        }
        let schema = Self(Arc::new(Compiled { components, roots, layouts: compiler.layouts }));
        // Names of types and former names are bounded by nothing else.
        if schema.to_bytes().len() > super::MAX_FIELDS * MAX_LABEL_BYTES {
            return Err(SchemaError::new("the schema's names take more than 16 MB"));
        }
        Ok(schema)
    }

    /// Every component and resource, with its id.
    pub fn components(&self) -> impl ExactSizeIterator<Item = (ComponentId, &ComponentType)> {
        let numbered = self.0.components.iter().enumerate();
        numbered.map(|(index, component)| (ComponentId(index as u16), component))
    }

    /// The component with this id.
    pub fn component(&self, id: ComponentId) -> Option<&ComponentType> {
        self.0.components.get(id.index())
    }

    /// The id of the component with this name.
    pub fn id_by_name(&self, name: &str) -> Option<ComponentId> {
        self.components().find(|(_, component)| component.name == name).map(|(id, _)| id)
    }

    /// The id of the component with this Rust type.
    pub fn id_of<T: 'static>(&self) -> Option<ComponentId> {
        let is_bound = |component: &ComponentType| {
            component.binding.as_ref().is_some_and(|(id, _)| *id == TypeId::of::<T>())
        };
        self.components().find(|(_, component)| is_bound(component)).map(|(id, _)| id)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.components.len()
    }

    /// The component with an index that is known to be in range.
    pub(crate) fn at(&self, component: u16) -> &ComponentType {
        &self.0.components[usize::from(component)]
    }

    #[inline]
    pub(crate) fn layout(&self, component: u16) -> &Layout {
        &self.0.roots[usize::from(component)]
    }

    /// The layouts of components and of the items of their lists, by [`Layout::id`].
    pub(crate) fn layouts(&self) -> &[Arc<Layout>] {
        &self.0.layouts
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.0.components == other.0.components
    }
}
