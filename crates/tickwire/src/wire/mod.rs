//! Bytes on the wire: varints and the entropy coder.

pub(crate) mod bits;
pub(crate) mod bytes;
pub(crate) mod range;
pub(crate) mod table;
