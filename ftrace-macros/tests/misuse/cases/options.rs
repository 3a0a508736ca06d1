use ftrace_macros::traced;

#[traced(level = "info")]
fn unknown() {}

#[traced(ret, ret)]
fn twice() {}

#[traced(skip, name = "other")]
fn skipped() {}

#[traced(args(_text.len()))]
fn unnamed(_text: &str) {}

#[traced(args(_id, _id = 1))]
fn repeated(_id: u8) {}

#[traced(args(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q))]
fn crowded() {}

#[traced(ret)]
fn endless() -> ! {
    loop {}
}

#[traced(ret)]
#[track_caller]
fn located() {}

#[traced(by = _kind)]
fn split_but_no_root(_kind: u8) {}

fn main() {}
