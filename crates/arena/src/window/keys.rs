//! The player's controls, and the switches that show what tickwire does.

use std::time::Duration;

use arena::rules::{ChangeMission, Controls, Kick, Playlist, SetPace};
use macroquad::prelude::*;
use tickwire::Client;
use tickwire::sim::Link;

use super::lighting::{Lighting, SWITCHES};

pub const HELP: &str = "WASD move   mouse or arrows look   Space jump   click or F fire   right click or E rocket   R reload   Esc mouse";
const LAGS_MS: [u64; 4] = [0, 100, 200, 400];
const LOSSES: [f64; 4] = [0.0, 0.05, 0.1, 0.3];
/// Radians a second for the arrows, and for the mouse in half a window.
const KEY_TURN: f32 = 2.2;
const MOUSE_TURN: f32 = 1.4;

#[derive(Default)]
pub struct Keys {
    pub controls: Controls,
    has_mouse: bool,
    lag: usize,
    loss: usize,
    pace: SetPace,
    pub hides_prediction: bool,
    pub hides_interpolation: bool,
}

impl Keys {
    pub fn read_controls(&mut self, has_arrows: bool) {
        let axis = |plus, minus| i8::from(is_key_down(plus)) - i8::from(is_key_down(minus));
        let arrows = vec2(
            axis(KeyCode::Right, KeyCode::Left).into(),
            axis(KeyCode::Up, KeyCode::Down).into(),
        );
        let mouse = mouse_delta_position()
            * vec2(-MOUSE_TURN, MOUSE_TURN * screen_height() / screen_width());
        let turn = arrows * KEY_TURN * if has_arrows { get_frame_time() } else { 0.0 }
            + if self.has_mouse { mouse } else { Vec2::ZERO };
        self.controls = Controls {
            forward: axis(KeyCode::W, KeyCode::S),
            right: axis(KeyCode::D, KeyCode::A),
            yaw: (self.controls.yaw + turn.x) % std::f32::consts::TAU,
            pitch: (self.controls.pitch + turn.y).clamp(-1.5, 1.5),
            fire: is_key_down(KeyCode::F)
                || self.has_mouse && is_mouse_button_down(MouseButton::Left),
            jump: is_key_pressed(KeyCode::Space),
            rocket: is_key_pressed(KeyCode::E) || is_mouse_button_pressed(MouseButton::Right),
            reload: is_key_pressed(KeyCode::R),
        };
        if is_key_pressed(KeyCode::Escape)
            || !self.has_mouse && is_mouse_button_pressed(MouseButton::Left)
        {
            self.has_mouse ^= true;
            set_cursor_grab(self.has_mouse);
            show_mouse(!self.has_mouse);
        }
    }

    /// Returns the link, if that has changed.
    pub fn read_switches(&mut self, lighting: &mut Lighting) -> Option<Link> {
        for (is_on, (key, _)) in lighting.is_on.iter_mut().zip(SWITCHES) {
            *is_on ^= is_key_pressed(key);
        }
        lighting.per_pixel ^= is_key_pressed(KeyCode::V);
        self.hides_prediction ^= is_key_pressed(KeyCode::P);
        self.hides_interpolation ^= is_key_pressed(KeyCode::I);
        let (lag, loss) = (is_key_pressed(KeyCode::L), is_key_pressed(KeyCode::K));
        self.lag = (self.lag + usize::from(lag)) % LAGS_MS.len();
        self.loss = (self.loss + usize::from(loss)) % LOSSES.len();
        (lag || loss).then(|| {
            Link::new().delay(Duration::from_millis(LAGS_MS[self.lag] / 2)).loss(LOSSES[self.loss])
        })
    }

    /// It counts from what it has asked for, since the server's answer is a round trip or two away.
    pub fn set_pace_as_host(&mut self, client: &mut Client) -> anyhow::Result<()> {
        let (pause, slow) = (is_key_pressed(KeyCode::B), is_key_pressed(KeyCode::Z));
        if pause || slow {
            let pace = SetPace {
                is_paused: self.pace.is_paused ^ pause,
                is_slow: self.pace.is_slow ^ slow,
            };
            client.call(&pace)?;
            self.pace = pace;
        }
        Ok(())
    }

    /// A line for each switch, with whether it is on.
    pub fn describe(&self, lighting: &Lighting, is_host: bool) -> Vec<(String, bool)> {
        let mut lines = vec![
            (format!("L  add lag: {} ms", LAGS_MS[self.lag]), self.lag > 0),
            (format!("K  add loss: {:.0}%", 100.0 * LOSSES[self.loss]), self.loss > 0),
            ("P  prediction".into(), !self.hides_prediction),
            ("I  interpolation".into(), !self.hides_interpolation),
            (
                format!("V  lighting: per {}", if lighting.per_pixel { "pixel" } else { "vertex" }),
                true,
            ),
        ];
        let lights = (1..).zip(SWITCHES).zip(lighting.is_on);
        lines.extend(
            lights.map(|((key, (_, name)), is_on)| (format!("{key}  light: {name}"), is_on)),
        );
        let for_host = ["B  pause", "Z  slow motion", "M  next mission", "X  kick the nearest"];
        let for_host = for_host.into_iter().filter(|_| is_host);
        lines.extend(
            ["Tab  bag, and trade"].into_iter().chain(for_host).map(|it| (it.into(), true)),
        );
        lines
    }
}

pub fn call_as_host(client: &mut Client) -> anyhow::Result<()> {
    if let Some(Playlist { names, playing }) =
        client.world().resource().filter(|_| is_key_pressed(KeyCode::M))
    {
        let next = playing.checked_add(1).filter(|&next| usize::from(next) < names.len());
        client.call(&ChangeMission(next.unwrap_or(0)))?;
    }
    if let Some(player) = super::bag::nearest(client.world()).filter(|_| is_key_pressed(KeyCode::X))
    {
        client.call(&Kick(player))?;
    }
    Ok(())
}
