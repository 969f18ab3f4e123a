//! Comparing the machines' checksums, and finding out all about a difference.
//!
//! The relay waits for everyone's checksums, to know the first bad tick and who is in the minority. Then it has
//! one of the majority send its state, and one of the others name the field.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::room::{MatchRoom, tell};
use crate::endpoint::ServerEndpoint;
use crate::lockstep::error::Finding;
use crate::lockstep::message::ToSession;
use crate::{ClientId, Time};

/// How many checksums of each machine are kept.
const KEPT: usize = 4_096;
const GATHERING: Duration = Duration::from_millis(1_500);
const PATIENCE: Duration = Duration::from_secs(5);

/// A machine's latest checksums.
#[derive(Default)]
pub(super) struct RecentChecksums {
    first: u64,
    sums: VecDeque<u16>,
    /// It has been reported, and would differ for ever.
    pub is_desynced: bool,
}

impl RecentChecksums {
    pub fn is_empty(&self) -> bool {
        self.sums.is_empty()
    }

    fn end(&self) -> u64 {
        self.first + self.sums.len() as u64
    }

    fn get(&self, index: u64) -> Option<u16> {
        self.sums.get(index.checked_sub(self.first)?.try_into().ok()?).copied()
    }
}

pub(super) struct DesyncDiagnosis {
    /// Counts checksums, not ticks.
    index: u64,
    deadline: Time,
    /// The machines that are astray and the others, once that is known, and which of them is being asked.
    verdict: Option<([Vec<ClientId>; 2], ClientId)>,
}

impl MatchRoom {
    pub(super) fn take_checksums(&mut self, client: ClientId, first: u64, sums: &[u8], now: Time) {
        let Some((game, member)) = self.game.as_ref().zip(self.members.get_mut(&client)) else {
            return;
        };
        let (sums, checksums) = (sums.as_chunks().0, &mut member.checksums);
        let last = game.ticks.checked_div(game.setup.checksum_interval.into()).unwrap_or(0);
        if checksums.is_desynced
            || first < checksums.end()
            || first.saturating_add(sums.len() as u64) > last + 1
        {
            return;
        }
        if first > checksums.end() {
            *checksums = RecentChecksums { first, ..RecentChecksums::default() };
        }
        checksums.sums.extend(sums.iter().map(|&sum| u16::from_le_bytes(sum)));
        checksums.first +=
            checksums.sums.drain(..checksums.sums.len().saturating_sub(KEPT)).len() as u64;
        checksums.sums.shrink_to(2 * KEPT);

        let own = &self.members[&client].checksums;
        let players = self.members.iter().filter(|&(&other, it)| {
            other != client && !it.players.is_empty() && !it.checksums.is_desynced
        });
        let Some(other) =
            players.map(|(_, it)| &it.checksums).max_by_key(|checksums| checksums.end())
        else {
            return;
        };
        let differs =
            |&index: &u64| other.get(index).is_some_and(|sum| Some(sum) != own.get(index));
        if let Some(index) = (first.max(own.first)..own.end()).find(differs) {
            self.diagnosis.get_or_insert(DesyncDiagnosis {
                index,
                deadline: now + GATHERING,
                verdict: None,
            });
        }
    }

    /// Returns when to look again.
    pub(super) fn review_diagnosis(&mut self, endpoint: &mut ServerEndpoint, now: Time) -> Time {
        let Some(DesyncDiagnosis { index, deadline, verdict }) = &self.diagnosis else {
            return Time::NEVER;
        };
        let mut players = self
            .members
            .values()
            .filter(|it| it.last_inputs.is_some() && !it.checksums.is_desynced);
        match verdict {
            Some((_, asked)) if now >= *deadline || !self.members.contains_key(asked) => {
                self.conclude(endpoint, None)
            }
            None if now >= *deadline || players.all(|it| it.checksums.end() > *index) => {
                self.judge(endpoint, *index, now)
            }
            _ => {}
        }
        self.diagnosis.as_ref().map_or(Time::NEVER, |it| it.deadline)
    }

