use tracer::{Event, trace_event, trace_printk, traced};

struct Opaque;

#[traced(crate = tracer)]
fn plain() -> u8 {
    "text" // wrong
}

#[traced(crate = tracer)]
async fn later(is_early: bool) -> u8 {
    if is_early {
        return "text"; // wrong
    }
    "text" // wrong
}

#[traced(
    crate = tracer,
    args(value), // wrong
    ret, // wrong
)]
fn captured(value: Opaque) -> Opaque {
    value
}

#[traced(crate = tracer)]
async fn awaiting() -> u8 {
    1.await; // wrong
    async { "text" }.await // wrong
}

#[traced(
    crate = tracer,
    future, // wrong
)]
fn concrete() -> std::future::Ready<u8> {
    std::future::ready(1)
}

#[derive(Event)]
#[event(crate = tracer)]
struct Wide {
    fine: u8,
    list: Vec<String>, // wrong
}

#[derive(Event)]
#[event(crate = tracer, print = "{share:.digits$}")] // wrong
struct Padded {
    share: f64,
    digits: usize,
}

fn main() {
    trace_printk!(
        "{} {}",
        1,
        Opaque, // wrong
    );
    trace_event!(Opaque); // wrong
}
