//! The types that an event's fields can have.

use std::borrow::Cow;
use std::time::Duration;

use super::Scalar;
use crate::value::{Kind, Value};

/// A type that an event's field can have.
#[diagnostic::on_unimplemented(
    message = "an event's field cannot be a `{Self}`",
    note = "use an integer of up to 64 bits, a bool, a float, a string, bytes or a `Duration`"
)]
pub trait FieldType {
    /// What it shares with the types that are stored alike.
    type Class: Class;
    /// What filters and formats see.
    const KIND: Kind = Self::Class::KIND;

    /// The raw value.
    fn store(&self) -> Value<'_>;
}

/// One way of storing a field.
pub trait Class {
    /// What filters and formats see.
    const KIND: Kind;
    /// The type that an event's own `print` format is checked against.
    type Printed: ?Sized + 'static;
}

/// Lets the compiler check an event's `print` format. It never gives a value.
pub fn printed<T: FieldType>() -> Option<&'static <T::Class as Class>::Printed> {
    None
}

macro_rules! classes {
    ($($class:ty: $kind:expr, $printed:ty;)*) => {$(
        impl Class for $class {
            const KIND: Kind = $kind;
            type Printed = $printed;
        }
    )*};
}

macro_rules! fields {
    ($($($ty:ty),+ => $class:ty, $store:expr;)*) => {$($(
        impl FieldType for $ty {
            type Class = $class;

            #[inline(always)]
            fn store(&self) -> Value<'_> {
                $store(self)
            }
        }
    )+)*};
}

macro_rules! integers {
    ($sign:ident: $($ty:ty),*) => {$(
        classes! {
            $ty: Kind::$sign(size_of::<$ty>() as u8), $ty;
        }
        fields!($ty => Self, Scalar::value;);
    )*};
}
integers!(Unsigned: u8, u16, u32, u64, usize);
integers!(Signed: i8, i16, i32, i64, isize);

classes! {
    f32: Kind::Float, f32;
    f64: Kind::Float, f64;
    bool: Kind::Bool, bool;
    Duration: Kind::Time, Duration;
    String: Kind::Str, str;
    Bytes: Kind::Bytes, [u8];
}

fields! {
    f32, f64, bool => Self, Scalar::value;
    Duration => Self, nanos;
    str, String, Cow<'_, str> => String, Value::Str;
    [u8], Vec<u8>, Cow<'_, [u8]> => Bytes, Value::Bytes;
}

impl<const N: usize> FieldType for [u8; N] {
    type Class = Bytes;

    #[inline(always)]
    fn store(&self) -> Value<'_> {
        Value::Bytes(self)
    }
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl<T: FieldType + ?Sized> FieldType for $pointer {
            type Class = T::Class;

            #[inline(always)]
            fn store(&self) -> Value<'_> {
                T::store(self)
            }
        }
    )*};
}
pointers!(&T, &mut T, Box<T>, std::rc::Rc<T>, std::sync::Arc<T>);

/// Saturates, after 584 years.
#[inline]
fn nanos(time: &Duration) -> Value<'static> {
    Value::Unsigned(time.as_nanos().try_into().unwrap_or(u64::MAX))
}

/// The class of byte slices.
pub enum Bytes {}
