//! Listing how two builds differ.

use std::fmt;

use super::error::join_path;
use super::pairing::{Named, pair};
use super::project::{Flow, Projection};
use super::{ComponentType, Field, Schema, SchemaError, Type};

/// One way in which a server's schema differs from a client's.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// Where, as in `Ship.position`. It has the server's names, where the server has the thing.
    pub path: String,
    /// What.
    pub kind: DifferenceKind,
}

/// What a [`Difference`] consists of.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum DifferenceKind {
    /// The client lacks it.
    OnlyOnServer,
    /// The server lacks it.
    OnlyOnClient,
    /// The client has it under this name.
    Renamed(String),
    /// Both have it, but not in the same way.
    #[non_exhaustive]
    Changed {
        /// The server's, in words.
        server: String,
        /// The client's.
        client: String,
    },
    /// It can't be bridged for this reason, so the client can't join.
    Incompatible(String),
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`: ", self.path.escape_debug())?;
        match &self.kind {
            DifferenceKind::OnlyOnServer => f.write_str("only the server has it"),
            DifferenceKind::OnlyOnClient => f.write_str("only the client has it"),
            DifferenceKind::Renamed(name) => {
                write!(f, "the client calls it `{}`", name.escape_debug())
            }
            DifferenceKind::Changed { server, client } => {
                write!(f, "the server has {server}, and the client has {client}")
            }
            DifferenceKind::Incompatible(cause) => f.write_str(cause),
        }
    }
}

impl Schema {
    /// How a server with this schema differs from a client with the other.
    pub fn differences(&self, client: &Self) -> Vec<Difference> {
        let mut list = List::default();
        for (theirs, ours) in self.sections().iter().zip(&client.sections()) {
            match (&theirs[..], &ours[..]) {
                // A game has one input, whatever its name.
                ([theirs], [ours]) if theirs.is_input() => list.descriptions(theirs, ours),
                _ => list.members("", theirs, ours, |list, _, theirs, ours| {
                    list.descriptions(theirs, ours)
                }),
            }
        }
        list.0
    }

    /// The first difference that keeps a client from joining a server with this schema.
    pub(crate) fn admit(&self, client: &Self) -> Result<(), SchemaError> {
        let differences = if self == client { Vec::new() } else { self.differences(client) };
        differences.into_iter().try_for_each(|Difference { path, kind }| match kind {
            DifferenceKind::Incompatible(cause) => Err(SchemaError::new(cause).within(&path)),
            _ => Ok(()),
        })
    }
}

impl ComponentType {
    /// How the server's, which is this one, differs from a client's.
    pub(crate) fn differences(&self, client: &Self) -> Vec<Difference> {
        let mut list = List::default();
        list.descriptions(self, client);
        list.0
    }
}

#[derive(Default)]
struct List(Vec<Difference>);

impl List {
    fn push(&mut self, path: &str, kind: DifferenceKind) {
        self.0.push(Difference { path: path.to_owned(), kind });
    }

    fn words(&mut self, path: &str, server: impl ToString, client: impl ToString) {
        let (server, client) = (server.to_string(), client.to_string());
        if server != client {
            self.push(path, DifferenceKind::Changed { server, client });
        }
    }

    fn members<T: Named>(
        &mut self,
        path: &str,
        theirs: &[T],
        ours: &[T],
        mut both: impl FnMut(&mut Self, &str, &T, &T),
    ) {
        for (their, own) in theirs.iter().zip(pair(theirs, ours)) {
            let path = join_path(path, their.names().0);
            let Some(own) = own.map(|index| &ours[index]) else {
                self.push(&path, DifferenceKind::OnlyOnServer);
                continue;
            };
            if own.names().0 != their.names().0 {
                self.push(&path, DifferenceKind::Renamed(own.names().0.to_owned()));
            }
            both(self, &path, their, own);
        }
        for (own, _) in ours.iter().zip(pair(ours, theirs)).filter(|(_, their)| their.is_none()) {
            self.push(&join_path(path, own.names().0), DifferenceKind::OnlyOnClient);
        }
    }

    fn descriptions(&mut self, theirs: &ComponentType, ours: &ComponentType) {
        let (path, flows) = (theirs.name(), theirs.flows());
        if theirs.is_resource() != ours.is_resource() {
            let cause = "it is a resource in one build and a component in the other";
            return self.push(path, DifferenceKind::Incompatible(cause.into()));
        }
        self.words(path, theirs.role_in_words(), ours.role_in_words());
        if theirs.is_operator == ours.is_operator {
            self.converter(path, theirs.ty(), ours.ty(), flows.iter().copied());
        }
        let path = format!("{path}.reply");
        match (theirs.reply_type(), ours.reply_type()) {
            (Some(theirs), Some(ours)) => {
                self.converter(&path, theirs, ours, flows.iter().map(|flow| flow.reversed()))
            }
            (Some(_), None) => self.push(&path, DifferenceKind::OnlyOnServer),
            (None, Some(_)) => self.push(&path, DifferenceKind::OnlyOnClient),
            (None, None) => {}
        }
    }

    fn converter(
        &mut self,
        path: &str,
        theirs: &Type,
        ours: &Type,
        flows: impl Iterator<Item = Flow>,
    ) {
        self.types(path, theirs, ours);
        let refusal = { flows }.find_map(|flow| {
            let (from, to) = flow.orient(theirs, ours);
            Projection::between(from, to, flow).err()
        });
        if let Some((path, cause)) = refusal.map(|error| error.within(path).into_parts()) {
            self.0.retain(|other| other.path != path);
            self.push(&path, DifferenceKind::Incompatible(cause));
        }
    }

    fn fields(&mut self, path: &str, theirs: &[Field], ours: &[Field]) {
        self.members(path, theirs, ours, |list, path, theirs, ours| {
            let marks = |field: &Field| Some(field.marks().join(", ")).filter(|it| !it.is_empty());
            let [server, client] = [theirs, ours].map(|it| marks(it).unwrap_or("no marks".into()));
            list.words(path, server, client);
            list.types(path, theirs.ty(), ours.ty());
        });
    }

    fn types(&mut self, path: &str, theirs: &Type, ours: &Type) {
        match (theirs, ours) {
            _ if theirs == ours => {}
            (Type::Struct { fields: theirs, .. }, Type::Struct { fields: ours, .. }) => {
                self.fields(path, theirs, ours)
            }
            (Type::Enum { variants: theirs, .. }, Type::Enum { variants: ours, .. }) => self
                .members(path, theirs, ours, |list, path, theirs, ours| {
                    list.fields(path, theirs.fields(), ours.fields())
                }),
            (Type::Array(theirs, their_len), Type::Array(ours, len)) if their_len == len => {
                self.types(path, theirs, ours)
            }
            (Type::Option(theirs), Type::Option(ours)) | (Type::List(theirs), Type::List(ours)) => {
                self.types(path, theirs, ours)
            }
            (Type::Map(their_key, theirs), Type::Map(key, ours)) => {
                self.types(&join_path(path, "[key]"), their_key, key);
                self.types(path, theirs, ours)
            }
            _ => self.words(path, theirs, ours),
        }
    }
}
