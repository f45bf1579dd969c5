"""Runs tests/programs/record/prologues.c."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import build_program
from live import started


class Caller:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process, self.pid = process, process.pid

    def round(self) -> tuple[float, bytes]:
        """The nanoseconds a call takes, and the function's code after half a second of calls."""
        assert self.process.stdin and self.process.stdout
        print(file=self.process.stdin, flush=True)
        cost, code = self.process.stdout.readline().split()
        return float(cost), bytes.fromhex(code)

    def probes(self) -> list[int]:
        """The offsets of the int3s that are in the code after a round."""
        return [offset for offset, byte in enumerate(self.round()[1]) if byte == 0xcc]


@contextmanager
def caller(function: str, folder: Path = Path("."), **options: Any) -> Iterator[Caller]:
    """Callers that are given the same folder run the same file, and nothing else does."""
    program = folder.resolve() / "prologues"
    if not program.exists():
        shutil.copy(build_program("record/prologues.c", "-O2"), program)
    with started(program, function, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        yield Caller(process)
