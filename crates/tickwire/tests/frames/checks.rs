//! What must hold in each frame that a player sees.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::time::Duration;

use tickwire::{Client, ClientEvent, Entity, Time, World};

use crate::game::*;

/// How long the view may show the effects of a disturbance.
const MEMORY: Duration = Duration::from_secs(4);
/// A view that has missed more than 2.8 s cuts to the present, by the pace that it has measured. After a
/// change of that, the true one may be a quarter less.
const CUT_SECS: f32 = 2.1;
/// No correction goes faster than one that fades to a third in this long.
const FADE_SECS: f32 = 0.1;
/// A guess that has lasted no longer is not blended.
const GUESS_SECS: f32 = 0.04;
const ROUNDING: f32 = 0.003;

#[derive(Clone, Copy)]
pub struct Conditions {
    pub seed: u64,
    pub player: usize,
    pub now: Time,
    pub is_calm: bool,
    /// The seconds of the game in one of real time.
    pub pace: f32,
    /// The longest that any player has lately had no new tick. A walker goes on meanwhile.
    pub worst_silence: f32,
    /// The server is paused, and can be heard.
    pub hears_pause: bool,
}

impl fmt::Display for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "seed {}, player {}, {} ms", self.seed, self.player, self.now.as_micros() / 1000)
    }
}

/// The highest of the values of the last [`MEMORY`].
#[derive(Default)]
pub struct Recent(VecDeque<(Time, f32)>);

impl Recent {
    pub fn add(&mut self, now: Time, value: f32) -> f32 {
        while self.0.pop_back_if(|it| it.1 <= value).is_some() {}
        self.0.push_back((now, value));
        while self.0.pop_front_if(|it| it.0 + MEMORY < now).is_some() {}
        self.0[0].1
    }
}

/// What has lately happened to a client, which says how much there is to blend.
#[derive(Debug, Clone, Copy)]
struct Weather {
    frame_secs: f32,
    pace: f32,
    /// The longest wait for a snapshot, and the gap between the two timelines.
    silence: f32,
    gap: f32,
    was_corrected: bool,
    is_cut: bool,
}

/// What decides a body's timeline on one client.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Role {
    is_mine: bool,
    controller: Option<u8>,
    is_predicted: bool,
    has_authority: bool,
    /// Its carrier, with whether that is predicted.
    parent: Option<(Entity, bool)>,
}

impl Role {
    fn of(world: &World, entity: Entity) -> Self {
        Self {
            is_mine: world.is_mine(entity),
            controller: (0..2).find(|&player| world.controlled(player).any(|it| it == entity)),
            is_predicted: world.is_predicted(entity),
            has_authority: world.has_authority(entity),
            parent: world.parent(entity).map(|parent| (parent, world.is_predicted(parent))),
        }
    }
}

#[derive(Default)]
pub struct Onlooker {
    /// The entities that have been given a [`Sprite`].
    pub dressed: Vec<Entity>,
    has_begun: bool,
    last_frame: Time,
    last_view_time: f64,
    drawn: BTreeMap<Entity, Body>,
    /// How far each rocket has been drawn, and whether it still is.
    rockets: BTreeMap<Order, (f32, bool)>,
    launches: BTreeSet<Order>,
    /// Each with the rocket that it was shown on, and whether that was confirmed afterwards.
    thuds: BTreeMap<Order, (Entity, bool)>,
    news: (u64, Time),
    paused_at: Time,
    corrections: u64,
    first_corrections: u64,
    recent: [Recent; 4],
    /// When each body last changed hands or timelines here.
    roles: BTreeMap<Entity, (Role, Time)>,
}

impl Onlooker {
    /// The time since the last new tick, which a pause is part of.
    pub fn standstill(&self, now: Time) -> f32 {
        (now - self.news.1).as_secs_f32()
    }

    /// The clocks have settled.
    pub fn begin(&mut self, client: &Client) {
        (self.has_begun, self.first_corrections) = (true, client.prediction_stats().corrections);
    }

