//! Deterministic lockstep and rollback: only the inputs travel, and every machine runs [`LockstepUpdate`].
//!
//! Add the [`LockstepPlugin`], register the game's state with [`LockstepApp`], and insert a [`NetSession`]. None of
//! it needs the [`TickwirePlugin`](crate::TickwirePlugin).

mod ids;
mod session;
mod state;
mod tables;

use std::marker::PhantomData;

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_ecs::schedule::{ScheduleLabel, SingleThreadedExecutor};
use tickwire::Wire;
use tickwire::lockstep::Turn;

pub use self::ids::{Simulated, SimulationId};
pub use self::session::{NetSession, NetSessionEvent, StateError};
pub use self::state::LockstepState;
use self::tables::Tables;
use crate::{Replicable, WireForm};

/// Runs the app's [`NetSession`], whose players give inputs of type `I`.
#[derive(Debug)]
pub struct LockstepPlugin<I>(PhantomData<fn(I)>);

impl<I> Default for LockstepPlugin<I> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

/// The game's step. It runs once for each turn, between `PreUpdate` and `Update`, and again after a wrong guess.
///
/// Its systems run one at a time. `Time` is that of the tick.
#[derive(ScheduleLabel, Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct LockstepUpdate;

/// In [`LockstepUpdate`]: the players, their inputs and the shared random numbers.
pub type CurrentTurn<'w, I> = NonSend<'w, Turn<I>>;

impl<I: Wire + Send + Sync> Plugin for LockstepPlugin<I> {
    fn build(&self, app: &mut App) {
        if !app.is_plugin_added::<bevy_time::TimePlugin>() {
            app.add_plugins(bevy_time::TimePlugin);
        }
        app.init_resource::<Tables>()
            .init_resource::<ids::NextId>()
            .edit_schedule(LockstepUpdate, |it| _ = it.set_executor(SingleThreadedExecutor::new()))
            .add_observer(session::end::<I>)
            .add_systems(
                RunFixedMainLoop,
                session::run::<I>.in_set(RunFixedMainLoopSystems::FixedMainLoop),
            );
    }
}

/// Registers the state that is saved, rolled back and compared. Every machine makes the same calls, in any order.
///
/// Values are kept to the bit, but for `#[wire(skip)]` fields. Mark entity fields `#[entities]`.
pub trait LockstepApp: crate::registry::sealed::Sealed {
    /// This component of each [`Simulated`] entity.
    fn simulate<C: Replicable + Wire + tickwire::Component>(&mut self) -> &mut Self {
        self.simulate_as::<C, C>()
    }

    /// A component of another crate, as a type of your own. That must hold all that the step depends on.
    fn simulate_as<C: Replicable, W: WireForm<C> + Wire + Clone>(&mut self) -> &mut Self {
        self.app().world_mut().get_resource_or_init::<Tables>().add_component::<C, W>();
        self
    }

    /// A resource. To mark its entity fields, derive `MapEntities` too.
    fn simulate_resource<R: Resource + Replicable + Wire>(&mut self) -> &mut Self {
        self.app().world_mut().get_resource_or_init::<Tables>().add_resource::<R>();
        self
    }
}

impl LockstepApp for App {}
