"""What the sample engine costs a Redis at full load, with the server on one CPU and its client on another."""

import os
import shutil
import statistics
import time
from pathlib import Path

from harness import run
from live import Redis, attached, redis
from recordings import hits
from timing import Rows

REQUESTS = 60_000
ROUNDS = 5
# A call that is slow by chance must not end the recording.
TIMING = ["--trigger", "processCommand", "--slower-than", "5ms", "--keep-slowest", "1"]
WATCHES: dict[str, tuple[list[str], str]] = {
    "a waiting recorder": ([], "at least 85%"),
    "--slower-than 5ms on processCommand": (TIMING, "at least 60%"),
    "the same without a uprobe, as for an ordinary user": ([*TIMING, "--no-uprobes"], "at least 60%"),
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


def timing_error(server: Redis, cpu: int, work: Path) -> float:
    """Of a slow KEYS among quick commands, against Redis's own log of slow ones."""
    server.ask("eval", "for i = 1, 400000 do redis.call('set', i, i) end", 0)
    with attached(server.pid, "--engine", "sample", *TIMING, output=work / "redis.ptrec") as recorder:
        throughput(server, cpu)
        server.ask("keys", "*absent*")
        (hit,) = hits(recorder.stop())
    own_ns = 1000 * int(server.ask("slowlog", "get", 1).splitlines()[2])
    return float(hit["dur_ns"] / own_ns - 1)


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
        error = timing_error(server, cpus[1], work)
    rows = [("Redis alone", f"{statistics.median(alone):,.0f} requests a second", "")]
    for name, (_options, target) in WATCHES.items():
        rows.append((f"Redis under {name}", f"{statistics.median(kept[name]):.0%} of that", target))
        rows.append(("that recorder", f"{statistics.median(shares[name]):.1%} of a core", "under 5%"))
    return [*rows, ("a slow KEYS, against Redis's own clock", f"{error:+.2%}", "within 3%")]
