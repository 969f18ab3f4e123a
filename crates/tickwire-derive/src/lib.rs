//! `#[derive(Wire)]`. Use it through the `tickwire` crate.
