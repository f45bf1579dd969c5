"""A PostgreSQL server of the test's own, which listens only on a socket in its folder."""

import ctypes
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest
from harness import await_condition, run
from live import NOBODY, started

COMMAND_OK, TUPLES_OK = 1, 2


class Pointer(ctypes.c_void_p):
    """ctypes would turn a plain c_void_p into an int, and pass that on as 32 bits."""


class Session:
    """One connection, and so one backend."""

    def __init__(self, psql: "subprocess.Popen[str]") -> None:
        assert psql.stdin and psql.stdout
        self.requests, self.answers = psql.stdin, psql.stdout
        self.pid = int(self.ask("select pg_backend_pid()"))

    def send(self, sql: str) -> None:
        print(f"{sql};\n\\echo done", file=self.requests, flush=True)

    def receive(self) -> str:
        lines = []
        while (line := self.answers.readline()) != "done\n":
            assert line, "psql ended"
            lines.append(line)
        return "".join(lines).strip()

    def ask(self, sql: str) -> str:
        self.send(sql)
        return self.receive()


class PreparedSession:
    """A connection through libpq, as applications have: psql cannot send the protocol's own prepared statements."""

    def __init__(self, folder: str) -> None:
        self.libpq = ctypes.CDLL("libpq.so.5")
        self.libpq.PQconnectdb.restype = self.libpq.PQprepare.restype = self.libpq.PQexecPrepared.restype = Pointer
        self.connection = self.libpq.PQconnectdb(f"host={folder} user=test dbname=postgres".encode())
        self.pid = int(self.libpq.PQbackendPID(self.connection))

    def check(self, result: "Pointer") -> None:
        assert self.libpq.PQresultStatus(result) in (COMMAND_OK, TUPLES_OK)
        self.libpq.PQclear(result)

    def prepare(self, sql: str) -> Callable[[], None]:
        """Returns what executes it."""
        name = b"%d" % hash(sql)
        self.check(self.libpq.PQprepare(self.connection, name, sql.encode(), 0, None))
        return lambda: self.check(self.libpq.PQexecPrepared(self.connection, name, 0, None, None, None, 0))

    def close(self) -> None:
        self.libpq.PQfinish(self.connection)


class Postgres:
    def __init__(self, programs: Path, folder: str, pid: int) -> None:
        self.programs, self.folder, self.pid = programs, folder, pid

    @contextmanager
    def session(self) -> Iterator[Session]:
        with started(self.programs / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-h", self.folder, "-U", "test",
                     "postgres", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as psql:
            yield Session(psql)


@contextmanager
def postgres() -> Iterator[Postgres]:
    servers = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    if not servers:
        pytest.skip("PostgreSQL is not installed; run `make deps`")
    programs = servers[-1].parent
    with tempfile.TemporaryDirectory() as folder:
        # It refuses to run as root.
        identity: dict[str, Any] = {"cwd": folder}
        if os.getuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
            identity |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        run(programs / "initdb", "--no-sync", "--no-locale", "-A", "trust", "-U", "test", "data", **identity)
        with started(servers[-1], "-D", "data", "-k", folder, "-h", "", "-F", "-c", "jit=off",
                     stderr=subprocess.DEVNULL, **identity) as server:
            try:
                await_condition(lambda: not run(programs / "pg_isready", "-h", folder, status=None).returncode, server)
                yield Postgres(programs, folder, server.pid)
            finally:
                server.send_signal(signal.SIGQUIT)
                server.wait()
