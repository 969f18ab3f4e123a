//! A steady tick allocates nothing, on the server or on a client.

use tickwire::sim::Link;
use tickwire::{Protocol, Server, Wire};

use crate::game::*;

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
struct Walker(#[wire(step = 0.01, position, smooth)] [f32; 2]);

/// The allocations in each of many ticks, of the server and of its clients.
fn allocations(view_distance: Option<f32>) -> [Vec<u64>; 2] {
    let protocol = Protocol::builder("steady").tick_rate(30).component::<Walker>();
    let mut game = Game::with(1, Server::builder(protocol.build().unwrap()));
    view_distance.into_iter().for_each(|distance| game.world().set_view_distance(distance));
    let walkers = Vec::from_iter((0..300).map(|_| game.world().spawn(Walker([0.0; 2]))));
    for &walker in &walkers[..4] {
        let client = game.admit(Link::new().delay(ms(30)));
        game.world().set_owner(walker, client);
        game.world().follow(client, walker);
    }
    let (frame, mut counts) = (game.server.protocol().tick_duration(), [Vec::new(), Vec::new()]);
    for tick in 0..6000 {
        let server = allocation_counter::measure(|| {
            game.server.update().unwrap();
            for (entity, mut walker) in game.server.step().query_mut::<&mut Walker>() {
                let id = entity.id().unwrap();
                let angle = (tick + id) as f32 * std::f32::consts::TAU / 60.0;
                // Some are out of sight. None crosses the edge of a view, which does allocate.
                let away = if id < 200 { 0.0 } else { 1000.0 };
                walker.0 = [
                    away + (id % 20) as f32 * 5.0 + angle.cos(),
                    (id / 20) as f32 * 5.0 + angle.sin(),
                ];
            }
        });
        game.network.advance(frame);
        let clients = allocation_counter::measure(|| {
            for player in &mut game.players {
                player.client.update().unwrap();
                while player.client.poll_change().is_some() {}
                // The first view comes late, as after a loading screen, and has everything too.
                assert!(tick < 100 || player.client.view().query::<&Walker>().count() > 10);
            }
        });
        if tick >= 1200 {
            counts[0].push(server.count_total);
            counts[1].push(clients.count_total);
        }
    }
    counts
}

/// Only a tick that learns, checks the models or frees old rows does.
#[test]
fn steady_ticks_allocate_nothing() {
    for view_distance in [None, Some(200.0)] {
        for (side, counts) in ["server", "clients"].into_iter().zip(allocations(view_distance)) {
            let allocating = counts.iter().filter(|&&count| count > 0).count();
            assert!(
                allocating <= counts.len() / 4,
                "{side}, {view_distance:?}: {allocating} ticks"
            );
        }
    }
}
