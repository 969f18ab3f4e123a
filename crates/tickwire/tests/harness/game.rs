//! A server and its clients, with all that each was told.

use std::net::SocketAddr;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use tickwire::sim::{Link, Network};
use tickwire::{
    Call, Channel, Client, ClientBuilder, ClientEvent, ClientId, ClientInfo, ClientState, Event,
    Reason, Server, ServerBuilder, ServerEvent, Step, World,
};

use super::{Simulation, secs};

/// What a suite's game does beside serving its connections.
pub trait Logic {
    /// What it keeps for each player.
    type Player: Default;

    /// Before the server's ticks, with its new events.
    fn serve(&mut self, _server: &mut Server, _events: &[ServerEvent]) {}

    /// The step function, on every machine.
    fn step(&mut self, _tick: &mut Step<'_>) {}

    fn before_ticks(_player: &mut Player<Self::Player>) {}

    fn after_ticks(_player: &mut Player<Self::Player>) {}

    /// With the place of its first new event.
    fn after_events(_player: &mut Player<Self::Player>, _first_new: usize) {}
}

impl Logic for () {
    type Player = ();
}

/// One part of a frame.
#[derive(Debug, Clone, Copy)]
pub enum Stage {
    Server,
    Clients,
    Wait(Duration),
}

impl Stage {
    /// A frame in which the clients run half way between two runs of the server.
    pub fn staggered(frame: Duration) -> Vec<Self> {
        vec![Self::Server, Self::Wait(frame / 2), Self::Clients, Self::Wait(frame / 2)]
    }

    /// A frame in which all run at the same moment.
    pub fn together(frame: Duration) -> Vec<Self> {
        vec![Self::Server, Self::Clients, Self::Wait(frame)]
    }
}

/// Which ticks the server runs when it has its turn.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pace {
    Paused,
    WhenDue,
    Always,
}

pub struct Player<P = ()> {
    pub client: Client,
    pub events: Vec<ClientEvent>,
    /// Whether its game has frames, and whether it reads its events.
    pub runs: bool,
    pub reads: bool,
    /// The server knows it before the client does.
    early_id: Option<ClientId>,
    pub own: P,
}

impl<P> Deref for Player<P> {
    type Target = P;

    fn deref(&self) -> &P {
        &self.own
    }
}

impl<P> DerefMut for Player<P> {
    fn deref_mut(&mut self) -> &mut P {
        &mut self.own
    }
}

impl<P> Player<P> {
    pub fn id(&self) -> ClientId {
        self.client.id().or(self.early_id).expect("the client has joined")
    }

    pub fn messages(&self, channel: Channel) -> Vec<&[u8]> {
        let messages = self.events.iter().filter_map(|event| match event {
            ClientEvent::Message(message) if message.channel() == channel => Some(&message[..]),
            _ => None,
        });
        messages.collect()
    }

    /// The reason in its last event.
    pub fn ending(&self) -> Option<&Reason> {
        match self.events.last()? {
            ClientEvent::Refused(reason) | ClientEvent::Disconnected(reason) => Some(reason),
            _ => None,
        }
    }

    pub fn calls(&self) -> Vec<&Call> {
        self.events
            .iter()
            .filter_map(|it| if let ClientEvent::Call(call) = it { Some(call) } else { None })
            .collect()
    }

    pub fn shown(&self) -> impl Iterator<Item = &Event> {
        self.events.iter().filter_map(|event| {
            if let ClientEvent::Event(event) = event { Some(event) } else { None }
        })
    }

    pub fn warnings(&self) -> Vec<String> {
        let text = |it: &ClientEvent| {
            if let ClientEvent::Warning(it) = it { Some(it.to_string()) } else { None }
        };
        self.events.iter().filter_map(text).collect()
    }
}

