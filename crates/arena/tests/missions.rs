//! Missions and the host's calls, with real clients on the simulated network.

use std::time::Duration;

use arena::mission::{Briefing, Mission};
use arena::net::{self, Match, Settings};
use arena::rules::items::{self, COIN, Pickup, Wear};
use arena::rules::{self, Body, ChangeMission, Controls, Kick, Player, Score, SetPace};
use glam::vec3;
use tickwire::sim::{Link, Network};
use tickwire::{Client, ClientEvent, Server};
use tickwire_items::{Inventory, Pick, Request, Trade};

struct Game {
    network: Network,
    server: Server,
    game: Match,
    players: Vec<(Client, Briefing)>,
    farewells: Vec<String>,
}

impl Game {
    fn new(bots: usize, scripts: &[&str]) -> Self {
        let network = Network::new(1);
        let mut server = network.listen(Server::builder(rules::protocol().unwrap())).unwrap();
        let missions =
            scripts.iter().map(|script| Mission::parse("test", script).unwrap()).collect();
        let settings = Settings { bots, seed: 1, missions, host_key: Some("open up".into()) };
        let game = Match::open(&mut server, settings);
        Self { network, server, game, players: Vec::new(), farewells: Vec::new() }
    }

    fn join(&mut self, name: &str, key: &str) {
        let builder = Client::builder(rules::protocol().unwrap()).name(name).payload(key);
        let client = self.network.connect(builder, self.server.local_addr()).unwrap();
        self.network
            .set_link(client.local_addr(), Link::new().delay(Duration::from_millis(30)).loss(0.05));
        self.players.push((client, Briefing::default()));
        self.run(1.0);
    }

    fn run(&mut self, seconds: f32) {
        for _ in 0..(seconds * 60.0) as u32 {
            self.server.wait().unwrap();
            self.game.serve(&mut self.server, |tick| _ = rules::step(tick));
            for (client, briefing) in self.players.iter_mut().filter(|it| it.0.reason().is_none()) {
                match net::play(client, &Controls::default(), |tick| _ = rules::step(tick)) {
                    Err(error) => self.farewells.push(error.to_string()),
                    Ok(events) => events.unwrap().iter().for_each(|event| {
                        if let ClientEvent::Call(call) = event {
                            briefing.handle(call, client.world());
                        }
                    }),
                }
            }
        }
    }

    fn me(&self, player: usize) -> tickwire::Entity {
        net::me(self.players[player].0.world()).unwrap()
    }
}

#[test]
fn every_action_reaches_the_players_and_a_late_joiner_gets_what_still_stands() {
    let script = r#"
        (once (= (count (everyone)) 3)
          (change-team blue (player "A") (team red) (team blue))
          (marker "here" (at 1 2 3)) (marker "gone" (base red)) (lighting 0.5 0.25 1)
          (start-timer "t"))
        (when (and (> (timer "t") 0.5) (not (or false (< 2 1))))
          (stop-timer "t") (remove-marker "gone") (set "n" (+ (get "n") (* 2 (- 4 1))))
          (set-score red (get "n")) (teleport (at 5 0 4) (player "B")) (give-coins 120 (near (at 5 0 4) 1))
          (heal (everyone)) (message "\"" (get "n") "\" for " (player "B") " of " blue))"#;
    let mut game = Game::new(0, &[script]);
    ["A", "B", "C"].into_iter().for_each(|name| game.join(name, ""));
    game.run(1.0);
    game.join("Late", "");
    let (client, briefing) = &game.players[1];
    assert_eq!(
        briefing.messages,
        ["Mission: test", "A is now blue", "C is now blue", "\"6\" for B of blue"]
    );
    let world = client.world();
    assert_eq!(world.query::<&Player>().filter(|(_, it)| it.team == 1).count(), 3);
    assert_eq!(world.resource::<Score>().unwrap().0, [6, 0]);
    assert_eq!(world.get::<Body>(game.me(1)).unwrap().position, vec3(5.0, 0.0, 4.0));
    assert_eq!(world.query::<&Inventory<Wear>>().map(|(_, it)| it.count(COIN)).sum::<u64>(), 120);
    for (_, briefing) in &game.players {
        assert_eq!(briefing.markers, [("here".into(), vec3(1.0, 2.0, 3.0))].into());
        assert_eq!(briefing.tint, vec3(0.5, 0.25, 1.0));
    }
    assert_eq!(game.players[3].1.messages, ["Mission: test"]);
}

