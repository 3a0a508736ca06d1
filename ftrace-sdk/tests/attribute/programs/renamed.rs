#![forbid(unsafe_code)]
#![deny(warnings)]

use std::sync::Mutex;

use tracer::{Event, fs, trace_event, trace_printk, trace_scope, traced};

static DROPS: Mutex<Vec<&str>> = Mutex::new(Vec::new());

struct Loud(&'static str);

impl Drop for Loud {
    fn drop(&mut self) {
        DROPS.lock().unwrap().push(self.0);
    }
}

#[derive(Event)]
#[event(crate = tracer)]
struct Tick {
    count: u8,
}

#[traced(crate = tracer)]
impl Loud {
    #[traced(args(count), ret)]
    fn work(_argument: Loud, count: u8) -> usize {
        trace_scope!("scope");
        trace_printk!("count is {count}");
        trace_event!(Tick { count });
        let _local = Loud("local");
        Loud("temporary").0.len()
    }
}

fn main() {
    fs::write("current_tracer", "function_graph").unwrap();
    fs::write("set_event", "renamed:tick").unwrap();
    Loud::work(Loud("argument"), 3);
    let trace = fs::read_to_string("trace").unwrap();
    for text in ["renamed::Loud::work(count=3)", "scope()", "count is 3", "tick: count=3", "= 9"] {
        assert!(trace.contains(text), "{trace}");
    }
    // In edition 2024 the temporary would be the first.
    assert_eq!(*DROPS.lock().unwrap(), ["local", "temporary", "argument"]);
}
