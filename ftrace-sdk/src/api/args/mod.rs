//! The program's values as [`Value`]s: which types are stored raw, and how they are read back.

mod abridged;
mod failure;
mod field;

use std::fmt::Debug;
use std::ops::Deref;

pub use failure::{ByDisplay, Fallible};
pub use field::{FieldType, printed};

use crate::value::{Encoder, Value};
use abridged::{Abridge, Abridged};

/// A number or a string: a reader can format it from its raw value just as the program would.
pub trait Scalar {
    /// The raw value.
    fn value(&self) -> Value<'_>;

    /// The raw value for `{:x}` and its like, which show the bits at the type's own width.
    #[inline(always)]
    fn bits(&self) -> Value<'_> {
        self.value()
    }
}

macro_rules! integers {
    ($($unsigned:ty, $signed:ty;)*) => {$(
        impl Scalar for $unsigned {
            #[inline(always)]
            fn value(&self) -> Value<'_> {
                Value::Unsigned(*self as u64)
            }
        }

        impl Scalar for $signed {
            #[inline(always)]
            fn value(&self) -> Value<'_> {
                Value::Signed(*self as i64)
            }

            #[inline(always)]
            fn bits(&self) -> Value<'_> {
                Value::Unsigned(self.cast_unsigned() as u64)
            }
        }
    )*};
}
integers!(u8, i8; u16, i16; u32, i32; u64, i64; usize, isize;);

macro_rules! scalars {
    ($($ty:ty => |$it:ident| $value:expr;)*) => {$(
        impl Scalar for $ty {
            #[inline(always)]
            fn value(&self) -> Value<'_> {
                let $it = self;
                $value
            }
        }
    )*};
}
scalars! {
    f32 => |it| Value::F32(*it);
    f64 => |it| Value::F64(*it);
    bool => |it| Value::Bool(*it);
    char => |it| Value::Char(*it);
    str => |it| Value::Str(it);
    String => |it| Value::Str(it);
    std::borrow::Cow<'_, str> => |it| Value::Str(it);
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl<T: Scalar + ?Sized> Scalar for $pointer {
            #[inline(always)]
            fn value(&self) -> Value<'_> {
                T::value(self)
            }

            #[inline(always)]
            fn bits(&self) -> Value<'_> {
                T::bits(self)
            }
        }
    )*};
}
pointers!(&T, &mut T, Box<T>, std::rc::Rc<T>, std::sync::Arc<T>);

/// The forms of bytes that an argument commonly has.
pub trait ByteSlice: FieldType {}
impl ByteSlice for [u8] {}
impl<const N: usize> ByteSlice for [u8; N] {}
impl ByteSlice for Vec<u8> {}
impl ByteSlice for std::borrow::Cow<'_, [u8]> {}
impl<T: ByteSlice + ?Sized> ByteSlice for &T {}
impl<T: ByteSlice + ?Sized> ByteSlice for &mut T {}
impl<T: ByteSlice + ?Sized> ByteSlice for Box<T> {}

/// Picks how a value is recorded, by its type. Each method exists only for the types that can be
/// stored that way; for others, method lookup continues to `Opaque`.
pub struct ByType<'a, T: ?Sized>(pub &'a T);

impl<'a, T: Scalar + ?Sized> ByType<'a, T> {
    /// See [`Scalar::value`].
    #[inline(always)]
    pub fn scalar(&self) -> Option<Value<'a>> {
        Some(self.0.value())
    }

    /// See [`Scalar::bits`].
    #[inline(always)]
    pub fn scalar_bits(&self) -> Option<Value<'a>> {
        Some(self.0.bits())
    }
}

impl<'a, T: ByteSlice + ?Sized> ByType<'a, T> {
    /// The value of a slice, array or vector of bytes.
    #[inline(always)]
    pub fn byte_slice(&self) -> Option<Value<'a>> {
        Some(self.0.store())
    }
}

impl<T: Abridge + ?Sized> ByType<'_, T> {
    /// Adds the value as its `Debug` text, without visiting the part that would be cut.
    pub fn debug(&self, _whole: &dyn Debug, encoder: &mut Encoder) {
        encoder.debug(&Abridged(self.0));
    }
}

impl<T: ?Sized> Deref for ByType<'_, T> {
    type Target = Opaque;

    #[inline(always)]
    fn deref(&self) -> &Opaque {
        &Opaque
    }
}

/// The fallback methods, for a type that has to be formatted at once.
pub struct Opaque;

impl Opaque {
    /// Adds the value as its `Debug` text.
    #[inline(always)]
    pub fn debug(&self, whole: &dyn Debug, encoder: &mut Encoder) {
        encoder.debug(whole);
    }

    /// `None`: it is not a number or a string.
    #[inline(always)]
    pub fn scalar(&self) -> Option<Value<'static>> {
        None
    }

    /// `None`: it is not a number or a string.
    #[inline(always)]
    pub fn scalar_bits(&self) -> Option<Value<'static>> {
        None
    }

    /// `None`: it is not a byte slice.
    #[inline(always)]
    pub fn byte_slice(&self) -> Option<Value<'static>> {
        None
    }
}

/// Limits a width or a precision that comes from an argument of `trace_printk!`.
#[inline]
pub fn count(count: &usize) -> usize {
    ftrace_format::print::MAX_COUNT.min(*count)
}
