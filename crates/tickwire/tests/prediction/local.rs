//! The same game solo, on a host who plays, and over real sockets.

use std::time::{Duration, Instant};

use tickwire::{Client, ClientEvent, Server, ServerEvent};

use crate::game::*;

/// Plays until each client has seen each player's one shot.
fn play(mut server: Server, mut clients: Vec<Client>) {
    let (players, patience) = (clients.len(), Instant::now() + Duration::from_secs(60));
    let (mut shots, mut frames) = (vec![0; players], vec![0; players]);
    while shots.iter().any(|&seen| seen < players)
        || server.world().query::<&Gun>().any(|(_, gun)| gun.shots != 1)
    {
        assert!(Instant::now() < patience, "{shots:?}");
        server.wait().unwrap();
        while let Some(event) = server.poll_event() {
            if let ServerEvent::Joined { client, .. } = event {
                let player = server.world_mut().spawn((Body::default(), Gun::default()));
                server.world_mut().control(player, client);
            }
        }
        while let Some(mut tick) = server.next_tick() {
            step(&mut tick);
        }
        let all_there = clients.iter_mut().all(|client| client.view().len() == players);
        for ((client, shots), frames) in clients.iter_mut().zip(&mut shots).zip(&mut frames) {
            *frames += usize::from(all_there);
            client.update().unwrap();
            client.set_input(&Controls { fire: *frames == 20, ..PUSH }).unwrap();
            while let Some(mut tick) = client.next_tick() {
                step(&mut tick);
            }
            let events = std::iter::from_fn(|| client.poll_event());
            *shots += events.filter(|event| matches!(event, ClientEvent::Event(_))).count();
        }
    }
    assert_eq!(shots, vec![players; players]);
}

fn patient() -> tickwire::Protocol {
    // A busy machine must not make an event too old.
    protocol().event_life(ms(30_000)).build().unwrap()
}

#[test]
fn solo() {
    let mut server = Server::builder(patient()).offline().unwrap();
    let player = server.connect_local(Client::builder(patient())).unwrap();
    play(server, vec![player]);
}

#[test]
fn a_host_who_plays_beside_a_guest() {
    let mut server = Server::builder(patient()).listen("127.0.0.1:0").unwrap();
    let host = server.connect_local(Client::builder(patient())).unwrap();
    let guest = Client::builder(patient()).connect(server.local_addr()).unwrap();
    play(server, vec![host, guest]);
}

/// What a host who plays draws of a body that moves by one a tick.
fn drawn_by_a_simulated_host() -> Vec<f32> {
    let mut game = Match::new(1, protocol());
    let mut client =
        game.server.connect_local(Client::builder(protocol().build().unwrap())).unwrap();
    let mover = game.server.world_mut().spawn(Body { at: [0.0; 2], speed: 60.0 });
    let mut drawn = Vec::new();
    game.run_checking(ms(4000), |_| {
        client.update().unwrap();
        drawn.extend(client.view().get::<Body>(mover).map(|body| body.at[0]));
    });
    // Its waits end though nothing moves the simulated clock.
    while client.poll_event().is_some() {}
    client.wait_for_event(ms(5)).unwrap();
    drawn
}

#[test]
fn a_local_client_runs_on_the_simulated_clock() {
    let drawn = drawn_by_a_simulated_host();
    assert_eq!(drawn, drawn_by_a_simulated_host());
    let is_even = |pair: &[f32]| (0.3..0.55).contains(&(pair[1] - pair[0]));
    assert!(drawn.len() > 500 && drawn[200..].windows(2).all(is_even), "{drawn:?}");
}

#[test]
fn a_bot_that_waits_runs_each_tick_as_it_comes_due() {
    let mut game = Match::of(1, 1, distant());
    let (Player { mut client, .. }, start, mut ticks) =
        (game.players.remove(0), game.network.now(), 0);
    // The server stands still meanwhile, so only the clock brings ticks.
    for _ in 0..30 {
        client.wait().unwrap();
        while client.next_tick().map(|mut tick| step(&mut tick)).is_some() {
            ticks += 1;
        }
    }
    let took = game.network.now() - start;
    assert!(
        (20..=31).contains(&ticks) && took.abs_diff(ms(1000) * ticks / 60) < ms(25),
        "{ticks} in {took:?}"
    );
}
