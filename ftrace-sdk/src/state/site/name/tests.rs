use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn check(cases: &[(&str, &str)]) {
    for (raw, name) in cases {
        assert_eq!(clean(raw), *name, "of {raw}");
    }
}

fn listed(symbols: &[&str]) -> Vec<String> {
    distinguish(symbols.iter().map(|symbol| Parsed::new(symbol)).collect())
}

#[test]
fn hashes_generics_and_raw_marks_go() {
    check(&[
        ("app::run::h0123456789abcdef", "app::run"),
        ("app::run::h0123456789abcdef.llvm.42", "app::run"),
        ("app::handle", "app::handle"),
        ("app[5f3a9c]::run::<u8, app[5f3a9c]::Db>", "app::run"),
        ("core::ptr::drop_in_place<alloc::vec::Vec<u8>>", "core::ptr::drop_in_place"),
        ("app::Db<K,V>::get", "app::Db::get"),
        ("app::Db<fn() -> a::B>::get", "app::Db::get"),
        ("app::Db<fn() .> a::B>::get", "app::Db::get"),
        ("<app::Db<'>', '_>>::get", "app::Db::get"),
        ("app::r#mod::r#match", "app::mod::match"),
        ("app::größe", "app::größe"),
    ]);
}

#[test]
fn closures_and_async_bodies_go_by_their_function() {
    check(&[
        ("app::run::{{closure}}::{{closure}}", "app::run"),
        ("app::run::<u8>::{closure#0}", "app::run"),
        ("app::run::{{closure}}::inner", "app::run::inner"),
        ("core::ops::FnOnce::call_once{{vtable.shim}}", "core::ops::FnOnce::call_once"),
        ("<a::f::{closure#1} as b::FnOnce<()>>::call_once::{shim:vtable#0}", "a::f::call_once"),
    ]);
}

#[test]
fn a_method_goes_by_its_type_in_both_schemes() {
    check(&[
        ("<app::Db as core::fmt::Debug>::fmt", "app::Db::fmt"),
        ("<app::Db<u8>>::get::<u16>", "app::Db::get"),
        ("app::io::<impl app::Db<T>>::get", "app::Db::get"),
        ("app::_::<impl serde::Serialize for app::Db>::serialize", "app::Db::serialize"),
        ("a::<impl b::From<<c::D as e::F>::G> for h::I>::from", "h::I::from"),
        ("<<a::B as c::D>::E as f::G>::h", "a::B::E::h"),
        ("<<a::B as c::D>::e::Local as f::G>::h", "a::B::e::Local::h"),
    ]);
}

#[test]
fn types_without_a_path_get_a_word() {
    check(&[
        ("<&'a mut app::Db as a::T>::m", "app::Db::m"),
        ("<dyn app::Store + core::marker::Send>::m", "app::Store::m"),
        ("<dyn app::Store+core::marker::Send as a::T>::m", "app::Store::m"),
        ("<&(dyn for<'a> app::Store<'a> + b::Send) as a::T>::m", "app::Store::m"),
        ("<(a::B, c::D) as a::T>::m", "tuple::m"),
        ("<() as a::T>::m", "unit::m"),
        ("core::slice::<impl [T]>::iter", "slice::iter"),
        ("<[[u8; 2]] as a::T>::m", "slice::m"),
        ("<[u8; 4] as a::T>::m", "array::m"),
        ("<*const u8>::add", "pointer::add"),
        ("<unsafe extern \"C\" fn(u8) -> u8 as a::T>::m", "fn::m"),
        ("core::str::<impl str>::len", "str::len"),
        ("<u32 as a::T>::m", "u32::m"),
        ("<T as core::convert::Into<U>>::into", "core::convert::Into::into"),
        ("<&_ as app::Store>::get", "app::Store::get"),
    ]);
}

#[test]
fn foreign_symbols_stay_addressable() {
    check(&[
        ("memcpy", "memcpy"),
        ("inflate.cold", "inflate.cold"),
        ("std::vector<int, std::allocator<int> >::at(unsigned long) const", "std::vector::at"),
        ("", "_unnamed"),
    ]);
}

#[test]
fn a_trait_is_named_only_on_a_collision() {
    assert_eq!(
        listed(&[
            "<a::B as core::fmt::Debug>::fmt",
            "<a::B as core::fmt::Display>::fmt::{{closure}}",
            "<a::C as core::fmt::Debug>::fmt",
            "a::B::get",
            "<a::B as a::Store<u8>>::get",
            "<a::B as core::convert::From<u8>>::from",
            "<a::B as core::convert::From<u16>>::from",
        ]),
        [
            "a::B::Debug::fmt",
            "a::B::Display::fmt",
            "a::C::fmt",
            "a::B::get",
            "a::B::Store::get",
            "a::B::from",
            "a::B::from",
        ]
    );
}

#[test]
fn no_name_can_reverse_the_text_around_it() {
    use crate::state::site::{Info, SPAWNED};
    let given = Site::new(Info { name: Name::Given("a\u{202e}b"), ..SPAWNED.site.info });
    assert_eq!(of_all(&[Box::leak(Box::new(given))]), ["a_b"]);
    assert_eq!(clean("app::a\u{202e}b"), "app::a");
}

#[test]
fn deep_nesting_does_not_exhaust_the_stack() {
    let raw = format!("{}a::B{}::m", "<".repeat(20_000), " as c::D>".repeat(20_000));
    assert!(clean(&raw).ends_with('m'));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_text_gives_a_name_that_a_filter_can_address(
        raw in "(::|[\\[\\]<>(){}&*',;:é a]| as | for |impl |dyn |r#|->){0,24}",
    ) {
        let name = Parsed::new(&raw).with_trait();
        prop_assert!(!name.is_empty());
        let mut characters = name.split("::").flat_map(str::chars);
        prop_assert!(characters.all(char::is_alphanumeric) || name == "_unnamed", "{name}");
    }
}
