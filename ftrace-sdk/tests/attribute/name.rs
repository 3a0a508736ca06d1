//! The names that the compiler's paths give, and `name`.

#![allow(dead_code)]

use std::fmt;

use ftrace_sdk::traced;

use crate::trace::{listed, texts};

struct A;
struct B<T>(T);

#[traced]
mod impls {
    use super::{A, B, fmt};

    impl A {
        fn get() {}
    }

    impl<T> B<T> {
        async fn get<U>(_: U) {}
    }

    impl fmt::Debug for A {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            Ok(())
        }
    }

    impl fmt::Display for A {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            Ok(())
        }
    }

    impl<T> fmt::Debug for B<T> {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            Ok(())
        }
    }
}

trait Store {
    fn put(&self);
}

#[traced]
impl<T: Copy> Store for T {
    fn put(&self) {}
}

#[traced]
impl dyn Store + Send {
    fn flush(&self) {}
}

#[traced]
fn r#match() {
    let _ = || {
        #[traced]
        fn nested() {}
    };
}

#[test]
fn a_function_goes_by_its_type_and_by_its_trait_on_a_collision() {
    assert_eq!(
        listed(module_path!()),
        [
            "A::Debug::fmt",
            "A::Display::fmt",
            "A::get",
            "B::fmt",
            "B::get",
            "Store::flush",
            "Store::put",
            "match",
            "match::nested"
        ]
    );
}

#[traced(name = "GET/users")]
fn handler() {}

#[test]
fn a_given_name_replaces_the_whole_name_and_can_be_filtered() {
    let settings = [("set_ftrace_filter", "GET/users"), ("current_tracer", "function")];
    let work = || {
        r#match();
        handler();
    };
    assert_eq!(texts(&settings, work), ["GET/users <-?"]);
}
