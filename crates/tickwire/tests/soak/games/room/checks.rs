//! What must hold in a match: at every confirmed tick, and once the network has healed.

use std::collections::{BTreeMap, BTreeSet};

use super::super::{Soak, ms, same, secs};
use super::RoomGame;
use super::machine::Machine;

/// This does not rely on the library's own search for desyncs.
pub fn compare_confirmed(machine: &mut Machine, truth: &mut BTreeMap<u64, u64>) {
    let confirmed = machine.session.confirmed_tick().get();
    while let Some(entry) = machine.sums.first_entry().filter(|it| *it.key() <= confirmed) {
        let (tick, sum) = entry.remove_entry();
        assert_eq!(*truth.entry(tick).or_insert(sum), sum, "the states after tick {tick} differ");
    }
}

impl RoomGame {
    pub(super) fn all_are_in(&mut self) -> Result<(), String> {
        let players = self.machines.iter().flat_map(|it| it.session.lobby().local_players());
        let players = BTreeSet::from_iter(players.copied());
        same("machines", self.relay.client_count(), self.machines.len())?;
        for Machine { session, field, is_leaving, .. } in &mut self.machines {
            // A pause can arrive after the resume that was meant for it.
            if session.lobby().paused_by().is_some() {
                _ = session.resume();
            }
            same("who paused", session.lobby().paused_by(), None)?;
            same("connected and staying", session.is_connected() && !*is_leaving, true)?;
            same("players", &field.units.keys().copied().collect(), &players)?;
        }
        Ok(())
    }

    /// For each player, its missed inputs and its lost presses.
    fn flaws(&self) -> Vec<(u32, u32)> {
        let of = |it: &Machine| {
            let units = it.session.lobby().local_players().iter().map(|id| &it.field.units[id]);
            let lost = |shots| it.presses.checked_sub(shots).expect("more shots than presses");
            Vec::from_iter(units.map(|unit| (unit.missed, lost(unit.shots))))
        };
        self.machines.iter().flat_map(of).collect()
    }

    fn rest(&mut self) {
        self.is_lively = false;
        self.run(ms(700));
        self.is_lively = true;
    }

    pub(super) fn plays_flawlessly(&mut self) -> Result<(), String> {
        self.all_are_in()?;
        self.rest();
        let newest = self.truth.last_key_value().map_or(0, |(&tick, _)| tick);
        let (before, said) = (self.flaws(), Vec::from_iter(self.machines.iter().map(|it| it.said)));
        self.run(secs(1));
        self.rest();
        for listener in &self.machines {
            let ticks = listener.session.confirmed_tick().get().saturating_sub(newest);
            same("it has kept up", ticks > u64::from(self.tick_rate) * 3 / 2, true)?;
            for (speaker, &said) in self.machines.iter().zip(&said) {
                if speaker.said > said && speaker.serial != listener.serial {
                    same("messages", listener.heard.get(&speaker.serial), Some(&speaker.said))?;
                }
            }
        }
        same("flaws before and after play on a clean network", before, self.flaws())
    }

    /// Inputs come in time again only if the relay's reports on them are understood.
    pub fn follows_a_longer_route(&mut self) {
        let link = tickwire::sim::Link::new().delay(ms(200));
        self.weather.set_link(&mut self.machines[0].spot, link);
        self.run_until(Self::plays_flawlessly);
    }

    /// So that the test's own memory stays flat.
    pub(super) fn forget_the_past(&mut self) {
        let slowest = self.machines.iter().map(|it| it.session.confirmed_tick().get()).min();
        if self.is_endless {
            self.truth = self.truth.split_off(&slowest.unwrap());
        }
        let present = BTreeSet::from_iter(self.machines.iter().map(|it| it.serial));
        self.machines.iter_mut().for_each(|it| it.heard.retain(|from, _| present.contains(from)));
    }
}
