//! Boxes and balls with normals, which macroquad's own lack.

use std::f32::consts::{PI, TAU};

use macroquad::prelude::*;

/// A colour, and whether it glows by itself.
#[derive(Clone, Copy)]
pub struct Paint(pub Color, pub bool);

/// A grid of so many quads. `point` gives the place and the normal for two shares from 0 to 1.
fn draw_sheet(
    [columns, rows]: [u16; 2],
    Paint(colour, glows): Paint,
    point: impl Fn(f32, f32) -> (Vec3, Vec3),
) {
    let corners = (0..=rows).flat_map(|row| (0..=columns).map(move |column| (column, row)));
    let vertex = |(column, row): (u16, u16)| {
        let (place, normal) =
            point(f32::from(column) / f32::from(columns), f32::from(row) / f32::from(rows));
        Vertex {
            normal: normal.extend(u8::from(glows).into()),
            ..Vertex::new2(place, Vec2::ZERO, colour)
        }
    };
    let quads =
        (0..rows).flat_map(|row| (0..columns).map(move |column| row * (columns + 1) + column));
    let indices = quads
        .flat_map(|at| [at, at + 1, at + columns + 1, at + 1, at + columns + 2, at + columns + 1]);
    draw_mesh(&Mesh {
        vertices: corners.map(vertex).collect(),
        indices: indices.collect(),
        texture: None,
    });
}

/// Large faces have corners every few metres, or lighting by vertex would miss every lamp.
pub fn draw_box(centre: Vec3, half: Vec3, turn: Quat, paint: Paint) {
    for (axis, side) in (0..3).flat_map(|axis| [(axis, -1.0), (axis, 1.0)]) {
        let [out, across, along] = [0, 1, 2].map(|step| Vec3::AXES[(axis + step) % 3] * half);
        let cells =
            [across, along].map(|edge| (edge.length() / 2.0).ceil().clamp(1.0, 24.0) as u16);
        draw_sheet(cells, paint, |u, v| {
            let corner = out * side + across * (2.0 * u - 1.0) + along * (2.0 * v - 1.0);
            (centre + turn * corner, turn * Vec3::AXES[axis] * side)
        });
    }
}

pub fn draw_ball(centre: Vec3, radii: Vec3, paint: Paint) {
    draw_sheet([12, 8], paint, |u, v| {
        let unit = vec3(
            (u * TAU).cos() * (v * PI).sin(),
            (v * PI).cos(),
            (u * TAU).sin() * (v * PI).sin(),
        );
        (centre + unit * radii, (unit / radii).normalize())
    });
}

pub fn draw_rod(from: Vec3, to: Vec3, radius: f32, paint: Paint) {
    let turn = Quat::from_rotation_arc(Vec3::X, (to - from).try_normalize().unwrap_or(Vec3::X));
    draw_box((from + to) / 2.0, vec3(from.distance(to) / 2.0, radius, radius), turn, paint);
}