    pub fn check_frame(
        &mut self,
        client: &Client,
        events: impl Iterator<Item = ClientEvent>,
        truth: &Truth,
        at: Conditions,
    ) {
        let weather = self.measure(client, truth, at);
        events.for_each(|event| self.check_event(event, at));
        let before = std::mem::replace(&mut self.drawn, bodies(client.last_view()).collect());
        if !self.has_begun {
            return;
        }
        for (entity, _) in bodies(client.world()) {
            let body =
                *self.drawn.get(&entity).unwrap_or_else(|| panic!("{at}: {entity} is not drawn"));
            let role = Role::of(client.world(), entity);
            let (last_role, since) = self.roles.entry(entity).or_insert((role, Time::ZERO));
            if std::mem::replace(last_role, role) != role {
                *since = at.now;
            }
            // A rider moves as its carrier does.
            let carrier = role.parent.map_or(entity, |(parent, _)| parent);
            let role_since = (*since).max(self.roles.get(&carrier).map_or(Time::ZERO, |it| it.1));
            let is_written = client.world().get::<Walker>(entity).is_some()
                || client.world().get::<Cart>(carrier).is_some();
            // What another drives may turn at any time, unknown to one who predicts it.
            let is_guessed = client.world().is_predicted(carrier)
                && Role::of(client.world(), carrier).controller.is_none()
                && client.world().get::<Ball>(carrier).is_none();
            if let Some(before) = before.get(&entity).filter(|before| before.life == body.life) {
                let (step, most) = (
                    (body.x() - before.x()).abs(),
                    weather.longest_step(
                        is_written,
                        is_guessed || at.now - role_since < MEMORY,
                        at,
                    ),
                );
                assert!(
                    step <= most,
                    "{at}: {entity} moved {step} m, of {most} at most, in {weather:?}"
                );
            }
            let (place, since) = truth.places[&entity];
            let settling = 1.3 + 3.0 * weather.gap + 2.0 * weather.frame_secs;
            let is_settled = (at.now - since.max(role_since)).as_secs_f32() > settling;
            // What is this client's own to move may have started already.
            let is_moved = role.is_mine && client.world().get::<Ball>(entity).is_none()
                || role.is_predicted
                || role.parent.is_some_and(|it| it.1);
            // What moved in a stalled server's last tick has not come to rest.
            if is_settled && weather.silence < 0.3 && !is_moved && since < truth.ticked_at {
                assert!(
                    (body.x() - place.x()).abs() < ROUNDING,
                    "{at}: {entity} rests at {place:?}, not {body:?}"
                );
            }
        }
        self.check_rockets(client, weather, at);
        let world = client.world();
        let lost = self
            .dressed
            .iter()
            .find(|&&it| world.contains(it) && world.get::<Sprite>(it).is_none());
        assert_eq!(lost, None, "{at}: it has lost its sprite");
        assert!(
            !at.is_calm || self.corrections == self.first_corrections,
            "{at}: {:?}",
            client.prediction_stats()
        );
    }

    fn measure(&mut self, client: &Client, truth: &Truth, at: Conditions) -> Weather {
        let (stats, latest) =
            (client.prediction_stats(), client.latest_tick().map_or(0, |it| it.get()));
        let silence = (at.now - self.news.1.max(self.paused_at)).as_secs_f32();
        if latest != self.news.0 {
            self.news = (latest, at.now);
        }
        if client.is_paused() && at.hears_pause {
            self.paused_at = at.now;
        }
        let was_corrected =
            std::mem::replace(&mut self.corrections, stats.corrections) != stats.corrections;
        let [pace, silences, gap, corrected] = &mut self.recent;
        let view_gap = client
            .tick()
            .zip(client.view_time())
            .map_or(0.0, |(own, others)| own.get() as f64 - others);
        let tick_secs = client.protocol().tick_duration().as_secs_f32() / at.pace;
        let view_time = client.view_time().unwrap_or(0.0);
        let passed = std::mem::replace(&mut self.last_view_time, view_time)..view_time;
        Weather {
            is_cut: truth.secs_of(passed) > CUT_SECS,
            frame_secs: (at.now - std::mem::replace(&mut self.last_frame, at.now)).as_secs_f32(),
            pace: pace.add(at.now, at.pace),
            silence: silences.add(at.now, silence),
            gap: gap.add(
                at.now,
                (stats.lead + stats.view_delay)
                    .as_secs_f32()
                    .max(view_gap as f32 * tick_secs)
                    .min(3.0),
            ),
            was_corrected: corrected.add(at.now, was_corrected.into()) > 0.0,
        }
    }

    fn check_event(&mut self, event: ClientEvent, at: Conditions) {
        match event {
            ClientEvent::Event(event) => {
                let launch = event.get().map(|Launch(order)| self.launches.insert(order));
                let thud = event.get().map(|Thud(order)| self.is_new_thud(order, event.entity()));
                let is_predicted = event.is_predicted();
                assert_eq!(launch.or(thud), Some(true), "{at}: {event:?} again, {is_predicted}");
            }
            // It may happen after all, later.
            ClientEvent::EventWithdrawn(event) => {
                assert!(!at.is_calm, "{at}: {event:?} was withdrawn");
                event.get().into_iter().for_each(|Launch(order)| _ = self.launches.remove(&order));
                event.get().into_iter().for_each(|Thud(order)| _ = self.thuds.remove(&order));
            }
            // If its whole flight fell in a stall, the client can't know that the server had it too.
            ClientEvent::SpawnWithdrawn(rocket) => {
                let has_ended = self.thuds.values().any(|it| it.0 == rocket);
                assert!(
                    !at.is_calm || has_ended && at.worst_silence > 0.5,
                    "{at}: a rocket was withdrawn"
                );
            }
            ClientEvent::SpawnConfirmed { predicted, entity, .. } => {
                let shown = self.thuds.values_mut().filter(|it| it.0 == predicted);
                shown.for_each(|it| *it = (entity, true));
            }
            ClientEvent::Connected | ClientEvent::AuthorityDenied(_) => {}
            other => panic!("{at}: {other:?}"),
        }
    }

