# Puts on the PATH a Rust from conda-forge, for machines where rustup can add no target. `target` is the build folder.
toolchain=$target/cross
if [[ ! -d $toolchain ]]; then
    packages=(rust rust-src rust-std-{wasm32-unknown-unknown,x86_64-pc-windows-msvc,aarch64-apple-darwin})
    micromamba create -qy -p "$toolchain" -c conda-forge "${packages[@]/%/=1.96.0}"
fi
export PATH=$toolchain/bin:$PATH
