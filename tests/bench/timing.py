"""Times shell commands."""

import subprocess
import time

from harness import shell

Rows = list[tuple[str, str, str]]


def seconds(script: str, tries: int = 3) -> float:
    """The wall time of the quickest try. Standard output is thrown away."""
    times = []
    for _ in range(tries):
        start = time.perf_counter()
        shell(script, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return min(times)
