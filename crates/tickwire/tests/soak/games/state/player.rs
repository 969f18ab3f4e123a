//! A client's side of the game.

use std::collections::BTreeSet;

use tickwire::{Change, Client, ClientEvent, Entity, Reason, Tick};

use super::super::secs;
use super::super::weather::{Spot, Weather};
use super::game::{self, Beat, Body, Controls, Motto, Note, Prop};
use super::post::{Item, Post, answer};

pub struct Player {
    pub client: Client,
    pub spot: Spot,
    pub post: Post,
    /// Why its connection may end.
    pub cause: Option<Reason>,
    /// The entities that the change notices say are there.
    pub announced: BTreeSet<Entity>,
    pub motto: u64,
    pub presses: u32,
    pub own_shots_shown: u32,
    pub beats_shown: u64,
    last_beat: u64,
    pressed_after: Option<Tick>,
    push: [i8; 2],
}

impl Player {
    pub fn new(client: Client, spot: Spot) -> Self {
        Self {
            client,
            spot,
            post: Post::default(),
            cause: None,
            announced: BTreeSet::new(),
            motto: 0,
            presses: 0,
            own_shots_shown: 0,
            beats_shown: 0,
            last_beat: 0,
            pressed_after: None,
            push: [0; 2],
        }
    }

    pub fn run_frame(&mut self, weather: &mut Weather, is_lively: bool) {
        self.client.update().unwrap();
        if weather.one_in(20) || !is_lively {
            self.push = [(); 2].map(|()| if is_lively { weather.below(3) as i8 - 1 } else { 0 });
        }
        // Two presses between the same two ticks would count as one.
        let fire = is_lively && self.client.tick() != self.pressed_after && weather.one_in(15);
        if fire {
            (self.presses, self.pressed_after) = (self.presses + 1, self.client.tick());
        }
        self.client.set_input(&Controls { push: self.push, fire }).unwrap();
        while let Some(mut tick) = self.client.next_tick() {
            game::step(&mut tick);
        }
        self.client.view();
        while let Some(change) = self.client.poll_change() {
            match change {
                Change::Spawned(entity) => assert!(self.announced.insert(entity), "{change:?}"),
                Change::Despawned(entity, _) => {
                    assert!(self.announced.remove(&entity), "{change:?}")
                }
                _ => {}
            }
        }
        for (entity, (body, prop)) in self.client.world().query::<(&Body, &Prop)>() {
            assert_eq!(body.0[0], prop.x, "{entity} is torn");
        }
        while let Some(event) = self.client.poll_event() {
            self.on_event(event, weather);
        }
        if is_lively && self.client.is_connected() {
            self.send(weather);
        }
        self.client.flush();
    }

    fn send(&mut self, luck: &mut Weather) {
        let Self { client, post, .. } = self;
        match post.next(luck) {
            Some(Item::Message(channel, bytes)) => client.send(channel, bytes).unwrap(),
            Some(Item::Ask(ask)) => post.on_asked(client.request(&ask, secs(90)).unwrap()),
            Some(Item::Note(number)) => client.call(&Note(number, Entity::NONE)).unwrap(),
            None => {}
        }
    }

    fn on_event(&mut self, event: ClientEvent, weather: &mut Weather) {
        match event {
            ClientEvent::Message(message) => self.post.on_message(&message),
            ClientEvent::Reply(reply) => self.post.on_reply(&reply, self.cause.is_some()),
            ClientEvent::Call(call) if let Some(Motto(motto)) = call.get() => {
                assert!(self.motto == 0 || motto == self.motto + 1, "a kept call is out of turn");
                self.motto = motto;
            }
            ClientEvent::Call(call) => {
                let outcome = self.post.on_call(&call).map(|ask| match answer(&ask) {
                    Some(answer) => self.client.reply(&call, &answer),
                    None => self.client.decline(&call, "no"),
                });
                assert!(self.cause.is_some() || !matches!(outcome, Some(Err(_))), "{outcome:?}");
            }
            ClientEvent::Event(event) if let Some(Beat(beat)) = event.get() => {
                assert!(beat > self.last_beat, "event {beat} came after {}", self.last_beat);
                (self.last_beat, self.beats_shown) = (beat, self.beats_shown + 1);
                weather.count("events");
            }
            ClientEvent::Event(shot) => {
                self.own_shots_shown += u32::from(self.client.world().is_mine(shot.entity()));
            }
            ClientEvent::MapChanged(_) => self.client.map_loaded(),
            ClientEvent::Disconnected(reason) => {
                let fits = |cause: &Reason| [cause, &Reason::TimedOut].contains(&&reason);
                assert!(self.cause.as_ref().is_some_and(fits), "disconnected: {reason}");
                self.post.all_answered().unwrap();
            }
            ClientEvent::SpawnConfirmed { .. } => weather.count("confirmed spawns"),
            ClientEvent::SpawnWithdrawn(_) => weather.count("withdrawn spawns"),
            ClientEvent::EventWithdrawn(_) => weather.count("withdrawn events"),
            ClientEvent::Connected => {}
            other => panic!("a client got {other:?}"),
        }
    }
}
