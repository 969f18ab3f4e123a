//! The list of a game's components.

use std::any::TypeId;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::compile::Compiler;
use super::component::Role;
use super::layout::Layout;
use super::pairing::pair;
use super::signal::Signal;
use super::{BuiltIn, ComponentId, ComponentType, MAX_COMPONENTS, MAX_SCHEMA_BYTES, SchemaError};

/// The components and resources that a game replicates, with its input, its events and its calls. Cloning one is cheap.
///
/// A [`Protocol`](crate::Protocol) builds one, and the server sends it to each client that joins.
#[derive(Debug, Clone, Default)]
pub struct Schema(Arc<Compiled>);

#[derive(Debug, Default)]
struct Compiled {
    /// The components and resources, then the input, the events and the calls.
    descriptions: Vec<ComponentType>,
    /// How many of those are components and resources, and the components that follow them.
    described: usize,
    built_ins: Vec<ComponentType>,
    /// By [`BuiltIn`].
    built_in_ids: [Option<u16>; 3],
    /// By component, and then by component again with nothing rounded. In a game with an input those
    /// exact twins travel too. That is how a client gets its own entities.
    roots: Vec<Arc<Layout>>,
    /// Those that travel.
    layouts: Vec<Arc<Layout>>,
    input: Option<Signal>,
    /// Those that were described, then one for each of `sampled`.
    events: Vec<Signal>,
    calls: Vec<Signal>,
    /// By call.
    replies: Vec<Option<Signal>>,
    sampled: Vec<u16>,
    client_written: Vec<u16>,
    /// Those that have a position, an angle or a rotation.
    posed: Vec<u16>,
}

fn check(description: &ComponentType, is_new: bool) -> Result<(), SchemaError> {
    let ComponentType { role, owner_only, every_tick, .. } = *description;
    let is_written = description.is_written_by_clients();
    let cause = match role {
        _ if !is_new => {
            "two types have this name; register each once, or give one `#[wire(name = \"...\")]`"
        }
        _ if description.is_predicted && role != Role::Resource => {
            "only a resource is predicted by its type; for an entity call `set_predictors`"
        }
        Role::Resource if owner_only => "a resource has no owner, so it can't be owner-only",
        Role::Call(_) if owner_only => "a call goes where it is sent, so it can't be owner-only",
        Role::Call(_) if !every_tick && !is_written => return Ok(()),
        _ if description.reply.is_some() => "only a call has a reply",
        _ if description.is_operator => "an operator is a call",
        Role::Component => return Ok(()),
        _ if every_tick || is_written => {
            "only a component can be sent at every tick or be written by a client"
        }
        _ => return Ok(()),
    };
    Err(SchemaError::new(cause).within(&description.name))
}

