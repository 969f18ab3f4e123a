//! A client that plays with the server's schema, as a script language does.

use tickwire::schema::Value;
use tickwire::sim::Network;
use tickwire::{Client, Protocol, Server};

use crate::game::*;

#[test]
fn it_sends_inputs_and_predicts_with_no_type_of_its_own() {
    let network = Network::new(1);
    let mut server = network.listen(Server::builder(protocol().build().unwrap())).unwrap();
    let blank = Client::builder(Protocol::builder("test").build().unwrap());
    let mut client = network.connect(blank.adopt_schema(), server.local_addr()).unwrap();
    let [avatar, _] = [(); 2].map(|()| server.world_mut().spawn((Body::default(), Gun::default())));
    let input = Value::Struct(vec![Value::Int(1), Value::Bool(false), Value::Bool(false)]);
    let mut driven_ticks = 0;
    for _ in 0..120 {
        server.wait().unwrap();
        client.id().into_iter().for_each(|id| server.world_mut().control(avatar, id));
        while let Some(mut tick) = server.next_tick() {
            step(&mut tick);
        }
        client.update().unwrap();
        assert_eq!(client.set_input_value(&input).is_ok(), client.is_connected());
        while let Some(tick) = client.next_tick() {
            driven_ticks += usize::from(tick.input_value(avatar).as_ref() == Some(&input));
        }
    }
    assert!(driven_ticks > 60 && server.world().get::<Body>(avatar).unwrap().at[0] > 3.0);
    assert_eq!(Vec::from_iter(client.world().predicted()), [avatar]);

    let gun = client.world().schema().id_by_name("Gun").unwrap();
    for world in [server.world(), client.world()] {
        assert_eq!(
            world
                .values(gun)
                .filter(|(entity, value)| world.value(*entity, gun).as_ref() == Some(value))
                .count(),
            2
        );
    }

    let own = Client::builder(protocol().build().unwrap()).adopt_schema();
    assert!(
        network
            .connect(own, server.local_addr())
            .unwrap_err()
            .to_string()
            .contains("none of its own")
    );
}
