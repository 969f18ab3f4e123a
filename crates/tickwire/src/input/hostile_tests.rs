//! What a hostile peer can send beside the snapshots, which no public call lets a test do.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::queue::InputQueue;
use crate::clock::TickTime;
use crate::event::EventReceiver;
use crate::owner_write::WriteValidator;
use crate::schema::packed::Unpacker;
use crate::wire::bits::BitWriter;
use crate::{ClientId, Protocol, Time, Wire};

#[derive(Wire)]
struct Controls {
    #[wire(range = -3..=3)]
    turn: i32,
    #[wire(press)]
    orders: Vec<Option<u8>>,
}

#[derive(Wire)]
struct Word(String);

#[derive(Wire)]
struct Cursor(u16);

#[test]
fn random_payloads_are_refused_or_give_values_in_range() {
    let protocol = Protocol::builder("test").input::<Controls>().event::<Word>();
    let protocol = protocol.owner_writes::<Cursor>(|_, new, _| new.0 < 1000).build().unwrap();
    let (schema, mut world, client) =
        (protocol.schema(), protocol.new_world(), ClientId::from_bits(1 << 16));
    let (layout, player) = (&schema.input_signal().unwrap().layout, world.spawn(Cursor(0)));
    world.set_owner(player, client);
    let (mut queue, mut writes, mut events) = (
        InputQueue::new(layout, 128),
        WriteValidator::new(schema, protocol.checks.clone()),
        EventReceiver::default(),
    );
    events.on_server_schema(schema, schema).unwrap();
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut steady = InputQueue::new(layout, 128);
    for round in 0..200_000 {
        let bytes: Vec<u8> = (0..random.random_range(0..24))
            .map(|_| random.random::<u8>() & random.random::<u8>())
            .collect();
        let now = TickTime { time: Time::ZERO, tick: round / 1000, phase: 0.0, rate: 60 };
        _ = queue.receive(&mut Unpacker::new(&bytes), layout, now);
        // A random epoch shuts all earlier ones out, so a second queue gets the first epoch alone.
        let mut payload = BitWriter::default();
        payload.small(0);
        bytes.iter().for_each(|&byte| payload.bits(8, byte.into()));
        _ = steady.receive(&mut Unpacker::new(&payload.into_bytes()), layout, now);
        writes.review(&mut world, now.time);
        _ = writes.receive(client, round, &bytes, &mut world, now.time);
        _ = events.receive(&bytes, |_| {});
        events.next(now.tick as f64, 15.0, 128).and_then(|event| event.get::<Word>());
        if round % 1000 == 0 {
            for queue in [&mut queue, &mut steady] {
                queue.advance(layout, now);
                world.storage_mut().give_input(0, queue.current().0.record.all());
                assert!(world.get::<Controls>(player).unwrap().turn.abs() <= 3);
            }
            assert!(world.get::<Cursor>(player).unwrap().0 < 1000);
        }
    }
    assert!(steady.stats().on_time > 10, "hardly any payload was an input");
}
