/// ```
/// assert_eq!(inner::marked(1), 2);
/// ```
#[ftrace_sdk::traced(args(n))]
pub fn marked(n: u64) -> u64 {
    plain(n)
}

fn plain(n: u64) -> u64 {
    n + 1
}

pub fn tracer() -> String {
    ftrace_sdk::fs::read_to_string("current_tracer").unwrap()
}
