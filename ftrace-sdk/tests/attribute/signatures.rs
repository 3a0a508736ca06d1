//! Whatever compiles untraced compiles traced, and does the same.

use std::fmt::Debug;
use std::panic::{Location, catch_unwind, resume_unwind};

use ftrace_sdk::traced;

use crate::trace::{block_on, calls};

#[traced]
fn never() -> ! {
    resume_unwind(Box::new(()))
}

#[traced]
async fn never_later() -> ! {
    resume_unwind(Box::new(()))
}

#[test]
fn a_function_may_never_return() {
    let calls = calls(|| {
        assert!(catch_unwind(|| never()).is_err());
        assert!(catch_unwind(|| block_on(never_later())).is_err());
    });
    assert_eq!(calls, ["never", "never_later"]);
}

#[traced]
fn adder(step: u8) -> impl Fn(u8) -> u8 {
    move |n| n + step
}

#[traced]
fn digits(text: &str) -> Result<impl Iterator<Item = u8>, std::num::ParseIntError> {
    Ok(0..text.parse()?)
}

#[traced]
async fn digits_later(text: &str) -> Result<impl Iterator<Item = u8>, std::num::ParseIntError> {
    Ok(0..text.parse()?)
}

#[traced]
async fn borrowed(n: &u8) -> &(impl Debug + Send) {
    n
}

#[test]
fn a_result_may_be_opaque() {
    let calls = calls(|| {
        assert_eq!(adder(1)(2), 3);
        assert_eq!(digits("3").unwrap().count(), 3);
        assert!(block_on(digits_later("x")).is_err());
        assert_eq!(format!("{:?}", block_on(borrowed(&4))), "4");
    });
    assert_eq!(calls, ["adder", "digits", "digits_later", "borrowed"]);
}

#[traced]
async fn boxed(is_early: bool) -> Result<Box<dyn Debug>, ()> {
    if is_early {
        return Ok(Box::new("early"));
    }
    Ok(Box::new(1))
}

#[test]
fn an_async_result_is_coerced() {
    calls(|| {
        let results = [true, false].map(|is_early| block_on(boxed(is_early)));
        assert_eq!(format!("{results:?}"), r#"[Ok("early"), Ok(1)]"#);
    });
}

#[traced]
#[track_caller]
fn caller() -> u32 {
    Location::caller().line()
}

#[traced]
#[allow(unsafe_code)]
unsafe fn read(place: *const u8) -> u8 {
    // SAFETY: the caller's promise.
    unsafe { *place }
}

#[traced]
extern "C" fn foreign(n: i32) -> i32 {
    -n
}

#[traced]
fn first<T, const N: usize>(items: [T; N]) -> T
where
    T: Copy,
{
    items[0]
}

#[traced]
#[deny(unused_variables)]
async fn with_inner_attribute() {
    #![allow(unused_variables)]
    let unused = 1;
}

#[traced]
async fn configured(#[cfg(false)] absent: Absent, #[cfg(true)] present: u8) -> u8 {
    present
}

#[test]
#[allow(unsafe_code)]
fn qualifiers_and_attributes_keep_their_meaning() {
    let calls = calls(|| {
        assert_eq!(caller(), line!());
        // SAFETY: a reference is valid to read.
        assert_eq!(unsafe { read(&7) }, 7);
        assert_eq!((foreign as extern "C" fn(i32) -> i32)(1), -1);
        assert_eq!((first([1, 2]), first(["a"])), (1, "a"));
        block_on(with_inner_attribute());
        assert_eq!(block_on(configured(5)), 5);
    });
    let expected =
        ["caller", "read", "foreign", "first", "first", "with_inner_attribute", "configured"];
    assert_eq!(calls, expected);
}

macro_rules! getter {
    ($name:ident($this:ident, $step:ident) -> $ty:ty $body:block) => {
        #[traced(args($step), ret)]
        async fn $name(&$this, $step: $ty) -> $ty $body
    };
}

struct Counter(u8);

impl Counter {
    getter!(after(self, step) -> u8 { self.0 + step });
}

#[test]
fn a_function_may_come_from_a_macro() {
    assert_eq!(calls(|| assert_eq!(block_on(Counter(1).after(2)), 3)), ["Counter::after"]);
}
