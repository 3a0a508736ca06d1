//! How soon a record reaches a client of `trace_pipe`, and what an idle client costs.

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::thread::sleep;
use std::time::{Duration, Instant};

const IDLE: Duration = Duration::from_secs(2);

/// The time that this process's threads have run for, where Linux tells it.
fn cpu_time() -> Option<Duration> {
    let of_thread = |task: std::fs::DirEntry| {
        let counts = std::fs::read_to_string(task.path().join("schedstat")).ok()?;
        counts.split(' ').next()?.parse().ok().map(Duration::from_nanos)
    };
    Some(std::fs::read_dir("/proc/self/task").ok()?.flatten().filter_map(of_thread).sum())
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut client = TcpStream::connect(ftrace_http::serve("127.0.0.1:0")?.local_addr())?;
    client.write_all(b"GET /tracing/trace_pipe HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
    let mut lines = BufReader::new(client).lines().map_while(Result::ok);

    let mut delays = Vec::new();
    for round in 0..40 {
        // Pauses of many lengths, so that records fall anywhere between two of the endpoint's looks.
        sleep(Duration::from_millis(round * 37 % 200));
        let written = Instant::now();
        ftrace_sdk::trace_printk!("ping");
        lines.find(|line| line.ends_with("ping")).ok_or("the pipe ended")?;
        delays.push(written.elapsed());
    }
    delays.sort();
    println!("from a record to the client: median {:.1?}, longest {:.1?}", delays[20], delays[39]);

    let before = cpu_time();
    sleep(IDLE);
    if let Some((before, after)) = before.zip(cpu_time()) {
        println!(
            "an idle client: {:.2}% of a CPU",
            100.0 * after.saturating_sub(before).div_duration_f64(IDLE)
        );
    }
    Ok(())
}
