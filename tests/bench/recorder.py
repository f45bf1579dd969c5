"""What pt-record costs: while it waits, for each timed call, and as the software engine."""

import os
import time
from pathlib import Path

from guest.machine import boot
from harness import BUILD, run, test_tool
from recordings import script

IDLE_SCRIPT = Path(__file__).with_name("recorder_idle.sh")
IDLE_SECONDS = 20
TIMED_CALLS = 100_000
PROGRAMS = {
    "sqlite3": ["sqlite3", ":memory:", "with recursive n(i) as (select 1 union all select i + 1 from n"
                " limit 1000000) select count(distinct i * 7919 % 100003) from n"],
    "python3": ["/usr/bin/python3", "-c", "def f(n): return n if n < 2 else f(n - 1) + f(n - 2)\nf(33)"],
}


def seconds(*command: str | Path) -> float:
    """The shortest of three runs."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        run(*command)
        times.append(time.perf_counter() - start)
    return min(times)


def waiting(work: Path) -> list[tuple[str, str, str]]:
    work = work / "recorder"
    work.mkdir(exist_ok=True)
    if run("pt-record", "check", status=None).returncode == 0:
        where = ""
        run("sh", IDLE_SCRIPT, cwd=work, env=os.environ | {"PATH": f"{script().parent}:{os.environ['PATH']}"})
    else:
        where = " (stand-in device, emulated CPU)"
        work = boot(work, {"scenarios.sh": IDLE_SCRIPT, "bin/pt-record": BUILD / "bin/pt-record", "bin/script": script()})
    cpu_ns, memory_kib = map(int, (work / "idle").read_text().split())
    return [(f"pt-record waiting for a trigger{where}", f"{cpu_ns / IDLE_SECONDS / 1e7:.2f}% of a core", "under 1%"),
            (f"its memory beyond the rings{where}", f"{memory_kib / 1024:.1f} MiB", "under 64 MiB")]


def timed_call() -> list[tuple[str, str, str]]:
    watch = [test_tool("pt-record/watch"), "timed", script(), "slow=50"]
    if run(*watch, status=None).returncode:
        return [("a call under --slower-than", "not measured: no hardware breakpoints", "")]
    cost = (seconds(*watch, f"calls={TIMED_CALLS}") - seconds(*watch)) / TIMED_CALLS
    return [("a call under --slower-than (two traps)", f"{cost * 1e6:.1f} us", "")]


def slowdown(work: Path) -> list[tuple[str, str, str]]:
    recorder = ["pt-record", "--engine", "software", "-o", work / "slowdown.ptrec", "--"]
    return [(f"software engine on {name}", f"{seconds(*recorder, *command) / seconds(*command):.0f} times native",
             "within 30") for name, command in PROGRAMS.items()]


def measure(work: Path) -> list[tuple[str, str, str]]:
    return waiting(work) + timed_call() + slowdown(work)
