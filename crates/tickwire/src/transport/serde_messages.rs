//! Messages that hold serde types, coded with postcard.

use postcard::de_flavors::{Flavor, Slice};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Message, SendError};
use crate::limits::MAX_SERDE_STACK_BYTES;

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
    pub(crate) fn encode_serde<T: Serialize + ?Sized>(
        value: &T,
    ) -> Result<impl AsRef<[u8]> + use<T>, SendError> {
        let buffer = SmallVec::<[u8; 512]>::new();
        postcard::to_extend(value, buffer).map_err(|error| SendError::Encode(error.to_string()))
    }

    /// Reads the value that `send_serde` wrote.
    pub fn decode_serde<'a, T: Deserialize<'a>>(&'a self) -> Result<T, SerdeError> {
        let input = Shallow { bytes: Slice::new(self), stack_start: stack_position() };
        let mut reader = postcard::Deserializer::from_flavor(input);
        let problem = match T::deserialize(&mut reader).and_then(|it| Ok((it, reader.finalize()?)))
        {
            Ok((value, [])) => return Ok(value),
            Ok((_, rest)) => format!("{} bytes are left over", rest.len()),
            Err(TOO_DEEP) => {
                format!("it is nested too deeply to read in {MAX_SERDE_STACK_BYTES} bytes of stack")
            }
            Err(error) => error.to_string(),
        };
        Err(SerdeError { wanted: std::any::type_name::<T>(), problem })
    }
}

/// An error that reading gives for no other cause.
const TOO_DEEP: postcard::Error = postcard::Error::SerializeBufferFull;

fn stack_position() -> usize {
    let marker = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

/// Bytes that end when reading has gone too deep. Postcard has no such limit, and with a type that
/// holds itself a peer could overflow the stack. Each level of such a type pops a byte.
struct Shallow<'a> {
    bytes: Slice<'a>,
    stack_start: usize,
}

impl<'a> Flavor<'a> for Shallow<'a> {
    type Remainder = &'a [u8];
    type Source = &'a [u8];

    fn pop(&mut self) -> postcard::Result<u8> {
        if stack_position().abs_diff(self.stack_start) > MAX_SERDE_STACK_BYTES {
            return Err(TOO_DEEP);
        }
        self.bytes.pop()
    }

    fn size_hint(&self) -> Option<usize> {
        self.bytes.size_hint()
    }

    fn try_take_n(&mut self, count: usize) -> postcard::Result<&'a [u8]> {
        self.bytes.try_take_n(count)
    }

    fn finalize(self) -> postcard::Result<&'a [u8]> {
        self.bytes.finalize()
    }
}
