//! Each request gets exactly one reply.

use tickwire::call::ReplyError;
use tickwire::sim::Link;
use tickwire::{CallError, Caller, Client, ClientEvent, Protocol, Reply, Server, ServerEvent};

use crate::game::*;

fn replies(player: &Player) -> Vec<&Reply> {
    player
        .events
        .iter()
        .filter_map(|it| if let ClientEvent::Reply(reply) = it { Some(reply) } else { None })
        .collect()
}

fn outcomes_on_server(game: &Game) -> Vec<Result<Receipt, ReplyError>> {
    let outcome = |it: &ServerEvent| {
        if let ServerEvent::Reply { reply, .. } = it { Some(reply.get()) } else { None }
    };
    game.events.iter().filter_map(outcome).collect()
}

#[test]
fn a_reply_is_typed_and_comes_after_what_it_names() {
    for seed in 0..20 {
        let mut game = Game::of(1, seed, awful(0.2));
        let ids = [0, 1].map(|what| game.players[0].client.request(&Buy(what), ms(9000)).unwrap());
        game.run_until(PATIENCE, |game| game.calls().len() == 2);
        let ([first, second], ship) =
            ([0, 1].map(|at| game.calls()[at].clone()), game.world().spawn(SHIP));
        assert!(matches!(game.server.reply(&second, &Note(1)), Err(CallError::Misfit { .. })));
        game.server.reply(&second, &Receipt(Some(ship))).unwrap();
        game.server.reply(&second, &Receipt(None)).unwrap();
        game.server.decline(&first, "no\ngold").unwrap();
        game.run_until(PATIENCE, |game| !replies(&game.players[0]).is_empty());
        assert!(game.players[0].client.world().contains(ship), "seed {seed}");
        game.run(ms(10_000));
        let got: Vec<_> = replies(&game.players[0]).iter().map(|it| (it.id(), it.get())).collect();
        assert_eq!(
            got,
            [
                (ids[1], Ok(Receipt(Some(ship)))),
                (ids[0], Err(ReplyError::Declined("no\\ngold".into())))
            ]
        );
        assert!(matches!(
            replies(&game.players[0])[0].get::<Note>(),
            Err(ReplyError::WrongType(_))
        ));
    }
}

#[test]
fn a_request_times_out_once_or_ends_with_the_connection() {
    let mut game = Game::of(1, 1, distant());
    assert!(matches!(game.players[0].client.request(&Note(1), ms(1)), Err(CallError::NoReply(_))));
    game.players[0].client.request(&Buy(0), ms(1000)).unwrap();
    game.players[0].client.request(&Buy(1), std::time::Duration::MAX).unwrap();
    assert_eq!(game.run_until(PATIENCE, |game| !replies(&game.players[0]).is_empty()), ms(1000));
    game.server.reply(&game.calls()[0].clone(), &Receipt(None)).unwrap();
    game.run(ms(500));
    game.set_link(0, Link::dead());
    game.run(ms(12_000));
    let outcomes: Vec<_> = replies(&game.players[0]).iter().map(|it| it.get::<Receipt>()).collect();
    assert_eq!(outcomes, [Err(ReplyError::TimedOut), Err(ReplyError::Disconnected)]);
    assert!(matches!(game.players[0].events.last(), Some(ClientEvent::Disconnected(_))));
}

#[test]
fn the_server_asks_too() {
    let mut game = Game::with(1, Server::builder(protocol().build().unwrap()));
    let new = game.admit(distant());
    let older = Protocol::builder("test").call::<Note>(Caller::Anyone).build().unwrap();
    let old = game.admit_as(Client::builder(older), distant());
    game.handler = Box::new(|client, call| {
        if call.is_request() && call.get() == Some(Buy(1)) {
            client.reply(call, &Receipt(None)).unwrap();
        }
    });
    for (client, what, patience) in [(new, 1, 500), (old, 1, 500), (new, 0, 200), (new, 0, 9000)] {
        game.server.request(client, &Buy(what), ms(patience)).unwrap();
        game.run(ms(300));
    }
    game.server.kick(new, "");
    game.server.request(new, &Buy(1), ms(9000)).unwrap();
    game.step();
    let lacking = ReplyError::Declined("the client's build has no such request".into());
    let errors =
        [lacking, ReplyError::TimedOut, ReplyError::Disconnected, ReplyError::Disconnected];
    assert_eq!(
        outcomes_on_server(&game),
        Vec::from_iter([Ok(Receipt(None))].into_iter().chain(errors.map(Err)))
    );
}
