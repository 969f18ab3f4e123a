//! What a peer does, step by step, as bytes that stay meaningful when a fuzzer changes them.

use std::time::Duration;

/// Between the parts of an input. Lengths in its place would not survive an insertion.
const SEPARATOR: &[u8] = b"\xf5\xca\x7e";
const PAYLOAD: u8 = 104;
const DATAGRAM: u8 = 105;
const WAIT: u8 = 128;
pub const FRAME_ROOT: u8 = 5;

pub fn join(parts: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    Vec::from_iter(parts).join(SEPARATOR)
}

pub fn split(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(input);
    std::iter::from_fn(move || {
        let all = rest?;
        let end = all.windows(SEPARATOR.len()).position(|it| it == SEPARATOR);
        rest = end.map(|end| &all[end + SEPARATOR.len()..]);
        Some(&all[..end.unwrap_or(all.len())])
    })
}

#[derive(Debug, Clone)]
pub enum Action {
    Message {
        lane: u8,
        bytes: Vec<u8>,
    },
    Payload(Vec<u8>),
    /// From the peer's own address if `stranger` is 0.
    Datagram {
        stranger: u8,
        bytes: Vec<u8>,
    },
    /// The square of this many milliseconds passes, and the victim runs a frame.
    Wait(u8),
}

impl Action {
    pub const FRAME: Self = Self::Wait(FRAME_ROOT);

    pub fn span(root: u8) -> Duration {
        Duration::from_millis(u64::from(root).pow(2))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let (kind, bytes) = match self {
            Self::Message { lane, bytes } => (*lane, &bytes[..]),
            Self::Payload(bytes) => (PAYLOAD, &bytes[..]),
            Self::Datagram { stranger, bytes } => (DATAGRAM + stranger, &bytes[..]),
            Self::Wait(root) => (WAIT + root, &[][..]),
        };
        [&[kind], bytes].concat()
    }

    pub fn from_bytes(part: &[u8]) -> Option<Self> {
        let (kind, bytes) = part.split_first().map(|(kind, rest)| (*kind, rest.to_vec()))?;
        Some(match kind {
            ..PAYLOAD => Self::Message { lane: kind, bytes },
            PAYLOAD => Self::Payload(bytes),
            DATAGRAM..WAIT => Self::Datagram { stranger: kind - DATAGRAM, bytes },
            WAIT.. => Self::Wait(kind - WAIT),
        })
    }
}
