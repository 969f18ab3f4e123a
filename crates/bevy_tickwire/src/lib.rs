//! [tickwire] for Bevy. `docs/bevy.md` is the guide.
//!
//! Add the [`TickwirePlugin`], register what travels with [`NetApp`], and insert a [`NetServer`] or a
//! [`NetClient`]. Each entity that is [`Replicated`] then shows up at every client, and `FixedUpdate` is
//! the step that clients predict.

mod binding;
mod calls;
mod client;
mod clock;
mod commands;
mod components;
mod connection;
mod events;
mod form;
mod hindsight;
mod inbox;
mod input;
mod interest;
mod links;
mod mirrored;
mod parked;
mod plugin;
mod predict;
mod publish;
mod registry;
mod requests;
mod server;
mod unfiltered;

pub use calls::{Audience, CallFailed, FromClient, FromServer};
pub use client::{NetClient, NetClientEvent};
pub use commands::{NetCommands, Sendable};
pub use components::{
    ControlledBy, Interpolated, Mine, OwnedBy, Owns, Predicted, Replicated, SpawnedFor,
};
pub use events::{Emitted, Withdrawn};
pub use form::{Replicable, WireForm};
pub use hindsight::Hindsight;
pub use input::LocalInput;
pub use interest::{
    HiddenFrom, InGroup, InRoom, InRooms, LooksFrom, NetVisibility, SendPriority, ShownTo,
    ViewDistance, ViewDistanceOverride,
};
pub use plugin::{ConnectionState, CurrentTick, TickwirePlugin, TickwireSystems, is_authority};
pub use registry::{GameProtocol, NetApp};
pub use requests::{Asker, NoReply, Replied, Unanswered};
pub use server::{ClientLeft, ConnectedClient, LocalClient, NetServer, NetServerEvent};

/// All of this crate, and what a game needs of tickwire.
pub mod prelude {
    pub use bevy_ecs::entity::MapEntities;
    pub use tickwire::{Caller, Client, Protocol, Server, Wire};

    #[doc(no_inline)]
    pub use crate::{
        Asker, Audience, CallFailed, ClientLeft, ConnectedClient, ConnectionState, ControlledBy,
        CurrentTick, Emitted, FromClient, FromServer, GameProtocol, HiddenFrom, Hindsight, InGroup,
        InRoom, InRooms, Interpolated, LocalClient, LocalInput, LooksFrom, Mine, NetApp, NetClient,
        NetClientEvent, NetCommands, NetServer, NetServerEvent, NetVisibility, NoReply, OwnedBy,
        Owns, Predicted, Replicated, Replied, SendPriority, ShownTo, SpawnedFor, TickwirePlugin,
        TickwireSystems, Unanswered, ViewDistance, ViewDistanceOverride, WireForm, Withdrawn,
        is_authority,
    };
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/bevy.md")]
struct Guide;
