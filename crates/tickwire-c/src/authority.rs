//! Client authority: granting it, asking for it, and giving it back.

use crate::foreign::{self, optional_client, tw_client, tw_entity};
use crate::game::Game;
use crate::handle::{tw_handle, with};
use crate::status::{Failure, Outcome, tw_status};
use crate::world::living;

fn check_protocol(game: &Game) -> Outcome {
    let problem = || Failure::not_allowed("authority needs a component with `TW_CLIENT_WRITES`");
    game.has_client_writes().then_some(()).ok_or_else(problem)
}

/// Lets a client write an entity's `TW_CLIENT_WRITES` components, or takes that back with `TW_NO_CLIENT`. The client
/// sees and predicts the entity. From its first write on, its values replace what the server's step makes of those
/// components, unless that calls `tw_teleport`. It ends when the client leaves.
#[unsafe(no_mangle)]
pub extern "C" fn tw_set_authority(
    server: tw_handle,
    entity: tw_entity,
    client: tw_client,
) -> tw_status {
    with(server, |peer| {
        let world = peer.end.server()?.world_mut();
        check_protocol(&peer.game)?;
        living(world, entity).map(|entity| world.set_authority(entity, optional_client(client)))
    })
}

/// Asks the server for the authority over an entity. The change `TW_AUTHORITY_CHANGED` or the event
/// `TW_AUTHORITY_DENIED` follows.
#[unsafe(no_mangle)]
pub extern "C" fn tw_request_authority(client: tw_handle, entity: tw_entity) -> tw_status {
    with(client, |peer| {
        let client = peer.end.client()?;
        check_protocol(&peer.game)?;
        Ok(client.request_authority(living(client.world(), entity)?)?)
    })
}

/// Gives the authority back to the server, once that has all that was written until now. It also withdraws a request.
/// It gives `TW_NONE` if the entity is no longer in this client's world.
#[unsafe(no_mangle)]
pub extern "C" fn tw_release_authority(client: tw_handle, entity: tw_entity) -> tw_status {
    with(client, |peer| {
        let (client, entity) = (peer.end.client()?, foreign::entity(entity)?);
        check_protocol(&peer.game)?;
        // A request for an entity that has since gone out of view must still be withdrawn.
        if entity.id().is_some() {
            client.release_authority(entity);
        }
        Ok(client.world().contains(entity))
    })
}
