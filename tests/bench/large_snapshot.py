"""From a gigabyte of trace to an answer: against decoding alone, and how the work is shared among threads."""

import os
from collections import Counter
from pathlib import Path

from harness import build_program, record, run
from timing import Rows, race
from workloads import trace_size

# Each of the sixteen threads fills its ring of 64 MiB, and the one slow request takes 47 ms.
RECORDINGS = {
    "a snapshot at a slow call": (("--trigger", "handle", "--slower-than", "40ms", "--snapshot-size", "64M"), 3000, ""),
    "a full trace": (("--full-execution",), 2700, "handle"),
}


def pipeline(path: Path, question: str, jobs: str = "") -> str:
    return f"pt-decode {jobs} '{path}' | pt-symbolize | pt-export {jobs} {question}"


def busiest_thread(script: str) -> tuple[float, str]:
    """Its share of the timer samples of all threads, in the kernel too; and its program."""
    run("perf", "record", "-q", "-F", "997", "-e", "cpu-clock", "-o", "threads.data", "--", "sh", "-c", script)
    samples = Counter(run("perf", "script", "-i", "threads.data", "-F", "comm,tid").stdout.decode().splitlines())
    [(thread, count)] = samples.most_common(1)
    return count / samples.total(), thread.split()[0]


def server_recording(work: Path, name: str) -> Path:
    options, requests, _ = RECORDINGS[name]
    path = work / f"large-server-{requests}.ptrec"
    if run("pt-record", "verify", path, status=None).returncode != 0:
        record(build_program("decode/large_server.c", "-O2", "-pthread", "-lsqlite3"), requests, 50_000, 1000, options=options, output=path)
    return path


def measure(work: Path) -> Rows:
    figures = []
    for name, (_, _, function) in RECORDINGS.items():
        path = server_recording(work, name)
        explain, outliers = f"--explain {function}", f"--outliers {function}"
        assert "run_report" in run("sh", "-c", pipeline(path, explain)).stdout.decode()
        alone, explained, grouped, short = race(f"pt-decode '{path}'", *(
            pipeline(path, question) for question in (explain, outliers, "--explain sqlite3_mprintf")), turns=3)
        share, program = min(busiest_thread(pipeline(path, explain, "-j 8")) for _ in range(3))
        figures += [
            (f"The pipeline to `--explain`, against pt-decode alone on {len(os.sched_getaffinity(0))} CPUs: "
             f"{name}, {trace_size(path) / 2**30:.1f} GiB", f"{explained / alone:.2f} times ({explained:.1f} s)", "2 times"),
            ("The same to `--outliers`, and to `--explain` of a short function",
             f"{grouped / alone:.2f} and {short / alone:.2f} times", "-"),
            ("With `-j 8`, the busiest thread's share of its CPU time", f"{share:.1%}, in {program}", "a fifth"),
        ]
    return figures
