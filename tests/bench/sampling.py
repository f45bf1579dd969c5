"""What the sample engine costs a Redis at full load, with the server on one CPU and its client on another."""

import os
import shutil
import statistics
import time
from pathlib import Path

from harness import run
from live import Redis, attached, redis
from timing import Rows

REQUESTS = 60_000
ROUNDS = 5
WATCHES: dict[str, tuple[list[str], str]] = {
    "a waiting recorder": ([], "at least 85%"),
    "--slower-than on processCommand": (["--trigger", "processCommand", "--slower-than", "1s"], "at least 60%"),
}


def throughput(server: Redis, cpu: int) -> float:
    report = run("taskset", "-c", cpu, *server.load("-n", REQUESTS, "--csv")).stdout.decode()
    return float(report.splitlines()[-1].split(",")[1].strip('"'))


def watched(server: Redis, cpu: int, options: list[str], work: Path) -> tuple[float, float]:
    """Requests a second, and the recorder's share of a core, once it has adapted to the load."""
    with attached(server.pid, "--engine", "sample", *options, output=work / "redis.ptrec") as recorder:
        throughput(server, cpu)
        start, used = time.perf_counter(), recorder.cpu_seconds()
        rate = throughput(server, cpu)
        share = (recorder.cpu_seconds() - used) / (time.perf_counter() - start)
        recorder.stop()
    return rate, share


def measure(work: Path) -> Rows:
    cpus = sorted(os.sched_getaffinity(0))
    if not shutil.which("redis-server") or len(cpus) < 2:
        return [("Redis under the sample engine", "not measured: it needs redis-server and two CPUs", "")]
    kept: dict[str, list[float]] = {name: [] for name in WATCHES}
    shares: dict[str, list[float]] = {name: [] for name in WATCHES}
    alone = []
    with redis("taskset", "-c", cpus[0]) as server:
        for _ in range(ROUNDS):
            alone.append(throughput(server, cpus[1]))
            for name, (options, _target) in WATCHES.items():
                rate, share = watched(server, cpus[1], options, work)
                kept[name].append(rate / alone[-1])
                shares[name].append(share)
    rows = [("Redis alone", f"{statistics.median(alone):,.0f} requests a second", "")]
    for name, (_options, target) in WATCHES.items():
        rows.append((f"Redis under {name}", f"{statistics.median(kept[name]):.0%} of that", target))
        rows.append(("that recorder", f"{statistics.median(shares[name]):.1%} of a core", "under 5%"))
    return rows