    fn judge(&mut self, endpoint: &mut ServerEndpoint, latest: u64, now: Time) {
        let trails = || self.members.iter().filter(|(_, it)| !it.checksums.is_desynced);
        let camps_at = |index| {
            let mut camps = BTreeMap::<_, Vec<_>>::new();
            trails().for_each(|(&client, it)| {
                it.checksums
                    .get(index)
                    .into_iter()
                    .for_each(|sum| camps.entry(sum).or_default().push(client))
            });
            Some((index, Vec::from_iter(camps.into_values()))).filter(|(_, camps)| camps.len() > 1)
        };
        self.diagnosis = None;
        let Some((index, mut camps)) =
            (latest.saturating_sub(KEPT as u64)..=latest).find_map(camps_at)
        else {
            return;
        };
        // Spectators only break a tie, and after them the oldest machine does.
        let plays = |client: &&ClientId| !self.members[client].players.is_empty();
        camps.sort_by_key(|camp| {
            (camp.iter().filter(plays).count(), camp.len(), std::cmp::Reverse(camp[0]))
        });
        let Some(sound) = camps.pop() else { return };
        let (witness, astray) = (*sound.iter().find(plays).unwrap_or(&sound[0]), camps.concat());
        self.members
            .iter_mut()
            .for_each(|(client, it)| it.checksums.is_desynced |= astray.contains(client));
        for client in &astray {
            // One that differs from its first checksum on may have been given a false state.
            let member = &self.members[client];
            self.blame_donor(member.state_source.filter(|_| member.checksums.first == index));
        }
        tell(endpoint, [witness], &ToSession::AskStateDump(self.tick_of(index)));
        self.diagnosis = Some(DesyncDiagnosis {
            index,
            deadline: now + PATIENCE,
            verdict: Some(([astray, sound], witness)),
        });
    }

    fn tick_of(&self, index: u64) -> u64 {
        self.game.as_ref().map_or(0, |game| index * u64::from(game.setup.checksum_interval))
    }

    pub(super) fn take_state_dump(
        &mut self,
        endpoint: &mut ServerEndpoint,
        client: ClientId,
        state: Option<Vec<u8>>,
        now: Time,
    ) {
        let tick = self.diagnosis.as_ref().map_or(0, |it| self.tick_of(it.index));
        let Some(DesyncDiagnosis { deadline, verdict: Some(([astray, _], asked)), .. }) =
            &mut self.diagnosis
        else {
            return;
        };
        match state {
            _ if *asked != client || astray.contains(&client) => {}
            Some(state) => {
                (*asked, *deadline) = (astray[0], now + PATIENCE);
                tell(endpoint, [*asked], &ToSession::CompareState(tick, state));
            }
            None => self.conclude(endpoint, None),
        }
    }

    pub(super) fn take_finding(
        &mut self,
        endpoint: &mut ServerEndpoint,
        client: ClientId,
        finding: Option<Finding>,
    ) {
        if self
            .diagnosis
            .as_ref()
            .and_then(|it| it.verdict.as_ref())
            .is_some_and(|&(_, asked)| asked == client)
        {
            let is_short =
                |it: &Finding| it.values.iter().chain([&it.field]).all(|text| text.len() <= 1_000);
            self.conclude(endpoint, finding.filter(is_short));
        }
    }

    fn conclude(&mut self, endpoint: &mut ServerEndpoint, finding: Option<Finding>) {
        let Some(DesyncDiagnosis { index, verdict: Some((camps, _)), .. }) = self.diagnosis.take()
        else {
            return;
        };
        let sides = camps.each_ref().map(|camp| {
            let mut players = Vec::from_iter(
                camp.iter().filter_map(|it| self.members.get(it)).flat_map(|it| it.players.clone()),
            );
            players.sort_unstable();
            players
        });
        // A spectator's trouble is its own.
        let told = self
            .members
            .keys()
            .copied()
            .filter(|client| !sides[0].is_empty() || camps[0].contains(client));
        tell(
            endpoint,
            Vec::from_iter(told),
            &ToSession::Desync { tick: self.tick_of(index), sides, finding },
        );
    }
}
