"""What pt-record costs: while it waits under PT, and as the software engine."""

import os
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

from guest.machine import Guest
from harness import BUILD, run
from recordings import script

IDLE_SCRIPT = Path(__file__).with_name("recorder_idle.sh")
IDLE_SECONDS = 20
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


def slowdown(work: Path) -> list[tuple[str, str, str]]:
    recorder: list[str | Path] = ["pt-record", "--engine", "software", "-o", work / "slowdown.ptrec", "--"]
    return [(f"software engine on {name}", f"{seconds(*recorder, *command) / seconds(*command):.0f} times native",
             "within 30") for name, command in PROGRAMS.items()]


def measure(work: Path) -> list[tuple[str, str, str]]:
    return waiting(work) + slowdown(work)
