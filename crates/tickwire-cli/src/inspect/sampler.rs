//! What has changed in a client's world and on its link since the last look.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value as Json, json};
use tickwire::schema::{ComponentId, Value};
use tickwire::snapshot::Breakdown;
use tickwire::{Change, Client, Entity, World};

use super::history::Frame;
use super::json::add_fields;

pub struct Sampler {
    start: Instant,
    count: u64,
    breakdown: Option<Breakdown>,
    /// They move with their parents, without a change of their own.
    attached: BTreeSet<Entity>,
}

pub fn describe(client: &Client, address: &str) -> Json {
    let server = client.server_info();
    json!({
        "address": address,
        "game": server.map(|it| &it.game),
        "version": server.map(|it| it.game_version),
        // Tells a page that is still open from an earlier run to start anew.
        "run": std::process::id(),
    })
}

impl Sampler {
    pub fn new() -> Self {
        Self { start: Instant::now(), count: 0, breakdown: None, attached: BTreeSet::new() }
    }

    pub fn sample(&mut self, client: &mut Client) -> Frame {
        let (mut entities, mut resources) = (std::mem::take(&mut self.attached), BTreeSet::new());
        while let Some(change) = client.poll_change() {
            match change {
                Change::Resource(id) => _ = resources.insert(id),
                _ => entities.extend(change.entity()),
            }
        }
        let world = client.world();
        self.attached = entities.iter().copied().filter(|&it| world.parent(it).is_some()).collect();
        let resource = |id| {
            let value =
                world.resource_value(id).map(|value| raw(&fields(world, [(id, value)]).into()));
            Some((world.schema().component(id)?.name().to_owned(), value))
        };
        self.count += 1;
        Frame {
            number: self.count - 1,
            secs: self.start.elapsed().as_secs_f64(),
            tick: client.latest_tick().map_or(0, |tick| tick.get()),
            entities: entities
                .into_iter()
                .filter_map(|it| Some((it.id()?, entity(world, it))))
                .collect(),
            resources: resources.into_iter().filter_map(resource).collect(),
            costs: raw(&self.costs(client)),
        }
    }

    fn costs(&mut self, client: &Client) -> Json {
        let (stats, now) = (client.stats(), client.breakdown());
        let before = std::mem::replace(&mut self.breakdown, now.clone());
        let new = now
            .map(|now| before.map_or(now.clone(), |before| now.since(&before)))
            .unwrap_or_default();
        let own = [
            ("(entities)", new.entities()),
            ("(framing)", new.framing()),
            ("(model)", new.model()),
        ];
        let mut bytes = BTreeMap::from(own.map(|(name, bytes)| (name.to_owned(), bytes)));
        for field in new.fields() {
            *bytes.entry(field.path().to_owned()).or_default() += field.bytes();
        }
        bytes.retain(|_, bytes| *bytes > 0.0);
        json!({
            "bytes": bytes,
            "roundTrip": stats.round_trip.as_secs_f64() * 1e3,
            "loss": stats.loss * 100.0,
            "down": stats.received_bytes_per_sec,
            "up": stats.sent_bytes_per_sec,
        })
    }
}

fn entity(world: &World, entity: Entity) -> Option<Box<RawValue>> {
    let values = world.components_of(entity).filter_map(|id| Some((id, world.value(entity, id)?)));
    let position = world.position(entity).filter(|it| it.iter().all(|part| part.is_finite()));
    world.contains(entity).then(|| raw(&json!({ "at": position, "fields": fields(world, values) })))
}

fn fields(
    world: &World,
    values: impl IntoIterator<Item = (ComponentId, Value)>,
) -> Map<String, Json> {
    let mut out = Map::new();
    for (id, value) in values {
        if let Some(component) = world.schema().component(id) {
            add_fields(component.name(), component.ty(), &value, &mut out);
        }
    }
    out
}

fn raw(value: &Json) -> Box<RawValue> {
    to_raw_value(value).expect("a JSON value can be written")
}
