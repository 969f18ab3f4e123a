//! What can be wrong with a description or a value, and where.

use std::fmt;

/// A cause, and the path of fields that leads to it.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Located {
    path: String,
    cause: String,
}

impl Located {
    fn new(cause: impl fmt::Display) -> Self {
        Self { path: String::new(), cause: cause.to_string() }
    }

    fn within(mut self, outer: &str) -> Self {
        self.path = join_path(outer, &self.path);
        self
    }
}

impl fmt::Display for Located {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            // Names may come from a peer or a file.
            write!(f, "`{}`: ", self.path.escape_debug())?;
        }
        f.write_str(&self.cause)
    }
}

pub(crate) fn join_path(outer: &str, inner: &str) -> String {
    let dot = if outer.is_empty() || inner.is_empty() || inner.starts_with('[') { "" } else { "." };
    format!("{outer}{dot}{inner}")
}

/// A type or schema that can't be used. The message names the field and the cause.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SchemaError(Located);

impl SchemaError {
    pub(crate) fn new(cause: impl fmt::Display) -> Self {
        Self(Located::new(cause))
    }

    /// Its path and its cause.
    pub(super) fn into_parts(self) -> (String, String) {
        (self.0.path, self.0.cause)
    }

    #[doc(hidden)]
    pub fn within(self, outer: &str) -> Self {
        Self(self.0.within(outer))
    }
}

/// A value, or bytes for one, that do not suit the type. The message names the field.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ValueError(Located);

impl From<SchemaError> for ValueError {
    fn from(error: SchemaError) -> Self {
        Self(error.0)
    }
}

impl ValueError {
    pub(crate) fn new(cause: impl fmt::Display) -> Self {
        Self(Located::new(cause))
    }

    pub(crate) fn within(self, outer: &str) -> Self {
        Self(self.0.within(outer))
    }
}
