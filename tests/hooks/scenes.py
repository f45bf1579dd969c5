"""Plays the scenes of programs/hooks/scenes.c under the instrument engine."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from export.streams import calls
from harness import run, symbolized
from hooked import hooked
from live import started

EVERY_CALL = ("--full-execution", "--overhead", "none")


def scenes(compiler="gcc", *flags):
    return hooked("hooks/scenes.c", "-O2", "-g", "-pthread", "-D_GNU_SOURCE", *flags, compiler=compiler)


def library(name, compiler="gcc"):
    return hooked("hooks/library.c", "-O2", "-shared", "-fPIC", f"-DNAME={name}", compiler=compiler, name=f"lib{name}.so")


def instrument(*command, options=EVERY_CALL, **more):
    """The finished recorder. Its recording is trace.ptrec."""
    return run("pt-record", "run", "--engine", "instrument", *options, "-o", "trace.ptrec", "--", *command, **more)


def traced(recording="trace.ptrec"):
    """The calls that hooks saw begin, each with the path of such calls and of the callers that they returned to."""
    found, path = [], []
    for row in calls(symbolized(recording)):
        is_hooked = "sampled" not in row["flags"] and not row["name"].startswith("[")
        is_outer = "inferred" in row["flags"] and row["name"].startswith(("_start", "__libc", "__start_context", "libc.so", "start_thread", "clone", "__clone"))
        path[row["depth"]:] = [row["name"].split("(")[0].split(".")[0] if is_hooked and not is_outer else None]
        if path[-1]:
            found.append(row | {"name": path[-1], "path": ";".join(filter(None, path))})
    return found


class Server:
    def __init__(self, process):
        self.process, self.pid = process, process.pid

    def ask(self, line):
        print(line, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n"

    def sites_that_are_on(self):
        """Its code differs from the file's by a call wherever one is."""
        program = Path(f"/proc/{self.pid}/exe")
        line, = (line for line in Path(f"/proc/{self.pid}/maps").read_text().splitlines()
                 if "x" in line.split()[1] and line.endswith(str(program.readlink())))
        start, end = (int(address, 16) for address in line.split()[0].split("-"))
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            memory.seek(start)
            live = memory.read(end - start)
        original = program.read_bytes()[int(line.split()[2], 16):]
        return sum(new == 0xe8 and old in (0xa9, 0x0f, 0xc3) and (old, before) != (0x0f, 0x66)
                   for new, old, before in zip(live[1:], original[1:], original))


@contextmanager
def serving(program, *arguments, **options):
    with started(program, "serves", *arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        server = Server(process)
        server.greeting = process.stdout.readline().strip()
        yield server
