//! `#[traced(err)]`: which results are failures, and how their errors are recorded.

use std::fmt::{Debug, Display};
use std::ops::Deref;

use crate::value::Encoder;

/// A result that can be a failure.
#[diagnostic::on_unimplemented(
    message = "`#[traced(err)]` needs a function that returns a `Result`, and not `{Self}`",
    note = "remove `err`; a panic or a cancellation counts as a failure without it"
)]
pub trait Fallible {
    /// What a failure holds.
    type Error;

    /// The error, if this is a failure.
    fn error(&self) -> Option<&Self::Error>;
}

impl<T, E> Fallible for Result<T, E> {
    type Error = E;

    #[inline(always)]
    fn error(&self) -> Option<&E> {
        self.as_ref().err()
    }
}

/// Records an error as `Err(..)`: by its `Display`, else by its `Debug`, else with no text. Method
/// lookup goes from each of these three types to the next.
///
/// `Display` comes first because the `Debug` of some errors looks up a whole backtrace.
pub struct ByDisplay<'a, E>(ByDebug<'a, E>);
/// See [`ByDisplay`].
pub struct ByDebug<'a, E>(&'a E);
/// See [`ByDisplay`].
pub struct WithoutText;

impl<'a, E> ByDisplay<'a, E> {
    /// For `error`.
    #[inline(always)]
    pub fn new(error: &'a E) -> Self {
        Self(ByDebug(error))
    }
}

impl<E: Display> ByDisplay<'_, E> {
    /// Adds the error to `encoder`.
    pub fn record(&self, encoder: &mut Encoder) {
        encoder.debug(&format_args!("Err({})", self.0.0));
    }
}

impl<E: Debug> ByDebug<'_, E> {
    /// Adds the error to `encoder`.
    pub fn record(&self, encoder: &mut Encoder) {
        encoder.debug(&format_args!("Err({:?})", self.0));
    }
}

impl WithoutText {
    /// Adds the fact of an error to `encoder`.
    pub fn record(&self, encoder: &mut Encoder) {
        encoder.debug(&format_args!("Err(..)"));
    }
}

impl<'a, E> Deref for ByDisplay<'a, E> {
    type Target = ByDebug<'a, E>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<E> Deref for ByDebug<'_, E> {
    type Target = WithoutText;

    #[inline(always)]
    fn deref(&self) -> &WithoutText {
        &WithoutText
    }
}
