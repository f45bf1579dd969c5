"""All three analysis tools against `perf script`, and a recording's size against perf's files."""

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


def measure(work: Path) -> Rows:
    figures = []
    for name in NAMES:
        snapshot = recording(name, work, options=("--snapshot-size", "1M" if name == "threads" else "4M"))
        figures.append((f"A 4 MiB snapshot to a Perfetto file, against `perf script`: {name}",
                        against_perf(snapshot), "30 times"))
        figures.append((f"That recording's size, against perf's data and archive under zstd: {name}",
                        f"{size_against_perf(snapshot):.2f} times", "at most 1"))
    path = recording("sqlite3", work, scale=2.5)
    figures.append((f"A {trace_size(path) / 1e6:.0f} MB trace to a Perfetto file, against `perf script`: sqlite3",
                    against_perf(path, perf_tries=1), "50 times"))
    return figures
