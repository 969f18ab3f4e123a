//! The game's rules, on a server with no clients.

use arena::net::{Match, Settings};
use arena::rules::{self, Body, CLIP, Controls, Flag, Player, Rocket, Score, Weapons, level};
use glam::{Vec3, vec3};
use tickwire::sim::Network;
use tickwire::{Component, Entity, Server};

struct Arena(Server, Match);

impl Arena {
    fn new(bots: usize) -> Self {
        let mut server =
            Network::new(1).listen(Server::builder(rules::protocol().unwrap())).unwrap();
        let game = Match::open(&mut server, Settings { bots, ..Settings::default() });
        Self(server, game)
    }

    /// A red and a blue player on open ground. Red looks at blue.
    fn duel() -> (Self, Entity, Entity) {
        let mut arena = Self::new(0);
        let [red, blue] = ["Red", "Blue"].map(|name| rules::add_player(arena.0.world_mut(), name));
        arena.run(1);
        arena.put(red, vec3(-4.0, 0.0, 4.0));
        arena.put(blue, vec3(4.0, 0.0, 4.0));
        (arena, red, blue)
    }

    fn run(&mut self, ticks: u64) {
        let end = self.0.tick().get() + ticks;
        while self.0.tick().get() < end {
            self.0.wait().unwrap();
            self.1.serve(&mut self.0, |tick| _ = rules::step(tick));
        }
    }

    fn put(&mut self, player: Entity, position: Vec3) {
        self.0.world_mut().get_mut::<Body>(player).unwrap().position = position;
    }

    fn press(&mut self, player: Entity, controls: Controls, ticks: u64) {
        self.0.world_mut().insert(player, controls).unwrap();
        self.run(ticks);
        self.0.world_mut().insert(player, Controls::default()).unwrap();
    }

    fn get<T: Component>(&self, entity: Entity) -> &T {
        self.0.world().get(entity).unwrap()
    }

    fn carriers(&self) -> Vec<Entity> {
        self.0.world().query::<&Flag>().filter_map(|(_, flag)| flag.carrier).collect()
    }

    fn score(&self) -> [u16; 2] {
        self.0.world().resource::<Score>().unwrap().0
    }
}

fn firing() -> Controls {
    Controls { fire: true, ..Controls::default() }
}

#[test]
fn seven_bullets_kill_and_the_victim_comes_back_at_its_base() {
    let (mut arena, red, blue) = Arena::duel();
    arena.press(red, firing(), 1);
    assert_eq!(
        (arena.get::<Player>(blue).health, arena.get::<Weapons>(red).bullets),
        (85, CLIP - 1)
    );
    arena.press(red, firing(), 6 * 14);
    assert_eq!(arena.get::<Player>(blue).health, 0);
    arena.run(241);
    assert_eq!(arena.get::<Player>(blue).health, 100);
    assert!(arena.get::<Body>(blue).position.x > 20.0);
}

#[test]
fn a_wall_stops_bullets_and_an_empty_gun_reloads() {
    let (mut arena, red, blue) = Arena::duel();
    arena.put(red, vec3(12.0, 0.0, 0.0));
    arena.put(blue, vec3(16.0, 0.0, 0.0));
    arena.press(red, firing(), 12 * 14);
    assert_eq!((arena.get::<Player>(blue).health, arena.get::<Weapons>(red).bullets), (100, 0));
    arena.run(80);
    assert_eq!(arena.get::<Weapons>(red).bullets, CLIP);
}

#[test]
fn a_rocket_flies_then_hurts_and_throws_its_victim() {
    let (mut arena, red, blue) = Arena::duel();
    arena.press(red, Controls { rocket: true, ..Controls::default() }, 1);
    assert_eq!(
        (arena.0.world().query::<&Rocket>().count(), arena.get::<Player>(blue).health),
        (1, 100)
    );
    arena.run(30);
    assert_eq!(arena.0.world().query::<&Rocket>().count(), 0);
    assert!(arena.get::<Player>(blue).health < 50 && arena.get::<Body>(blue).velocity.x > 3.0);
}

#[test]
fn a_flag_is_captured_at_home() {
    let (mut arena, red, _) = Arena::duel();
    arena.put(red, level::base(1));
    arena.run(1);
    assert_eq!(arena.carriers(), [red]);
    arena.put(red, level::base(0));
    arena.run(1);
    assert_eq!((arena.carriers(), arena.score()), (vec![], [1, 0]));
}

#[test]
fn a_dropped_flag_lies_until_its_team_touches_it_or_time_is_up() {
    for is_fetched in [true, false] {
        let (mut arena, red, blue) = Arena::duel();
        let spot = vec3(10.0, 0.0, 4.0);
        let lies = |arena: &Arena| {
            arena.0.world().query::<&Flag>().any(|(_, it)| it.position.distance(spot) < 0.01)
        };
        for place in [level::base(1), spot] {
            arena.put(red, place);
            arena.run(1);
        }
        arena.0.world_mut().despawn(red);
        arena.run(14 * 60);
        assert!(lies(&arena) && arena.carriers().is_empty());
        if is_fetched {
            arena.put(blue, spot);
        }
        arena.run(if is_fetched { 1 } else { 61 });
        assert!(!lies(&arena) && arena.score() == [0, 0]);
    }
}

#[test]
fn bots_capture_flags() {
    for bots in [1, 5, 8] {
        let mut arena = Arena::new(bots);
        arena.run(3 * 60 * 60);
        let [red, blue] = arena.score();
        println!("{bots} bots: {red} to {blue}");
        assert!(red + blue >= 3, "{bots} bots: {red} to {blue} in three minutes");
    }
}
