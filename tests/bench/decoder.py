"""pt-decode against a bare libipt block-decoder loop, and against itself on two threads."""

from pathlib import Path
from statistics import geometric_mean

from harness import test_tool
from timing import Rows, race
from workloads import NAMES, recording, trace_size


def measure(work: Path) -> Rows:
    figures, ratios = [], []
    for name in NAMES:
        for resolution in ("normal", "low"):
            path = recording(name, work, options=("--full-execution", "--timer-resolution", resolution))
            megabytes = trace_size(path) / 1e6
            peer, one, two = race(f"'{test_tool('pt-decode/bare_libipt')}' blocks '{path}'",
                                  f"pt-decode -j 1 '{path}'", f"pt-decode -j 2 '{path}'")
            ratios.append(peer / one)
            what = f"{name}, {megabytes:.0f} MB, {'with' if resolution == 'normal' else 'without'} CYC"
            figures.append((f"`pt-decode -j 1` against libipt: {what}",
                            f"{peer / one:.1f} times ({megabytes / one:.0f} MB/s); `-j 2` adds {one / two:.2f} times",
                            "10 times; 1.6 times"))
    return [*figures, ("The geometric mean of those", f"{geometric_mean(ratios):.1f} times", "15 times")]
