//! The words of the mission language. To add one, add a row.
//!
//! An action that changes the world needs nothing more: the world replicates. One that only shows
//! something makes a call, which [`Briefing`](super::Briefing) handles.

use glam::{Vec3, vec3};
use tickwire::{CallError, Operator, Step, To};
use tickwire_items::Item;

use super::Memory;
use super::value::Kind::{self, Action, Any, Bool, Number, Place, Players, Team, Text};
use super::value::{Value, players, sentence};
use crate::rules::{self, Body, Flag, Player, Score, items, level};

type Run = fn(&mut Step<'_>, &mut Memory, &[Value]) -> Result<Value, CallError>;

pub struct Operation {
    pub name: &'static str,
    pub takes: &'static [Kind],
    /// The kind of any number of further arguments.
    pub more: Option<Kind>,
    pub gives: Kind,
    pub run: Run,
}

/// Each row is `name (arguments; further ones) -> result = |tick, memory, arguments| value`.
macro_rules! operators {
    ($($name:literal ($($takes:ident),* $(; $more:ident)?) -> $gives:ident = |$tick:pat_param, $memory:pat_param, $args:pat_param| $body:expr;)*) => {
        pub static OPERATORS: &[Operation] = &[$(Operation {
            name: $name,
            takes: &[$($takes),*],
            more: operators!(@more $($more)?),
            gives: $gives,
            run: |$tick, $memory, $args| operators!(@give $gives $body),
        }),*];
    };
    (@more) => { None };
    (@more $more:ident) => { Some($more) };
    (@give Action $body:expr) => {{ $body; Ok(Value::Done) }};
    (@give $gives:ident $body:expr) => { Ok(Value::$gives($body)) };
}

operators! {
    "and" (Bool; Bool) -> Bool = |_, _, args| args.iter().all(Value::is_true);
    "or" (Bool; Bool) -> Bool = |_, _, args| args.iter().any(Value::is_true);
    "not" (Bool) -> Bool = |_, _, args| !args[0].is_true();
    "=" (Number, Number; Number) -> Bool = |_, _, args| holds(args, f32::eq);
    "<" (Number, Number; Number) -> Bool = |_, _, args| holds(args, f32::lt);
    "<=" (Number, Number; Number) -> Bool = |_, _, args| holds(args, f32::le);
    ">" (Number, Number; Number) -> Bool = |_, _, args| holds(args, f32::gt);
    ">=" (Number, Number; Number) -> Bool = |_, _, args| holds(args, f32::ge);

    "+" (Number; Number) -> Number = |_, _, args| args.iter().map(Value::number).sum();
    "-" (Number, Number) -> Number = |_, _, args| args[0].number() - args[1].number();
    "*" (Number; Number) -> Number = |_, _, args| args.iter().map(Value::number).product();
    "time" () -> Number = |_, memory, _| memory.seconds_since(0);
    "timer" (Text) -> Number = |_, memory, args| {
        memory.timers.get(args[0].text()).map_or(0.0, |&start| memory.seconds_since(start))
    };
    "get" (Text) -> Number = |_, memory, args| memory.numbers.get(args[0].text()).copied().unwrap_or(0.0);
    "score" (Team) -> Number = |tick, _, args| {
        tick.resource().map_or(0.0, |Score(captures)| captures[usize::from(args[0].team())].into())
    };
    "count" (Players; Players) -> Number = |_, _, args| players(args).len() as f32;

    "at" (Number, Number, Number) -> Place = |_, _, args| vector(args);
    "base" (Team) -> Place = |_, _, args| level::base(args[0].team());
    "everyone" () -> Players = |tick, _, _| those(tick, |_, _| true);
    "team" (Team) -> Players = |tick, _, args| those(tick, |player, _| player.team == args[0].team());
    "player" (Text) -> Players = |tick, _, args| those(tick, |player, _| player.name == args[0].text());
    "near" (Place, Number) -> Players = |tick, _, args| {
        those(tick, |player, at| player.health > 0 && at.distance(args[0].place()) <= args[1].number())
    };
    "carriers" () -> Players = |tick, _, _| tick.query::<&Flag>().filter_map(|(_, flag)| flag.carrier).collect();

    "set" (Text, Number) -> Action = |_, memory, args| memory.numbers.insert(args[0].text().into(), args[1].number());
    "start-timer" (Text) -> Action = |_, memory, args| memory.timers.insert(args[0].text().into(), memory.ticks);
    "stop-timer" (Text) -> Action = |_, memory, args| memory.timers.remove(args[0].text());
    "set-score" (Team, Number) -> Action = |tick, _, args| {
        if let Some(Score(captures)) = tick.resource_mut() {
            captures[usize::from(args[0].team())] = args[1].number() as u16;
        }
    };
    "heal" (; Players) -> Action = |tick, _, args| players(args).into_iter().for_each(|it| rules::heal(tick, it, u8::MAX));
    "teleport" (Place; Players) -> Action = |tick, _, args| {
        for player in players(args) {
            _ = tick.insert(player, Body { position: level::inside(args[0].place()), ..Body::default() });
            tick.teleport(player);
        }
    };
    "give-coins" (Number; Players) -> Action = |tick, _, args| {
        for player in players(args) {
            items::give(tick, player, &Item::stack(items::COIN, args[0].number() as u32));
        }
    };
    "change-team" (Team; Players) -> Action = |tick, _, args| {
        let mut movers = players(args);
        movers.retain(|&player| rules::change_team(tick, player, args[0].team()));
        tick.call(To::ALL, &Operator::new("change-team").int(args[0].team()).args(movers))?
    };
    "message" (Any; Any) -> Action = |tick, _, args| {
        let text = sentence(args, tick);
        tick.call(To::ALL, &Operator::new("message").string(text))?
    };
    "marker" (Text, Place) -> Action = |tick, _, args| {
        let call = Operator::new("marker").string(args[0].text()).vector(args[1].place());
        tick.keep(&format!("marker {}", args[0].text()), &call)?
    };
    "remove-marker" (Text) -> Action = |tick, _, args| {
        tick.withdraw(&format!("marker {}", args[0].text()));
        tick.call(To::ALL, &Operator::new("remove-marker").string(args[0].text()))?
    };
    "lighting" (Number, Number, Number) -> Action = |tick, _, args| {
        tick.keep("lighting", &Operator::new("lighting").vector(vector(args)))?
    };
}

/// Whether each number and the next are so related.
fn holds(numbers: &[Value], relation: fn(&f32, &f32) -> bool) -> bool {
    numbers.windows(2).all(|pair| relation(&pair[0].number(), &pair[1].number()))
}

fn vector(numbers: &[Value]) -> Vec3 {
    vec3(numbers[0].number(), numbers[1].number(), numbers[2].number())
}

fn those(tick: &Step<'_>, wanted: impl Fn(&Player, Vec3) -> bool) -> Vec<tickwire::Entity> {
    let all = tick.query::<(&Player, &Body)>();
    all.filter(|(_, (player, body))| wanted(player, body.position)).map(|(it, _)| it).collect()
}
