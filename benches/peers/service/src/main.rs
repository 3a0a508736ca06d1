//! The benchmark in `benches/service`, with dial9 as one more setup. Build it from this folder.
//!
//! dial9 has its cheapest setup that records each poll. It takes no CPU samples, and its segments
//! stay in memory, where they are counted and dropped: none is compressed or written.

use std::pin::Pin;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use dial9::core::pipeline::{ProcessError, SegmentData, SegmentProcessor};
use dial9::{Dial9HandleTokioExt, MemoryBuffer, Recorder, RecorderPipelineExt, TokioAttachOptions};
use ftrace_service_bench::{Result, SETUPS, Setup, Started, Tracer};
use tokio::runtime::Builder;

#[cfg(not(tokio_unstable))]
compile_error!("build from benches/peers/service without RUSTFLAGS, or add `--cfg tokio_unstable`");

/// As much as ftrace has for kept requests.
const BUFFER_BYTES: u64 = 16 << 20;
/// A request takes two polls, and each has a start and an end with a time.
const LEAST_BYTES_A_REQUEST: f64 = 16.0;

static BYTES: AtomicU64 = AtomicU64::new(0);

#[derive(Debug)]
struct CountBytes;

impl SegmentProcessor for CountBytes {
    fn name(&self) -> &'static str {
        "CountBytes"
    }

    fn process(
        &mut self,
        data: SegmentData,
    ) -> Pin<Box<dyn Future<Output = std::result::Result<SegmentData, ProcessError>> + Send + '_>>
    {
        BYTES.fetch_add(data.payload().len() as u64, Relaxed);
        Box::pin(std::future::ready(Ok(data)))
    }
}

struct Dial9(Recorder);

fn start(builder: Builder) -> Result<Started> {
    BYTES.store(0, Relaxed);
    let recorder = dial9::recorder(MemoryBuffer::new(BUFFER_BYTES)?)
        .with_custom_pipeline(|pipeline| pipeline.pipe(CountBytes))
        .build();
    let runtime = recorder.handle().attach_tokio_runtime(builder, TokioAttachOptions::default())?;
    Ok((Box::new(Dial9(recorder)), runtime))
}

impl Tracer for Dial9 {
    fn switch(&mut self, on: bool) -> Result<()> {
        if on {
            self.0.enable()
        } else {
            self.0.disable()
        }
        Ok(())
    }

    fn finish(self: Box<Self>, requests: u64) -> Result<String> {
        self.0.graceful_shutdown(Duration::from_secs(10));
        let bytes = BYTES.load(Relaxed) as f64 / requests as f64;
        if bytes < LEAST_BYTES_A_REQUEST {
            return Err(format!("{bytes:.1} bytes a request cannot hold its polls").into());
        }
        Ok(format!("\n- {bytes:.0} bytes a request"))
    }
}

fn main() -> ExitCode {
    ftrace_service_bench::main(&[&SETUPS[..], &[Setup { name: "dial9", start }]].concat())
}
