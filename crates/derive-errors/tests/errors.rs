//! A wrong attribute or an unsupported type is a compile error that says what to write.

use std::process::Command;

#[test]
fn mistakes_point_at_their_field() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/errors/attributes.rs");
    // Around our words about a type, each version of the compiler puts its own.
    let compiler = Command::new("rustc").arg("--version").output().unwrap().stdout;
    if compiler.starts_with(concat!("rustc ", env!("CARGO_PKG_RUST_VERSION"), ".").as_bytes()) {
        cases.compile_fail("tests/errors/types.rs");
    }
}
