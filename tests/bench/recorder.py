"""What pt-record costs: while it waits, for each timed call, and as the software engine."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

from guest.machine import Guest
from harness import BUILD, run, test_tool
from recordings import script

IDLE_SCRIPT = Path(__file__).with_name("recorder_idle.sh")
IDLE_SECONDS = 20
TIMED_CALLS = 20_000
PROGRAMS = {
    "sqlite3": ["sqlite3", ":memory:", "with recursive n(i) as (select 1 union all select i + 1 from n"
                " limit 100000) select count(distinct i * 7919 % 100003) from n"],
    "python3": ["/usr/bin/python3", "-c", "def f(n): return n if n < 2 else f(n - 1) + f(n - 2)\nf(29)"],
}


def seconds(*command: str | Path) -> float:
    """The shortest of three runs."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        run(*command)
        times.append(time.perf_counter() - start)
    return min(times)


def run_in_guest(work: Path) -> Path:
    guest = Guest("6.12", work, {"bin/pt-record": BUILD / "bin/pt-record", "bin/script": script()}, cpus=2)
    try:
        with redirect_stdout(sys.stderr):
            return Path(guest.run(IDLE_SCRIPT.read_text()).folder)
    finally:
        guest.shut_down()


def waiting(work: Path) -> list[tuple[str, str, str]]:
    work = work / "recorder"
    work.mkdir(exist_ok=True)
    if run("pt-record", "check", status=None).returncode == 0:
        where = ""
        run("sh", IDLE_SCRIPT, cwd=work, env=os.environ | {"PATH": f"{script().parent}:{os.environ['PATH']}"})
    else:
        where = " (stand-in device, emulated CPU)"
        work = run_in_guest(Path(tempfile.mkdtemp(dir=work)))
    cpu_ns, memory_kib = map(int, (work / "idle").read_text().split())
    return [(f"pt-record waiting for a trigger{where}", f"{cpu_ns / IDLE_SECONDS / 1e7:.2f}% of a core", "under 1%"),
            (f"its memory beyond the rings{where}", f"{memory_kib / 1024:.1f} MiB", "under 64 MiB")]


def waiting_without_pt() -> list[tuple[str, str, str]]:
    """An emulator overstates the cost, so the part that needs no PT is also run on this CPU."""
    command = [test_tool("pt-record/watch"), "marker", script(), "background", "spin=5000000000"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as watch:
        def cpu_ns() -> int:
            return int(Path(f"/proc/{watch.pid}/schedstat").read_text().split()[0])

        time.sleep(0.5)
        start, before = time.perf_counter(), cpu_ns()
        os.waitid(os.P_PID, watch.pid, os.WEXITED | os.WNOWAIT)
        percent = (cpu_ns() - before) / (time.perf_counter() - start) / 1e7
    figure = "not measured: no perf events" if watch.returncode else f"{percent:.2f}% of a core"
    return [("waiting on this CPU: sideband and breakpoints only, without PT", figure, "under 1%")]


def timed_call() -> list[tuple[str, str, str]]:
    watch = [test_tool("pt-record/watch"), "timed", script(), "slow=50"]
    if run(*watch, status=None).returncode:
        return [("a call under --slower-than", "not measured: no hardware breakpoints", "")]
    cost = (seconds(*watch, f"calls={TIMED_CALLS}") - seconds(*watch)) / TIMED_CALLS
    return [("a call under --slower-than (two traps)", f"{cost * 1e6:.1f} us", "")]


def slowdown(work: Path) -> list[tuple[str, str, str]]:
    recorder: list[str | Path] = ["pt-record", "--engine", "software", "-o", work / "slowdown.ptrec", "--"]
    return [(f"software engine on {name}", f"{seconds(*recorder, *command) / seconds(*command):.0f} times native",
             "within 30") for name, command in PROGRAMS.items()]


def measure(work: Path) -> list[tuple[str, str, str]]:
    return waiting(work) + waiting_without_pt() + timed_call() + slowdown(work)
