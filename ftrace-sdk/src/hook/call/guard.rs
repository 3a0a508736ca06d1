//! Plain calls: a guard that lives as long as the function's body.

use std::marker::PhantomData;

use crate::hook::path::frame::Token;
use crate::hook::path::general::{Closing, Opening};
use crate::hook::path::{leaf, top_only};
use crate::hook::values;
use crate::record::End;
use crate::state::site::{Site, State};
use crate::state::thread;
use crate::value::Encoder;

/// An open call, which ends when this is dropped. It belongs to its thread.
#[must_use]
pub struct Guard(Token, PhantomData<*const ()>);

/// Begins a call.
#[inline(always)]
pub fn enter(site: &'static Site) -> Guard {
    let _suppressed = thread::suppress_mcount_in_debug();
    Guard(site.state().map_or(Token::NONE, leaf::open), PhantomData)
}

/// Begins a call whose site captures arguments.
#[inline(always)]
pub fn enter_with(site: &'static Site, args: impl Fn(&mut Encoder)) -> Guard {
    #[inline(never)]
    fn open(site: &Site, state: State, args: &dyn Fn(&mut Encoder)) -> Token {
        let _suppressed = thread::suppress_mcount();
        if !top_only::wants_values(state) {
            return leaf::open(state);
        }
        values::of_call(site.info.args.len(), args, |args| {
            top_only::open(state, Opening { args: Some(args), ..Opening::default() })
        })
    }
    let _suppressed = thread::suppress_mcount_in_debug();
    Guard(site.state().map_or(Token::NONE, |state| open(site, state, &args)), PhantomData)
}

/// What a site makes of its function's result.
///
/// A site gives a function that returns this, and that also records the result if it is given an
/// encoder. It is first called without one, and then runs none of the program's code.
#[derive(Clone, Copy)]
pub struct Verdict {
    /// Whether the result is an error, under `#[traced(err)]`.
    pub has_failed: bool,
    /// Whether it is to be recorded.
    pub is_captured: bool,
}

impl Guard {
    /// Ends the call with its result. See [`Verdict`].
    #[inline(always)]
    pub fn returned(self, inspect: impl Fn(Option<&mut Encoder>) -> Verdict) {
        #[inline(never)]
        fn close(token: Token, verdict: &dyn Fn() -> Verdict, fill: &dyn Fn(&mut Encoder)) {
            let _suppressed = thread::suppress_mcount();
            let (verdict, mut closing) = (verdict(), Closing::plain(token));
            let is_captured = verdict.is_captured && top_only::wants_result(token);
            if verdict.has_failed && !token.state().is_untimed() {
                closing.end = End::Failed;
            } else if !is_captured {
                return leaf::close(token);
            }
            values::of_call(1, if is_captured { fill } else { &|_| {} }, |retval| {
                top_only::close(token, Closing { retval: Some(retval), ..closing })
            });
        }
        let _suppressed = thread::suppress_mcount_in_debug();
        let token = std::mem::ManuallyDrop::new(self).0;
        if token != Token::NONE {
            close(token, &|| inspect(None), &|encoder| _ = inspect(Some(encoder)));
        }
    }
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        let _suppressed = thread::suppress_mcount_in_debug();
        if self.0 != Token::NONE {
            leaf::close(self.0);
        }
    }
}
