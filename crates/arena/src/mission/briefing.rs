//! A client's side of a mission: what the server's calls have told it to show.

use std::collections::BTreeMap;

use glam::Vec3;
use tickwire::{Call, World};

use crate::rules::{Player, TEAM_NAMES};

/// The calls that missions make.
pub const CALLS: [&str; 6] =
    ["start-mission", "change-team", "message", "marker", "remove-marker", "lighting"];
const MAX_MARKERS: usize = 256;

pub struct Briefing {
    pub markers: BTreeMap<String, Vec3>,
    /// What the lamps' red, green and blue are multiplied by.
    pub tint: Vec3,
    /// For the player to read. Take them out.
    pub messages: Vec<String>,
}

impl Default for Briefing {
    fn default() -> Self {
        Self { markers: BTreeMap::new(), tint: Vec3::ONE, messages: Vec::new() }
    }
}

impl Briefing {
    pub fn handle(&mut self, call: &Call, world: &World) {
        call.handle("start-mission", |args| {
            *self =
                Self { messages: vec![format!("Mission: {}", args.string()?)], ..Self::default() };
            Ok(())
        });
        call.handle("change-team", |args| {
            let team = TEAM_NAMES.get(usize::try_from(args.int()?)?).ok_or("no such team")?;
            while args.has_more() {
                let player = world.get::<Player>(args.entity()?);
                self.messages.extend(player.map(|it| format!("{} is now {team}", it.name)));
            }
            Ok(())
        });
        call.handle("message", |args| {
            self.messages.push(args.string()?);
            Ok(())
        });
        call.handle("marker", |args| {
            self.markers.insert(args.string()?, args.vector()?.into());
            if self.markers.len() > MAX_MARKERS {
                self.markers.pop_last();
                Err(format!("there are over {MAX_MARKERS} markers"))?;
            }
            Ok(())
        });
        call.handle("remove-marker", |args| {
            self.markers.remove(&args.string()?);
            Ok(())
        });
        call.handle("lighting", |args| {
            self.tint = Vec3::from(args.vector()?).clamp(Vec3::ZERO, Vec3::splat(4.0));
            Ok(())
        });
    }
}
