//! Charts as SVG.

use std::fmt::Write;

const WIDTH: f64 = 920.0;
const HEIGHT: f64 = 240.0;

/// Layers on top of each other, the first lowest, each with its colour. `starts` are in seconds.
pub fn stacked(layers: &[(&str, Vec<f64>)], starts: &[f64]) -> String {
    let mut tops = vec![0.0; starts.len()];
    let mut outlines = Vec::new();
    for (colour, values) in layers {
        tops.iter_mut().zip(values).for_each(|(top, value)| *top += value);
        outlines.push((colour, tops.clone()));
    }
    // A join sends the whole world at once, and would flatten the rest.
    tops.sort_by(f64::total_cmp);
    let usual = tops.get(tops.len() * 98 / 100).copied().unwrap_or_default();
    let step = round_step((usual * 1.5).min(highest(&tops)).max(1.0) / 4.0);
    let scale = step * 4.0;

    let mut svg = format!(
        r#"<svg viewBox="-48 -10 {} {}" role="img" aria-label="Bytes over time">"#,
        WIDTH + 56.0,
        HEIGHT + 36.0
    );
    for line in 0..=4 {
        let (y, label) = (HEIGHT * f64::from(4 - line) / 4.0, step * f64::from(line));
        _ = write!(svg, r#"<path class="grid" d="M0 {y}H{WIDTH}"/>"#);
        _ = write!(svg, r#"<text x="-8" y="{}" text-anchor="end">{label}</text>"#, y + 4.0);
    }
    for (colour, outline) in outlines.iter().rev() {
        svg += &area(outline, scale, [WIDTH, HEIGHT], colour);
    }
    for (at, &start) in starts.iter().enumerate().step_by(starts.len().div_ceil(8).max(1)) {
        let x = WIDTH * at as f64 / starts.len() as f64;
        _ = write!(svg, r#"<path class="grid" d="M{x:.1} {HEIGHT}v6"/>"#);
        _ = write!(svg, r#"<text x="{x:.1}" y="{}">{}</text>"#, HEIGHT + 20.0, clock(start));
    }
    svg + "</svg>"
}

/// A small chart without axes, scaled to its own peak.
pub fn sparkline(values: &[f64], colour: &str) -> String {
    let groups = values.chunks(values.len().div_ceil(60).max(1));
    let means = Vec::from_iter(groups.map(|it| it.iter().sum::<f64>() / it.len() as f64));
    let shape = area(&means, highest(&means), [180.0, 16.0], colour);
    format!(r#"<svg width="180" height="16" aria-hidden="true">{shape}</svg>"#)
}

/// As in `1:05.2`.
pub fn clock(seconds: f64) -> String {
    let tenths = (seconds * 10.0).round() as u64;
    format!("{}:{:02}.{}", tenths / 600, tenths / 10 % 60, tenths % 10)
}

fn area(values: &[f64], scale: f64, [width, height]: [f64; 2], colour: &str) -> String {
    let mut path = format!("M0 {height}");
    for (at, value) in values.iter().enumerate() {
        let y = height * (1.0 - (value / scale.max(f64::MIN_POSITIVE)).clamp(0.0, 1.0));
        _ = write!(path, "V{y:.1}H{:.1}", width * (at + 1) as f64 / values.len() as f64);
    }
    format!(r#"<path fill="{colour}" d="{path}V{height}Z"/>"#)
}

fn highest(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::max)
}

/// The next number that looks well on an axis.
fn round_step(least: f64) -> f64 {
    let power = 10_f64.powf(least.log10().floor().max(0.0));
    let steps = [1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 7.5, 10.0].map(|it| it * power);
    steps.into_iter().find(|&step| step >= least).unwrap_or(least)
}
