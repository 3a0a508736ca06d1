use ftrace_macros::{scope, traced};

#[traced(name = "")]
fn empty() {}

#[traced(name = "two words")]
fn blank() {}

#[traced(name = "db:flush")]
fn colon() {}

#[traced(name = "!flush")]
fn removal() {}

#[traced(name = "#1")]
fn comment() {}

#[traced(name = "flush\n")]
fn control() {}

#[traced(name = "rows[0]")]
fn pattern() {}

#[traced(name = "404")]
fn index() {}

fn main() {
    scope!(ftrace_sdk, "read,write");
}