type Rules = Box<dyn FnMut(&mut Step<'_>)>;
type Handler = Box<dyn FnMut(&mut Client, &Call)>;

pub struct Game<L: Logic = ()> {
    pub network: Network,
    pub server: Server,
    pub events: Vec<ServerEvent>,
    pub players: Vec<Player<L::Player>>,
    pub frame: Vec<Stage>,
    pub pace: Pace,
    pub server_runs: bool,
    /// Whether the server's events are read, and those of the players who join from now on.
    pub reads: bool,
    pub logic: L,
    /// Runs on every machine after the logic's step.
    pub rules: Rules,
    /// Runs on a client as each call comes.
    pub handler: Handler,
}

/// Setting up.
impl<L: Logic> Game<L> {
    pub fn start(seed: u64, server: ServerBuilder, frame: Vec<Stage>, logic: L) -> Self {
        let network = Network::new(seed);
        Self::around(&network, network.listen(server).unwrap(), frame, logic)
    }

    pub fn around(network: &Network, server: Server, frame: Vec<Stage>, logic: L) -> Self {
        Self {
            network: network.clone(),
            server,
            events: Vec::new(),
            players: Vec::new(),
            frame,
            pace: Pace::WhenDue,
            server_runs: true,
            reads: true,
            logic,
            rules: Box::new(|_| {}),
            handler: Box::new(|_, _| {}),
        }
    }

    /// For a client with the server's own protocol.
    pub fn builder(&self) -> ClientBuilder {
        Client::builder(self.server.protocol().clone())
    }

    pub fn adopt(&mut self, client: Client) -> usize {
        let own = L::Player::default();
        self.players.push(Player {
            client,
            events: Vec::new(),
            runs: true,
            reads: self.reads,
            early_id: None,
            own,
        });
        self.players.len() - 1
    }

    pub fn add(&mut self, client: ClientBuilder, link: Link) -> usize {
        let client = self.network.connect(client, self.address()).unwrap();
        self.network.set_link(client.local_addr(), link);
        self.adopt(client)
    }

    /// Runs until the client is in, or has been refused.
    #[track_caller]
    pub fn try_join(&mut self, client: ClientBuilder, link: Link) -> Result<usize, Reason> {
        let player = self.add(client, link);
        let is_over = |client: &Client| {
            matches!(client.state(), ClientState::Connected | ClientState::Disconnected)
        };
        self.run_until(secs(30), |game| is_over(&game.players[player].client));
        self.players[player].client.reason().cloned().map_or(Ok(player), Err)
    }

    #[track_caller]
    pub fn join(&mut self, client: ClientBuilder, link: Link) -> usize {
        self.try_join(client, link).unwrap()
    }

    /// Runs `frame` until the server has the newest player.
    #[track_caller]
    pub fn await_newcomer(&mut self, frame: fn(&mut Self)) -> ClientId {
        let (before, end) = (Vec::from_iter(self.server.clients()), self.network.now() + secs(30));
        loop {
            self.server.update().unwrap();
            if let Some(id) = self.server.clients().find(|id| !before.contains(id)) {
                self.players.last_mut().unwrap().early_id = Some(id);
                return id;
            }
            assert!(self.network.now() < end, "the client did not join");
            frame(self);
        }
    }

    pub fn set_link(&self, player: usize, link: Link) {
        self.network.set_link(self.players[player].client.local_addr(), link);
    }
}

/// Running.
impl<L: Logic> Game<L> {
    /// One frame, with `rules` in each of the server's ticks.
    pub fn step_with(&mut self, mut rules: impl FnMut(&mut Step<'_>)) {
        for index in 0..self.frame.len() {
            match self.frame[index] {
                Stage::Server if self.server_runs => self.run_server(&mut rules),
                Stage::Server => {}
                Stage::Clients => self.run_clients(),
                Stage::Wait(span) => self.network.advance(span),
            }
        }
    }

    /// One frame in which the server does nothing.
    pub fn step_clients(&mut self) {
        let server_runs = std::mem::replace(&mut self.server_runs, false);
        self.step();
        self.server_runs = server_runs;
    }

    pub fn run_with(&mut self, span: Duration, mut rules: impl FnMut(&mut Step<'_>)) {
        let end = self.network.now() + span;
        while self.network.now() < end {
            self.step_with(&mut rules);
        }
    }

    fn run_server(&mut self, rules: &mut impl FnMut(&mut Step<'_>)) {
        self.server.update().unwrap();
        let first_new = self.events.len();
        if self.reads {
            self.events.extend(std::iter::from_fn(|| self.server.poll_event()));
        }
        self.logic.serve(&mut self.server, &self.events[first_new..]);
        let mut step = |mut tick: Step<'_>| {
            self.logic.step(&mut tick);
            (self.rules)(&mut tick);
            rules(&mut tick);
        };
        match self.pace {
            Pace::Paused => {}
            Pace::Always => step(self.server.step()),
            Pace::WhenDue => {
                while let Some(tick) = self.server.next_tick() {
                    step(tick);
                }
            }
        }
    }

    fn run_clients(&mut self) {
        for player in self.players.iter_mut().filter(|player| player.runs) {
            player.client.update().unwrap();
            L::before_ticks(player);
            while let Some(mut tick) = player.client.next_tick() {
                self.logic.step(&mut tick);
                (self.rules)(&mut tick);
            }
            L::after_ticks(player);
            let first_new = player.events.len();
            while player.reads
                && let Some(event) = player.client.poll_event()
            {
                if let ClientEvent::Call(call) = &event {
                    (self.handler)(&mut player.client, call);
                }
                player.events.push(event);
            }
            L::after_events(player, first_new);
        }
    }
}

impl<L: Logic> Simulation for Game<L> {
    fn network(&self) -> &Network {
        &self.network
    }

    fn step(&mut self) {
        self.step_with(|_| {});
    }

    fn endings(&self) -> Vec<String> {
        self.clients().filter_map(Client::reason).map(Reason::to_string).collect()
    }
}

/// What the server has and has heard.
impl<L: Logic> Game<L> {
    pub fn world(&mut self) -> &mut World {
        self.server.world_mut()
    }

    pub fn clients(&self) -> impl Iterator<Item = &Client> {
        self.players.iter().map(|player| &player.client)
    }

    pub fn address(&self) -> SocketAddr {
        self.server.local_addr()
    }

    pub fn id(&self, player: usize) -> ClientId {
        self.players[player].id()
    }

    /// Why the server saw a client leave.
    pub fn left(&self, id: ClientId) -> Option<&Reason> {
        self.events.iter().find_map(|event| match event {
            ServerEvent::Left { client, reason } if *client == id => Some(reason),
            _ => None,
        })
    }

    pub fn info(&self, player: usize) -> &ClientInfo {
        self.server.client_info(self.id(player)).expect("the client has joined")
    }

    pub fn messages(&self, from: ClientId, channel: Channel) -> Vec<&[u8]> {
        let messages = self.events.iter().filter_map(|event| match event {
            ServerEvent::Message { client, message } if *client == from => Some(message),
            _ => None,
        });
        messages.filter(|message| message.channel() == channel).map(|it| &it[..]).collect()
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

    pub fn warnings(&self) -> Vec<String> {
        let warnings = self.events.iter().filter_map(|event| match event {
            ServerEvent::Warning(warning) => Some(warning.to_string()),
            _ => None,
        });
        warnings.collect()
    }
}
