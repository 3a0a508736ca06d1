//! Plain calls: a guard that lives as long as the function's body.

use std::marker::PhantomData;

use super::frame::Token;
use super::planned::{Closing, Opening};
use super::{direct, short, values};
use crate::site::{Site, State};
use crate::thread;
use crate::value::Encoder;

/// An open call, which ends when this is dropped. It belongs to its thread.
#[must_use]
pub struct Guard(Token, PhantomData<*const ()>);

/// Begins a call.
#[inline(always)]
pub fn enter(site: &'static Site) -> Guard {
    let _busy = thread::busy_unless_optimized();
    Guard(site.state().map_or(Token::NONE, short::open), PhantomData)
}

/// Begins a call whose site captures arguments.
#[inline(always)]
pub fn enter_with(site: &'static Site, args: impl Fn(&mut Encoder)) -> Guard {
    #[inline(never)]
    fn open(site: &Site, state: State, args: &dyn Fn(&mut Encoder)) -> Token {
        let _busy = thread::busy();
        if !direct::wants_values(state) {
            return short::open(state);
        }
        values::of_call(site.info.args.len(), args, |args| {
            direct::open(state, Opening { args: Some(args), ..Opening::default() })
        })
    }
    let _busy = thread::busy_unless_optimized();
    Guard(site.state().map_or(Token::NONE, |state| open(site, state, &args)), PhantomData)
}

impl Guard {
    /// Ends the call with its result.
    #[inline(always)]
    pub fn returned(self, retval: impl Fn(&mut Encoder)) {
        #[inline(never)]
        fn close(token: Token, retval: &dyn Fn(&mut Encoder)) {
            let _busy = thread::busy();
            if !direct::wants_result(token) {
                return short::close(token);
            }
            values::of_call(1, retval, |retval| {
                direct::close(token, Closing { retval: Some(retval), ..Closing::plain(token) })
            });
        }
        let _busy = thread::busy_unless_optimized();
        let token = std::mem::ManuallyDrop::new(self).0;
        if token != Token::NONE {
            close(token, &retval);
        }
    }
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        let _busy = thread::busy_unless_optimized();
        if self.0 != Token::NONE {
            short::close(self.0);
        }
    }
}
