//! What ftrace adds to the CPU time of each request of the example service.
//!
//! `cargo run --release --package ftrace-service-bench -- [--seconds N] [--pin] [SETUP...]`

fn main() -> std::process::ExitCode {
    ftrace_service_bench::main(&ftrace_service_bench::SETUPS)
}
