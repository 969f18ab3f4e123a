//! Predicting what one does not own, authority, attachment and split screen, through the public API.

mod attachment;
mod authority;
mod corrections;
mod game;
#[path = "../harness/mod.rs"]
mod harness;
mod outside;
mod predictors;
mod split_screen;
