"""Programs that map hundreds of megabytes and run little of it.

PT_RELEASED may name a folder with the programs of release 1.0.0, which the targets refer to.
"""

import os
import shutil
import subprocess
from pathlib import Path

from harness import run
from timing import Rows, peak_mib, race
from workloads import LARGE_PROGRAMS, command, recording

RELEASED = os.environ.get("PT_RELEASED")


def decoding(name: str, work: Path) -> tuple[str, str, str]:
    what, target = f"pt-decode on a snapshot of {name}", "128 MiB, and a third of 1.0.0's time"
    if not shutil.which(name):
        return what, "not measured: it is not installed", target
    path = recording(name, work, options=())
    scripts = [f"pt-decode '{path}'"]
    if RELEASED:
        old = work / f"{name}-released.ptrec"
        if not old.exists():
            run(f"{RELEASED}/pt-record", "run", "--engine", "software", "-o", old, "--", *command(name, work),
                stdout=subprocess.DEVNULL)
        scripts.append(f"'{RELEASED}/pt-decode' '{old}'")
    ours, *released = race(*scripts)
    share = f", {ours / released[0]:.2f} of 1.0.0's" if released else ""
    return what, f"{peak_mib('pt-decode', path):.0f} MiB, {ours:.2f} s{share}", target


def writing(work: Path) -> Rows:
    """At worst, the hit comes before any code is written. A program that ends at once stands for
    that. Release 1.0.0 has no sample engine, so it packs the same files instead."""
    scripts = [f"rm -f clang.ptrec; pt-record run --engine sample --no-wakeups -o clang.ptrec {options} -- clang --version"
               for options in ("--embed none", "", "--store clang-store")]
    if RELEASED:
        run("pt-record", "unpack", recording("clang", work, options=()), "unpacked")
        scripts += [f"rm -f clang.ptrec; '{RELEASED}/pt-record' pack {options} -o clang.ptrec unpacked/perf.data"
                    for options in ("--embed none", "")]
    bare, cold, warm, *released = race(*scripts)
    figures = []
    for how, taken, target in (("", cold - bare, "half"), (", with a warm store", max(warm - bare, 0), "a tenth")):
        share = f", {taken / (released[1] - released[0]):.2f} of 1.0.0's" if released else ""
        figures.append((f"pt-record from the hit to a closed file: clang's code{how}", f"{taken:.2f} s{share}",
                        f"{target} of 1.0.0's time"))
    return figures


def measure(work: Path) -> Rows:
    return [decoding(name, work) for name in LARGE_PROGRAMS] + writing(work)