impl Compiled {
    fn new(mut descriptions: Vec<ComponentType>) -> Result<Self, SchemaError> {
        let is_signal = |description: &ComponentType| {
            !matches!(description.role, Role::Component | Role::Resource)
        };
        descriptions.sort_by_key(is_signal);
        let (components, signals) =
            descriptions.split_at(descriptions.partition_point(|other| !is_signal(other)));
        let compile = |compiler: &mut Compiler, it: &ComponentType| {
            compiler.component(&it.name, &it.ty, it.owner_only)
        };

        let (mut compiler, mut input, mut events) = (Compiler::default(), None, Vec::new());
        let (mut calls, mut replies) = (Vec::new(), Vec::new());
        let mut signal_of = |description: &ComponentType| {
            let layout = compile(&mut compiler, description)?;
            Ok::<_, SchemaError>(Signal { layout, description: description.clone().into() })
        };
        for description in signals {
            let signal = signal_of(description)?;
            if let Role::Call(_) = description.role {
                replies.push(description.reply.as_deref().map(&mut signal_of).transpose()?);
                calls.push(signal);
            } else if description.role == Role::Event {
                events.push(signal);
            } else if input.replace(signal).is_some() {
                return Err(SchemaError::new("a game has one input; put all its controls in that")
                    .within(&description.name));
            }
        }
        let mut compiler = Compiler::default();
        let compile_all = |compiler: &mut Compiler| {
            components.iter().map(|it| compile(compiler, it)).collect::<Result<Vec<_>, _>>()
        };
        let mut roots = compile_all(&mut compiler)?;
        let is_posed =
            |it: &Layout| it.has_position() || it.is_orientation(2) || it.is_orientation(3);
        let posed = (0..).zip(&roots).filter(|(_, it)| is_posed(it)).map(|(id, _)| id).collect();
        let has_position = roots.iter().any(|layout| layout.has_position());
        let (mut built_ins, mut built_in_ids) = (Vec::new(), [None; 3]);
        for (kind, id) in BuiltIn::ALL.into_iter().zip(&mut built_in_ids) {
            if let Some(it) = kind.describe(has_position, input.as_ref().map(|it| &*it.description))
            {
                *id = Some(roots.len() as u16);
                roots.push(compiler.built_in(&it.name, &it.ty)?);
                built_ins.push(it);
            }
        }
        let rounded = compiler.layouts.len();
        compiler.stop_rounding();
        roots.extend(compile_all(&mut compiler)?);
        for ComponentType { name, ty, .. } in &built_ins {
            roots.push(compiler.built_in(name, ty)?);
        }
        if input.is_none() {
            compiler.layouts.truncate(rounded);
        }
        let those = |has: fn(&ComponentType) -> bool| {
            (0..).zip(components).filter(|(_, it)| has(it)).map(|(id, _)| id).collect::<Vec<u16>>()
        };
        let sampled = those(|it| it.every_tick);
        let client_written = those(ComponentType::is_written_by_clients);
        let sample = |id: usize| Signal {
            description: components[id].clone().into(),
            layout: roots[id].clone(),
        };
        events.extend(sampled.iter().map(|&id| sample(id.into())));
        let (described, layouts) = (components.len(), compiler.layouts);
        Ok(Self {
            descriptions,
            described,
            built_ins,
            built_in_ids,
            roots,
            layouts,
            input,
            events,
            calls,
            replies,
            sampled,
            client_written,
            posed,
        })
    }
}

impl Schema {
    /// Checks these descriptions and puts them in a schema, in order.
    pub fn new(descriptions: impl IntoIterator<Item = ComponentType>) -> Result<Self, SchemaError> {
        let (schema, bytes) = Self::checked(descriptions.into_iter().collect())?;
        // Reading has limits that compiling never meets, as on defaults, and every client reads it.
        super::encoding::parse(&bytes)?;
        Ok(schema)
    }

    /// The schema with its binary form.
    pub(super) fn checked(
        descriptions: Vec<ComponentType>,
    ) -> Result<(Self, Vec<u8>), SchemaError> {
        if descriptions.len() > MAX_COMPONENTS {
            return Err(SchemaError::new(format_args!(
                "a schema holds at most {MAX_COMPONENTS} components, events and calls"
            )));
        }
        let mut names = BTreeSet::new();
        descriptions
            .iter()
            .try_for_each(|description| check(description, names.insert(&description.name)))?;
        let schema = Self(Arc::new(Compiled::new(descriptions)?));
        // Names of types and former names are bounded by nothing else.
        let bytes = schema.to_bytes();
        if bytes.len() > MAX_SCHEMA_BYTES {
            return Err(SchemaError::new(format_args!(
                "the schema takes {} bytes, and the limit is {MAX_SCHEMA_BYTES}",
                bytes.len()
            )));
        }
        Ok((schema, bytes))
    }

    /// Every component and resource, with its id.
    pub fn components(&self) -> impl ExactSizeIterator<Item = (ComponentId, &ComponentType)> {
        let numbered = self.0.descriptions[..self.0.described].iter().enumerate();
        numbered.map(|(index, component)| (ComponentId(index as u16), component))
    }

    /// The component with this id.
    pub fn component(&self, id: ComponentId) -> Option<&ComponentType> {
        self.0.descriptions[..self.0.described].get(id.index())
    }

    /// The id of the component with this name.
    pub fn id_by_name(&self, name: &str) -> Option<ComponentId> {
        self.components().find(|(_, component)| component.name == name).map(|(id, _)| id)
    }

