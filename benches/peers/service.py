#!/usr/bin/env python3
"""The example service under wrk, untraced and traced, in Markdown. Needs Linux, wrk and curl."""

import argparse
import contextlib
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "target" / "service-under-wrk"
BUILDS: dict[str, list[str]] = {"untraced": ["--features", "ftrace-sdk/off"], "traced": []}
# Each setup's build, its value of FTRACE, and whether a client reads trace_pipe. The first is the baseline.
SETUPS = {
    "untraced": ("untraced", "ftrace=nop", False),
    "`nop`": ("traced", "ftrace=nop", False),
    "`function_graph`": ("traced", "ftrace=function_graph", False),
    "`always_on`": ("traced", "always_on", False),
    "`function_graph`, `trace_pipe` read": ("traced", "ftrace=function_graph", True),
}
WRK = ["wrk", "--threads=1", "--connections=32", "--duration=1s", "--latency"]
CURL = ["curl", "--silent", "--show-error", "--fail", "--noproxy", "*", "--max-time", "30"]
MILLISECONDS = {"us": 1e-3, "ms": 1, "s": 1e3}

# The figures of one run, by name.
Run = dict[str, float]


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=ROOT).stdout


def build() -> None:
    PROGRAMS.mkdir(parents=True, exist_ok=True)
    for name, features in BUILDS.items():
        messages = output(
            *"cargo build --release --package ftrace-examples --example service".split(),
            "--message-format=json-render-diagnostics",
            *features,
        )
        paths = (json.loads(line).get("executable") for line in messages.splitlines())
        shutil.copy(next(filter(None, paths)), PROGRAMS / name)


@contextlib.contextmanager
def running(command: Sequence[str | Path], **options: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
            if process.poll() is not None:
                sys.exit(f"{command[0]} ended before the run did")
        finally:
            process.kill()


def address(service: subprocess.Popen[str], label: str) -> str:
    """The address that the service prints after `label`."""
    for line in service.stdout or []:
        if line.startswith(label):
            return line.split()[1]
    sys.exit("the service ended without printing its addresses")


def cpu_nanoseconds(process: subprocess.Popen[str], name: str = "") -> int:
    """The CPU time of the threads whose names begin with `name`."""
    threads = Path(f"/proc/{process.pid}/task").iterdir()
    named = (thread for thread in threads if (thread / "comm").read_text().startswith(name))
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in named)


def records(endpoint: str) -> tuple[int, int]:
    """How many records there have been, and how many of them were overwritten or dropped."""
    cpus = re.findall(r"cpu\d+", output(*CURL, f"{endpoint}per_cpu/"))
    stats = output(*CURL, *(f"{endpoint}per_cpu/{cpu}/stats" for cpu in set(cpus)))

    def total(names: str) -> int:
        return sum(map(int, re.findall(rf"^(?:{names}): (\d+)$", stats, re.MULTILINE)))

    lost = total("overrun|dropped events")
    return total("entries|read events") + lost, lost


def found(pattern: str, report: str) -> re.Match[str]:
    return re.search(pattern, report) or sys.exit(f"wrk did not print {pattern}\n{report}")


def measure(setup: str) -> Run:
    """One run, of a new process, so that no setup keeps a lucky layout of its memory."""
    program, variable, is_read = SETUPS[setup]
    with contextlib.ExitStack() as stack:
        command = [str(PROGRAMS / program), "127.0.0.1:0", "--no-load"]
        environment = {"FTRACE": variable}
        service = stack.enter_context(
            running(command, env=environment, stdout=subprocess.PIPE)
        )
        shop, endpoint = address(service, "service:"), address(service, "endpoint:")
        if is_read:
            pipe = [*CURL, f"{endpoint}trace_pipe"]
            stack.enter_context(running(pipe, stdout=subprocess.DEVNULL))
        before, worker = cpu_nanoseconds(service), cpu_nanoseconds(service, "ftrace-worker")
        report = output(*WRK, shop)
        cpu = cpu_nanoseconds(service) - before
        worker = cpu_nanoseconds(service, "ftrace-worker") - worker
        made, lost = records(endpoint)

    if "Socket errors" in report or "Non-2xx" in report:
        sys.exit(f"{setup}: some requests failed\n{report}")
    requests = int(found(r"(\d+) requests in", report)[1])
    if (made != 0) if variable == "ftrace=nop" else (made < requests):
        sys.exit(f"{setup}: {made} records of {requests} requests")
    p99, unit = found(r"99%\s+([\d.]+)(\w+)", report).groups()
    return {
        "rate": float(found(r"Requests/sec:\s+([\d.]+)", report)[1]),
        "p99": float(p99) * MILLISECONDS[unit],
        "cpu": cpu / requests / 1e3,
        "worker": worker / cpu,
        "records": made / requests,
        "lost": lost / max(made, 1),
    }


def spread(values: list[float], form: str) -> str:
    """The median, and the quartiles."""
    low, median, high = statistics.quantiles(values, method="inclusive")
    return f"{median:{form}} ({low:{form}} to {high:{form}})"


def summarise(rounds: list[dict[str, Run]]) -> None:
    print("| | Requests a second | Change | p99, ms | CPU a request, µs | Change |")
    print("|---|---|---|---|---|---|")
    for setup in SETUPS:

        def column(key: str, form: str) -> str:
            return spread([runs[setup][key] for runs in rounds], form)

        def change(key: str) -> str:
            changes = [runs[setup][key] / runs["untraced"][key] - 1 for runs in rounds]
            return spread(changes, "+.1%") if setup != "untraced" else ""

        cells = [column("rate", ",.0f"), change("rate"), column("p99", ".2f")]
        print("|", " | ".join([setup, *cells, column("cpu", ".2f"), change("cpu")]), "|")
    read = [run for runs in rounds for setup, run in runs.items() if SETUPS[setup][2]]
    print(f"\n{len(rounds)} rounds. Load average at the end: {os.getloadavg()[0]:.1f}.")
    print(f"Records a request: {statistics.median(run['records'] for run in read):.0f}.")
    worker = spread([runs["`always_on`"]["worker"] for runs in rounds], ".2%")
    print(f"The background thread's part of the CPU time under always_on: {worker}.")
    print(f"Lost to the reader of trace_pipe: {spread([run['lost'] for run in read], '.1%')}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30, help="a round runs each setup for 1 s")
    parser.add_argument("--no-build", action="store_true", help="use the last build")
    parser.add_argument("--keep", type=Path, help="a JSON file of rounds, to add to and report on")
    arguments = parser.parse_args()
    rounds: list[dict[str, Run]] = []
    if arguments.keep and arguments.keep.exists():
        rounds = json.loads(arguments.keep.read_text())
    if len(rounds) + arguments.rounds < 2:
        parser.error("a spread takes two rounds or more")
    for tool in ("wrk", "curl"):
        if not shutil.which(tool):
            parser.error(f"{tool} is not installed")
    if not arguments.no_build:
        build()
    for _ in range(arguments.rounds):
        rounds.append({setup: measure(setup) for setup in random.sample([*SETUPS], len(SETUPS))})
        if arguments.keep:
            arguments.keep.write_text(json.dumps(rounds))
    summarise(rounds)


if __name__ == "__main__":
    main()
