//! The description of one component, resource, input, event or call.

use std::any::{Any, TypeId};
use std::sync::Arc;

use super::project::Flow;
use super::{SchemaError, Type, Wire, argument};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Component,
    Resource,
    Input,
    Event,
    Call(Caller),
}

/// Who may make a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Caller {
    /// The server, to its clients.
    Server,
    /// Any client, to the server.
    Client,
    /// The one client that is the [host](crate::Server::set_host), to the server.
    Host,
    /// The server and any client.
    Anyone,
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

/// The description of a component, or of a resource, an input, an event or a call.
#[derive(Debug, Clone)]
pub struct ComponentType {
    pub(super) name: String,
    pub(super) former_names: Vec<String>,
    pub(super) ty: Type,
    pub(super) owner_only: bool,
    pub(super) role: Role,
    pub(super) every_tick: bool,
    pub(super) owner_writes: bool,
    pub(super) client_writes: bool,
    pub(super) is_predicted: bool,
    pub(super) is_operator: bool,
    pub(super) reply: Option<Box<Self>>,
    /// The Rust type behind it, if any, and what the world needs to store that type.
    pub(crate) binding: Option<(TypeId, Arc<dyn Any + Send + Sync>)>,
}

impl ComponentType {
    /// A component whose values are [`Value`](super::Value)s.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self {
            name: name.into(),
            former_names: Vec::new(),
            ty,
            owner_only: false,
            role: Role::Component,
            every_tick: false,
            owner_writes: false,
            client_writes: false,
            is_predicted: false,
            is_operator: false,
            reply: None,
            binding: None,
        }
    }

    /// A call whose arguments are written and read one at a time, in any number.
    pub fn operator(name: impl Into<String>, caller: Caller) -> Self {
        Self { is_operator: true, ..Self::new(name, argument::list_type()).call(caller) }
    }

    /// A call with a Rust type.
    pub(crate) fn call_of<T: Wire>(caller: Caller) -> Result<Self, SchemaError> {
        Ok(Self::named_after::<T>()?.call(caller).bound_to::<T>())
    }

    /// Gives a call a reply with a Rust type.
    pub(crate) fn reply_of<R: Wire>(self) -> Result<Self, SchemaError> {
        let reply = Self::new(format!("{}.reply", self.name), Type::of::<R>()?).bound_to::<R>();
        Ok(Self { reply: Some(reply.into()), ..self })
    }

    fn bound_to<T: Wire>(self) -> Self {
        Self { binding: Some((TypeId::of::<T>(), Arc::new(()))), ..self }
    }

    /// A component named after its Rust type.
    pub(crate) fn named_after<T: Wire>() -> Result<Self, SchemaError> {
        let ty = Type::of::<T>()?;
        match &ty {
            Type::Struct { name, .. } | Type::Enum { name, .. } => {
                Ok(T::FORMER_NAMES.iter().copied().fold(Self::new(name.clone(), ty), Self::was))
            }
            _ => Err(SchemaError::new("a component, an event or a call is a struct or an enum")),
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

    /// Makes it a [call](crate::ProtocolBuilder::call).
    #[must_use]
    pub fn call(mut self, caller: Caller) -> Self {
        self.role = Role::Call(caller);
        self
    }

    /// Makes a call a [request](crate::ProtocolBuilder::request), with a reply of this type.
    #[must_use]
    pub fn reply(mut self, ty: Type) -> Self {
        self.reply = Some(Self::new(format!("{}.reply", self.name), ty).into());
        self
    }

    /// Adds a name that it had in an older build.
    #[must_use]
    pub fn was(mut self, former_name: impl Into<String>) -> Self {
        self.former_names.push(former_name.into());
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

    /// Lets a client that has the authority over an entity [write](crate::ProtocolBuilder::client_writes) the component.
    #[must_use]
    pub fn client_writes(mut self) -> Self {
        self.client_writes = true;
        self
    }

    /// Has every client [predict](crate::ProtocolBuilder::predicted_resource) a resource.
    #[must_use]
    pub fn predicted(mut self) -> Self {
        self.is_predicted = true;
        self
    }

    pub(crate) fn is_written_by_owner(&self) -> bool {
        self.owner_writes
    }

    pub(crate) fn is_written_by_clients(&self) -> bool {
        self.owner_writes || self.client_writes
    }

    pub(crate) fn is_predicted(&self) -> bool {
        self.is_predicted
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

    /// See [`ComponentType::input`].
    pub(crate) fn is_input(&self) -> bool {
        self.role == Role::Input
    }

    /// See [`ComponentType::event`].
    pub(crate) fn is_event(&self) -> bool {
        self.role == Role::Event
    }

    /// See [`ComponentType::operator`].
    pub fn is_operator(&self) -> bool {
        self.is_operator
    }

    /// Who may make it, if it is a call.
    pub fn caller(&self) -> Option<Caller> {
        if let Role::Call(caller) = self.role { Some(caller) } else { None }
    }

    /// The type of its reply, if it is a request.
    pub fn reply_type(&self) -> Option<&Type> {
        self.reply.as_deref().map(Self::ty)
    }

    /// What it is, as in `an owner-only component` or `a call from the host`.
    pub fn role_in_words(&self) -> String {
        let call = if self.is_operator { "an operator" } else { "a call" };
        let role = match self.role {
            Role::Component if self.owner_only => "an owner-only component".into(),
            Role::Component => "a component".into(),
            Role::Resource if self.is_predicted => "a predicted resource".into(),
            Role::Resource => "a resource".into(),
            Role::Input => "the input".into(),
            Role::Event if self.owner_only => "an owner-only event".into(),
            Role::Event => "an event".into(),
            Role::Call(Caller::Server) => format!("{call} from the server"),
            Role::Call(Caller::Client) => format!("{call} from a client"),
            Role::Call(Caller::Host) => format!("{call} from the host"),
            Role::Call(Caller::Anyone) => format!("{call} from anyone"),
        };
        let written = match (self.owner_writes, self.client_writes) {
            (true, _) => " that its owner writes",
            (_, true) => " that a client with authority writes",
            _ => "",
        };
        role + written + if self.every_tick { ", sent at every tick" } else { "" }
    }

    /// In the order of the binary form.
    pub(super) fn flags(&self) -> [bool; 7] {
        let Self { owner_only, every_tick, owner_writes, is_operator, .. } = *self;
        let (has_reply, client_writes) = (self.reply.is_some(), self.client_writes);
        [
            owner_only,
            every_tick,
            owner_writes,
            is_operator,
            has_reply,
            client_writes,
            self.is_predicted,
        ]
    }

    /// Which ways its values travel.
    pub(crate) fn flows(&self) -> &'static [Flow] {
        match self.role {
            Role::Call(Caller::Anyone) => &[Flow::ToClient, Flow::ToServer],
            Role::Component if self.is_written_by_clients() => &[Flow::ToClient, Flow::ToServer],
            Role::Input | Role::Call(Caller::Client | Caller::Host) => &[Flow::ToServer],
            _ => &[Flow::ToClient],
        }
    }
}

/// Equal if they describe the same data, whether or not a Rust type stands behind them.
impl PartialEq for ComponentType {
    fn eq(&self, other: &Self) -> bool {
        let flags = |it: &Self| (it.role, it.flags());
        (&self.name, &self.former_names, &self.ty, &self.reply, flags(self))
            == (&other.name, &other.former_names, &other.ty, &other.reply, flags(other))
    }
}
