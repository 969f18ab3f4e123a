//! What is left of a budget that the game has set.

use crate::limits::MAX_PAYLOAD_BYTES;

#[derive(Debug, Default)]
pub(super) struct Allowance {
    payloads: f64,
    /// Bytes of reliable messages that are not paid for yet. They take half of each share, so that
    /// one large entity does not stop all the others.
    debt: f64,
    is_in_use: bool,
}

impl Allowance {
    /// Adds one snapshot's share, and returns the bytes that payloads may take.
    pub fn earn(&mut self, share: f64) -> usize {
        let repaid = self.debt.min(share / 2.0);
        (self.debt, self.is_in_use) = (self.debt - repaid, true);
        self.payloads += share - repaid;
        let unused = (self.payloads - share - MAX_PAYLOAD_BYTES as f64).max(0.0);
        (self.payloads, self.debt) = (self.payloads - unused, (self.debt - unused).max(0.0));
        self.payloads as usize
    }

    pub fn spend(&mut self, bytes: usize, reliable: bool) {
        match reliable {
            _ if !self.is_in_use => {}
            true => self.debt += bytes as f64,
            false => self.payloads -= bytes as f64,
        }
    }

    pub fn allows_messages(&self) -> bool {
        self.debt == 0.0
    }
}
