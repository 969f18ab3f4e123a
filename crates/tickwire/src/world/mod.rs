//! Entities and components.
