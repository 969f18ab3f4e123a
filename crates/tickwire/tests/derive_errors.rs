//! A wrong attribute or an unsupported type is a compile error that says what to write.

#[test]
fn mistakes_point_at_their_field() {
    trybuild::TestCases::new().compile_fail("tests/derive_errors/*.rs");
}
