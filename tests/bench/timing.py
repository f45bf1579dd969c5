"""Times shell commands."""

import subprocess
import time
from pathlib import Path

from harness import run, shell

Rows = list[tuple[str, str, str]]


def seconds(script: str, tries: int = 3) -> float:
    """The wall time of the quickest try. Standard output is thrown away."""
    times = []
    for _ in range(tries):
        start = time.perf_counter()
        shell(script, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return min(times)


def race(*scripts: str, turns: int = 2, tries: int = 2) -> list[float]:
    """The same for several. They take turns, so that a busy spell of the machine meets all alike,
    and a second try in each turn finds the caches warm."""
    rounds = [[seconds(script, tries) for script in scripts] for _ in range(turns)]
    return [min(own) for own in zip(*rounds)]


def peak_mib(*command: str | Path) -> float:
    run("/usr/bin/time", "-f", "%M", "-o", "peak", *command, stdout=subprocess.DEVNULL)
    return int(Path("peak").read_text()) / 1024
