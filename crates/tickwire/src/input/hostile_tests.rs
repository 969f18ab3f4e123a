//! What a hostile peer can send beside the snapshots, which no public call lets a test do.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::queue::{InputQueue, Now};
use crate::event::inbox::Inbox;
use crate::owned::Umpire;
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
fn random_parcels_are_refused_or_give_values_in_range() {
    let protocol = Protocol::builder("test").input::<Controls>().event::<Word>();
    let protocol = protocol.owner_writes::<Cursor>(|_, new, _| new.0 < 1000).build().unwrap();
    let (schema, mut world, client) =
        (protocol.schema(), protocol.new_world(), ClientId::from_bits(1 << 16));
    let (layout, player) = (&schema.input_signal().unwrap().layout, world.spawn(Cursor(0)));
    world.set_owner(player, client);
    let (mut queue, mut umpire, mut inbox) =
        (InputQueue::new(layout), Umpire::default(), Inbox::new(schema, schema).unwrap());
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut steady = InputQueue::new(layout);
    for round in 0..200_000 {
        let bytes: Vec<u8> = (0..random.random_range(0..24))
            .map(|_| random.random::<u8>() & random.random::<u8>())
            .collect();
        let now = Now { time: Time::ZERO, tick: round / 1000, phase: 0.0, rate: 60, window: 128 };
        _ = queue.receive(&mut Unpacker::new(&bytes), layout, now);
        // A random era shuts all earlier ones out, so a second queue gets the first era alone.
        let mut parcel = BitWriter::default();
        parcel.small(0);
        bytes.iter().for_each(|&byte| parcel.bits(8, byte.into()));
        _ = steady.receive(&mut Unpacker::new(&parcel.into_bytes()), layout, now);
        umpire.review(&mut world, now.time);
        _ = umpire.receive(
            &mut Unpacker::new(&bytes),
            (client, round),
            &mut world,
            &protocol.checks,
            now.time,
        );
        _ = inbox.receive(&bytes, |_| {});
        inbox.next(now.tick as f64, 15.0, now.window).and_then(|event| event.get::<Word>());
        if round % 1000 == 0 {
            for queue in [&mut queue, &mut steady] {
                queue.advance(layout, now);
                world.give_input(0, queue.current.0.record.all());
                assert!(world.get::<Controls>(player).unwrap().turn.abs() <= 3);
            }
            assert!(world.get::<Cursor>(player).unwrap().0 < 1000);
        }
    }
    assert!(steady.stats.on_time > 10, "hardly any parcel was an input");
}
