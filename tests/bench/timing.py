"""Times shell commands."""

import subprocess
import time

from harness import shell

Rows = list[tuple[str, str, str]]


def race(*scripts: str, tries: int = 3) -> list[float]:
    """The wall time of each script's quickest try. They take turns, so that a busy spell of the
    machine meets all alike. Standard output is thrown away."""
    times: list[list[float]] = [[] for _ in scripts]
    for _ in range(tries):
        for script, own in zip(scripts, times):
            start = time.perf_counter()
            shell(script, stdout=subprocess.DEVNULL)
            own.append(time.perf_counter() - start)
    return [min(own) for own in times]


def seconds(script: str, tries: int = 3) -> float:
    return race(script, tries=tries)[0]
