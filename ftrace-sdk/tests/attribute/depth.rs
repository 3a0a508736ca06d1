//! Long chains of async calls fit the compiler's default recursion limit, behind a `Send` bound.
//!
//! Each chain's outermost function comes first, so that the compiler has no inner future's layout
//! cached.

use ftrace_sdk::traced;

use crate::trace::{block_on, calls, pause};

macro_rules! unknown {
    ($value:expr) => {
        $value
    };
}

async fn bottom(n: &u8) -> Result<u8, u8> {
    pause().await;
    Ok(*n)
}

fn send<F: Future + Send>(future: F) -> F {
    future
}

/// A module with a function for each name, which the macro `$form` defines, and their test.
macro_rules! chain {
    ($form:ident, $depth:literal, $($outer:ident($inner:ident))*) => {
        mod $form {
            use super::*;

            #[test]
            fn fits_the_default_recursion_limit() {
                assert_eq!(calls(|| assert_eq!(block_on(send(a(&7))), Ok(7))).len(), $depth);
            }

            $($form!($outer, $inner);)*
        }
    };
}

macro_rules! twenty_deep {
    ($($form:ident)*) => {$(
        chain!($form, 20, a(b) b(c) c(d) d(e) e(f) f(g) g(h) h(i) i(j) j(k) k(l) l(m) m(n) n(o) o(p)
            p(q) q(r) r(s) s(t) t(bottom));
    )*};
}

macro_rules! hooked {
    ($outer:ident, $inner:ident) => {
        #[traced]
        async fn $outer(value: &u8) -> Result<u8, u8> {
            $inner(value).await
        }
    };
}

macro_rules! with_a_macro {
    ($outer:ident, $inner:ident) => {
        #[traced]
        async fn $outer(value: &u8) -> Result<u8, u8> {
            unknown!($inner(value).await)
        }
    };
}

macro_rules! with_values {
    ($outer:ident, $inner:ident) => {
        #[traced(args(value), ret, err)]
        async fn $outer(value: &u8) -> Result<u8, u8> {
            $inner(value).await
        }
    };
}

macro_rules! one_block {
    ($outer:ident, $inner:ident) => {
        #[traced(args(value), ret)]
        #[allow(clippy::manual_async_fn)]
        fn $outer(value: &u8) -> impl Future<Output = Result<u8, u8>> {
            async move { unknown!($inner(value).await) }
        }
    };
}

macro_rules! prepared {
    ($outer:ident, $inner:ident) => {
        #[traced(ret)]
        fn $outer(value: &u8) -> impl Future<Output = Result<u8, u8>> {
            let copy = *value;
            async move { $inner(&copy).await }
        }
    };
}

macro_rules! passed_on {
    ($outer:ident, $inner:ident) => {
        #[traced(future)]
        fn $outer(value: &u8) -> impl Future<Output = Result<u8, u8>> {
            $inner(value)
        }
    };
}

twenty_deep!(with_a_macro with_values one_block prepared passed_on);
chain!(hooked, 25, a(b) b(c) c(d) d(e) e(f) f(g) g(h) h(i) i(j) j(k) k(l) l(m) m(n) n(o) o(p) p(q) q(r)
    r(s) s(t) t(u) u(v) v(w) w(x) x(y) y(bottom));
