//! A server with a clerk, and players who each own an inventory.

use tickwire::sim::Link;
use tickwire::{ClientEvent, Entity, Protocol, Reply, Server, ServerEvent, Step, Wire};
use tickwire_items::{
    Answer, Catalogue, Clerk, Inventory, Item, ItemError, Notice, Request, Slot, Trade, TradeEnded,
    Watcher, WithItems,
};

use super::harness;
pub use super::harness::*;

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Wear(pub u8);

/// The server's tick, so that a test can tell how fresh the rest of the world is.
#[derive(Wire, Debug, Clone, Copy)]
pub struct Pulse(pub u64);

pub type Bag = Inventory<Wear>;

#[derive(Wire)]
pub struct Mule {
    pub pack: Bag,
}

pub fn protocol() -> Protocol {
    let protocol = Protocol::builder("items").send_rate(20);
    protocol.component::<Pulse>().component::<Mule>().items::<Wear>().build().unwrap()
}

pub fn catalogue() -> Catalogue {
    Catalogue::new().with("arrow", 50, ()).with("gold", 1000, ()).with("sword", 1, ())
}

pub fn arrows(count: u32) -> Item<Wear> {
    Item::stack("arrow", count)
}

pub fn sword(seed: u128) -> Item<Wear> {
    Item::instance("sword", seed, Wear(0))
}

pub fn bag(slots: u32, items: &[Item<Wear>]) -> Bag {
    let mut bag = Bag::new(slots).unwrap();
    (0..).zip(items).for_each(|(slot, item)| bag.put(slot, item, &catalogue()).unwrap());
    bag
}

pub struct Owner {
    pub bag: Entity,
    pub watcher: Watcher<Wear>,
    pub notices: Vec<Notice>,
    pub endings: Vec<TradeEnded>,
    replies: Vec<Reply>,
}

impl Default for Owner {
    fn default() -> Self {
        let (notices, endings, replies) = Default::default();
        Self { bag: Entity::NONE, watcher: Watcher::new(&catalogue()), notices, endings, replies }
    }
}

pub struct Market {
    pub clerk: Clerk<Wear>,
    pub pulse: Entity,
}

pub type Game = harness::Game<Market>;
pub type Player = harness::Player<Owner>;

impl Logic for Market {
    type Player = Owner;

    fn serve(&mut self, server: &mut Server, events: &[ServerEvent]) {
        for event in events {
            match event {
                ServerEvent::Call { call, .. } => assert!(self.clerk.handle(server, call)),
                ServerEvent::Warning(warning) => panic!("{warning}"),
                _ => {}
            }
        }
        self.clerk.update(server);
    }

    fn step(&mut self, tick: &mut Step<'_>) {
        let now = Pulse(tick.tick().get());
        tick.insert(self.pulse, now).unwrap();
    }

    fn after_events(Player { client, events, own, .. }: &mut Player, first_new: usize) {
        for event in &events[first_new..] {
            match event {
                ClientEvent::Reply(reply) => own.replies.push(reply.clone()),
                ClientEvent::Call(call) => own.endings.push(call.get().unwrap()),
                _ => {}
            }
        }
        own.notices.extend(own.watcher.poll(client.world()));
    }
}

impl Player {
    pub fn slot(&self, index: u32) -> Slot {
        Slot { inventory: self.bag, index }
    }

    pub fn sees(&self, bag: Entity) -> Option<&Bag> {
        self.client.world().get(bag)
    }

    pub fn trades(&self) -> Vec<(Entity, Trade<Wear>)> {
        self.client.world().query::<&Trade<Wear>>().map(|(at, it)| (at, it.clone())).collect()
    }
}

impl Game {
    pub fn new(seed: u64, clerk: Clerk<Wear>) -> Self {
        let server = Server::builder(protocol()).timeout(ms(3000));
        let frame = vec![Stage::Wait(ms(10)), Stage::Server, Stage::Clients];
        let mut game = Self::start(seed, server, frame, Market { clerk, pulse: Entity::NONE });
        game.logic.pulse = game.world().spawn(Pulse(0));
        game
    }

    pub fn of<const N: usize>(bags: [Bag; N]) -> Self {
        Self::new(1, Clerk::new(&catalogue())).with(bags)
    }

    pub fn with<const N: usize>(mut self, bags: [Bag; N]) -> Self {
        for bag in bags {
            let bag = self.server.world_mut().spawn(bag);
            self.admit(bag, distant());
        }
        self.run(ms(500));
        self
    }

    pub fn admit(&mut self, bag: Entity, link: Link) {
        let player = self.join(self.builder(), link);
        let id = self.id(player);
        self.world().set_owner(bag, id);
        self.players[player].bag = bag;
    }

    pub fn bag(&self, player: usize) -> &Bag {
        self.server.world().get(self.players[player].bag).unwrap()
    }

    pub fn bag_mut(&mut self, player: usize) -> &mut Bag {
        self.server.world_mut().get_mut(self.players[player].bag).unwrap()
    }

    /// Returns in the frame in which the answer comes.
    pub fn ask(&mut self, player: usize, request: Request) -> Result<(), ItemError> {
        self.players[player].client.request(&request, ms(20_000)).unwrap();
        loop {
            self.step();
            if let Some(reply) = self.players[player].replies.pop() {
                return reply.get::<Answer>().unwrap().outcome();
            }
        }
    }
}
