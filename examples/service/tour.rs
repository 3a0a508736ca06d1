//! What the example prints when it starts.

use std::error::Error;
use std::io::{self, Write};
use std::net::SocketAddr;

use ftrace_sdk::fs;

pub fn print(shop: SocketAddr, endpoint: SocketAddr) -> Result<(), Box<dyn Error>> {
    let trace = fs::read_to_string("trace")?;
    let tracing = format!("{endpoint}/tracing");
    let tour = format!(
        "\
The first request, as traced:

{trace}
See which requests were slow, and why (one in two thousand is, every five seconds):
  curl {tracing}/kept/summary
Watch it run:
  curl {tracing}/trace_pipe
Stop the trace at the next call of foo, read what led there, and go on:
  echo foo:traceoff | curl -d @- {tracing}/set_ftrace_filter
  curl -s {tracing}/trace | tail -n 30
  echo '!foo:traceoff' | curl -d @- {tracing}/set_ftrace_filter
  echo 1 | curl -d @- {tracing}/tracing_on
Take a snapshot of everything around the next slow request:
  echo 'handle:snapshot:1 if duration > 20ms' | curl -d @- {tracing}/set_ftrace_filter
  curl {tracing}/snapshot_calls
See what else there is:
  curl {tracing}/README

service:  http://{shop}/orders/1
endpoint: http://{tracing}/
"
    );
    Ok(io::stdout().write_all(tour.as_bytes())?)
}
