//! Calls from a step. On a client they do nothing, so that one step function serves both sides.

use super::{Side, Step};
use crate::Server;
use crate::call::{CallError, Callable, To};

impl Step<'_> {
    /// On the server: see [`Server::call`].
    pub fn call(&mut self, to: impl Into<To>, call: &impl Callable) -> Result<(), CallError> {
        self.authority().map_or(Ok(()), |server| server.call(to, call))
    }

    /// On the server: see [`Server::keep`].
    pub fn keep(&mut self, key: &str, call: &impl Callable) -> Result<(), CallError> {
        self.authority().map_or(Ok(()), |server| server.keep(key, call))
    }

    /// On the server: see [`Server::withdraw`].
    pub fn withdraw(&mut self, key: &str) -> bool {
        self.authority().is_some_and(|server| server.withdraw(key))
    }

    fn authority(&mut self) -> Option<&mut Server> {
        if let Side::Server(server) = &mut self.side { Some(server) } else { None }
    }
}
