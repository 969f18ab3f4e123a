//! Rooms, the lobby, and who is refused.

use tickwire::lockstep::{Pad, PlayerId, Relay, RelayEvent, Session, SessionError, SessionEvent};
use tickwire::sim::Link;
use tickwire::transport::TokenKey;
use tickwire::{Client, ClientEvent, Protocol, Server};

use crate::game::*;

fn roll(game: &Game, machine: usize) -> Vec<(u8, &str, bool)> {
    game.machines[machine]
        .session
        .lobby()
        .players()
        .iter()
        .map(|it| (it.id.get(), &it.name[..], it.is_ready))
        .collect()
}

#[test]
fn the_master_starts_with_its_settings_once_the_others_are_ready() {
    let mut game = Game::new(1);
    for builder in [
        builder().name("Ann"),
        builder().name("Bo").local_players(2),
        builder(),
        builder().spectator(),
    ] {
        game.join(builder, rough());
    }
    game.session(1).set_ready(true).unwrap();
    game.run(ms(600));
    assert_eq!(
        roll(&game, 3),
        [(0, "Ann", false), (1, "Bo", true), (2, "Bo 2", true), (3, "Player 4", false)]
    );
    assert_eq!(game.session(0).lobby().spectators(), 1);
    assert_eq!(game.session(0).start(&7_u8), Err(SessionError::NotReady(PlayerId::new(3))));
    assert_eq!(game.session(1).start(&7_u8), Err(SessionError::NotMaster));
    assert_eq!(game.session(1).pause(), Err(SessionError::NotStarted));
    game.session(2).set_ready(true).unwrap();
    game.run(ms(600));
    game.session(0).start(&7_u8).unwrap();
    game.run(ms(2_000));
    assert_eq!(game.session(3).settings(), Some(Ok(7_u8)));
    assert_eq!(game.end().comings, [0, 1, 2, 3].map(|it| (1, PlayerId::new(it), true)));
}

#[test]
fn another_takes_over_from_the_master_and_can_kick() {
    let mut game = Game::new(1);
    (0..3).for_each(|_| _ = game.join(builder(), distant()));
    game.set_link(0, Link::dead());
    game.run(ms(3_000));
    assert!(game.session(1).lobby().is_master() && !game.session(2).lobby().is_master());
    assert_eq!(game.session(2).kick(PlayerId::new(1), ""), Err(SessionError::NotMaster));
    game.session(1).kick(PlayerId::new(2), "too slow").unwrap();
    game.run(ms(600));
    assert_eq!((game.machines[2].ending(), roll(&game, 1).len()), ("kicked: too slow".into(), 1));
    let newcomer = game.join(builder(), distant());
    assert_eq!(game.machines[newcomer].id(), PlayerId::new(0));
}

#[test]
fn a_message_names_its_sender_even_if_it_only_watches() {
    let mut game = Game::new(1);
    let watching = || builder().spectator();
    for builder in [builder().name("Ann"), builder(), watching().name("Cy"), watching()] {
        let machine = game.join(builder, distant());
        game.session(machine).send_message("hello").unwrap();
        game.run(ms(400));
    }
    let senders = game.machines[0].events.iter().filter_map(|event| match event {
        SessionEvent::Message { from, name, .. } => Some((from.map(PlayerId::get), &name[..])),
        _ => None,
    });
    assert_eq!(
        Vec::from_iter(senders),
        [(Some(0), "Ann"), (Some(1), "Player 2"), (None, "Cy"), (None, "Spectator")]
    );
}

#[test]
fn rooms_are_apart_and_are_joined_by_code() {
    let mut game = Game::with(1, Relay::builder().max_rooms(2));
    game.join(builder().new_room().max_players(2), distant());
    game.join(Session::builder("other").open_room("table 7"), distant());
    let code = game.session(0).lobby().room().to_owned();
    game.join(builder().room(code.to_lowercase()), distant());
    game.session(2).send_message("hello").unwrap();
    game.run(ms(400));
    let heard = |it: &Machine| {
        it.events.iter().any(|it| matches!(it, SessionEvent::Message { from: Some(_), bytes, .. } if bytes == b"hello"))
    };
    assert_eq!(
        (code.len(), Vec::from_iter(game.machines.iter().map(heard))),
        (6, vec![true, false, true])
    );
    for (builder, why) in [
        (builder().room(&code), "the server is full"),
        (builder().room("nowhere"), "refused: there is no room \"NOWHERE\""),
        (builder().room("table 7"), "the server runs another game"),
        (builder().new_room(), "refused: the relay has 2 rooms, which is its limit"),
        (
            builder().new_room().tick_rate(241),
            "refused: the relay allows 240 ticks a second at most",
        ),
    ] {
        let refused = game.join(builder, distant());
        assert_eq!(game.machines[refused].ending(), why);
    }
    game.session(1).disconnect();
    game.run(ms(400));
    let events = Vec::from_iter(std::iter::from_fn(|| game.relay.poll_event()));
    assert_eq!(
        (events.last(), game.relay.rooms().count()),
        (Some(&RelayEvent::RoomClosed("TABLE 7".into())), 1)
    );
}

fn token_key() -> TokenKey {
    TokenKey::from_bytes([2; 32])
}

