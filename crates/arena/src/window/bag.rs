//! What the player does with the inventory panel.

use anyhow::Result;
use arena::net;
use arena::rules::items::{CATALOGUE, SLOTS, UseMedkit, Wear, bag_of};
use arena::rules::{Body, Player};
use macroquad::prelude::{KeyCode, is_key_pressed};
use tickwire::{Client, ClientEvent, Entity, World};
use tickwire_items::{Answer, Inventory, Notice, Pick, Request, Slot, Trade, TradeEnded, Watcher};

pub const COLUMNS: u32 = 4;
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);

pub struct BagPanel {
    pub is_open: bool,
    pub cursor: u32,
    /// The slot whose item follows the cursor.
    pub lifted: Option<u32>,
    /// The other player's bag that is shown.
    pub inspected: Option<Entity>,
    /// The trade as it was drawn last, which is what a key press agrees to.
    pub trade: Option<(Entity, Trade<Wear>)>,
    watcher: Watcher<Wear>,
}

/// The other player who is nearest.
pub fn nearest(world: &World) -> Option<Entity> {
    let me = net::me(world)?;
    let here = world.get::<Body>(me)?.position;
    let others = world.query::<(&Body, &Player)>().filter(|&(other, _)| other != me);
    let distances = others.map(|(other, (body, _))| (other, body.position.distance(here)));
    distances.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(other, _)| other)
}

impl BagPanel {
    pub fn new() -> Self {
        let watcher = Watcher::new(&CATALOGUE);
        Self { is_open: false, cursor: 0, lifted: None, inspected: None, trade: None, watcher }
    }

    /// Returns what the player should be told.
    pub fn update(&mut self, client: &mut Client, events: &[ClientEvent]) -> Result<Vec<String>> {
        self.is_open ^= is_key_pressed(KeyCode::Tab);
        if is_key_pressed(KeyCode::H) {
            client.call(&UseMedkit)?;
        }
        for request in self.read_keys(client.world()).unwrap_or_default() {
            client.request(&request, PATIENCE)?;
        }
        let (world, had_trade) = (client.world(), self.trade.is_some());
        self.trade = world.query::<&Trade<Wear>>().next().map(|(at, trade)| (at, trade.clone()));
        self.is_open |= self.trade.is_some() && !had_trade;
        let mut news = Vec::from_iter(events.iter().filter_map(outcome));
        for notice in self.watcher.poll(world) {
            match notice {
                Notice::Opened(bag) if !world.is_mine(bag) => self.inspected = Some(bag),
                Notice::Closed(bag) => _ = self.inspected.take_if(|&mut shown| shown == bag),
                Notice::UnknownItem(name) => news.push(format!("This build has no item {name:?}")),
                _ => {}
            }
        }
        Ok(news)
    }

    fn read_keys(&mut self, world: &World) -> Option<Vec<Request>> {
        let inventory = bag_of(world, net::me(world)?)?;
        let (own, other) = (world.get(inventory)?, nearest(world).and_then(|it| bag_of(world, it)));
        let mut requests = Vec::new();
        if is_key_pressed(KeyCode::Q) {
            self.is_open = true;
            requests.extend(
                self.inspected.map(Request::StopInspecting).or(other.map(Request::Inspect)),
            );
        }
        if is_key_pressed(KeyCode::T) {
            requests.extend(other.map(|with| Request::OpenTrade { inventory, with }));
        }
        if self.is_open {
            requests.extend(self.arrange(inventory, own));
            requests.extend(self.bargain(inventory, own));
        }
        Some(requests)
    }

    fn arrange(&mut self, inventory: Entity, own: &Inventory<Wear>) -> Option<Request> {
        let (back, up) = (SLOTS - 1, SLOTS - COLUMNS);
        for (key, step) in [
            (KeyCode::Right, 1),
            (KeyCode::Left, back),
            (KeyCode::Down, COLUMNS),
            (KeyCode::Up, up),
        ] {
            self.cursor = (self.cursor + step * u32::from(is_key_pressed(key))) % SLOTS;
        }
        let (slot, here) = (|index| Slot { inventory, index }, own.get(self.cursor));
        if is_key_pressed(KeyCode::G) {
            let to = slot((0..SLOTS).find(|&index| own.get(index).is_none())?);
            return Some(Request::Split { from: slot(self.cursor), to, count: here?.count() / 2 });
        }
        is_key_pressed(KeyCode::Enter).then_some(())?;
        let Some(lifted) = self.lifted.take() else {
            self.lifted = here.map(|_| self.cursor);
            return None;
        };
        let (from, to) = (slot(lifted), slot(self.cursor));
        let stacks = here
            .zip(own.get(lifted))
            .is_some_and(|(a, b)| a.name() == b.name() && a.seed().is_none());
        (from != to).then_some(if stacks {
            Request::Merge { from, to }
        } else {
            Request::Move { from, to }
        })
    }

    fn bargain(&self, inventory: Entity, own: &Inventory<Wear>) -> Option<Request> {
        let &(trade, ref state) = self.trade.as_ref()?;
        if is_key_pressed(KeyCode::O) {
            let offered =
                || state.sides_for(inventory).into_iter().flat_map(|[mine, _]| mine.picks());
            let mut picks = Vec::from_iter(offered().filter(|pick| pick.index != self.cursor));
            if picks.len() == offered().count() {
                picks.push(Pick { index: self.cursor, count: own.get(self.cursor)?.count() });
            }
            return Some(Request::Offer { trade, inventory, picks });
        }
        let consent = is_key_pressed(KeyCode::Y).then(|| state.accept(trade, inventory));
        consent.or(is_key_pressed(KeyCode::N).then_some(Request::Cancel { trade, inventory }))
    }
}

fn outcome(event: &ClientEvent) -> Option<String> {
    match event {
        ClientEvent::Reply(reply) => Some(match reply.get().map(Answer::outcome) {
            Ok(outcome) => format!("Refused: {}", outcome.err()?),
            Err(error) => format!("Not known: {error}"),
        }),
        ClientEvent::Call(call) => Some(
            if call.get::<TradeEnded>()?.is_done { "Traded" } else { "The trade is off" }.into(),
        ),
        _ => None,
    }
}
