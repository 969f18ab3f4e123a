//! The demo's program: commands on a desktop, and one player in a browser.

#[cfg(target_family = "wasm")]
mod browser;
#[cfg(not(target_family = "wasm"))]
mod commands;
#[cfg(not(target_family = "wasm"))]
mod headless;
mod window;

#[cfg(target_family = "wasm")]
use self::browser::main;
#[cfg(not(target_family = "wasm"))]
use self::commands::main;
