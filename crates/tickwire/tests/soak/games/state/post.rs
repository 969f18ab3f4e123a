//! The numbered messages, calls and requests of one end of a connection. Each is checked as it
//! arrives, in memory that does not grow.

use std::collections::{BTreeMap, BTreeSet};

use tickwire::call::{ReplyError, RequestId};
use tickwire::{Call, Channel, Message, Reply};

use super::super::same;
use super::super::weather::Weather;
use super::game::{Answer, Ask, Note};

const CHANNELS: [Channel; 4] =
    [Channel::ORDERED, Channel::UNORDERED, Channel::SEQUENCED, Channel::UNRELIABLE];
const REMEMBERED: usize = 64;

/// What to send next.
pub enum Item {
    Message(Channel, Vec<u8>),
    Note(u64),
    Ask(Ask),
}

#[derive(Default)]
pub struct Post {
    sent: [u64; 4],
    received: [u64; 4],
    /// The newest on the sequenced channel.
    newest: Option<u64>,
    /// On the unordered channel: the first that is missing, and those beyond it.
    gap: (u64, BTreeSet<u64>),
    recent_unreliable: BTreeSet<u64>,
    /// Calls and requests share one order.
    calls_made: u64,
    calls_taken: u64,
    open: BTreeMap<RequestId, u64>,
}

/// Most are small, and some take several datagrams.
fn content(number: u64) -> Vec<u8> {
    let len = if number % 41 == 40 { 3_000 } else { number % 50 };
    number.to_le_bytes().into_iter().chain((0..len).map(|at| (at ^ number) as u8)).collect()
}

/// `None` is a refusal.
pub fn answer(&Ask(number): &Ask) -> Option<Answer> {
    (number % 5 != 0).then_some(Answer(!number))
}

impl Post {
    pub fn next(&mut self, luck: &mut Weather) -> Option<Item> {
        match luck.below(16) {
            lane @ 0..4 => {
                self.sent[lane] += 1;
                Some(Item::Message(CHANNELS[lane], content(self.sent[lane] - 1)))
            }
            kind @ 4..6 => {
                self.calls_made += 1;
                let number = self.calls_made;
                Some(if kind == 4 { Item::Note(number) } else { Item::Ask(Ask(number)) })
            }
            _ => None,
        }
    }

    pub fn on_asked(&mut self, id: RequestId) {
        assert_eq!(self.open.insert(id, self.calls_made), None, "a request's id came twice");
    }

    pub fn on_message(&mut self, message: &Message) {
        let number = u64::from_le_bytes(*message.first_chunk().unwrap());
        let lane = CHANNELS.iter().position(|&it| it == message.channel()).unwrap();
        assert!(**message == *content(number), "message {number} is damaged");
        let is_in_turn = match lane {
            0 => number == self.received[0],
            1 => number >= self.gap.0 && self.gap.1.insert(number),
            2 => self.newest.replace(number) < Some(number),
            _ => self.recent_unreliable.insert(number),
        };
        assert!(is_in_turn, "message {number} on {:?} is out of turn", message.channel());
        self.received[lane] += 1;
        while self.gap.1.remove(&self.gap.0) {
            self.gap.0 += 1;
        }
        if self.recent_unreliable.len() > REMEMBERED {
            self.recent_unreliable.pop_first();
        }
    }

    /// Returns the question, if it is a request.
    pub fn on_call(&mut self, call: &Call) -> Option<Ask> {
        let ask = call.get::<Ask>();
        let number = ask.as_ref().map_or_else(|| call.get::<Note>().unwrap().0, |ask| ask.0);
        self.calls_taken += 1;
        assert_eq!(number, self.calls_taken, "a call is out of turn");
        ask
    }

    pub fn on_reply(&mut self, reply: &Reply, is_leaving: bool) {
        let asked = self.open.remove(&reply.id()).expect("a reply came twice");
        match (reply.get::<Answer>(), answer(&Ask(asked))) {
            (Ok(got), Some(due)) if got.0 == due.0 => {}
            (Err(ReplyError::Declined(_)), None) => {}
            (Err(ReplyError::Disconnected), _) if is_leaving => {}
            (got, due) => panic!("request {asked} got {got:?} in place of {due:?}"),
        }
    }

    pub fn all_answered(&self) -> Result<(), String> {
        same("requests without a reply", self.open.len(), 0)
    }

    pub fn all_arrived_at(&self, peer: &Self) -> Result<(), String> {
        same("reliable messages", &self.sent[..2], &peer.received[..2])?;
        same("calls", self.calls_made, peer.calls_taken)?;
        self.all_answered()
    }

    /// Sequenced and unreliable messages: how many this end has sent, and how many it has got.
    pub fn unreliable(&self) -> [u64; 2] {
        [self.sent, self.received].map(|counts| counts[2] + counts[3])
    }
}
