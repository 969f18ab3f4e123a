//! The same match in ggrs, from each player to each other. Its timers read the wall clock, so it runs in real time.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ggrs::{
    Config, GgrsError, GgrsEvent, GgrsRequest, Message, NonBlockingSocket, PlayerType,
    PredictRepeatLast, SessionBuilder, SessionState,
};
use tickwire::Time;
use tickwire::sim::Line;

use super::{FRAME, Fingers, HEADER_BYTES, link, mix};

const PLAYERS: usize = 4;
const WARM_UP: Duration = Duration::from_secs(5);
const MATCH: Duration = Duration::from_secs(30);

struct Game;

impl Config for Game {
    type Input = u8;
    type InputPredictor = PredictRepeatLast;
    type State = u64;
    type Address = usize;
}

struct Wires {
    start: Instant,
    /// By receiver.
    lines: Vec<Line<usize>>,
    sent_bytes: u64,
}

struct Socket(usize, Rc<RefCell<Wires>>);

impl NonBlockingSocket<usize> for Socket {
    fn send_to(&mut self, message: &Message, to: &usize) {
        // As its own UDP socket does.
        let (bytes, wires) =
            (bincode::serialize(message).expect("a message"), &mut *self.1.borrow_mut());
        wires.sent_bytes += bytes.len() as u64 + HEADER_BYTES;
        wires.lines[*to].send(Time::ZERO + wires.start.elapsed(), self.0, &bytes);
    }

    fn receive_all_messages(&mut self) -> Vec<(usize, Message)> {
        let wires = &mut *self.1.borrow_mut();
        let (now, line) = (Time::ZERO + wires.start.elapsed(), &mut wires.lines[self.0]);
        std::iter::from_fn(|| {
            line.receive(now)
                .map(|(from, bytes)| (from, bincode::deserialize(bytes).expect("a message")))
        })
        .collect()
    }
}

/// The bytes that one player sends in a second, with ggrs's default settings.
pub fn sent_per_sec(seed: u64) -> Result<f64> {
    let lines = (0..PLAYERS as u64).map(|to| Line::new(link(), seed + to)).collect();
    let (start, mut players) = (Instant::now(), Vec::new());
    let wires = Rc::new(RefCell::new(Wires { start, lines, sent_bytes: 0 }));
    for own in 0..PLAYERS {
        let mut builder = SessionBuilder::<Game>::new().with_num_players(PLAYERS)?;
        for other in 0..PLAYERS {
            builder = builder.add_player(
                if other == own { PlayerType::Local } else { PlayerType::Remote(other) },
                other,
            )?;
        }
        players.push((
            builder.start_p2p_session(Socket(own, wires.clone()))?,
            0_u64,
            Fingers::new(seed, own),
            0,
        ));
    }
    let mut warmed = None;
    for frame in 0..((WARM_UP + MATCH).as_micros() / FRAME.as_micros()) as u32 {
        std::thread::sleep((FRAME * frame).saturating_sub(start.elapsed()));
        if FRAME * frame >= WARM_UP {
            warmed.get_or_insert((wires.borrow().sent_bytes, players[0].0.confirmed_frame()));
        }
        for (own, (session, state, fingers, skips)) in players.iter_mut().enumerate() {
            session.poll_remote_clients();
            for event in session.events() {
                if let GgrsEvent::WaitRecommendation { skip_frames } = event {
                    *skips += skip_frames;
                }
            }
            if session.current_state() != SessionState::Running || *skips > 0 {
                *skips = skips.saturating_sub(1);
                continue;
            }
            session.add_local_input(own, fingers.next())?;
            let requests = match session.advance_frame() {
                Err(GgrsError::PredictionThreshold) => continue,
                requests => requests?,
            };
            for request in requests {
                match request {
                    GgrsRequest::SaveGameState { cell, frame } => {
                        cell.save(frame, Some(*state), None)
                    }
                    GgrsRequest::LoadGameState { cell, .. } => {
                        *state = cell.load().unwrap_or_default()
                    }
                    GgrsRequest::AdvanceFrame { inputs } => {
                        *state = inputs
                            .iter()
                            .fold(*state, |state, (keys, _)| mix(state, (*keys).into()))
                    }
                }
            }
        }
    }
    let (bytes, frames) = warmed.unwrap_or_default();
    let played = f64::from(players[0].0.confirmed_frame() - frames) * FRAME.as_secs_f64();
    ensure!(played > 0.9 * MATCH.as_secs_f64(), "ggrs played only {played:.1} s");
    Ok((wires.borrow().sent_bytes - bytes) as f64 / PLAYERS as f64 / MATCH.as_secs_f64())
}
