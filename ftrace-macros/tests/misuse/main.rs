//! Misuse fails to compile, with one clear error. All the saved messages are the macros' own, so
//! they do not change with the compiler.

#[test]
fn misuse_is_explained() {
    trybuild::TestCases::new().compile_fail("tests/misuse/cases/*.rs");
}
