//! What can go wrong in sending to several clients.

use std::fmt;

use crate::{ClientId, SendError};

/// A message for a group was not queued for some of its clients. It was for all the others.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GroupSendError {
    pub(super) failures: Vec<(ClientId, SendError)>,
}

impl GroupSendError {
    /// The clients that will not get the message, each with the cause. There is at least one.
    pub fn failures(&self) -> &[(ClientId, SendError)] {
        &self.failures
    }
}

impl fmt::Display for GroupSendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (client, error) = &self.failures[0];
        match self.failures.len() - 1 {
            0 => write!(f, "cannot send to client {client}: {error}"),
            others => write!(f, "cannot send to client {client} and {others} more: {error}"),
        }
    }
}

impl std::error::Error for GroupSendError {}
