//! Bytes that must be the same on every platform and in every build.
//!
//! If one of these fails, a format has changed, and its version has to change with it.

use tickwire::schema::{ComponentType, Schema};
use tickwire::snapshot::Meter;
use tickwire::{Entity, Wire};

use crate::game::*;
use crate::schema::{Everything, Order, everything};

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// FNV-1a.
fn digest(state: u64, bytes: &[u8]) -> u64 {
    bytes.iter().fold(state, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

fn schema() -> Schema {
    Schema::new(
        [ComponentType::of::<Everything>(), ComponentType::of::<Position>()].map(Result::unwrap),
    )
    .unwrap()
}

#[test]
fn a_schema() {
    let bytes = Schema::new([ComponentType::of::<Order>().unwrap()]).unwrap().to_bytes();
    assert_eq!(
        hex(&bytes),
        "0201054f7264657200000e054f72646572030457616974000002476f00010130000a022001000000000000\
         d03f020641747461636b00020674617267657400080573686f74730009010800"
    );
    assert_eq!(digest(0, &schema().to_bytes()), 15_097_361_096_595_024_026);
}

#[test]
fn a_message() {
    assert_eq!(
        hex(&everything().encode().unwrap()),
        "f77fffffffffffffffffffffffffffffffff1ff80100000000000000353333333333737ffa80c103000b\
         0000000c036772c3bcc39f654373636f75744200ff074212146708000000704010006109000362ffff00"
    );
}

#[test]
fn a_first_snapshot() {
    let mut meter = Meter::new(&schema()).unwrap();
    meter.world_mut().spawn(everything());
    assert_eq!(
        meter.send(Some(1000)).payloads().map(hex).collect::<String>(),
        "084f2c3e0fa0bcce69b817eae747450e000024274cf21f33333555ac9690510689b7cbb42c036cabfea1\
         f4f552790af7a77cb6c62e103dccf0c512bd4cd77e20aebd70009d6c00791269"
    );
}

/// This pins learning too. A server may learn otherwise without a new format.
#[test]
fn a_match_with_its_models() {
    let (mut meter, mut hash) = (Meter::new(&schema()).unwrap(), 0);
    let player = meter.world_mut().spawn(everything());
    for tick in 0..600_u32 {
        let (world, dice) = (meter.world_mut(), noise(tick as usize));
        world.spawn_as(100 + tick, Position([dice as f32 / 1e8, 0.0])).unwrap();
        world.despawn(Entity::from_id(100 + tick - dice % 40));
        for (entity, mut position) in world.query_mut::<&mut Position>() {
            position.0[1] += (entity.id().unwrap() % 7) as f32 * 0.11;
        }
        let state = world.get_mut::<Everything>(player).unwrap();
        (state.exact, state.level) = (state.exact * 1.01, (dice % 3) as i32);
        state.orders[1] = Order::Go([tick as f32, 1.0]);

        let snapshot = meter.send(None);
        hash = snapshot.payloads().fold(hash, digest);
        meter.deliver(snapshot).unwrap();
        tick.checked_sub(2).into_iter().for_each(|old| meter.acknowledge(old.into()));
    }
    assert!(meter.breakdown().model() > 0.0);
    assert_eq!((meter.breakdown().bytes(), hash), (11_670, 12_289_045_508_398_617_158));
}
