"""pt-decode against a bare libipt block-decoder loop, against itself on two threads, and with more detail."""

from pathlib import Path
from statistics import geometric_mean

from harness import test_tool
from timing import Rows, race
from workloads import NAMES, recording, trace_size


def cost_of_detail(work: Path) -> Rows:
    figures = []
    for name in NAMES:
        path = recording(name, work, options=("--full-execution", "--timer-resolution", "normal"))
        plain, counts, insns = race(*(f"pt-decode -j 1 {option} '{path}'" for option in ("", "--counts", "--insns")), tries=1)
        figures.append((f"`--counts` and `--insns`, against the default level: {name}",
                        f"{counts / plain:.1f} and {insns / plain:.1f} times", "at most 2 and 12"))
    return figures


def measure(work: Path) -> Rows:
    figures, ratios = [], []
    for name in NAMES:
        for resolution in ("normal", "low"):
            path = recording(name, work, options=("--full-execution", "--timer-resolution", resolution))
            megabytes = trace_size(path) / 1e6
            peer, one, two = race(f"'{test_tool('pt-decode/bare_libipt')}' blocks '{path}'",
                                  f"pt-decode -j 1 '{path}'", f"pt-decode -j 2 '{path}'", tries=1)
            ratios.append(peer / one)
            what = f"{name}, {megabytes:.0f} MB, {'with' if resolution == 'normal' else 'without'} CYC"
            figures.append((f"`pt-decode -j 1` against libipt: {what}",
                            f"{peer / one:.1f} times ({megabytes / one:.0f} MB/s); `-j 2` adds {one / two:.2f} times",
                            "`-j 2` adds 1.6 times"))
    return [*figures, ("The geometric mean of those", f"{geometric_mean(ratios):.1f} times", "12 times"), *cost_of_detail(work)]
