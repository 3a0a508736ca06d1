//! The types that an event's fields can have.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use super::Scalar;
use crate::value::{Kind, Value, Values};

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
    /// What an event's own `print` format is applied to.
    type Loaded<'a>;

    /// `None` if `value` is of another class.
    fn load(value: Value<'_>) -> Option<Self::Loaded<'_>>;
}

/// Reads the next value back as a field of type `T`.
pub fn load<'a, T: FieldType>(
    values: &mut Values<'a>,
) -> Result<<T::Class as Class>::Loaded<'a>, fmt::Error> {
    values.next().and_then(T::Class::load).ok_or(fmt::Error)
}

macro_rules! classes {
    ($($class:ty: $kind:expr, $loaded:ty, { $($value:pat => $load:expr),* };)*) => {$(
        impl Class for $class {
            const KIND: Kind = $kind;
            type Loaded<'a> = $loaded;

            fn load(value: Value<'_>) -> Option<Self::Loaded<'_>> {
                match value {
                    $($value => Some($load),)*
                    _ => None,
                }
            }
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
            $ty: Kind::$sign(size_of::<$ty>() as u8), $ty, { Value::$sign(n) => n as $ty };
        }
        fields!($ty => Self, Scalar::value;);
    )*};
}
integers!(Unsigned: u8, u16, u32, u64, usize);
integers!(Signed: i8, i16, i32, i64, isize);

classes! {
    f32: Kind::Float, f32, { Value::F32(n) => n };
    f64: Kind::Float, f64, { Value::F64(n) => n };
    bool: Kind::Bool, bool, { Value::Bool(b) => b };
    Duration: Kind::Time, Duration, { Value::Unsigned(nanos) => Duration::from_nanos(nanos) };
    String: Kind::Str, &'a str, { Value::Str(text) => text };
    Bytes: Kind::Bytes, LoadedBytes<'a>, {
        Value::Bytes(bytes) => LoadedBytes { bytes, cut_mark: "" },
        Value::CutBytes(bytes) => LoadedBytes { bytes, cut_mark: "…" }
    };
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

/// Formats as the slice does.
pub struct LoadedBytes<'a> {
    bytes: &'a [u8],
    cut_mark: &'static str,
}

impl fmt::Debug for LoadedBytes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bytes.fmt(f)?;
        f.write_str(self.cut_mark)
    }
}
