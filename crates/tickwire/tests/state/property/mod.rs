//! Random schemas and random edits, on links that do everything wrong.
//!
//! `TICKWIRE_SEEDS=5..6` runs other seeds, or one that failed.

mod edits;
mod models;
mod oracle;
mod secrets;

use std::collections::BTreeSet;
use std::ops::Range;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use tickwire::schema::{ComponentId, Schema};
use tickwire::sim::Link;
use tickwire::snapshot::Budget;
use tickwire::{Change, Client, Entity, Protocol, Server, ServerEvent};

use self::edits::Editor;
use self::oracle::{Truth, seen_by};
use crate::game::{Game, distant, ms};
use crate::random::Random;

const TICKS: usize = 240;

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("TICKWIRE_SEEDS") else { return usual };
    let (from, to) = text.split_once("..").expect("write TICKWIRE_SEEDS=5..6");
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
fn clients_show_only_states_that_the_server_had_and_converge() {
    run_all(seeds(0..40), false);
}

#[test]
fn so_they_do_with_interest_ownership_budgets_and_late_joins() {
    run_all(seeds(1000..1060), true);
}

fn run_all(seeds: Range<u64>, sharing: bool) {
    let mut whole_ticks = 0;
    for seed in seeds.clone() {
        println!("seed {seed}");
        whole_ticks += Run::new(seed, sharing).play();
    }
    assert!(whole_ticks > 30 * seeds.count(), "only {whole_ticks} whole ticks were compared");
}

struct Run {
    random: Random,
    sharing: bool,
    /// Clients on like links share the most of the server's work.
    like_links: bool,
    schema: Schema,
    game: Game,
    truth: Truth,
    /// By tick.
    history: Vec<Truth>,
    /// For each client, the components that its change notices have told of.
    told: Vec<BTreeSet<(Entity, Option<ComponentId>)>>,
    whole_ticks: usize,
}

impl Run {
    fn new(seed: u64, sharing: bool) -> Self {
        let mut random = Random::seed_from_u64(seed);
        let protocol = Protocol::builder("random")
            .tick_rate(30)
            .send_rate(*[30, 30, 20, 10].choose(&mut random).unwrap());
        let components = edits::components(&mut random, if sharing { 0.2 } else { 0.0 });
        let protocol = components
            .into_iter()
            .fold(protocol, |protocol, component| protocol.described(component))
            .build()
            .unwrap();
        let budget = if sharing && random.random() {
            Budget::AtMost(random.random_range(3000..30_000))
        } else {
            Budget::FollowLink
        };
        let (schema, server) = (
            protocol.schema().clone(),
            Server::builder(protocol).budget(budget).timeout(ms(60_000)),
        );
        let (game, history) = (Game::with(seed, server), vec![Truth::default()]);
        Self {
            random,
            sharing,
            like_links: seed % 4 == 3,
            schema,
            game,
            truth: Truth::default(),
            history,
            told: Vec::new(),
            whole_ticks: 0,
        }
    }

    fn bad_link(&mut self) -> Link {
        if self.like_links {
            return distant().loss(0.05);
        }
        let random = &mut self.random;
        let link = Link::new()
            .delay(ms(random.random_range(0..120)))
            .jitter(ms(random.random_range(0..40)));
        let link = link.loss(*[0.0, 0.05, 0.2, 0.5].choose(random).unwrap()).duplicates(0.1);
        link.reorder(random.random_range(0.0..0.3), ms(random.random_range(20..700)))
    }

    fn dial(&mut self) {
        let (client, link) = (
            Client::builder(self.game.server.protocol().clone()).timeout(ms(60_000)),
            self.bad_link(),
        );
        self.game.add(client.step_snapshots(), link);
        self.told.push(BTreeSet::new());
    }