#[test]
fn when_fires_at_each_rise_once_at_the_first_and_every_by_the_clock() {
    let mut game = Game::new(
        0,
        &[r#"
        (every 2 (set "on" (- 1 (get "on"))))
        (when (= (get "on") 1) (message "when " (time)))
        (once (= (get "on") 1) (message "once " (time)))"#],
    );
    game.join("A", "");
    game.run(10.0);
    assert_eq!(game.players[0].1.messages[1..], ["when 2", "once 2", "when 6", "when 10"]);
}

#[test]
fn only_the_host_changes_the_mission_and_kicks() {
    let mut game = Game::new(
        0,
        &["(once true (lighting 0 0 0) (marker \"m\" (base red)))", "(once true (message 2))"],
    );
    game.join("Guest", "wrong");
    game.join("Host", "open up");
    assert!(game.players[0].0.call(&ChangeMission(1)).is_err());
    game.players[1].0.call(&ChangeMission(1)).unwrap();
    game.run(0.5);
    let briefing = &game.players[0].1;
    assert_eq!(
        (briefing.messages.last().unwrap().as_str(), briefing.markers.len(), briefing.tint.x),
        ("2", 0, 1.0)
    );
    let guest = game.me(0);
    game.players[1].0.call(&Kick(guest)).unwrap();
    game.run(1.0);
    assert!(matches!(&game.farewells[..], [why] if why.contains("the host has kicked you")));
    assert_eq!(game.server.world().query::<&Inventory<Wear>>().count(), 1);
}

#[test]
fn the_host_pauses_and_slows_the_match_until_it_leaves() {
    let mut game = Game::new(1, &[]);
    game.join("Guest", "wrong");
    game.join("Host", "open up");
    assert!(game.players[0].0.call(&SetPace::default()).is_err());
    game.players[1].0.call(&SetPace { is_paused: true, is_slow: true }).unwrap();
    game.run(2.0);
    let guest = &game.players[0].0;
    assert_eq!((guest.is_paused(), guest.time_scale()), (true, rules::SLOW_MOTION));
    assert_eq!(guest.tick(), Some(game.server.tick()));
    drop(game.players.pop());
    game.run(2.0);
    assert_eq!((game.players[0].0.is_paused(), game.players[0].0.time_scale()), (false, 1.0));
}

#[test]
fn a_pickup_keeps_its_quality_and_can_be_traded_to_a_bot() {
    let mut game = Game::new(1, &[]);
    game.join("A", "");
    let world = game.players[0].0.world();
    let (_, pickup) = world.query::<&Pickup>().find(|(_, it)| it.item.seed().is_some()).unwrap();
    let (pickup, me) = (pickup.clone(), game.me(0));
    let (bot, _) = world.query::<&Player>().find(|&(other, _)| other != me).unwrap();
    let [inventory, with] = [me, bot].map(|player| items::bag_of(world, player).unwrap());
    assert!(rules::change_team(game.server.world_mut(), bot, 1));
    game.server.world_mut().get_mut::<Body>(me).unwrap().position = pickup.position;
    game.players[0].0.call(&Request::OpenTrade { inventory, with }).unwrap();
    game.run(0.5);
    let client = &mut game.players[0].0;
    assert_eq!(
        client.world().get::<Inventory<Wear>>(inventory).unwrap().get(0).map(items::quality),
        Some(items::quality(&pickup.item))
    );
    let (trade, _) = client.world().query::<&Trade<Wear>>().next().unwrap();
    client
        .call(&Request::Offer { trade, inventory, picks: vec![Pick { index: 0, count: 1 }] })
        .unwrap();
    game.run(0.5);
    let client = &mut game.players[0].0;
    client
        .call(&client.world().get::<Trade<Wear>>(trade).unwrap().accept(trade, inventory))
        .unwrap();
    game.run(0.5);
    let theirs = game.server.world().get::<Inventory<Wear>>(with).unwrap();
    assert!(theirs.items().any(|(_, item)| item.seed() == pickup.item.seed()));
}

#[test]
fn mistakes_have_a_line_and_a_column() {
    let deep = format!("(when {}true", "(not ".repeat(100_000));
    for (script, error) in [
        ("\n (when true (message 1)", "line 2, column 2: this `(` is never closed"),
        ("(once true (heal)))", "line 1, column 19: this `)` closes nothing"),
        (
            "; é\r\n(once true (message \"é\n\"))",
            "line 2, column 21: this `\"` is not closed on its line",
        ),
        ("(once true\n  (explode))", "line 2, column 3: there is no operator \"explode\""),
        ("(once 1 (heal))", "line 1, column 7: this is a number, where a condition is needed"),
        (
            "(once true (change-team (everyone)))",
            "line 1, column 25: this is a set of players, where a team is needed",
        ),
        ("(once true (marker \"m\"))", "line 1, column 12: `marker` needs a place as argument 2"),
        (
            "(once (not true true) (heal))",
            "line 1, column 17: this is one argument too many for `not`",
        ),
        ("(every inf (heal))", "line 1, column 8: \"inf\" is not a number"),
        ("(message 1)", "line 1, column 1: a rule starts with"),
        (
            "(once true)",
            "line 1, column 1: this rule needs a condition, and then at least one action",
        ),
        (&deep[..200_000], "line 1, column 162: lists nest at most 32 deep"),
        (&deep, "line 1, column 1: a mission has at most 262144 bytes"),
    ] {
        let found = Mission::parse("test", script).err().unwrap().to_string();
        assert!(found.starts_with(error), "{found}");
    }
}

#[test]
fn the_built_in_missions_and_the_guides_example_load() {
    assert_eq!(Mission::built_in().unwrap().len(), 2);
    let guide = include_str!("../../../docs/missions.md");
    let example = guide.split("```lisp").nth(1).unwrap().split("```").next().unwrap();
    Mission::parse("guide", example).unwrap();
}