    /// The id of the component with this Rust type.
    pub fn id_of<T: 'static>(&self) -> Option<ComponentId> {
        self.components()
            .find(|(_, component)| component.rust_type() == Some(TypeId::of::<T>()))
            .map(|(id, _)| id)
    }

    /// The game's input, if it has one.
    pub fn input(&self) -> Option<&ComponentType> {
        self.0.input.as_ref().map(|signal| &*signal.description)
    }

    /// The components and resources, with the built-in ones.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.roots.len() / 2
    }

    /// Whether a component, or the twin of one, is the game's own.
    #[inline]
    pub(crate) fn is_described(&self, component: u16) -> bool {
        usize::from(self.plain(component)) < self.0.described
    }

    #[inline]
    pub(crate) fn built_in(&self, kind: BuiltIn) -> Option<u16> {
        self.0.built_in_ids[kind as usize]
    }

    pub(crate) fn posed(&self) -> &[u16] {
        &self.0.posed
    }

    /// It describes nothing at all.
    pub(crate) fn is_empty(&self) -> bool {
        self.0.descriptions.is_empty()
    }

    /// All that it describes: the components and resources first, then the input, events and calls.
    pub fn descriptions(&self) -> &[ComponentType] {
        &self.0.descriptions
    }

    /// The groups within which builds match names.
    pub(super) fn sections(&self) -> [Vec<ComponentType>; 4] {
        let section = |it: &ComponentType| match it.role {
            Role::Component | Role::Resource => 0,
            Role::Input => 1,
            Role::Event => 2,
            Role::Call(_) => 3,
        };
        let all = self.descriptions().iter();
        std::array::from_fn(|index| {
            all.clone().filter(|it| section(it) == index).cloned().collect()
        })
    }

    /// For each component, which of another build's it is.
    pub(crate) fn pair_components(&self, other: &Self) -> Vec<Option<u16>> {
        let [these, those] = [self, other].map(|it| &it.descriptions()[..it.0.described]);
        let built_ins = BuiltIn::ALL.into_iter().filter(|&kind| self.built_in(kind).is_some());
        let described = pair(these, those).into_iter().map(|index| Some(index? as u16));
        described.chain(built_ins.map(|kind| other.built_in(kind))).collect()
    }

    pub(crate) fn call_signals(&self) -> &[Signal] {
        &self.0.calls
    }

    pub(crate) fn reply_signal(&self, call: usize) -> Option<&Signal> {
        self.0.replies.get(call)?.as_ref()
    }

    /// The indices that a row may hold: the components, and their exact twins if they have any.
    pub(crate) fn len_with_twins(&self) -> usize {
        if self.0.input.is_some() { self.0.roots.len() } else { self.len() }
    }

    /// The twin of a component.
    #[inline]
    pub(crate) fn exact(&self, component: u16) -> u16 {
        component + self.len() as u16
    }

    /// The component of a twin, or else the component itself.
    #[inline]
    pub(crate) fn plain(&self, component: u16) -> u16 {
        component.checked_sub(self.len() as u16).unwrap_or(component)
    }

    pub(crate) fn exact_layout(&self, component: u16) -> &Layout {
        self.layout(self.exact(component))
    }

    pub(crate) fn input_signal(&self) -> Option<&Signal> {
        self.0.input.as_ref()
    }

    pub(crate) fn event_signals(&self) -> &[Signal] {
        &self.0.events
    }

    pub(crate) fn as_signal(&self, component: u16) -> Signal {
        Signal {
            description: self.at(component).clone().into(),
            layout: self.0.roots[usize::from(component)].clone(),
        }
    }

    /// The components that are sent at every tick, each after its place among the events.
    pub(crate) fn sampled(&self) -> impl Iterator<Item = (usize, u16)> + '_ {
        (self.0.events.len() - self.0.sampled.len()..).zip(self.0.sampled.iter().copied())
    }

    pub(crate) fn client_written(&self) -> &[u16] {
        &self.0.client_written
    }

    /// The component with an index that is known to be in range.
    #[inline]
    pub(crate) fn at(&self, component: u16) -> &ComponentType {
        let index = usize::from(self.plain(component));
        match index.checked_sub(self.0.described) {
            None => &self.0.descriptions[index],
            Some(index) => &self.0.built_ins[index],
        }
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
        Arc::ptr_eq(&self.0, &other.0) || self.0.descriptions == other.0.descriptions
    }
}