fn with_token(game: &Game, builder: Builder, player: u64) -> Builder {
    let (backend, relay) = (&mut game.network.machine(), game.relay.public_key());
    builder.token(token_key().issue_on(backend, relay, player, b"", ms(30_000)).unwrap())
}

#[test]
fn a_ticket_leads_to_its_room_whatever_else_the_builder_names() {
    let choices: [fn(Builder) -> Builder; 3] = [|it| it, Builder::new_room, |it| it.open_room("B")];
    let mut strays = Vec::new();
    for bits in 0..16 {
        let [has_tokens, is_started, is_timed_out, watches] = [1, 2, 4, 8].map(|it| bits & it > 0);
        for (choice, choose) in choices.iter().enumerate() {
            let relay = Relay::builder().timeout(ms(2_000));
            let mut game =
                Game::with(1, if has_tokens { relay.require_tokens(token_key()) } else { relay });
            let own = || builder().local_players(u8::from(!watches));
            let first = builder().start_with(if is_started { 1 } else { 9 });
            for (player, builder) in (0..).zip([first, own()]) {
                let builder = if has_tokens { with_token(&game, builder, player) } else { builder };
                game.join(builder.open_room("A"), distant());
            }
            let ticket = game.session(1).rejoin_ticket().unwrap();
            game.set_link(1, Link::dead());
            game.run(ms(if is_timed_out { 3_000 } else { 300 }));
            let back = game.join(choose(own()).rejoin(ticket), distant());
            if game.session(back).lobby().room() != "A" {
                strays.push((has_tokens, is_started, is_timed_out, watches, choice));
            }
        }
    }
    assert_eq!(strays, []);
}

#[test]
fn a_token_without_a_ticket_leads_to_the_room_that_is_asked_for() {
    let mut game = Game::with(1, Relay::builder().require_tokens(token_key()));
    for code in ["A", "B"] {
        let builder = with_token(&game, builder().open_room(code).start_with(1), 7);
        let machine = game.join(builder, distant());
        game.run(ms(500));
        assert_eq!(game.session(machine).lobby().room(), code);
    }
}

#[test]
fn a_different_build_is_refused_with_the_reason() {
    let mut game = Game::new(1);
    game.join(builder().version(2).build_id("a1"), distant());
    let same = || builder().version(2).build_id("a1");
    for (builder, why) in [
        (same().version(3), "version 2, and this one has 3"),
        (same().build_id("b2"), "\"a1\", and this one has \"b2\""),
        (same().tick_rate(30), "tick rate of 60"),
    ] {
        let refused = game.join(builder, distant());
        assert!(
            game.machines[refused].ending().contains(why),
            "{}",
            game.machines[refused].ending()
        );
    }
    let address = game.relay.local_addr();
    let mut pad = game
        .network
        .session(Session::<Pad, Field>::builder("test").version(2).build_id("a1"), address)
        .unwrap();
    let mut bare = game
        .network
        .session(Session::<Keys, u8>::builder("test").version(2).build_id("a1"), address)
        .unwrap();
    let mut client = game
        .network
        .connect(Client::builder(Protocol::builder("test").build().unwrap()), address)
        .unwrap();
    for _ in 0..30 {
        game.step();
        pad.update().and(bare.update()).and(client.update()).unwrap();
    }
    assert!(pad.reason().unwrap().to_string().ends_with("another type of input"));
    assert!(bare.reason().unwrap().to_string().ends_with("another type of state"));
    assert!(
        matches!(client.poll_event(), Some(ClientEvent::Refused(why)) if why.to_string().contains("lockstep relay"))
    );
}

#[test]
fn a_server_that_is_no_relay_is_told_for_one() {
    for protocol in [Protocol::builder("test"), Protocol::builder("test").component::<Unit>()] {
        let network = tickwire::sim::Network::new(1);
        let mut server = network.listen(Server::builder(protocol.build().unwrap())).unwrap();
        let mut machine = Machine::new(network.session(builder(), server.local_addr()).unwrap());
        for _ in 0..12 * 60 {
            server.wait().unwrap();
            while server.next_tick().is_some() {}
            machine.run_frame();
        }
        assert!(
            matches!(machine.events[..], [SessionEvent::Refused(_)])
                && machine.ending().contains("not a lockstep relay")
        );
    }
}

#[test]
fn rates_are_limited_at_the_session_and_at_the_relay() {
    let mut game = Game::with(1, Relay::builder().max_input_rate(20));
    game.join(builder().start_with(1), distant());
    let sent = (0..100).take_while(|_| game.session(0).send_message([0; 4096]).is_ok()).count();
    assert_eq!((sent, game.session(0).send_message("")), (20, Err(SessionError::TooFast)));
    assert!(
        game.session(0).send_message([0; 4097]).unwrap_err().to_string().contains("limit is 4096")
    );
    game.run(ms(10_000));
    assert_eq!(
        game.machines[0].ending(),
        "kicked: the relay takes 20 bytes of inputs a second at most"
    );
}

#[test]
fn a_rooms_code_matches_however_its_letters_are_encoded() {
    let mut game = Game::new(1);
    for code in ["caf\u{e9}1", "CAFE\u{301}1", "\u{3000}Caf\u{e9}\u{ff11}"] {
        game.join(builder().open_room(code), distant());
    }
    assert_eq!(Vec::from_iter(game.relay.rooms()), ["CAF\u{c9}1"]);
}
