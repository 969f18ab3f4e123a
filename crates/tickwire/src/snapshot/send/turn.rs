//! Each client's share of a snapshot's work.
//!
//! A join or a teleport costs the size of the world and not what has changed, and so does ranking on a full link. So all
//! clients together get a bounded amount of each. The shares follow from counts and never from a clock.

use std::cmp::Reverse;
use std::time::Duration;

use super::link::Link;
use crate::snapshot::Seq;
use crate::snapshot::learn::Quota;

/// The entities that all joins together are sent in a second, and the least and the most in a snapshot.
const JOIN_SLOTS_PER_SEC: f64 = 900_000.0;
const JOIN_SLOTS: (usize, usize) = (8_000, 30_000);
/// An entity in a shared body costs this many times less, and making room for one less again.
const SHARED_SAVING: usize = 2;
const SETUP_SAVING: usize = 16;
/// An entity that a teleport leaves behind costs as much as so many that join.
const LEAP_COST: usize = 4;
/// However busy the others are, one more join starts in so many snapshots.
const MAX_START_GAP: Seq = 4;
/// The waiting entities that are ranked in a snapshot: for all clients together, and for each at least.
const RANKED_SLOTS: usize = 65_536;
const MIN_RANKED_SLOTS: usize = 1024;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Turn {
    /// The client gets this snapshot.
    pub is_due: bool,
    /// In bytes.
    pub budget: usize,
    /// How many waiting entities may be ranked, at least.
    pub window: usize,
    pub quota: Quota,
    /// The entities that it leaves behind by a teleport.
    pub leap: Option<usize>,
    /// For how many snapshots its join or teleport has been put off.
    waited: u32,
    /// About how many nanoseconds its last snapshot took, by what was in it.
    pub nanos: usize,
}

#[derive(Debug, Default)]
pub(super) struct Shares {
    /// The entities of the latest join that has started, which is the best guess at the next.
    join_size: Option<usize>,
    last_start: Seq,
    starting: Vec<usize>,
    leaping: Vec<usize>,
}

/// What a snapshot costs for a client that lacks so many entities, in entities that are coded for it alone.
fn join_cost(link: &Link, lacking: usize, has_view_distance: bool) -> usize {
    let slots = lacking.min((link.turn.budget as f32 / link.slot_bytes) as usize);
    let is_shared = slots == lacking && !has_view_distance && link.models.for_room(None).is_some();
    if link.has_too_much_in_flight() {
        0
    } else if is_shared {
        slots / SHARED_SAVING
    } else {
        slots
    }
}

impl Shares {
    /// Cuts down the turns of the links that are due. The world has so many `entities`.
    pub fn divide<K: Ord + Copy>(
        &mut self,
        links: &mut [(K, Box<Link>)],
        seq: Seq,
        interval: Duration,
        (entities, has_view_distance): (usize, bool),
    ) {
        let share = ((JOIN_SLOTS_PER_SEC * interval.as_secs_f64()) as usize)
            .clamp(JOIN_SLOTS.0, JOIN_SLOTS.1);
        let (mut cost, mut rationed) = (0, 0);
        self.admit_leaps(links, share);
        self.starting.clear();
        for (index, (_, link)) in links.iter().enumerate().filter(|(_, it)| it.1.turn.is_due) {
            match link.join {
                None => self.starting.push(index),
                Some((all, arrived)) if arrived < all => {
                    cost += join_cost(link, all - arrived, has_view_distance)
                }
                Some(_) => {}
            }
            rationed += usize::from(link.latest.is_none_or(|latest| !latest.complete));
        }
        self.starting
            .sort_unstable_by_key(|&index| (Reverse(links[index].1.turn.waited), links[index].0));
        let (size, mut setup) = (self.join_size.unwrap_or(entities).min(entities), 0);
        for &index in &self.starting {
            let link = &mut links[index].1;
            let more = join_cost(link, size, has_view_distance);
            // A budget can be cut below. A client without one has to wait.
            let is_whole = link.turn.budget == usize::MAX;
            let has_room =
                setup + more + size / SETUP_SAVING <= share && (!is_whole || cost + more <= share);
            link.turn.is_due = has_room
                || setup == 0 && (!is_whole || cost == 0 || seq >= self.last_start + MAX_START_GAP);
            link.turn.waited = if link.turn.is_due { 0 } else { link.turn.waited + 1 };
            if link.turn.is_due {
                (cost, setup, self.last_start) =
                    (cost + more, setup + more + size / SETUP_SAVING + 1, seq);
            }
        }
        let joining = links.iter().filter(|it| it.1.turn.is_due && it.1.is_joining()).count();
        let window = (RANKED_SLOTS / rationed.max(1)).max(MIN_RANKED_SLOTS);
        for (_, link) in links.iter_mut().filter(|it| it.1.turn.is_due) {
            link.turn.window = window;
            if cost > share && link.is_joining() && link.turn.budget < usize::MAX {
                let lacking = link.join.map_or(size, |(all, arrived)| all - arrived);
                let wanted = link.turn.budget.min((lacking as f32 * link.slot_bytes) as usize);
                let cut = (wanted as f64 * share as f64 / cost as f64) as usize;
                // One that is nearly done costs little, and what it has must go on changing.
                if lacking > share / joining {
                    link.turn.budget = link.turn.budget.min(cut.max(link.max_payload_bytes));
                }
            }
        }
    }

    /// Puts off the snapshots of those who teleport, if too many do at once.
    fn admit_leaps<K: Ord + Copy>(&mut self, links: &mut [(K, Box<Link>)], share: usize) {
        let leaps =
            |it: &(usize, &(K, Box<Link>))| it.1.1.turn.is_due && it.1.1.turn.leap.is_some();
        self.leaping.clear();
        self.leaping.extend(links.iter().enumerate().filter(leaps).map(|it| it.0));
        self.leaping.sort_unstable_by_key(|&at| (Reverse(links[at].1.turn.waited), links[at].0));
        let mut cost = 0;
        for &at in &self.leaping {
            let turn = &mut links[at].1.turn;
            turn.is_due = cost < share;
            turn.waited = if turn.is_due { 0 } else { turn.waited + 1 };
            cost += LEAP_COST * turn.leap.unwrap_or(0);
        }
    }

    /// The next join may be of any size.
    pub fn forget_sizes(&mut self) {
        self.join_size = None;
    }

    /// Call it after the snapshot, with the same links.
    pub fn note_starts<K>(&mut self, links: &[(K, Box<Link>)]) {
        let sizes = self.starting.iter().filter_map(|&index| Some(links[index].1.join?.0));
        self.join_size = sizes.max().or(self.join_size);
    }
}
