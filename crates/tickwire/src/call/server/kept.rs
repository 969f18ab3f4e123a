//! The calls that each client gets when it joins.

use std::collections::BTreeMap;

use crate::call::CallError;
use crate::call::outbox::Outgoing;
use crate::limits::MAX_KEPT_CALL_BYTES;

#[derive(Debug, Default)]
pub(super) struct KeptCalls {
    /// By key, each with its place in the order of keeping.
    calls: BTreeMap<String, (u64, Outgoing)>,
    next_place: u64,
    bytes: usize,
}

impl KeptCalls {
    pub fn insert(&mut self, key: &str, call: Outgoing) -> Result<(), CallError> {
        let replaced = self.calls.get(key).map_or(0, |(_, old)| key.len() + old.cost());
        let bytes = self.bytes - replaced + key.len() + call.cost();
        if bytes > MAX_KEPT_CALL_BYTES {
            return Err(CallError::TooMuchKept(MAX_KEPT_CALL_BYTES));
        }
        self.bytes = bytes;
        self.next_place += 1;
        self.calls.insert(key.to_owned(), (self.next_place, call));
        Ok(())
    }

    pub fn remove(&mut self, key: &str) -> bool {
        self.calls.remove(key).inspect(|(_, call)| self.bytes -= key.len() + call.cost()).is_some()
    }

    pub fn in_order(&self) -> impl Iterator<Item = &Outgoing> {
        let mut calls = Vec::from_iter(self.calls.values());
        calls.sort_unstable_by_key(|(place, _)| place);
        calls.into_iter().map(|(_, call)| call)
    }
}
