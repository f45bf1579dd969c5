"""What recording costs Redis, PostgreSQL and nginx at full load. Runs with and without it take turns."""

import os
import re
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import export, run, symbolized
from live import Redis, attached, redis
from nginx import nginx
from postgres import postgres
from recordings import hits, info
from timing import Rows

ROUNDS = 7
REQUESTS = 150_000
Load = Callable[[], float]


def timing(*trigger: str) -> list[str]:
    """A call that is slow by chance must not end the recording."""
    return ["--trigger", *trigger, "--slower-than", "500us", "--keep-slowest", "1"]


def watched(pid: int, load: Load, options: list[str]) -> tuple[float, float]:
    """Requests a second, and the recorder's share of a core, once it has adapted to the load."""
    with attached(pid, "--engine", "sample", *options) as recorder:
        load()
        start, used = time.perf_counter(), recorder.cpu_seconds()
        rate = load()
        share = (recorder.cpu_seconds() - used) / (time.perf_counter() - start)
        recorder.stop()
    return rate, share


def costs(server: str, pid: int, load: Load, trigger: list[str]) -> Iterator[tuple[str, str, str]]:
    watches: dict[str, list[str]] = {
        "a waiting recorder": [], "every request timed": timing(*trigger),
        "the same on hardware breakpoints": [*timing(*trigger), "--no-uprobes"],
        **{name: ["--trigger", name, "--slower-than", "20ms", "--keep-slowest", "1"] for name in ("@request", "@busy")}}
    targets = {"a waiting recorder": "at least 85%; under 2%", "every request timed": "at least 85%; under 2%",
               "@request": "" if server == "PostgreSQL" else "at least 90%"}
    rounds = [{name: (load(), *watched(pid, load, options)) for name, options in watches.items()} for _ in range(ROUNDS)]
    yield f"{server} alone", f"{statistics.median(each[name][0] for each in rounds for name in watches):,.0f} a second", ""
    for name in watches:
        kept = statistics.median(each[name][1] / each[name][0] for each in rounds)
        share = statistics.median(each[name][2] for each in rounds)
        yield f"{server}, {name}", f"{kept:.0%} of that; the recorder takes {share:.1%} of a core", targets.get(name, "")


def number_in(pattern: str, *command: str | int | Path) -> float:
    return float(re.findall(pattern, run(*command).stdout.decode())[-1])


def redis_durations(server: Redis, load: Load) -> Rows:
    """A GET's true time is taken by sampling alone, with no probe in the way. Redis times a KEYS itself."""
    with attached(server.pid, "--engine", "sample", "--full-execution") as recorder:
        load()
        folded = export(symbolized(recorder.stop()), "--format", "folded").decode().splitlines()
    truth = sum(int(line.rsplit(" ", 1)[1]) for line in folded if ";processCommand" in line) / REQUESTS
    server.ask("eval", "for i = 1, 400000 do redis.call('set', i, i) end", 0)
    with attached(server.pid, "--engine", "sample", *timing("processCommand")) as recorder:
        load()
        server.ask("keys", "*absent*")
        recording = recorder.stop()
    spans = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", info(recording)["spans"][0])}
    own_ns = 1000 * int(server.ask("slowlog", "get", 1).splitlines()[2])
    return [("the median time given for a GET",
             f"{spans['p50_ns'] / 1000:.2f} us, of which {spans['probe_cost_ns'] / 1000:.2f} are said to be the probes';"
             f" sampling gives {truth / 1000:.2f}", "within 2 us"),
            ("a slow KEYS, against Redis's own clock", f"{hits(recording)[0]['dur_ns'] / own_ns - 1:+.2%}", "within 3%")]


def measure_redis(cpus: list[int]) -> Iterator[tuple[str, str, str]]:
    with redis("taskset", "-c", cpus[0]) as server:
        def load() -> float:
            return number_in(r'"GET","([\d.]+)"', "taskset", "-c", cpus[1], *server.load("-n", REQUESTS, "--csv"))

        yield from costs("Redis", server.pid, load, ["processCommand"])
        yield from redis_durations(server, load)


def measure_postgres() -> Iterator[tuple[str, str, str]]:
    with postgres() as server:
        pgbench: list[str | Path] = [server.programs / "pgbench", "-h", server.folder, "-U", "test"]
        run(*pgbench, "-i", "-s", 5, "postgres")
        yield from costs("PostgreSQL", server.pid,
                         lambda: number_in(r"tps = ([\d.]+)", *pgbench, "-S", "-c", 32, "-T", 2, "postgres"),
                         ["postgresql:query-start", "--until", "postgresql:query-done"])


def measure_nginx(work: Path, cpus: list[int]) -> Iterator[tuple[str, str, str]]:
    with nginx(work, "return 200 ok;", "taskset", "-c", cpus[0]) as (pid, port):
        url = f"http://127.0.0.1:{port}/"
        yield from costs("nginx", pid,
                         lambda: number_in(r"Requests/sec: +([\d.]+)", "taskset", "-c", cpus[1], "wrk", "-t1", "-c20", "-d1s", url),
                         ["ngx_http_process_request"])


def measure(work: Path) -> Iterator[tuple[str, str, str]]:
    """Redis and nginx have one CPU, and their clients another. PostgreSQL shares all with pgbench."""
    cpus = sorted(os.sched_getaffinity(0))
    if os.getuid() or len(cpus) < 2 or not all(map(shutil.which, ["redis-server", "pgbench", "nginx", "wrk"])):
        yield "servers under the sample engine", "not measured: it needs root, two CPUs and `make deps`", ""
        return
    yield from measure_redis(cpus)
    yield from measure_postgres()
    yield from measure_nginx(work, cpus)