    /// Returns how many whole ticks were compared.
    fn play(mut self) -> usize {
        self.dial();
        self.dial();
        let (entities, edits) =
            *[(3, 2), (30, 10), (30, 40), (600, 60)].choose(&mut self.random).unwrap();
        self.tick(|editor| (0..entities).for_each(|_| editor.spawn()));
        for _ in 0..TICKS {
            let (sharing, client) =
                (self.sharing, self.random.random_range(0..self.game.players.len()));
            match self.random.random_range(0..200) {
                0 | 1 if sharing && self.game.players.len() < 4 => self.dial(),
                2 if sharing => self.game.players[client].client.resync(),
                3..8 => {
                    let link =
                        if self.random.random_ratio(1, 5) { Link::dead() } else { self.bad_link() };
                    self.game.set_link(client, link);
                }
                _ => {}
            }
            self.tick(|editor| {
                (0..editor.random.random_range(0..=edits)).for_each(|_| editor.change_state());
                (0..if sharing { editor.random.random_range(0..=edits / 4 + 1) } else { 0 })
                    .for_each(|_| editor.change_sharing());
            });
        }

        (0..self.game.players.len()).for_each(|client| self.game.set_link(client, distant()));
        let healed = self.game.server.tick();
        for _ in 0..3000 {
            self.tick(|_| {});
            if self.game.clients().all(|client| client.whole_tick() > Some(healed)) {
                return self.whole_ticks;
            }
        }
        panic!("a client did not converge");
    }

    fn tick(&mut self, edit: impl FnOnce(&mut Editor<'_>)) {
        let Self { random, schema, game, truth, .. } = self;
        game.server.update().unwrap();
        let clients: Vec<_> = game.server.clients().collect();
        edit(&mut Editor {
            random,
            schema,
            world: &mut game.server.step(),
            truth,
            clients: &clients,
        });
        self.history.push(truth.clone());
        game.step_clients();
        while let Some(event) = game.server.poll_event() {
            assert!(matches!(event, ServerEvent::Joined { .. }), "{event:?}");
        }
        for client in 0..self.game.players.len() {
            while self.game.players[client].client.next_snapshot().is_some() {
                self.check(client);
            }
            if self.random.random_ratio(1, 3) {
                self.check(client);
            }
            assert_eq!(self.game.players[client].client.reason(), None);
        }
    }

    fn check(&mut self, index: usize) {
        self.check_notices(index);
        let client = &self.game.players[index].client;
        let Some(id) = client.id() else { return };
        for entity in client.world().entities() {
            let tick = client.confirmed_tick(entity).unwrap();
            let expected = self.history[tick.get() as usize]
                .view(&self.schema, id, entity)
                .map(|(seen, _)| seen);
            assert_eq!(
                seen_by(client, entity),
                expected,
                "client {index} has {entity} wrong for tick {tick}"
            );
        }

        let Some(tick) = client.whole_tick() else { return };
        let truth = &self.history[tick.get() as usize];
        assert!(
            client.world().entities().all(|entity| client.confirmed_tick(entity) == Some(tick))
        );
        for &entity in truth.things.keys().filter(|&&entity| !client.world().contains(entity)) {
            let due = truth.view(&self.schema, id, entity).is_some_and(|(_, certain)| certain);
            assert!(!due, "client {index} lacks {entity} at tick {tick}");
        }
        let (resource, _) = self.schema.components().last().unwrap();
        assert_eq!(
            client.world().resource_value(resource).as_ref(),
            truth.resources.get(&resource)
        );
        self.whole_ticks += 1;
    }

    /// Following the notices must lead to just what the world has.
    fn check_notices(&mut self, index: usize) {
        let (changes, told) = (self.game.changes(index), &mut self.told[index]);
        for change in changes {
            let consistent = match change {
                Change::Spawned(entity) => told.insert((entity, None)),
                Change::Added(entity, component) => {
                    told.contains(&(entity, None)) && told.insert((entity, Some(component)))
                }
                Change::Changed(entity, component) => told.contains(&(entity, Some(component))),
                Change::Removed(entity, component) => told.remove(&(entity, Some(component))),
                Change::Despawned(entity, _) => {
                    told.extract_if((entity, None).., |(other, _)| *other == entity).count() > 0
                }
                _ => true,
            };
            assert!(consistent, "{change:?}");
        }
        let world = self.game.players[index].client.world();
        let held = world.entities().flat_map(|entity| {
            world
                .components_of(entity)
                .map(Some)
                .chain([None])
                .map(move |component| (entity, component))
        });
        assert_eq!(*told, held.collect());
    }
}
