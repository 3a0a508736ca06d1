//! Plain calls: a guard that lives as long as the function's body.

use std::marker::PhantomData;

use crate::hook::path::frame::Token;
use crate::hook::path::general::{Closing, Opening};
use crate::hook::path::{leaf, top_only};
use crate::hook::values;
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

impl Guard {
    /// Ends the call with its result.
    #[inline(always)]
    pub fn returned(self, retval: impl Fn(&mut Encoder)) {
        #[inline(never)]
        fn close(token: Token, retval: &dyn Fn(&mut Encoder)) {
            let _suppressed = thread::suppress_mcount();
            if !top_only::wants_result(token) {
                return leaf::close(token);
            }
            values::of_call(1, retval, |retval| {
                top_only::close(token, Closing { retval: Some(retval), ..Closing::plain(token) })
            });
        }
        let _suppressed = thread::suppress_mcount_in_debug();
        let token = std::mem::ManuallyDrop::new(self).0;
        if token != Token::NONE {
            close(token, &retval);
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
