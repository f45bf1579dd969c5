"""Builds programs for the instrument engine, and reads what `ticks` says of its own spikes."""

import os
import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness import BUILD, build_program, need, run


@cache
def hook_flags(compiler: str = "gcc", prefix: Path = BUILD) -> tuple[str, ...]:
    need("pkg-config")
    package = "pt-tools-clang" if compiler.startswith("clang") else "pt-tools-gcc"
    environment = {**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    return tuple(shlex.split(run("pkg-config", "--cflags", "--libs", package, env=environment).stdout.decode()))


def hooked(source: str, *flags: str, compiler: str = "gcc", name: str | None = None) -> Path:
    """tests/programs/SOURCE, built anew whenever what is linked into it has changed."""
    stamp = f"-DLINKED_AT={(BUILD / 'lib/libpt-tools-module.a').stat().st_mtime_ns}"
    return Path(build_program(source, *flags, *hook_flags(compiler), stamp, compiler=compiler, name=name))


@dataclass
class Ticks:
    """The output of programs/hooks/ticks.c."""

    spikes: dict[int, tuple[int, ...]]  # by the number of the turn: its start, and its lengths from outside and inside
    mean_ns: float

    @staticmethod
    def read(text: str) -> "Ticks":
        lines = [line.split() for line in text.splitlines()]
        return Ticks({int(words[1]): tuple(map(int, words[2:])) for words in lines if words[0] == "spike"},
                     float(lines[-1][1]))
