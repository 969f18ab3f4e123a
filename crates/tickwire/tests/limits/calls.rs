//! The sizes and the rate of calls, and how many can wait.

use std::time::Duration;

use tickwire::call::ReplyError;
use tickwire::sim::Link;
use tickwire::{Call, CallError, Caller, ClientEvent, ProtocolBuilder, ServerEvent, To, Wire};

use crate::game::*;

#[derive(Wire)]
struct Sparse(Vec<Hollow>);

fn calling() -> ProtocolBuilder {
    protocol().request::<Blob, Blob>(Caller::Anyone).call::<Sparse>(Caller::Anyone)
}

fn at_server(game: &Game) -> Vec<&Call> {
    let calls = game.events.iter().filter_map(|event| match event {
        ServerEvent::Call { call, .. } => Some(call),
        ServerEvent::Reply { reply, .. } => reply.answer().ok(),
        _ => None,
    });
    calls.collect()
}

fn at_client(game: &Game) -> Vec<&Call> {
    let calls = game.players[0].events.iter().filter_map(|event| match event {
        ClientEvent::Call(call) => Some(call),
        ClientEvent::Reply(reply) => reply.answer().ok(),
        _ => None,
    });
    calls.collect()
}

#[test]
fn a_call_or_a_reply_takes_16_mib_from_the_server_and_256_kib_from_a_client() {
    let mut game = Game::pair(calling());
    let [large, too_large] = [0, 1].map(|more| Blob(packed(16 * MIB + more)));
    let [small, too_much] = [0, 1].map(|more| Blob(packed(256 * KIB + more)));
    let server_words = "takes 16777217 bytes, and the limit is 16777216";
    let client_words = "takes 262145 bytes, and the limit is 262144";
    assert_refused(game.server.call(To::ALL, &too_large), server_words);
    assert_refused(game.client().call(&too_much), client_words);
    game.server.request(game.id(0), &large, secs(60)).unwrap();
    game.client().request(&small, secs(60)).unwrap();
    game.run_until(secs(30), |game| at_client(game).len() + at_server(game).len() == 2);

    let [from_client, from_server] = [at_server(&game)[0].clone(), at_client(&game)[0].clone()];
    assert_refused(game.server.reply(&from_client, &too_large), server_words);
    assert_refused(game.client().reply(&from_server, &too_much), client_words);
    game.server.reply(&from_client, &large).unwrap();
    game.client().reply(&from_server, &small).unwrap();
    game.run_until(secs(30), |game| at_client(game).len() + at_server(game).len() == 4);
    assert!(at_client(&game).iter().all(|call| call.get().as_ref() == Some(&large)));
    assert!(at_server(&game).iter().all(|call| call.get().as_ref() == Some(&small)));
}

#[test]
fn a_check_of_a_clients_call_has_the_clients_limit() {
    let game = Game::pair(calling());
    let check = |size, from| game.server.check_call(&Blob(packed(size)), from);
    check(256 * KIB + 1, Caller::Server).unwrap();
    for from in [Caller::Client, Caller::Host] {
        check(256 * KIB, from).unwrap();
        assert_refused(check(256 * KIB + 1, from), "the limit is 262144");
    }
}

#[test]
fn the_lists_of_a_call_hold_16_mib() {
    let (mut game, most) = (Game::pair(calling()), 16 * MIB / 64);
    let refused = game.client().call(&Sparse(vec![None; most + 1]));
    assert_refused(refused, "takes 16777280 bytes, and the limit is 16777216");
    game.client().call(&Sparse(vec![None; most])).unwrap();
    game.run_until(secs(5), |game| !at_server(game).is_empty());
    assert_eq!(at_server(&game)[0].get::<Sparse>().unwrap().0.len(), most);
}

#[test]
fn a_client_makes_two_seconds_worth_of_calls_at_once_at_any_rate() {
    for rate in [1, 100, 10_000] {
        let mut game = Game::pair(calling().call_rate(rate));
        game.run(secs(3));
        for burst in [2 * rate, rate] {
            (0..burst).for_each(|_| game.client().call(&Blob::default()).unwrap());
            assert_eq!(game.client().call(&Blob::default()), Err(CallError::TooFast(rate)));
            game.run(secs(1));
        }
        game.run(secs(1));
        assert_eq!(at_server(&game).len(), 3 * rate as usize);
    }
    for rate in [0, 10_001] {
        assert_refused(protocol().call_rate(rate).build(), "must be from 1 to 10000");
    }
}

#[test]
fn calls_are_queued_until_16_mib_wait() {
    for short in [1, 0] {
        let mut game = Game::pair(calling());
        game.server.call(To::ALL, &Blob(packed(16 * MIB - 64 - short))).unwrap();
        match game.server.call(To::ALL, &Blob::default()) {
            outcome if short == 1 => outcome.unwrap(),
            outcome => assert_refused(outcome, "16777216 bytes of calls"),
        }
    }
}

#[test]
fn the_kept_calls_take_8_mib() {
    let mut game = Game::pair(calling());
    let [largest, over] = [0, 1].map(|more| Blob(packed(8 * MIB - 64 - "key".len() + more)));
    assert_refused(game.server.keep("key", &over), "more than 8388608 bytes");
    game.server.keep("key", &largest).unwrap();
    game.players.clear();
    game.join(game.builder(), Link::new());
    game.run_until(secs(30), |game| !at_client(game).is_empty());
    assert!(at_client(&game)[0].get() == Some(largest));
}

#[test]
fn of_the_requests_65536_can_wait_for_replies() {
    let mut game = Game::pair(calling());
    let ask = |game: &mut Game| game.server.request(game.id(0), &Blob::default(), Duration::MAX);
    (0..65_536).for_each(|_| _ = ask(&mut game).unwrap());
    assert_eq!(ask(&mut game), Err(CallError::TooManyRequests(65_536)));
    game.run(secs(3));
    let requests = Vec::from_iter(at_client(&game).into_iter().cloned());
    requests.iter().for_each(|it| game.client().reply(it, &Blob::default()).unwrap());
    game.run(secs(3));
    assert_eq!(at_server(&game).len(), 65_536);
    ask(&mut game).unwrap();
}

#[test]
fn the_reason_for_declining_is_cut_after_1000_bytes() {
    for len in [1000, 1001] {
        let mut game = Game::pair(calling());
        game.client().request(&Blob::default(), secs(5)).unwrap();
        game.run(ms(100));
        let request = at_server(&game)[0].clone();
        game.server.decline(&request, &"x".repeat(len)).unwrap();
        game.run(ms(100));
        let Some(ClientEvent::Reply(reply)) = game.players[0].events.last() else { panic!() };
        assert_eq!(reply.get::<Blob>(), Err(ReplyError::Declined("x".repeat(1000))));
    }
}