    /// Behind a late press, a predicted rocket is confirmed as the one of that press. The thud that it
    /// has shown is then that rocket's.
    fn is_new_thud(&mut self, order: Order, rocket: Entity) -> bool {
        let is_new_rocket = self.thuds.values().all(|it| it.0 != rocket);
        is_new_rocket && self.thuds.insert(order, (rocket, false)).is_none_or(|earlier| earlier.1)
    }

    fn check_rockets(&mut self, client: &Client, weather: Weather, at: Conditions) {
        let mut flying = BTreeMap::new();
        for (_, (body, &Rocket(order))) in client.last_view().query::<(&Body, &Rocket)>() {
            assert!(
                flying.insert(order, body.x()).is_none(),
                "{at}: rocket {order:?} is drawn twice"
            );
        }
        let most = weather.longest_step(false, false, at);
        for (order, (x, is_drawn)) in &mut self.rockets {
            match flying.get(order) {
                Some(now) if *is_drawn => assert!(
                    (now - *x).abs() <= most,
                    "{at}: rocket {order:?} went from {x} to {now} in {weather:?}"
                ),
                Some(_) => assert!(!at.is_calm, "{at}: rocket {order:?} is back"),
                None if *is_drawn && at.is_calm => {
                    assert!(RANGE - *x <= most, "{at}: rocket {order:?} ended at {x}")
                }
                None => {}
            }
            *is_drawn = false;
        }
        self.rockets.extend(flying.into_iter().map(|(order, x)| (order, (x, true))));
    }

    pub fn check_end(&self, player: &Player, index: u8, truth: &Truth, at: Conditions) {
        for (seat, made) in (0..).zip(player.orders_made) {
            let ran = truth
                .orders
                .iter()
                .filter(|order| order.0 == 2 * index + seat)
                .map(|order| order.1);
            assert_eq!(Vec::from_iter(ran), Vec::from_iter(1..=made), "{at}: presses");
        }
        let orders = BTreeSet::from_iter(truth.orders.iter().copied());
        let thuds = BTreeSet::from_iter(self.thuds.keys().copied());
        assert!(self.launches.is_subset(&orders) && thuds.is_subset(&orders), "{at}");
        assert!(
            !at.is_calm || (&self.launches, &thuds) == (&orders, &orders),
            "{at}: events are missing"
        );
        for (entity, body) in bodies(player.client.last_view()) {
            let (place, since) = truth.places[&entity];
            let world = player.client.world();
            let is_ball = world.get::<Ball>(world.parent(entity).unwrap_or(entity)).is_some();
            let is_right =
                is_ball || at.now - since < MEMORY || (body.x() - place.x()).abs() < ROUNDING;
            assert!(is_right, "{at}: {entity} has ended at {place:?}, not {body:?}");
        }
    }
}

impl Weather {
    /// How far a body may be drawn to move in this frame. What a client writes moves in real time.
    fn longest_step(self, is_written: bool, has_changed_hands: bool, at: Conditions) -> f32 {
        let speed = SPEED * if is_written { self.pace.max(1.0) } else { self.pace };
        if self.is_cut {
            return f32::INFINITY;
        }
        // A clock that catches up runs twice as fast, and so does a handover.
        let motion = 2.1 * speed * self.frame_secs;
        // At worst a body has gone the other way for as long as nothing was known of it.
        let unknown_secs = match (is_written, at.is_calm) {
            (true, _) => at.worst_silence + self.gap,
            (false, true) if !has_changed_hands => 0.0,
            (false, _) if self.was_corrected || has_changed_hands => self.silence + self.gap,
            (false, _) => self.silence,
        };
        let blend = 2.0 * speed * unknown_secs * (1.0 - (-self.frame_secs / FADE_SECS).exp());
        let guess = if at.is_calm && self.silence < 0.15 { 0.0 } else { 2.0 * speed * GUESS_SECS };
        motion + blend + guess + ROUNDING
    }
}
