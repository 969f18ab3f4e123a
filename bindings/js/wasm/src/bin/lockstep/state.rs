//! The game's state, which stays in JavaScript.

use std::error::Error;

use tickwire::lockstep::State;
use wasm_bindgen::prelude::wasm_bindgen;

// `lockstep.ts` wraps the game's functions, so these never throw.
#[wasm_bindgen]
extern "C" {
    pub type GameState;

    #[wasm_bindgen(method)]
    fn save(this: &GameState) -> Option<Vec<u8>>;

    /// Returns what went wrong.
    #[wasm_bindgen(method)]
    fn load(this: &GameState, saved: &[u8]) -> Option<String>;

    #[wasm_bindgen(method)]
    fn checksum(this: &GameState) -> Option<u64>;
}

pub struct PageState(pub Option<GameState>);

impl State for PageState {
    fn save(&self) -> Option<Vec<u8>> {
        self.0.as_ref()?.save()
    }

    fn load(&mut self, saved: &[u8]) -> Result<(), Box<dyn Error>> {
        let state = self.0.as_ref().ok_or("this game has no state")?;
        state.load(saved).map_or(Ok(()), |problem| Err(problem.into()))
    }

    fn checksum(&self) -> Option<u64> {
        self.0.as_ref()?.checksum()
    }
}
