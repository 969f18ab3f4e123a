//! Inputs for a player who has no client.

use std::marker::PhantomData;
use std::sync::Arc;

use super::held::HeldInput;
use crate::Wire;
use crate::schema::SchemaError;
use crate::schema::layout::Layout;
use crate::schema::packed::{layout_of, quantise};
use crate::schema::reader::Reader;

/// Turns each frame's input into each tick's as a [client](crate::Client::set_input) does, for an engine whose
/// host plays in the server's own world. A `#[wire(press)]` field is in exactly one tick.
#[derive(Debug)]
pub struct InputLatch<T> {
    layout: Arc<Layout>,
    held: HeldInput,
    input: PhantomData<fn(T)>,
}

impl<T: Wire> InputLatch<T> {
    /// One that holds the input that is zero throughout.
    pub fn new() -> Result<Self, SchemaError> {
        let layout = layout_of::<T>()?;
        Ok(Self { held: HeldInput::default(), layout, input: PhantomData })
    }

    /// Sets what the player is doing.
    pub fn set(&mut self, input: &T) {
        if let Some(warning) = self.held.set(&self.layout, quantise(&self.layout, input).0) {
            tracing::warn!("{warning}");
        }
    }

    /// The input of the next tick.
    pub fn take(&mut self) -> T {
        T::read(&mut Reader::new(&self.layout, self.held.take(&self.layout).all()))
    }
}
