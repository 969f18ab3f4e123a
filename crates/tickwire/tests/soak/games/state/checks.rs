//! What must hold once the network has healed.

use std::collections::BTreeSet;

use tickwire::{Entity, World};

use super::super::{Soak, ms, same, secs};
use super::StateGame;
use super::game::{Body, Cargo, Gun, Prop, Rocket, Round};

type Parts<'a> = (Option<&'a Prop>, Option<&'a Cargo>, Option<&'a Rocket>, Option<Gun>);

fn parts(world: &World, entity: Entity, shows_secret: bool) -> Parts<'_> {
    let gun = world.get::<Gun>(entity);
    let gun = gun.map(|&gun| if shows_secret { gun } else { Gun { secret: 0, ..gun } });
    (world.get(entity), world.get(entity), world.get(entity), gun)
}

impl StateGame {
    pub(super) fn all_are_in(&self) -> Result<(), String> {
        let ids = self.players.iter().map(|it| it.client.id().filter(|_| it.cause.is_none()));
        let guests = self.host.guests.keys().copied().map(Some);
        same("players", BTreeSet::from_iter(ids), guests.collect())?;
        same("clients", self.host.server.client_count(), self.players.len())
    }

    /// Has everyone stop acting, and waits until they agree.
    pub(super) fn rest(&mut self) {
        self.is_lively = false;
        // What is under way may not show as a difference yet.
        self.run(ms(700));
        self.run_until(|game| (0..game.players.len()).try_for_each(|at| game.agrees(at)));
    }

    fn agrees(&self, at: usize) -> Result<(), String> {
        let (player, server, id) = (&self.players[at], &self.host.server, self.id(at));
        let (guest, truth) = (&self.host.guests[&id], server.world());
        guest.post.all_arrived_at(&player.post)?;
        player.post.all_arrived_at(&guest.post)?;
        same("the kept call", player.motto, self.host.motto)?;
        let shots = truth.get::<Gun>(guest.entity).unwrap().shots;
        assert!(shots <= player.presses, "{} presses fired {shots} shots", player.presses);

        let visible = BTreeSet::from_iter(truth.entities().filter(|&it| server.can_see(id, it)));
        same("announced entities", &player.announced, &visible)?;
        for (what, world) in [("world", player.client.world()), ("view", player.client.last_view())]
        {
            same(what, &world.entities().collect(), &visible)?;
            same(what, world.resource::<Round>(), truth.resource())?;
            for &entity in &visible {
                let (what, owns) =
                    (format!("{entity} in a {what}"), truth.owner(entity) == Some(id));
                same(&what, parts(world, entity, true), parts(truth, entity, owns))?;
                same(&what, world.is_mine(entity), owns)?;
                // A correction fades from the view, and never quite ends.
                let place = |world: &World| {
                    world.get::<Body>(entity).map(|body| body.0.map(|it| (it * 64.0).round()))
                };
                same(&what, place(world), place(truth))?;
            }
        }
        Ok(())
    }

    /// Inputs come in time again only if the server's reports on them are understood.
    pub fn follows_a_longer_route(&mut self) {
        let link = tickwire::sim::Link::new().delay(ms(90));
        self.weather.set_link(&mut self.players[0].spot, link);
        self.run_until(Self::plays_flawlessly);
        self.is_lively = true;
    }

    /// For each player, counts that stand still in play without a flaw.
    fn flaws(&self) -> Vec<[(&'static str, u64); 6]> {
        let of = |at: usize| {
            let (player, guest) = (&self.players[at], &self.host.guests[&self.id(at)]);
            let shots = self.host.server.world().get::<Gun>(guest.entity).unwrap().shots;
            let ([up, got_down], [down, got_up]) =
                (player.post.unreliable(), guest.post.unreliable());
            [
                ("corrections", player.client.prediction_stats().corrections),
                ("missed inputs", self.host.server.input_stats(self.id(at)).unwrap().missed),
                ("lost presses", (player.presses - shots).into()),
                ("own shots not shown", player.presses.wrapping_sub(player.own_shots_shown).into()),
                ("lost events", self.host.beats - player.beats_shown),
                ("lost messages", up + down - got_up - got_down),
            ]
        };
        (0..self.players.len()).map(of).collect()
    }

    /// Agreement at rest would not show that prediction or events have stopped working.
    pub(super) fn plays_flawlessly(&mut self) -> Result<(), String> {
        let before = self.flaws();
        self.is_lively = true;
        self.run(secs(1));
        self.rest();
        same("flaws before and after play on a clean network", before, self.flaws())
    }
}
