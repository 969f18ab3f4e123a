//! Messages that hold serde types, coded with postcard.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Message, SendError};

/// A message does not hold a value of the type that was asked for.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the message is not a {wanted}: {problem}")]
pub struct SerdeError {
    wanted: &'static str,
    problem: String,
}

impl Message {
    /// The bytes that `send_serde` would send, for a group or for a tracked message. A small value
    /// allocates nothing.
    ///
    /// They hold no field names, so both builds must have the same type.
    pub fn encode_serde<T: Serialize + ?Sized>(
        value: &T,
    ) -> Result<impl AsRef<[u8]> + use<T>, SendError> {
        let buffer = SmallVec::<[u8; 512]>::new();
        postcard::to_extend(value, buffer).map_err(|error| SendError::Encode(error.to_string()))
    }

    /// Reads the value that `send_serde` wrote.
    pub fn decode_serde<'a, T: Deserialize<'a>>(&'a self) -> Result<T, SerdeError> {
        let problem = match postcard::take_from_bytes(self) {
            Ok((value, [])) => return Ok(value),
            Ok((_, rest)) => format!("{} bytes are left over", rest.len()),
            Err(error) => error.to_string(),
        };
        Err(SerdeError { wanted: std::any::type_name::<T>(), problem })
    }
}
