//! Sets `cfg(net)`. A browser has no sockets or threads, so there the feature `net` does nothing.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(net)");
    let is_wasm = env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch.starts_with("wasm"));
    if env::var_os("CARGO_FEATURE_NET").is_some() && !is_wasm {
        println!("cargo::rustc-cfg=net");
    }
}
