//! A native host, whose match starts when a page has joined.

use std::error::Error;

use tickwire::Wire;
use tickwire::lockstep::{Session, State};
use tickwire_web::Web;

#[derive(Wire)]
struct Keys {
    #[wire(range = -1..=1)]
    push: i8,
    #[wire(press)]
    tap: bool,
}

struct Sums([i32; 3]);

impl State for Sums {
    fn save(&self) -> Option<Vec<u8>> {
        Some(self.0.map(i32::to_le_bytes).concat())
    }

    fn load(&mut self, _: &[u8]) -> Result<(), Box<dyn Error>> {
        Err("the host is there from the start".into())
    }
}

/// Returns its URL.
pub fn start() -> String {
    let mut session =
        Session::<Keys, Sums>::builder("browser-test").start_with(2).host("127.0.0.1:0").unwrap();
    let (web, mut sums) = (Web::listen("127.0.0.1:0").unwrap(), Sums([0; 3]));
    let url = web.url();
    session.add_carrier(web).unwrap();
    std::thread::spawn(move || {
        loop {
            session.wait().unwrap();
            session.set_input(&Keys { push: -1, tap: false }).unwrap();
            while let Some(turn) = session.next_tick(&mut sums) {
                for player in turn.players() {
                    sums.0[player.id().index()] +=
                        i32::from(player.input().push) + 1000 * i32::from(player.input().tap);
                }
                sums.0[2] += turn.random().below(10) as i32;
            }
            while session.poll_event().is_some() {}
        }
    });
    url
}
