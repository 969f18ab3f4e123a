//! Plays on `../browser/server.rs`, with the same code as on a desktop. The page runs its frames.

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_tickwire::prelude::*;
use bevy_time::prelude::*;
use tickwire_web::Connect;
use wasm_bindgen::prelude::wasm_bindgen;

#[derive(Component, Wire, Clone, PartialEq)]
struct Controls {
    run: i8,
}

#[derive(Component, Wire, Clone, PartialEq)]
struct Runner {
    #[wire(step = 0.01, position)]
    at: [f32; 2],
}

fn run(mut runners: Query<(&mut Runner, &Controls)>, time: Res<Time>) {
    for (mut runner, controls) in &mut runners {
        runner.at[0] += f32::from(controls.run) * 5.0 * time.delta_secs();
    }
}

fn main() {}

#[wasm_bindgen]
pub struct Page(App);

#[wasm_bindgen]
impl Page {
    #[wasm_bindgen(constructor)]
    pub fn new(url: &str) -> Self {
        let mut app = App::new();
        app.add_plugins(TickwirePlugin::new(Protocol::builder("browser-test")))
            .replicate::<Runner>()
            .add_input::<Controls>()
            .add_systems(Update, |mut input: LocalInput<Controls>| input.set(Controls { run: 1 }))
            .add_systems(FixedUpdate, run);
        let protocol = app.world().resource::<GameProtocol>().build().unwrap();
        app.insert_resource(NetClient::new(Client::builder(protocol).connect(url).unwrap()));
        Self(app)
    }

    /// Gives where its own runner is.
    pub fn frame(&mut self) -> Option<f32> {
        self.0.update();
        let mut mine = self.0.world_mut().query_filtered::<&Runner, With<Mine>>();
        mine.iter(self.0.world()).next().map(|runner| runner.at[0])
    }

    /// Gives the newest tick, if it is connected.
    pub fn latest_tick(&self) -> Option<u32> {
        let client = self.0.world().get_resource::<NetClient>().filter(|it| it.is_connected())?;
        Some(client.latest_tick()?.get() as u32)
    }
}
