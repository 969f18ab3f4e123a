//! Which clients predict an entity that is not their own.

use tickwire::Predictors;

use crate::foreign::{
    self, SetIfSome, check_reserved, not_negative, required, tw_client, tw_entity, unless_zero,
};
use crate::handle::tw_handle;
use crate::interest::with_entity;
use crate::status::{Failure, Outcome, tw_status};

/// The clients that predict an entity, of those that see it. Set one of `all`, `clients` and `within`. With none, only
/// its own client does, which is how an entity starts.
#[repr(C)]
pub struct tw_predictors {
    all: bool,
    clients: *const tw_client,
    client_count: usize,
    /// Each client that controls something within this distance of it.
    within: f32,
    /// How far beyond `within` a client goes on predicting it, so that it does not flicker; a fifth of that by default.
    margin: f32,
    /// A client predicts it only while fewer nearer entities are predicted; 256 by default with `within`.
    at_most: u32,
    reserved: [u64; 4],
}

impl tw_predictors {
    fn to_predictors(&self) -> Outcome<Predictors> {
        check_reserved(&self.reserved, 0, 0)?;
        // SAFETY: the header asks for that many clients.
        let clients = unsafe { foreign::slice(self.clients, self.client_count, "clients") }?;
        let within = unless_zero(not_negative(self.within, "within")?);
        let margin = unless_zero(not_negative(self.margin, "margin")?);
        let predictors = match (self.all, clients, within) {
            (.., None) if margin.is_some() => {
                return Err(Failure::argument("`margin` goes with `within`"));
            }
            (true, [], None) => Predictors::all(),
            (false, _, None) => {
                let clients = clients.iter().copied().map(foreign::client);
                Predictors::clients(clients.collect::<Outcome<Vec<_>>>()?)
            }
            (false, [], Some(distance)) => Predictors::within(distance),
            _ => return Err(Failure::argument("set only one of `all`, `clients` and `within`")),
        };
        Ok(predictors
            .set_if_some(margin, Predictors::margin)
            .set_if_some(unless_zero(self.at_most), Predictors::at_most))
    }
}

/// Sets which other clients run an entity ahead of the server, so that they can touch it in the present. They get its
/// input too, without presses and owner-only fields.
#[unsafe(no_mangle)]
pub extern "C" fn tw_set_predictors(
    server: tw_handle,
    entity: tw_entity,
    predictors: Option<&tw_predictors>,
) -> tw_status {
    with_entity(server, entity, |world, entity| {
        let predictors = required(predictors, "predictors")?.to_predictors()?;
        if world.schema().input().is_none() {
            return Err(Failure::not_allowed("prediction needs a type with the role `TW_INPUT`"));
        }
        world.set_predictors(entity, predictors);
        Ok(())
    })
}
