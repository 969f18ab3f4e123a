//! Bytes on the wire: varints and the entropy coder.

pub(crate) mod bytes;
