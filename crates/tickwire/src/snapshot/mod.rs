//! Deltas against acknowledged state.
