//! Does `wasm-bindgen --target web --out-dir FOLDER FILE`.

use anyhow::{Result, bail};
use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<()> {
    let [_, folder, file] = &Vec::from_iter(std::env::args())[..] else {
        bail!("usage: wasm-glue FOLDER FILE");
    };
    let mut bindgen = Bindgen::new();
    bindgen.input_path(file).web(true)?.typescript(true).omit_default_module_path(false);
    bindgen.remove_producers_section(true).generate(folder)
}
