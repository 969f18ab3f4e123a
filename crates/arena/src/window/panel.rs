//! Drawing the inventory panel: the player's bag, a trade, and a bag that is inspected.

use arena::rules::Player;
use arena::rules::items::{Bag, CATALOGUE, COIN, LENS, MEDKIT, MOST_WEAR, SLOTS, Wear, quality};
use macroquad::prelude::*;
use tickwire::{Entity, World};
use tickwire_items::{Inventory, Item};

use super::bag::{BagPanel, COLUMNS};

const CELL: f32 = 64.0;
const WIDTH: f32 = CELL * COLUMNS as f32 + 20.0;
const HEIGHT: f32 = 286.0;
const BACK: Color = Color::new(0.05, 0.06, 0.1, 0.92);
const HELP: &str = "Arrows choose   Enter lift, put down   G split   Q inspect   T trade   O offer   Y accept   N cancel";

/// An instance's is that of its quality.
pub fn colour(item: &Item<Wear>) -> Color {
    match quality(item) {
        None if *item.name() == COIN => GOLD,
        None => Color::new(0.95, 0.35, 0.35, 1.0),
        Some(..25) => LIGHTGRAY,
        Some(25..50) => GREEN,
        Some(50..75) => SKYBLUE,
        Some(_) => Color::new(0.85, 0.5, 1.0, 1.0),
    }
}

pub fn draw(panel: &BagPanel, world: &World, own: Entity) {
    let column = |index: f32| {
        vec2(
            (screen_width() - WIDTH) / 2.0 + index * (WIDTH + 10.0),
            screen_height() - HEIGHT - 100.0,
        )
    };
    let holder = |bag| {
        let mut players = world.query::<(&Player, &Bag)>();
        players.find(|(_, (_, it))| it.0 == bag).map_or("Someone", |(_, (player, _))| &player.name)
    };
    let Some(inventory) = world.get::<Inventory<Wear>>(own) else { return };
    let corner = draw_bag(column(-1.0), "Your bag", inventory);
    for (slot, colour) in
        panel.lifted.map(|slot| (slot, ORANGE)).into_iter().chain([(panel.cursor, WHITE)])
    {
        let at = cell(corner, slot);
        draw_rectangle_lines(at.x, at.y, CELL - 4.0, CELL - 4.0, 4.0, colour);
    }
    for (line, y) in inventory.get(panel.cursor).into_iter().flat_map(describe).zip([18.0, 36.0]) {
        draw_text(line, corner.x, corner.y + 3.0 * CELL + y, 16.0, WHITE);
    }
    if let Some(sides @ [_, other]) = panel.trade.as_ref().and_then(|(_, it)| it.sides_for(own)) {
        let corner = frame(column(0.0), &format!("Trade with {}", holder(other.inventory())));
        for ((side, who), y) in sides.into_iter().zip(["You give", "You get"]).zip([0.0, 120.0]) {
            let (state, colour) =
                if side.has_accepted() { ("agreed", GREEN) } else { ("not agreed yet", LIGHTGRAY) };
            draw_text(format!("{who}: {state}"), corner.x, corner.y + y + 14.0, 16.0, colour);
            // A whole bag must fit, or a player could agree to what is not shown.
            let size = if side.offer().count() > COLUMNS as usize { 42.0 } else { CELL };
            for (item, index) in side.offer().zip(0_u8..) {
                draw_item(
                    corner
                        + vec2(f32::from(index % 6) * size, y + 24.0 + f32::from(index / 6) * size),
                    size,
                    Some(item),
                );
            }
        }
    }
    if let Some((bag, theirs)) = panel.inspected.and_then(|bag| Some((bag, world.get(bag)?))) {
        draw_bag(column(1.0), &format!("{}'s bag", holder(bag)), theirs);
    }
    let foot = column(-1.0) + vec2(0.0, HEIGHT + 4.0);
    draw_rectangle(foot.x, foot.y, 3.0 * WIDTH + 20.0, 24.0, BACK);
    draw_text(HELP, foot.x + 12.0, foot.y + 16.0, 16.0, LIGHTGRAY);
}

fn describe(item: &Item<Wear>) -> [String; 2] {
    let (name, purpose) = (item.name(), CATALOGUE.get(item.name()).unwrap_or(&"not in this build"));
    let numbers = match quality(item).zip(item.fields()) {
        Some((quality, Wear(wear))) => {
            format!("quality {quality}, {} uses left", MOST_WEAR.saturating_sub(*wear))
        }
        None => format!("{} of them", item.count()),
    };
    [format!("{name}: {purpose}"), numbers]
}

/// Returns the corner of its content.
fn frame(at: Vec2, title: &str) -> Vec2 {
    draw_rectangle(at.x, at.y, WIDTH, HEIGHT, BACK);
    draw_text(title.chars().take(24).collect::<String>(), at.x + 12.0, at.y + 26.0, 24.0, WHITE);
    at + vec2(12.0, 40.0)
}

fn cell(corner: Vec2, slot: u32) -> Vec2 {
    corner + vec2((slot % COLUMNS) as f32, (slot / COLUMNS) as f32) * CELL
}

fn draw_bag(at: Vec2, title: &str, inventory: &Inventory<Wear>) -> Vec2 {
    let corner = frame(at, title);
    (0..SLOTS).for_each(|slot| draw_item(cell(corner, slot), CELL, inventory.get(slot)));
    corner
}

fn draw_item(at: Vec2, size: f32, item: Option<&Item<Wear>>) {
    let side = size - 4.0;
    draw_rectangle(at.x, at.y, side, side, Color::new(0.16, 0.18, 0.24, 1.0));
    let Some(item) = item else { return };
    let (Vec2 { x, y }, radius, colour) = (at + vec2(0.5, 0.4) * side, side / 4.0, colour(item));
    match item.name().as_str() {
        COIN => draw_circle(x, y, radius, colour),
        LENS => draw_circle_lines(x, y, radius - 4.0, 4.0, colour),
        MEDKIT => {
            for [across, down] in [[radius, radius / 3.0], [radius / 3.0, radius]] {
                draw_rectangle(x - across, y - down, 2.0 * across, 2.0 * down, colour);
            }
        }
        _ => draw_poly(x, y, 5, radius * 1.1, 90.0, colour),
    }
    let label = quality(item).map_or(format!("x{}", item.count()), |quality| format!("q{quality}"));
    draw_text(label, at.x + 4.0, at.y + side - 4.0, 16.0, WHITE);
}
