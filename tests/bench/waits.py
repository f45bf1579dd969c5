"""What following waits adds to --explain, on a call that makes many round trips to another process."""

from pathlib import Path

from harness import build_program, record, rows, run, symbolized
from timing import Rows, race


def measure(work: Path) -> Rows:
    program = build_program("waits/waits.c", "-O2", "-D_GNU_SOURCE", "-pthread")
    figures, per_wait = [], []
    for trips in (5_000, 50_000):
        stream = work / "waits.ptev"
        stream.write_bytes(symbolized(record(program, "chatter", trips, output=work / "waits.ptrec")))
        count = len(rows(run("pt-export", "--waits", stream).stdout))
        # The table is the same comparison, and follows no waits.
        plain, following = race(f"pt-export '{stream}' --explain handle --format tsv",
                                f"pt-export '{stream}' --explain handle", turns=4)
        per_wait.append(following / count)
        figures.append((f"`--explain` with {count} waits to follow, against without", f"{following / plain:.2f} times",
                        "at most 2"))
    return figures + [("Its time for each wait, at ten times the waits", f"{per_wait[1] / per_wait[0]:.2f} times", "about 1")]
