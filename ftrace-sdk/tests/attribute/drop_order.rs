//! Arguments, locals and temporaries are dropped in the order of the untraced twin.

use std::cell::RefCell;
use std::pin::{Pin, pin};

use crate::trace::{calls, pause, poll, untraced};

thread_local!(static DROPS: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) });

#[derive(Debug)]
struct Loud(&'static str);

impl Drop for Loud {
    fn drop(&mut self) {
        DROPS.with_borrow_mut(|drops| drops.push(self.0));
    }
}

/// Defines the same functions under `attribute`, and `drops`, which calls them in every way.
macro_rules! twin {
    ($module:ident, $s:ident, #[$attribute:meta]) => {
        mod $module {
            use super::*;

            struct Owner(Loud, #[allow(dead_code)] Loud);

            impl Owner {
                #[$attribute]
                fn plain(self, _: Loud, (x, _): (Loud, Loud), mut $s: Loud, _last: Loud) -> usize {
                    let _local = Loud("local");
                    $s.0 = "changed";
                    if self.0.0.is_empty() {
                        drop(x);
                    }
                    Loud("temporary").0.len()
                }

                #[$attribute]
                async fn owned(
                    self,
                    _: Loud,
                    (x, _): (Loud, Loud),
                    mut $s: Loud,
                    _z: Loud,
                ) -> usize {
                    let _local = Loud("local");
                    $s.0 = self.0.0;
                    pause().await;
                    drop(x);
                    Loud("temporary").0.len()
                }

                #[$attribute]
                async fn pinned(self: Pin<&mut Self>, $s: Loud, [_, ref y]: [Loud; 2]) -> usize {
                    pause().await;
                    $s.0.len() + y.0.len() + self.0.0.len()
                }
            }

            pub fn drops() -> Vec<&'static str> {
                let owner = || Owner(Loud("self.0"), Loud("self.1"));
                let pair = || (Loud("x"), Loud("beside x"));
                owner().plain(Loud("_"), pair(), Loud("s"), Loud("last"));
                for polls in 0..=2 {
                    drive(polls, owner().owned(Loud("_"), pair(), Loud("s"), Loud("last")));
                    drive(polls, pin!(owner()).pinned(Loud("s"), pair().into()));
                }
                DROPS.take()
            }
        }
    };
}

/// Leaves `future` unpolled, cancels it or completes it.
fn drive(polls: usize, future: impl Future) {
    let mut future = pin!(future);
    for count in 1..=polls {
        assert_eq!(poll(future.as_mut()).is_ready(), count == 2);
    }
}

twin!(bare, s, #[inline]);
twin!(traced, s, #[ftrace_sdk::traced]);
twin!(capturing, s, #[ftrace_sdk::traced(args(s), ret)]);

#[test]
fn tracing_keeps_the_order_of_drops() {
    let check = || {
        let expected = bare::drops();
        assert_eq!(expected.len(), 48);
        assert_eq!(traced::drops(), expected);
        assert_eq!(capturing::drops(), expected);
    };
    untraced(check);
    assert_eq!(calls(check).len(), 10);
}
