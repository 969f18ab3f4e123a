use bevy_ecs::prelude::*;
use bevy_tickwire::prelude::*;

use crate::calls::{ANSWERS, log_calls, open_shop, shop};
use crate::game::*;

#[test]
fn a_host_plays_through_the_code_that_serves_the_others() {
    let mut game = Game::new(1, 1);
    game.server.add_observer(|joined: On<Add, ConnectedClient>, mut commands: Commands| {
        commands.spawn((Body::default(), ControlledBy(joined.entity)));
    });
    game.server.command(|it| _ = it.spawn(LocalClient));
    game.run(2);
    game.server.world_mut().resource_mut::<Keys>().0 = Controls { run: 1, fire: true };
    game.run(40);
    let player = game.server.one::<(With<Mine>, Without<Rocket>)>();
    assert!((game.server.get::<Body>(player).at[0] - 4.0).abs() < 0.15);
    assert_eq!(game.server.all::<(With<Mine>, With<Rocket>)>().len(), 1);
    assert_eq!(game.clients[0].all::<With<Interpolated>>().len(), 2);
    assert_eq!([game.server.log(), game.clients[0].log()], [["bang"], ["bang"]]);
}

#[test]
fn a_host_calls_and_is_called() {
    let mut game = Game::new(2, 1);
    game.server.world_mut().spawn(LocalClient);
    open_shop(&mut game.server);
    [&mut game.server, &mut game.clients[0]].into_iter().for_each(log_calls);
    game.server.command(|it| it.call_server(Say(1)));
    game.clients[0].command(|it| it.call_server(Say(2)));
    game.run(60);
    assert_eq!([game.server.log(), game.clients[0].log()], [["2"], ["1"]]);

    shop(&mut game.server);
    game.run(180);
    assert_eq!(game.server.log(), ANSWERS);
}

#[test]
fn a_host_gets_a_call_for_which_another_client_has_no_room() {
    #[derive(Wire, Clone)]
    struct Map(Vec<u8>);

    let mut game = Game::with(3, 1, |app| _ = app.add_call::<Map>(Caller::Server));
    game.server.world_mut().spawn(LocalClient);
    log_calls(&mut game.server);
    let client = game.joined[0];
    while game.server.log().is_empty() {
        game.server.command(|it| it.call_clients(client, Map(vec![7; 4 << 20])));
    }
    game.server.command(|it| it.call_clients(Audience::All, Say(1)));
    let log = game.server.log();
    assert!(log.len() == 2 && log.contains(&"1".into()), "{log:?}");
}
