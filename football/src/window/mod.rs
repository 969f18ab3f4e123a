//! The window: keys in, pictures out.

mod scene;

use std::time::Duration;

use anyhow::{Result, ensure};
use football::net::{self, Match};
use football::physics::Physics;
use football::rules::{Controls, Kind, PITCH};
use macroquad::prelude::*;
use tickwire::sim::Network;
use tickwire::{Client, Predictors};

/// For each player: forward, back, left, right and boost.
const KEYS: [[KeyCode; 5]; 2] = [
    [KeyCode::W, KeyCode::S, KeyCode::A, KeyCode::D, KeyCode::LeftShift],
    [KeyCode::Up, KeyCode::Down, KeyCode::Left, KeyCode::Right, KeyCode::RightShift],
];

/// A server in this program, and the simulated network to it.
pub struct Solo {
    pub network: Network,
    pub game: Match,
}

impl Solo {
    /// Runs the server for as long as the last frame took.
    fn run(&mut self, secs: f32) -> Result<()> {
        let steps = (secs.min(0.25) * 500.0).ceil().max(1.0);
        for _ in 0..steps as u32 {
            self.network.advance(Duration::from_secs_f32(secs.min(0.25) / steps));
            self.game.server.update()?;
            self.game.serve();
        }
        Ok(())
    }

    fn predict_others(&mut self, is_on: bool) {
        let world = self.game.server.world_mut();
        for (entity, kind) in
            Vec::from_iter(world.query::<&Kind>().map(|(entity, &kind)| (entity, kind)))
        {
            world.set_predictors(
                entity,
                if is_on { net::predictors(kind) } else { Predictors::nobody() },
            );
        }
    }
}

pub fn open(client: Client, players: u8, solo: Option<Solo>) -> Result<()> {
    let has_display =
        !cfg!(target_os = "linux") || std::env::var_os("DISPLAY").is_some_and(|it| !it.is_empty());
    ensure!(has_display, "there is no display; try `football server`");
    let window = Conf {
        window_title: "tickwire football".into(),
        window_width: 1120,
        window_height: 720,
        sample_count: 4,
        ..Conf::default()
    };
    macroquad::Window::from_config(window, async move {
        if let Err(error) = run(client, players, solo).await {
            eprintln!("football: {error:#}");
            std::process::exit(1);
        }
    });
    Ok(())
}

fn read_controls([forward, back, left, right, boost]: [KeyCode; 5]) -> Controls {
    let axis = |more, less| f32::from(is_key_down(more)) - f32::from(is_key_down(less));
    Controls { throttle: axis(forward, back), steer: axis(left, right), boost: is_key_down(boost) }
}

async fn run(mut client: Client, players: u8, mut solo: Option<Solo>) -> Result<()> {
    let (mut physics, mut predicts_others) = (Physics::new(PITCH), true);
    prevent_quit();
    while !is_quit_requested() && !is_key_pressed(KeyCode::Escape) {
        if let Some(solo) = &mut solo {
            if is_key_pressed(KeyCode::P) {
                predicts_others = !predicts_others;
                solo.predict_others(predicts_others);
            }
            solo.run(get_frame_time())?;
        }
        net::play(&mut client, &mut physics, &KEYS.map(read_controls)[..players.into()])?;
        scene::draw(client.view());
        scene::draw_status(&client, solo.is_some());
        next_frame().await;
    }
    Ok(())
}
