"""The sample engine's memory while it waits and while it holds snapshots, and its cost for many mappings."""

import re
from contextlib import ExitStack
from pathlib import Path
from subprocess import DEVNULL, PIPE

from harness import build_program, run
from live import attached, redis, started
from timing import Rows, peak_mib

SAMPLE = ("--engine", "sample")
RATES = {"execs": 120, "threads": 1000}
MINUTES = 11


def churn() -> Path:
    return Path(build_program("record/churn.c", "-O2", "-pthread", "-D_GNU_SOURCE"))


def resident_mib(pid: int) -> float:
    return int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def waiting() -> Rows:
    """Both run at once. Each target prints a line for each second's worth of its work."""
    with ExitStack() as stack:
        targets = [stack.enter_context(started(churn(), kind, rate, stdout=PIPE)) for kind, rate in RATES.items()]
        recorders = [stack.enter_context(attached(target.pid, *SAMPLE, output=f"{kind}.ptrec"))
                     for kind, target in zip(RATES, targets)]
        sizes = []
        for _ in range(MINUTES * 60):
            assert all(target.stdout and target.stdout.readline() for target in targets)
            sizes.append([resident_mib(recorder.process.pid) for recorder in recorders])
    figures = []
    for (kind, rate), own in zip(RATES.items(), zip(*sizes)):
        first, later = max(own[:60]), max(own[60:])
        figures.append((f"Waiting under {rate} new {kind} a second: most memory in minutes 2 to {MINUTES}, against the first",
                        f"{later / first:.2f} times ({later:.1f} and {first:.1f} MiB)", "about 1"))
    return figures


def keeping() -> Rows:
    with redis() as server, started(*server.load("-l", "-c", 4), stdout=DEVNULL):
        options = ["pt-record", "attach", "-p", str(server.pid), *SAMPLE, "--trigger", "processCommand",
                   "--slower-than", "2ms", "--duration", "30s", "-o", "kept.ptrec"]
        with started("redis-cli", "-p", server.port, "-r", -1, "-i", "0.1", "eval", "for i=1,1e6 do end", 0, stdout=DEVNULL):
            each, kept = peak_mib(*options, "--max-snapshots", "200"), peak_mib(*options, "--keep-slowest", "200")
    return [("Redis under load: peak memory of `--keep-slowest 200`, against `--max-snapshots 200`",
             f"{kept / each:.2f} times ({kept:.0f} and {each:.0f} MiB)", "at most 4")]


def attach_seconds(mappings: int) -> float:
    with started(churn(), "mappings", mappings, stdout=PIPE) as target:
        assert target.stdout and target.stdout.readline()
        run("/usr/bin/time", "-f", "%U %S", "-o", "cpu", "pt-record", "attach", "-p", target.pid, *SAMPLE,
            "--duration", "50ms", "-o", "mappings.ptrec")
    return sum(map(float, Path("cpu").read_text().split()))


def measure(work: Path) -> Rows:
    few, many = (min(attach_seconds(count) for _ in range(3)) for count in (10_000, 60_000))
    return [("CPU time to attach to 60,000 mappings, against 10,000", f"{many / few:.1f} times ({many:.2f} and {few:.2f} s)",
             "at most 6"), *keeping(), *waiting()]
