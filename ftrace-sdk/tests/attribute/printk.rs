//! `trace_printk!` prints what `format!` does.

use std::fmt;
use std::net::Ipv4Addr;
use std::time::Duration;

use ftrace_sdk::trace_printk;

use crate::trace::{block_on, texts};

/// The messages of `work`, without the function that each is from.
fn messages(work: impl FnOnce()) -> Vec<String> {
    texts(&[], work).iter().map(|text| text.split_once(": ").unwrap().1.to_owned()).collect()
}

macro_rules! same_as_format {
    ($(($($input:tt)*))*) => {
        assert_eq!(messages(|| { $(trace_printk!($($input)*);)* }), [$(format!($($input)*)),*])
    };
}

#[test]
fn numbers() {
    same_as_format! {
        ("{} {} {} {}", 1, u64::MAX, i64::MIN, -5_i8)
        ("{:x} {:#X} {:o} {:#010b} {:x?} {:#X?}", -1_i8, -2_i16, -3_i32, -4_i8, -5_isize, &-6_i8)
        ("{:+} {:05} {:<4}| {:^+7} {:é>4} {:0<3} {:}>3}", 1, -2, 3, 4, 5, 6, 7)
        ("{:e} {:.1E} {:e} {:e}", 1200_u16, -1250_i32, 0.1_f32, 1e300)
        ("{} {:?} {:8.3} {:+.0} {} {:?}", 0.1_f32, 1.0, -2.5_f64, 0.5, f64::NAN, 1e21)
        ("{} {:x}", u128::MAX, -1_i128)
    }
}

#[test]
fn text() {
    let (owned, boxed) = (String::from("größe"), Box::<str>::from("box"));
    same_as_format! {
        ("plain, with {{braces}} and }}")
        (r#"raw "{}""#, 'é')
        ("{owned} {owned:?} {owned:.3} {owned:*^9} {boxed:>5} {}", &*boxed)
        ("{:?} {:3}| {:6}| {:.1}", 'a', 'b', true, false)
    }
}

#[test]
fn arguments_are_found_by_position_name_and_capture() {
    let (width, r#type, größe) = (7, 2, 1.23456);
    same_as_format! {
        ("{1} {} {0} {} {name}", 1, 2, name = 3,)
        ("{größe:width$.type$}|{größe:<0width$}|{width:width$}")
        ("{:.*} {} {:1$}|", 3, 4_usize, 0.5, "a")
        ("{2:0$.*} {:00$}", 6, 1, größe)
        ("{width} {} {width }|{0 :>3 }", width == 7, width = "shadowed")
        (concat!("{}", "-{}"), 1, 2)
    }
}

#[test]
fn other_values_are_formatted_in_place() {
    let (list, width) = (vec![1, 300], 12);
    same_as_format! {
        ("{list:?} {list:04x?} {:?}", &b"ab"[..])
        ("{:>width$} {:.1?} {:.*?}", Ipv4Addr::LOCALHOST, Duration::from_micros(1250), 2, [0.5])
        ("{:p} {:20p} {:p}", &width, list.as_ptr(), "text")
        ("{}", format_args!("{}{width}", 1))
    }
}

#[test]
fn more_values_than_a_record_has_room_for() {
    same_as_format! {
        ("{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}{0}\
          {0}{0}{0}{0}{0}", 7)
    }
}

fn generic<T: fmt::Display>(value: T) {
    trace_printk!("{value:>3}");
}

#[test]
fn a_line_names_its_function() {
    assert_eq!(texts(&[], || generic(5)), ["attribute::printk::generic:   5"]);
}

#[test]
fn each_argument_is_evaluated_once_and_in_order() {
    let mut counter = 1..;
    let messages = messages(|| {
        block_on(async {
            trace_printk!(
                "{1:?} {0:?} {0:?} {2}",
                counter.next(),
                counter.next(),
                async { 9 }.await
            );
        });
    });
    assert_eq!(messages, ["Some(2) Some(1) Some(1) 9"]);
}

#[test]
fn long_text_is_cut_and_leaves_room_for_what_follows() {
    let message = messages(|| trace_printk!("{} {}", "é".repeat(5000), 42)).remove(0);
    assert!(message.ends_with("é… 42") && message.len() < 2100, "{message}");
}

#[test]
fn a_width_that_format_would_panic_on_is_limited() {
    let message = messages(|| trace_printk!("{:1$}", 7, usize::MAX)).remove(0);
    assert_eq!(message, format!("{:2048}", 7));
}

struct Panics;

impl fmt::Display for Panics {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        std::panic::resume_unwind(Box::new(()))
    }
}

#[test]
fn a_display_that_panics_does_not_reach_the_program() {
    let messages = messages(|| trace_printk!("{} {Panics} {:2$x}", 1, 2, 3));
    assert_eq!(messages, ["1 <panic> <panic>"]);
}
