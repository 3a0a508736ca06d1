//! Lists the functions that waited longest in a capture.
//!
//! ```sh
//! cargo run --example longest_waits snapshot.ftrace
//! ```

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;

use ftrace_format::Trace;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: longest_waits FILE.ftrace")?;
    let trace = Trace::open(File::open(path)?)?;
    let calls = trace.calls()?;

    let mut waited: BTreeMap<&str, u64> = BTreeMap::new();
    for call in calls.trees().flat_map(|tree| tree.descendants()) {
        for wait in call.children().filter(|child| child.is_wait()) {
            *waited.entry(call.name()).or_default() += wait.wall_nanos();
        }
    }
    let mut ranked: Vec<(&str, u64)> = waited.into_iter().collect();
    ranked.sort_by_key(|&(_, nanos)| std::cmp::Reverse(nanos));
    for (name, nanos) in ranked.into_iter().take(10) {
        println!("{:>12.3} ms  {}", nanos as f64 / 1e6, name.escape_debug());
    }
    Ok(())
}
