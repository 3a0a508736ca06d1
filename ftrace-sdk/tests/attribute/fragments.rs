//! Types and expressions that arrive through `macro_rules!` keep their meaning.

use std::fmt::Debug;
use std::panic::{catch_unwind, resume_unwind};

use ftrace_sdk::traced;

use crate::trace::{block_on, calls, graph};

macro_rules! doubling {
    ($sum:expr, $negative:expr) => {
        #[traced(args(twice = $sum * 2))]
        fn double() -> [i32; 5] {
            let in_macro = vec![$sum * 2, $negative.abs(), ($sum * 2).abs()];
            [$sum * 2, $negative.abs(), in_macro[0], in_macro[1], in_macro[2]]
        }
    };
}

doubling!(1_i32 + 2, -4_i32);

#[test]
fn an_expression_keeps_its_precedence() {
    assert_eq!(graph(|| assert_eq!(double(), [6, 4, 6, 4, 6])), ["double(twice=6);"]);
}

macro_rules! typed {
    ($object:ty, $opaque:ty, $never:ty, $list:ty) => {
        #[traced(ret)]
        async fn object(value: &$object) -> &$object {
            value
        }

        #[traced(ret)]
        async fn opaque(value: &u8) -> &$opaque {
            value
        }

        #[traced]
        async fn never() -> $never {
            macro_rules! leave {
                () => {
                    resume_unwind(Box::new(()))
                };
            }
            leave!()
        }

        #[traced(ret)]
        fn list() -> $list {
            <$list>::new()
        }
    };
}

typed!(dyn Debug + Sync, impl Debug + Send, !, Vec<u8>);

#[test]
fn a_type_keeps_its_shape() {
    let calls = calls(|| {
        assert_eq!(format!("{:?} {:?}", block_on(object(&1)), block_on(opaque(&2))), "1 2");
        assert!(catch_unwind(|| block_on(never())).is_err());
        assert_eq!(list(), [0_u8; 0]);
    });
    assert_eq!(calls, ["object", "opaque", "never", "list"]);
}
