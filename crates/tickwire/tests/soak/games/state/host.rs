//! The server's side of the game.

use std::collections::BTreeMap;

use tickwire::sim::Link;
use tickwire::{ClientId, Entity, Protocol, Reason, Server, ServerEvent, To};

use super::super::secs;
use super::super::weather::{Spot, Weather};
use super::game::{self, Beat, Body, Gun, Motto, Note, Round};
use super::post::{Item, Post, answer};

pub struct Guest {
    pub entity: Entity,
    pub post: Post,
    /// What it may leave with. A timeout will do then too, as a goodbye can be lost.
    pub cause: Option<Reason>,
}

pub struct Host {
    pub server: Server,
    pub spot: Spot,
    pub guests: BTreeMap<ClientId, Guest>,
    pub beats: u64,
    pub motto: u64,
}

impl Host {
    pub fn new(protocol: Protocol, weather: &mut Weather) -> Self {
        let (spot, socket, machine) = weather.machine(Some(Link::new()));
        let mut server = Server::builder(protocol).listen_on(socket, machine).unwrap();
        server.world_mut().set_view_distance(45.0);
        Self { server, spot, guests: BTreeMap::new(), beats: 0, motto: 0 }
    }

    pub fn run_frame(&mut self, weather: &mut Weather, is_lively: bool) {
        self.server.update().unwrap();
        while let Some(event) = self.server.poll_event() {
            self.on_event(event, weather);
        }
        // Those that have left stay until they have had their replies.
        self.guests.retain(|&id, guest| {
            self.server.client_info(id).is_some() || guest.post.all_answered().is_err()
        });
        let staying = self.guests.iter().filter(|(_, guest)| guest.cause.is_none());
        let clients = Vec::from_iter(staying.map(|(&id, _)| id));
        while let Some(mut tick) = self.server.next_tick() {
            game::step(&mut tick);
            if is_lively {
                game::stir(&mut tick, &clients, weather);
            }
            if is_lively && weather.one_in(4) {
                self.beats += 1;
                tick.emit_to_all(Beat(self.beats));
                tick.set_resource(Round(self.beats));
            }
        }
        if is_lively {
            clients.into_iter().for_each(|client| self.send(client, weather));
            if weather.one_in(50) {
                self.motto += 1;
                self.server.keep("motto", &Motto(self.motto)).unwrap();
            }
        }
        self.server.flush();
    }

    fn send(&mut self, client: ClientId, luck: &mut Weather) {
        let (server, post) = (&mut self.server, &mut self.guests.get_mut(&client).unwrap().post);
        match post.next(luck) {
            Some(Item::Message(channel, bytes)) => server.send(client, channel, bytes).unwrap(),
            Some(Item::Ask(ask)) => post.on_asked(server.request(client, &ask, secs(90)).unwrap()),
            Some(Item::Note(number)) => {
                let named = server.world().entities().nth(luck.below(40)).unwrap_or_default();
                let to =
                    if luck.one_in(4) { To::from(client).on_timeline() } else { client.into() };
                server.call(to, &Note(number, named)).unwrap();
            }
            None => {}
        }
    }

    fn on_event(&mut self, event: ServerEvent, weather: &mut Weather) {
        let Self { server, guests, .. } = self;
        match event {
            ServerEvent::Joined { client, info } => {
                let previous = info.previous_client().map(|id| id.to_bits().to_le_bytes().to_vec());
                assert_eq!(previous.unwrap_or_default(), info.payload(), "who has come back");
                let entity = server.world_mut().spawn((Body([50.0; 2]), Gun::default()));
                server.world_mut().control(entity, client);
                let guest = Guest { entity, post: Post::default(), cause: None };
                assert!(guests.insert(client, guest).is_none());
                weather.count(if info.payload().is_empty() { "joins" } else { "rejoins" });
            }
            ServerEvent::Left { client, reason } => {
                let Guest { entity, cause, .. } = &guests[&client];
                let fits = |cause: &Reason| [cause, &Reason::TimedOut].contains(&&reason);
                assert!(cause.as_ref().is_some_and(fits), "{client:?} left: {reason}");
                assert!(server.world_mut().despawn(*entity));
                weather.count("leaves");
            }
            ServerEvent::Message { client, message } => {
                guests.get_mut(&client).unwrap().post.on_message(&message);
                weather.count("messages");
            }
            ServerEvent::Call { client, call } => {
                let guest = guests.get_mut(&client).unwrap();
                let outcome = guest.post.on_call(&call).map(|ask| match answer(&ask) {
                    Some(answer) => server.reply(&call, &answer),
                    None => server.decline(&call, "no"),
                });
                assert!(guest.cause.is_some() || !matches!(outcome, Some(Err(_))), "{outcome:?}");
                weather.count("calls");
            }
            ServerEvent::Reply { client, reply } => {
                let guest = guests.get_mut(&client).unwrap();
                guest.post.on_reply(&reply, guest.cause.is_some());
                weather.count("replies");
            }
            ServerEvent::MapLoaded { .. } => {}
            other => panic!("the server got {other:?}"),
        }
    }
}
