//! The one thread that keeps all connections of the process alive while their games stall.
//!
//! It runs only while there is a socket to look after.

use std::net::UdpSocket;
use std::sync::Weak;

use super::os;
use crate::exclusive::Exclusive;
use crate::transport::KeepAlive;

struct Ward {
    /// Weak, so that dropping a server frees its port at once.
    socket: Weak<UdpSocket>,
    is_ipv6: bool,
    sender: os::LoneSender,
    keep_alive: KeepAlive,
}

/// None while no thread runs.
static WARDS: Exclusive<Option<Vec<Ward>>> = Exclusive::new(None);

pub(super) fn look_after(socket: Weak<UdpSocket>, is_ipv6: bool, keep_alive: KeepAlive) {
    let mut wards = WARDS.lock();
    if wards.is_none()
        && let Err(error) = std::thread::Builder::new().name("tickwire-alive".into()).spawn(run)
    {
        return tracing::warn!(%error, "no keep-alive thread: a long stall will end connections");
    }
    let sender = os::LoneSender::default();
    wards.get_or_insert_default().push(Ward { socket, is_ipv6, sender, keep_alive });
}

fn run() {
    loop {
        std::thread::sleep(KeepAlive::INTERVAL);
        let mut wards = WARDS.lock();
        let list = wards.get_or_insert_default();
        list.retain_mut(|ward| {
            ward.keep_alive.tick(|to, beacon| {
                if let Some(socket) = ward.socket.upgrade() {
                    ward.sender.send(&socket, ward.is_ipv6, to, beacon);
                }
            })
        });
        if list.is_empty() {
            *wards = None;
            return;
        }
    }
}
