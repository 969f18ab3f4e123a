//! Drawing the pitch from above.

use football::rules::{Body, Kind, PITCH, Score};
use macroquad::prelude::*;
use tickwire::{Client, World};

const NIGHT: Color = Color::new(0.07, 0.08, 0.1, 1.0);
const GRASS: Color = Color::new(0.13, 0.36, 0.2, 1.0);
const CHALK: Color = Color::new(1.0, 1.0, 1.0, 0.35);
const WOOD: Color = Color::new(0.85, 0.66, 0.36, 1.0);
const TEAMS: [Color; 2] = [Color::new(0.25, 0.55, 1.0, 1.0), Color::new(1.0, 0.42, 0.2, 1.0)];
/// The pixels above and below the pitch that are kept for text.
const MARGIN: f32 = 52.0;

pub fn draw(view: &World) {
    let [x, y] = PITCH.half_size;
    let scale = (screen_width() / (2.0 * x + 4.0))
        .min((screen_height() - 2.0 * MARGIN).max(1.0) / (2.0 * y));
    let zoom = vec2(2.0 * scale / screen_width(), -2.0 * scale / screen_height());
    clear_background(NIGHT);
    set_camera(&Camera2D { zoom, ..Camera2D::default() });
    draw_rectangle(-x, -y, 2.0 * x, 2.0 * y, GRASS);
    for [a, b, c] in PITCH.corners() {
        draw_triangle(a.into(), b.into(), c.into(), NIGHT);
    }
    draw_line(0.0, -y, 0.0, y, 0.2, CHALK);
    draw_poly_lines(0.0, 0.0, 64, 8.0, 0.0, 0.2, CHALK);
    for (left, colour) in [-x - 1.0, x].into_iter().zip(TEAMS) {
        draw_rectangle(left, -PITCH.half_goal, 1.0, 2.0 * PITCH.half_goal, colour);
    }
    for (entity, (&kind, body)) in view.query::<(&Kind, &Body)>() {
        // What is only interpolated is darker.
        let shade =
            |colour: Color| if view.is_predicted(entity) { colour } else { colour.with_alpha(0.5) };
        let half = Vec2::from(kind.half_size());
        match kind {
            Kind::Ball => {
                draw_poly(body.position[0], body.position[1], 32, half.x, 0.0, shade(WHITE))
            }
            Kind::Crate => draw_part(body, 0.0, half, shade(WOOD)),
            Kind::Car { team } => {
                if view.is_mine(entity) {
                    draw_part(body, 0.0, half + 0.2, WHITE);
                }
                draw_part(body, 0.0, half, shade(TEAMS[usize::from(team) % 2]));
                draw_part(body, 0.7, vec2(0.35, 0.8), shade(BLACK));
            }
        }
    }
    set_default_camera();
    if let Some(Score([blue, orange])) = view.resource() {
        let text = format!("{blue} : {orange}");
        draw_text(
            &text,
            (screen_width() - measure_text(&text, None, 48, 1.0).width) / 2.0,
            38.0,
            48.0,
            WHITE,
        );
    }
}

/// A rectangle that is so far ahead of a body's centre.
fn draw_part(body: &Body, ahead: f32, half: Vec2, color: Color) {
    let centre = Vec2::from(body.position) + ahead * Vec2::from_angle(body.angle);
    let params = DrawRectangleParams { offset: vec2(0.5, 0.5), rotation: body.angle, color };
    draw_rectangle_ex(centre.x, centre.y, 2.0 * half.x, 2.0 * half.y, params);
}

pub fn draw_status(client: &Client, is_solo: bool) {
    let stats = client.stats();
    let status = format!(
        "round trip {} ms   loss {:.0}%   {:.1} kB/s   {} others predicted   largest correction {:.0} cm",
        stats.round_trip.as_millis(),
        100.0 * stats.loss,
        stats.received_bytes_per_sec as f64 / 1000.0,
        client.prediction_stats().others_predicted,
        100.0 * client.corrections().own.percentile(100.0),
    );
    let switch = if is_solo { "   P: predict only your own car" } else { "" };
    let help = format!(
        "WASD and Shift: drive and boost   Arrows: second player{switch}   Darker: interpolated"
    );
    draw_text(&status, 16.0, screen_height() - 30.0, 20.0, WHITE);
    draw_text(&help, 16.0, screen_height() - 10.0, 20.0, GRAY);
}
