#!/usr/bin/env python3
"""What #[traced] adds to the compile time and the size of a program, beside #[instrument].

Generates a program for each attribute and kind of function, and compiles each by itself once its
dependencies are built. Prints the compiler's CPU time and the size of the program's code and data.
"""

import argparse
import os
import resource
import shutil
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target")).resolve()
PACKAGE = TARGET / "build-cost"

ATTRIBUTES = {
    "none": "",
    "traced": "#[ftrace_sdk::traced]",
    "instrument": "#[tracing::instrument(skip_all)]",
}
# For each kind: a function, and an expression that calls it. No two functions are the same, so the
# compiler cannot merge them.
KINDS = {
    "plain": (
        "fn f{n}(x: u64) -> u64 {{ black_box(x).wrapping_mul({n}).rotate_left(7) }}",
        "black_box(f{n} as fn(u64) -> u64)(1)",
    ),
    "async": (
        "async fn f{n}(x: u64) -> u64 {{ fetch(x).await.wrapping_mul({n}).rotate_left(7) }}",
        "run(Box::pin(f{n}(1)))",
    ),
}
# Every program starts both tracers, so that their own code is in all of the sizes.
PRELUDE = """
#![allow(dead_code)]
use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

fn fetch(x: u64) -> impl Future<Output = u64> {
    std::future::poll_fn(move |_| black_box(Poll::Ready(x)))
}

#[inline(never)]
fn run(mut future: Pin<Box<dyn Future<Output = u64>>>) -> bool {
    future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

fn main() {
    ftrace_sdk::always_on();
    let _span = tracing::info_span!("main").entered();
    CALLS.iter().for_each(|call| call());
}
"""
MANIFEST = f"""
[package]
name = "build-cost"
edition = "2024"

[workspace]

[dependencies]
ftrace-sdk = {{ path = "{(REPOSITORY / "ftrace-sdk").as_posix()}" }}
tracing = {{ version = "0.1", default-features = false, features = ["attributes", "std"] }}
"""


def program(attribute: str, kind: str, count: int) -> str:
    function, call = KINDS[kind]
    numbers = range(1, count + 1)
    functions = [f"{ATTRIBUTES[attribute]}\n{function.format(n=n)}\n" for n in numbers]
    calls = [f"|| _ = {call.format(n=n)},\n" for n in numbers]
    return f"{PRELUDE}{''.join(functions)}static CALLS: &[fn()] = &[\n{''.join(calls)}];\n"


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def build(source: str, profile: str) -> tuple[float, int]:
    """The CPU seconds that compiling and linking took, and the bytes that the program loads."""
    (PACKAGE / "src/main.rs").write_text(source)
    environment = os.environ | {"CARGO_TARGET_DIR": str(TARGET), "CARGO_INCREMENTAL": "0"}
    command = ["cargo", "build", "--quiet", "--profile", "dev" if profile == "debug" else profile]
    before = cpu_seconds()
    subprocess.run(command, cwd=PACKAGE, env=environment, check=True)
    seconds = cpu_seconds() - before
    sizes = subprocess.check_output(["size", TARGET / profile / "build-cost"], text=True)
    text, data = sizes.splitlines()[1].split()[:2]
    return seconds, int(text) + int(data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", type=int, default=1000)
    parser.add_argument("--profiles", nargs="+", choices=["debug", "release"])
    parser.add_argument("--attributes", nargs="+", choices=list(ATTRIBUTES))
    options = parser.parse_args()

    (PACKAGE / "src").mkdir(parents=True, exist_ok=True)
    (PACKAGE / "Cargo.toml").write_text(MANIFEST)
    shutil.copy(REPOSITORY / "Cargo.lock", PACKAGE)
    print("profile  functions  attribute     CPU s     KiB")
    for profile in options.profiles or ["debug", "release"]:
        # The first build includes the dependencies.
        _, empty = build(program("none", "plain", 0), profile)
        for kind in KINDS:
            for attribute in options.attributes or ATTRIBUTES:
                seconds, size = build(program(attribute, kind, options.functions), profile)
                row = f"{profile:8} {kind:10} {attribute:11} {seconds:7.1f}"
                print(f"{row} {(size - empty) / 1024:7.0f}", flush=True)


if __name__ == "__main__":
    main()
