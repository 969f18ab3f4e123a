//! Describing data once.
