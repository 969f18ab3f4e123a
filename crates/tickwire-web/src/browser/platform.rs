//! The browser's clocks and entropy.

use std::time::Duration;

use tickwire::Time;
use tickwire::transport::Platform;
use wasm_bindgen::prelude::wasm_bindgen;

/// The most that `getRandomValues` gives at once.
const RANDOM_BYTES: usize = 65_536;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance, js_name = now)]
    fn page_millis() -> f64;

    #[wasm_bindgen(js_namespace = Date, js_name = now)]
    fn unix_millis() -> f64;

    #[wasm_bindgen(js_namespace = crypto, js_name = getRandomValues)]
    fn random_values(bytes: &mut [u8]);
}

/// The [`Platform`] of a page or a worker.
#[derive(Debug, Clone, Copy, Default)]
pub struct Browser;

impl Platform for Browser {
    fn now(&self) -> Time {
        Time::from_micros((page_millis() * 1e3) as u64)
    }

    fn unix_time(&self) -> Duration {
        Duration::from_millis(unix_millis() as u64)
    }

    fn fill_random(&mut self, bytes: &mut [u8]) {
        bytes.chunks_mut(RANDOM_BYTES).for_each(random_values);
    }
}
