"""Many snapshots: in many files, and overlapping in one. And many small JIT functions."""

import shutil
import struct
from collections.abc import Iterator
from pathlib import Path

from harness import build_program, record, run, without_build_ids
from timing import Rows, peak_mib, race
from workloads import recording

FILE_COUNT = 100
PIECES_PER_SNAPSHOT = 16  # of 256 KiB


def chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = 16
    while at < len(data):
        kind, size = struct.unpack_from("<4x4s4xI", data, at)
        yield kind, data[at:at + 24 + size]
        at += 24 + size


def cut_into_snapshots(whole: Path, folder: Path) -> None:
    """One run gives them all, since each takes a quarter of a minute to record. Neighbours in time
    are not neighbours by name."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    data = run("pt-record", "pack", "--store", folder / "code", whole).stdout
    *others, end = (chunk for kind, chunk in chunks(data) if kind not in (b"AUX ", b"ROUN"))
    trace = [chunk for kind, chunk in chunks(data) if kind == b"AUX "]
    for number in range(FILE_COUNT):
        first = number * 37 % FILE_COUNT * (len(trace) - PIECES_PER_SNAPSHOT) // FILE_COUNT
        (folder / f"{number:02}.ptrec").write_bytes(
            b"".join([data[:16], *others, *trace[first:first + PIECES_PER_SNAPSHOT], end]))


def saving(what: str, decode: str, files: str) -> tuple[str, str, str]:
    apart, together = race(f"for file in {files}; do {decode} $file || exit; done", f"{decode} {files}", turns=2, tries=1)
    return (f"{FILE_COUNT} snapshots of cc1 in {FILE_COUNT} {what}: one run, against a run for each",
            f"{together / apart:.2f} times ({together:.1f} s)", "at most 0.5")


def many_files(work: Path) -> Rows:
    folder = work / "snapshots"
    cut_into_snapshots(recording("cc1", work, options=("--full-execution", "--timer-resolution", "normal")), folder)
    figures = [saving("recordings", "pt-decode --store snapshots/code", "snapshots/*.ptrec")]
    for path in folder.glob("*.ptrec"):
        run("pt-record", "unpack", "--store", folder / "code", path, folder / "unpacked")
        (folder / "unpacked/perf.data").rename(path.with_suffix(".data"))
    figures.append(saving("perf.data files, with `--symfs`", "pt-decode --symfs snapshots/unpacked/symfs", "snapshots/*.data"))
    for path in folder.glob("*.data"):
        without_build_ids(path)
    return [*figures, saving("perf.data files without build ids", "pt-decode", "snapshots/*.data")]


def growth(work: Path) -> Rows:
    program = build_program("decode/growth.c", "-O1", "-fno-optimize-sibling-calls")
    few, many = (record(program, "calls", "200000", options=["--trigger", "work", "--max-snapshots", count],
                        output=work / f"overlapping-{count}.ptrec") for count in ("100", "1000"))
    short, long = race(f"pt-decode -j 1 '{few}'", f"pt-decode -j 1 '{many}'")
    figures = [("100 and 1,000 overlapping snapshots: time to decode", f"{short:.3f} s, {long:.3f} s", "at most 12 times, and 0.1 s"),
               ("Their recordings", f"{few.stat().st_size / 1e6:.2f} MB, {many.stat().st_size / 1e6:.2f} MB", "each byte once")]
    for count, target in ((20_000, "64 MiB"), (100_000, "follows the code")):
        path = record(program, "jit", count, output=work / "jit.ptrec")
        figures.append((f"pt-decode's memory for {count:,} small JIT functions", f"{peak_mib('pt-decode', '-j', '1', path):.0f} MiB", target))
    return figures


def measure(work: Path) -> Rows:
    return many_files(work) + growth(work)
