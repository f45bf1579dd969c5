"""All three analysis tools against `perf script`, and a recording's size against perf's files."""

import ctypes
from pathlib import Path

from harness import run, shell
from timing import Rows, seconds
from workloads import NAMES, recording, trace_size


def against_perf(path: Path, perf_tries: int = 2) -> str:
    run("pt-record", "unpack", path, "unpacked")
    peer = seconds("perf script -i unpacked/perf.data --symfs unpacked/symfs --itrace=cre", perf_tries)
    ours = seconds(f"rm -f out.pftrace; pt-decode '{path}' | pt-symbolize | pt-export -o out.pftrace")
    Path("out.pftrace").unlink()
    return f"{peer / ours:.0f} times ({ours:.2f} s)"


def size_against_perf(path: Path) -> float:
    """`perf archive` holds whole files, so the stand-in for it does too."""
    run("pt-record", "unpack", path, "unpacked")
    files = [line.split(maxsplit=2)[2] for line in run("pt-record", "info", path).stdout.decode().splitlines()
             if line.startswith("image:")]
    peer = int(shell("zstd -1 -c unpacked/perf.data | wc -c").stdout) + len(run("zstd", "-c", *files).stdout)
    return path.stat().st_size / peer


def without_huge_pages(path: Path) -> float:
    """How much longer the pipeline takes. The setting passes to children."""
    script, set_thp_disable = f"pt-decode '{path}' | pt-symbolize | pt-export > /dev/null", 41
    times: dict[int, list[float]] = {0: [], 1: []}
    for is_disabled in [1, 0] * 8:
        ctypes.CDLL(None).prctl(set_thp_disable, is_disabled, 0, 0, 0)
        times[is_disabled].append(seconds(script, 2))
    return min(times[1]) / min(times[0])


def measure(work: Path) -> Rows:
    figures = []
    for name in NAMES:
        snapshot = recording(name, work, options=("--snapshot-size", "1M" if name == "threads" else "4M"))
        figures.append((f"A 4 MiB snapshot to a Perfetto file, against `perf script`: {name}",
                        against_perf(snapshot), "30 times"))
        figures.append((f"That recording's size, against perf's data and archive under zstd: {name}",
                        f"{size_against_perf(snapshot):.2f} times", "at most 1"))
    snapshot = recording("sqlite3", work, options=("--snapshot-size", "4M"))
    figures.append(("The pipeline on that snapshot of sqlite3 without huge pages, against with them",
                    f"{without_huge_pages(snapshot):.2f} times", "1.03, or the tuning goes"))
    path = recording("sqlite3", work, scale=2.5)
    figures.append((f"A {trace_size(path) / 1e6:.0f} MB trace to a Perfetto file, against `perf script`: sqlite3",
                    against_perf(path, perf_tries=1), "50 times"))
    return figures
