//! Plain calls: a guard that lives as long as the function's body.

use std::marker::PhantomData;

use crate::hook::path::frame::Token;
use crate::hook::path::general::{Closing, Opening};
use crate::hook::path::{leaf, top_only};
use crate::hook::values;
use crate::record::End;
use crate::state::buffer::WithValues;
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
        let Some(thread) = top_only::thread_wanting_values(state) else { return leaf::open(state) };
        values::of_call(thread, site.arg_count.into(), args, |args| {
            leaf::try_enter_with(thread, state, None, args)
                .unwrap_or_else(|| top_only::open(state, Opening { args, ..Opening::default() }))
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
        let _suppressed = thread::suppress_mcount_in_debug();
        let token = std::mem::ManuallyDrop::new(self).0;
        if token != Token::NONE {
            let _suppressed = thread::suppress_mcount();
            match inspect(None) {
                Verdict { has_failed: false, is_captured: false } => leaf::close(token),
                verdict => close_with(token, verdict, &|encoder| _ = inspect(Some(encoder))),
            }
        }
    }
}

/// Closes a call that has failed, or whose result `fill` can record.
#[inline(never)]
fn close_with(token: Token, verdict: Verdict, fill: &dyn Fn(&mut Encoder)) {
    let has_failed = verdict.has_failed && !token.state().is_untimed();
    let close = |retval: &[u32]| {
        let end = if has_failed { End::Failed } else { Closing::plain(token).end };
        top_only::close(token, Closing { end, retval, call: None });
    };
    match top_only::thread_wanting_result(token).filter(|_| verdict.is_captured) {
        Some(thread) => values::of_call(thread, 1, fill, |retval| {
            if has_failed
                || std::thread::panicking()
                || !leaf::try_return(WithValues(retval), thread, token)
            {
                close(retval);
            }
        }),
        None if has_failed => close(&[]),
        None => leaf::close(token),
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
