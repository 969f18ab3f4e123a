//! Connections and messages, through the public API.

mod admission;
mod allocation;
mod backlogs;
#[cfg(all(feature = "net", any(target_os = "linux", windows)))]
mod broken_sockets;
mod carriers;
mod ciphers;
mod congestion;
mod endings;
mod floods;
mod forgery;
mod game;
#[path = "../harness/mod.rs"]
mod harness;
mod logs;
mod messages;
mod moving;
mod production;
mod queues;
mod scenarios;
mod several_carriers;
mod simulator;
#[cfg(feature = "net")]
mod sockets;
mod tapping;
mod trust;
mod uploads;
