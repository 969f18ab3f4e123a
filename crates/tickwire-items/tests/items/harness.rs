//! A server with a clerk, and players who each own an inventory.

use std::time::Duration;

use tickwire::sim::{Link, Network};
use tickwire::{Client, ClientEvent, ClientId, Entity, Protocol, Reply, Server, ServerEvent, Wire};
use tickwire_items::{
    Answer, Catalogue, Clerk, Inventory, Item, ItemError, Notice, Request, Slot, Trade, TradeEnded,
    Watcher, WithItems,
};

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

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn distant() -> Link {
    Link::new().delay(ms(50))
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

pub struct Player {
    pub client: Client,
    pub id: ClientId,
    pub bag: Entity,
    pub watcher: Watcher<Wear>,
    pub notices: Vec<Notice>,
    pub endings: Vec<TradeEnded>,
    replies: Vec<Reply>,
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

pub struct Game {
    pub network: Network,
    pub server: Server,
    pub clerk: Clerk<Wear>,
    pub players: Vec<Player>,
    pub pulse: Entity,
}

impl Game {
    pub fn new(seed: u64, clerk: Clerk<Wear>) -> Self {
        let network = Network::new(seed);
        let mut server = network.listen(Server::builder(protocol()).timeout(ms(3000))).unwrap();
        let pulse = server.world_mut().spawn(Pulse(0));
        Self { network, server, clerk, players: Vec::new(), pulse }
    }

    pub fn of<const N: usize>(bags: [Bag; N]) -> Self {
        Self::new(1, Clerk::new(&catalogue())).with(bags)
    }

    pub fn with<const N: usize>(mut self, bags: [Bag; N]) -> Self {
        for bag in bags {
            let bag = self.server.world_mut().spawn(bag);
            self.join(bag, distant());
        }
        self.run(ms(500));
        self
    }

    pub fn join(&mut self, bag: Entity, link: Link) {
        let builder = Client::builder(protocol());
        let mut client = self.network.connect(builder, self.server.local_addr()).unwrap();
        self.network.set_link(client.local_addr(), link);
        while !matches!(client.poll_event(), Some(ClientEvent::Connected)) {
            assert_eq!(client.reason(), None);
            self.run_frame();
            client.update().unwrap();
        }
        let (id, watcher) = (client.id().unwrap(), Watcher::new(&catalogue()));
        self.server.world_mut().set_owner(bag, id);
        let (notices, endings, replies) = Default::default();
        self.players.push(Player { client, id, bag, watcher, notices, endings, replies });
    }

    pub fn bag(&self, player: usize) -> &Bag {
        self.server.world().get(self.players[player].bag).unwrap()
    }

    pub fn bag_mut(&mut self, player: usize) -> &mut Bag {
        self.server.world_mut().get_mut(self.players[player].bag).unwrap()
    }

    pub fn run_frame(&mut self) {
        self.network.advance(ms(10));
        self.server.update().unwrap();
        while let Some(event) = self.server.poll_event() {
            match event {
                ServerEvent::Call { call, .. } => {
                    assert!(self.clerk.handle(&mut self.server, &call))
                }
                ServerEvent::Warning(warning) => panic!("{warning}"),
                _ => {}
            }
        }
        self.clerk.update(&mut self.server);
        while let Some(mut tick) = self.server.next_tick() {
            let now = Pulse(tick.tick().get());
            tick.insert(self.pulse, now).unwrap();
        }
        for player in &mut self.players {
            player.client.update().unwrap();
            while let Some(event) = player.client.poll_event() {
                match event {
                    ClientEvent::Reply(reply) => player.replies.push(reply),
                    ClientEvent::Call(call) => player.endings.push(call.get().unwrap()),
                    _ => {}
                }
            }
            player.notices.extend(player.watcher.poll(player.client.world()));
        }
    }

    pub fn run(&mut self, span: Duration) {
        (0..span.as_millis() / 10).for_each(|_| self.run_frame());
    }

    /// Returns in the frame in which the answer comes.
    pub fn ask(&mut self, player: usize, request: Request) -> Result<(), ItemError> {
        self.players[player].client.request(&request, ms(20_000)).unwrap();
        loop {
            self.run_frame();
            if let Some(reply) = self.players[player].replies.pop() {
                return reply.get::<Answer>().unwrap().outcome();
            }
        }
    }
}
