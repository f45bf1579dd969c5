"""What a timed call costs, against bpftrace's uprobe and uretprobe on the prologue that suits them best."""

import os
import shutil
import signal
import statistics
import subprocess
from pathlib import Path

from live import attached, recorder_for, started
from prologues import Caller, caller
from timing import Rows

TURNS = 3
PROLOGUES = {"push": "begins with push", "endbr": "with endbr64", "sub": "with sub", "branch": "with moves and a branch",
             "leaf": "has no push, call or branch"}
TIMER = ("uprobe:{0} {{ @start[tid] = nsecs }} BEGIN {{ printf(\"ready\\n\") }}"
         " uretprobe:{0} {{ if (nsecs - @start[tid] > 500000) {{ @slow = count() }} }}")


def settled_cost(calls: Caller) -> float:
    """The first round is the recorder's time to adapt."""
    return min([calls.round()[0] for _ in range(3)][1:])


def under_bpftrace(function: str, work: Path) -> float:
    with caller(function, work) as calls, started(
            "bpftrace", "-q", "-p", calls.pid, "-e", TIMER.format(f"{work}/prologues:{function}"),
            stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as bpftrace:
        assert bpftrace.stdout and bpftrace.stdout.readline() == "ready\n"
        cost = settled_cost(calls)
        bpftrace.send_signal(signal.SIGINT)
        bpftrace.wait()
    return cost


def under_recorder(function: str, user: str, *options: str) -> float:
    with (recorder_for(user) as account, caller(function, account.folder, **account.own) as calls,
          attached(calls.pid, "--engine", "sample", "--trigger", function, "--slower-than", "500us", "--keep-slowest", 1,
                   *options, program=account.command, **account.identity) as recorder):
        cost = settled_cost(calls)
        recorder.stop()
    return cost


def measure(work: Path) -> Rows:
    rows = [("a timed call as an ordinary user", f"{under_recorder('push', 'ordinary') / 1000:.1f} us", "")]
    if os.getuid() or not shutil.which("bpftrace"):
        return [*rows, ("a timed call as root", "not measured: it needs root and bpftrace", "")]
    rows.append(("as root, on hardware breakpoints", f"{under_recorder('push', 'root', '--no-uprobes') / 1000:.1f} us", ""))
    for function, description in PROLOGUES.items():
        turns = [(under_recorder(function, "root"), under_bpftrace("push", work)) for _ in range(TURNS)]
        ours, best = (statistics.median(costs) for costs in zip(*turns))
        same = best if function == "push" else under_bpftrace(function, work)
        rows.append((f"as root, a function that {description}",
                     f"{ours / 1000:.2f} us: {ours / best:.2f} times bpftrace on push, {ours / same:.2f} times on this one",
                     "at most 1.3"))
    return rows
