//! A server and its clients on a simulated network, with all that each was told.

use std::time::Duration;

use tickwire::sim::{Link, Network};
use tickwire::{
    Call, Caller, Client, ClientEvent, ClientId, Entity, Protocol, ProtocolBuilder, Server,
    ServerBuilder, ServerEvent, Wire, World,
};

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Ship {
    #[wire(step = 0.01, position)]
    pub at: [f32; 2],
    pub team: u8,
}

#[derive(Wire, Debug, Clone, PartialEq)]
pub struct ChangeTeam {
    #[wire(range = 0..=3)]
    pub team: u8,
    pub ships: Vec<Entity>,
}

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Note(pub u32);

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Kick(pub u8);

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Buy(pub u8);

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Receipt(pub Option<Entity>);

pub const SHIP: Ship = Ship { at: [0.0; 2], team: 0 };

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn distant() -> Link {
    Link::new().delay(ms(50))
}

pub fn awful() -> Link {
    distant().jitter(ms(15)).loss(0.2).duplicates(0.05).reorder(0.05, ms(120))
}

pub fn protocol() -> ProtocolBuilder {
    let protocol = Protocol::builder("test").tick_rate(60).send_rate(20).component::<Ship>();
    let protocol = protocol.call::<ChangeTeam>(Caller::Server).call::<Note>(Caller::Anyone);
    protocol
        .call::<Kick>(Caller::Host)
        .operator("op", Caller::Anyone)
        .request::<Buy, Receipt>(Caller::Anyone)
}

pub struct Peer {
    pub client: Client,
    pub id: ClientId,
    pub events: Vec<ClientEvent>,
}

pub type Handler = Box<dyn FnMut(&mut Client, &Call)>;

pub struct Game {
    pub network: Network,
    pub server: Server,
    pub events: Vec<ServerEvent>,
    pub peers: Vec<Peer>,
    /// Runs on a client as each call comes.
    pub handler: Handler,
    pub is_paused: bool,
}

impl Peer {
    pub fn calls(&self) -> Vec<&Call> {
        self.events
            .iter()
            .filter_map(|it| if let ClientEvent::Call(call) = it { Some(call) } else { None })
            .collect()
    }

    pub fn notes(&self) -> Vec<u32> {
        self.calls().iter().filter_map(|call| Some(call.get::<Note>()?.0)).collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        let text = |it: &ClientEvent| {
            if let ClientEvent::Warning(it) = it { Some(it.to_string()) } else { None }
        };
        self.events.iter().filter_map(text).collect()
    }
}

impl Game {
    pub fn with(seed: u64, server: ServerBuilder) -> Self {
        let network = Network::new(seed);
        let (server, handler) =
            (network.listen(server).unwrap(), Box::new(|_: &mut Client, _: &Call| {}));
        Self { network, server, events: Vec::new(), peers: Vec::new(), handler, is_paused: false }
    }

    pub fn of(clients: usize, seed: u64, link: Link) -> Self {
        let mut game = Self::with(seed, Server::builder(protocol().build().unwrap()));
        (0..clients).for_each(|_| _ = game.join(link));
        game.run(ms(500));
        game
    }

    pub fn world(&mut self) -> &mut World {
        self.server.world_mut()
    }

    pub fn join(&mut self, link: Link) -> ClientId {
        self.join_as(Client::builder(self.server.protocol().clone()), link)
    }

    /// Returns once the client has had its first event.
    pub fn join_as(&mut self, client: tickwire::ClientBuilder, link: Link) -> ClientId {
        let mut client = self.network.connect(client, self.server.local_addr()).unwrap();
        self.network.set_link(client.local_addr(), link);
        let first = loop {
            self.run_frame();
            client.update().unwrap();
            if let Some(event) = client.poll_event() {
                break event;
            }
        };
        let id = client.id().unwrap();
        self.peers.push(Peer { client, id, events: vec![first] });
        id
    }

    pub fn set_link(&self, peer: usize, link: Link) {
        self.network.set_link(self.peers[peer].client.local_addr(), link);
    }

    pub fn run_frame(&mut self) {
        self.network.advance(ms(5));
        self.server.update().unwrap();
        self.events.extend(std::iter::from_fn(|| self.server.poll_event()));
        while !self.is_paused && self.server.next_tick().is_some() {}
        for Peer { client, events, .. } in &mut self.peers {
            client.update().unwrap();
            while client.next_tick().is_some() {}
            while let Some(event) = client.poll_event() {
                if let ClientEvent::Call(call) = &event {
                    (self.handler)(client, call);
                }
                events.push(event);
            }
        }
    }

    pub fn run(&mut self, span: Duration) {
        (0..span.as_millis() / 5).for_each(|_| self.run_frame());
    }

    /// Returns how long it took.
    #[track_caller]
    pub fn run_until(&mut self, done: impl Fn(&Self) -> bool) -> Duration {
        let start = self.network.now();
        while !done(self) {
            assert!(self.network.now() - start < ms(120_000), "it never happened");
            self.run_frame();
        }
        self.network.now() - start
    }

    /// What the clients have called.
    pub fn calls(&self) -> Vec<&Call> {
        self.events
            .iter()
            .filter_map(
                |it| if let ServerEvent::Call { call, .. } = it { Some(call) } else { None },
            )
            .collect()
    }
}
