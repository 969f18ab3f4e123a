//! A relay and its sessions on a simulated network.

use std::time::Duration;

use tickwire::lockstep::{
    Input, Relay, RelayBuilder, Session, SessionBuilder, SessionEvent, State, Turn,
};
use tickwire::sim::Network;

use crate::game::*;

pub struct Machine<I, S> {
    pub session: Session<I, S>,
    pub state: S,
    pub events: Vec<SessionEvent>,
    pub turns: Vec<Turn<I>>,
}

impl<I, S> Machine<I, S> {
    pub fn warnings(&self) -> String {
        let warnings = self.events.iter().filter_map(|event| match event {
            SessionEvent::Warning(text) => Some(text.to_string()),
            _ => None,
        });
        warnings.collect()
    }
}

pub struct Table<I = u8, S = ()> {
    pub network: Network,
    pub relay: Relay,
    pub machines: Vec<Machine<I, S>>,
    pub frame: Duration,
}

pub fn session<I: Input, S: State>() -> SessionBuilder<I, S> {
    Session::builder("test")
}

impl<I: Input, S: State + Default> Table<I, S> {
    pub fn new(relay: RelayBuilder) -> Self {
        let network = Network::new(1);
        let relay = network.relay(relay).unwrap();
        Self { network, relay, machines: Vec::new(), frame: ms(10) }
    }

    pub fn adopt(&mut self, session: Session<I, S>) {
        let (state, events, turns) = Default::default();
        self.machines.push(Machine { session, state, events, turns });
    }

    /// Runs until the session is in, or has been refused.
    pub fn try_join(&mut self, session: SessionBuilder<I, S>) -> Result<(), String> {
        let session = self.network.session(session, self.relay.local_addr());
        self.adopt(session.map_err(|error| error.to_string())?);
        self.outcome()
    }

    /// Of the newest session's join.
    pub fn outcome(&mut self) -> Result<(), String> {
        self.run_until(secs(20), |table| !table.machines.last().unwrap().events.is_empty());
        let Some(reason) = self.machines.last().unwrap().session.reason().cloned() else {
            return Ok(());
        };
        self.machines.pop();
        Err(reason.to_string())
    }

    #[track_caller]
    pub fn join(&mut self, session: SessionBuilder<I, S>) {
        self.try_join(session).unwrap();
    }

    /// The first session.
    pub fn session(&mut self) -> &mut Session<I, S> {
        &mut self.machines[0].session
    }

    pub fn step(&mut self) {
        self.relay.update().unwrap();
        for Machine { session, state, events, turns } in &mut self.machines {
            session.update().unwrap();
            turns.extend(std::iter::from_fn(|| session.next_tick(state)));
            events.extend(std::iter::from_fn(|| session.poll_event()));
        }
        self.network.advance(self.frame);
    }

    pub fn run(&mut self, span: Duration) {
        (0..span.div_duration_f64(self.frame).round() as u64).for_each(|_| self.step());
    }

    #[track_caller]
    pub fn run_until(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) {
        let end = self.network.now() + limit;
        while !done(self) {
            let endings = self.machines.iter().filter_map(|it| it.session.reason());
            assert!(self.network.now() < end, "not done; ended: {:?}", Vec::from_iter(endings));
            self.step();
        }
    }
}
