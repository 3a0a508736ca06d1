//! `crate = path`, and users' names that could get in the way of the macros' own.

use crate::trace::{calls, texts};

mod facade {
    pub use ftrace_sdk::{self as sdk, Event, trace_event, trace_printk, traced};
}

struct Db;

#[facade::traced(crate = facade::sdk)]
impl Db {
    fn open() {}

    #[facade::traced(ret, crate = "facade::sdk")]
    fn close() {}
}

#[derive(facade::Event)]
#[event(crate = facade::sdk, system = "facade")]
struct Opened;

#[test]
fn a_facade_can_re_export_the_macros() {
    assert_eq!(calls(|| (Db::open(), Db::close()).0), ["Db::open", "Db::close"]);
    let texts = texts(&[("set_event", "facade:*")], || facade::trace_event!(Opened));
    assert_eq!(texts.iter().map(|text| text.trim_end()).collect::<Vec<_>>(), ["opened:"]);
}

#[no_implicit_prelude]
#[allow(dead_code, non_camel_case_types, non_upper_case_globals)]
mod hostile {
    struct str;
    struct Option;
    struct Some;
    struct None;
    const guard: u8 = 0;
    const value: u8 = 0;
    mod core {}
    mod ftrace_sdk {}

    #[super::facade::traced(args(__ftrace_encoder, __ftrace_value), ret)]
    pub fn shadow(__ftrace_guard: u8, __ftrace_encoder: u8, __ftrace_value: u8) -> u8 {
        let __ftrace_result = __ftrace_guard + __ftrace_encoder;
        let __ftrace_0 = __ftrace_value;
        super::facade::trace_printk!("{} {__ftrace_0} {__ftrace_encoder}", __ftrace_result);
        __ftrace_result
    }
}

#[test]
fn the_users_names_are_left_alone() {
    let texts = texts(&[], || assert_eq!(hostile::shadow(1, 2, 4), 3));
    assert_eq!(texts, ["attribute::crate_path::hostile::shadow: 3 4 2"]);
}
