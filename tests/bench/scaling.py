"""How time and memory grow with the trace, its threads and its snapshots."""

import subprocess
from pathlib import Path

from harness import build_program, record, run, shell
from timing import Rows, race, seconds
from workloads import recording, trace_size

PIPELINE = "pt-decode '{}' | pt-symbolize | pt-export"


def peak_memory(path: Path) -> Rows:
    timed = "/usr/bin/time -f %M -o {0}.peak {0}".format
    shell(f"cat '{path}' | {timed('pt-decode')} | {timed('pt-symbolize')} | {timed('pt-export')}", stdout=subprocess.DEVNULL)
    peaks = [f"{tool} {int(Path(f'{tool}.peak').read_text()) / 1024:.0f} MiB" for tool in ("pt-decode", "pt-symbolize", "pt-export")]
    return [(f"Peak memory on {trace_size(path) / 1e6:.0f} MB, through pipes", ", ".join(peaks), "256 MiB, flat")]


def serial_share(path: Path) -> float:
    """The share of CPU samples that fall outside the work that any thread can do."""
    run("perf", "record", "-q", "-F", "500", "--call-graph", "dwarf,32768", "-e", "cpu-clock", "-o", "profile.data", "--",
        "pt-decode", "-j", "1", path, "-o", "/dev/null")
    stacks = run("perf", "script", "-i", "profile.data", "-F", "ip,sym", "--no-inline").stdout.decode().strip().split("\n\n")
    return sum("worker_run" not in stack and "expand_piece" not in stack for stack in stacks) / len(stacks)


def cost_of_many(work: Path) -> Rows:
    program = build_program("decode/many.c", "-O2", "-pthread")
    ways = {
        "one thread": (["--full-execution"], "1"),
        "1,000 threads": (["--full-execution"], "1000"),
        "1,000 snapshots": (["--trigger", "checkpoint", "--multi-snapshot", "--max-snapshots", "1000", "--snapshot-size", "64K"], "1"),
    }
    costs = {}
    for name, (options, threads) in ways.items():
        path = record(program, threads, options=options, output=work / "many.ptrec")
        costs[name] = seconds(PIPELINE.format(path)) / trace_size(path)
    return [(f"Time for each byte of trace: {name}, against one thread", f"{costs[name] / costs['one thread']:.2f} times", "about 1")
            for name in list(ways)[1:]]


def measure(work: Path) -> Rows:
    small, large = (recording("sqlite3", work, scale=scale) for scale in (2.5, 22.0))
    # No second tries: only the small spool would fit in the pages that the first had just freed.
    short, long = race(PIPELINE.format(small), PIPELINE.format(large), turns=3, tries=1)
    growth = 10 * (long / trace_size(large)) / (short / trace_size(small))
    first, last = map(int, run("pt-record", "info", large).stdout.decode().split("time:")[1].split()[0].split(".."))
    middle = (first + last) // 2
    whole, part = race(f"pt-decode '{large}'", f"pt-decode '{large}' --time {middle}..{middle + (last - first) // 100}")
    share = serial_share(small)
    return [
        ("The pipeline's time at ten times the trace", f"{growth:.1f} times", "at most 11"),
        (f"`--time` on 1% of {trace_size(large) / 1e6:.0f} MB, against all of it", f"{whole / part:.0f} times", "20 times"),
        ("The serial share of decoding", f"{share:.1%}, which bounds 16 cores at {1 / (share + (1 - share) / 16):.0f} times", "small"),
        *peak_memory(small), *peak_memory(large), *cost_of_many(work),
    ]
