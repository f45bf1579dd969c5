"""Starts each server, connects its clients, and knows how to cause each incident in it."""

import http.client
import os
import random
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from accuracy.servers_record import Ask, Request, Stage, children, timed
from harness import PROGRAMS, build_program, need, python_with_perf_support, run
from live import Words, redis, started
from nginx import nginx
from postgres import Session, postgres

SOURCES = PROGRAMS / "incidents"
CLIENTS = 4
VICTIMS = 10
JOB_START_SECONDS = 0.02  # by when a job that a request has left behind is under way
QUERIES = ["--trigger", "postgresql:query-start", "--until", "postgresql:query-done", "--show-arg", "0:str"]
NGINX_SITE = r"""root .; gzip on; gzip_comp_level 9; gzip_types text/plain;
location = / { return 200 ok; } location ~ (a|b)+\d { return 403; } location /a { return 200 ok; }"""


def redis_client(stack: ExitStack, port: int) -> Callable[[str], None]:
    """For commands whose answer is one line."""
    connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
    answers = stack.enter_context(connection.makefile("rb"))

    def ask(command: str) -> None:
        connection.sendall(f"{command}\r\n".encode())
        answer = answers.readline()
        assert answer and not answer.startswith(b"-"), f"{command}: {answer!r}"

    return ask


@contextmanager
def redis_stage(command: str, keys: int = 1000, value_bytes: int = 8) -> Iterator[Stage]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        server = stack.enter_context(redis(options=["--enable-debug-command", "local", "--dir", folder]))
        ask = redis_client(stack, server.port)
        ask(f"debug populate {keys} key {value_bytes}")

        def plant() -> list[Request]:
            request = timed(partial(ask, command))
            for saver in children(server.pid):
                os.kill(saver, signal.SIGUSR1)  # Redis's own way to call off a save
            return [request]

        clients = [partial(redis_client(stack, server.port), f"incr visits:{n}") for n in range(CLIENTS)]
        yield Stage(server.pid, ["--trigger", "processCommand"], clients, plant)


@contextmanager
def accounts(sessions: int) -> Iterator[tuple[int, list[Ask], list[Session]]]:
    """PostgreSQL with one table: its process id, ordinary clients, and further sessions."""
    with postgres() as server, ExitStack() as stack:
        opened = [stack.enter_context(server.session()) for _ in range(CLIENTS + sessions)]
        opened[0].ask("create table accounts as select id, 0 as balance, md5(id::text) as owner"
                      " from generate_series(1, 300000) id; alter table accounts add primary key (id);"
                      " vacuum analyze accounts")
        clients: list[Ask] = [partial(each.ask, "select balance from accounts where id = 7") for each in opened[:CLIENTS]]
        yield server.pid, clients, opened[CLIENTS:]


@contextmanager
def row_lock_stage(statement: str) -> Iterator[Stage]:
    """The holder runs the statement four times, so that it makes no slow query of its own."""
    with accounts(1 + VICTIMS) as (pid, clients, (holder, *victims)), ThreadPoolExecutor(VICTIMS) as pool:
        updates = {victim: f"update accounts set balance = {100 + n} where id = 1" for n, victim in enumerate(victims)}

        def plant() -> list[Request]:
            holder.ask("begin; update accounts set balance = 0 where id = 1")
            waiting = [pool.submit(timed, partial(victim.ask, update)) for victim, update in updates.items()]
            for _ in range(4):
                holder.ask(statement)
            holder.ask("commit")
            return [each.result() for each in waiting]

        yield Stage(pid, QUERIES, clients, plant, holder.pid, {str(victim.pid): update for victim, update in updates.items()})


@contextmanager
def sort_stage() -> Iterator[Stage]:
    with accounts(1) as (pid, clients, (analyst,)):
        analyst.ask("set work_mem = '256MB'; set max_parallel_workers_per_gather = 0")
        # A long common prefix makes the comparisons, and not the scan, the bulk of the work.
        analyst.ask("create table names as select repeat('x', 100) || owner as name from accounts; vacuum analyze names")
        sort = partial(analyst.ask, "select name from names order by name offset 300000")
        sort()
        yield Stage(pid, QUERIES, clients, lambda: [timed(sort)])


def http_client(stack: ExitStack, port: int) -> Callable[[str], None]:
    connection = stack.enter_context(closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)))

    def get(path: str) -> None:
        connection.request("GET", path, headers={"Accept-Encoding": "gzip"})
        response = connection.getresponse()
        response.read()
        assert response.status == 200, f"{path}: {response.status}"

    return get


@contextmanager
def http_stage(pid: int, port: int, trigger: str | None, path: str, *, load: str = "/", once: str | None = None,
               before: str | None = None) -> Iterator[Stage]:
    """The incident strikes a request for `path`. `once` prepares the server, and `before` each incident."""
    with ExitStack() as stack:
        get = http_client(stack, port)
        get(once or load)

        def plant() -> list[Request]:
            get(before or load)
            time.sleep(0 if trigger else JOB_START_SECONDS)
            return [timed(partial(get, path))]

        clients: list[Ask] = [partial(http_client(stack, port), load) for _ in range(CLIENTS)]
        yield Stage(pid, ["--trigger", trigger] if trigger else [], clients, plant)


@contextmanager
def nginx_stage(path: str) -> Iterator[Stage]:
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        # Two letters give deflate the most matches to weigh, and an answer that fits the socket's buffer.
        Path(folder, "large.txt").write_bytes(bytes(random.Random(0).choices(b"01", k=150_000)))
        with (nginx(Path(folder), NGINX_SITE) as (pid, port),
              http_stage(pid, port, "ngx_http_process_request", path) as stage):
            yield stage


@contextmanager
def service(command: Words, trigger: str | None, path: str, **paths: str) -> Iterator[Stage]:
    """One of the programs in SOURCES."""
    with tempfile.TemporaryDirectory() as folder, started(*command, stdout=subprocess.PIPE, cwd=folder) as server:
        assert server.stdout
        try:
            with http_stage(server.pid, int(server.stdout.readline()), trigger, path, **paths) as stage:
                yield stage
        finally:
            Path(f"/tmp/perf-{server.pid}.map").unlink(missing_ok=True)


@contextmanager
def go_stage(path: str, **paths: str) -> Iterator[Stage]:
    with service([build_program("incidents/service.go")], "main.handle", path, **paths) as stage:
        yield stage


@contextmanager
def python_stage(path: str, **paths: str) -> Iterator[Stage]:
    with service([python_with_perf_support(), "-X", "perf", SOURCES / "service.py"], "py::handle", path, **paths) as stage:
        stage.clients[0]()  # a function has no name until it has run
        yield stage


@contextmanager
def node_stage(path: str, trigger: str | None = "jit:handle", **paths: str) -> Iterator[Stage]:
    need("node")
    flags = ["--perf-basic-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining", "--expose-gc",
             "--single-threaded-gc"]  # on a small machine, the collector's helpers would preempt it
    with service(["node", *flags, SOURCES / "service.js"], trigger, path, **paths) as stage:
        # The recorder misses the first calls of new code, so let the compiler finish with the handler.
        for _ in range(3000):
            stage.clients[0]()
        stage.plant()
        yield stage


@contextmanager
def java_stage(path: str, trigger: str | None = "Service.handle", **paths: str) -> Iterator[Stage]:
    need("java", "javac", "jcmd")
    # With one compiler and no compiling in the background, the map stays true from the first request on.
    flags = ["-XX:+PreserveFramePointer", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Service::*",
             "-XX:TieredStopAtLevel=1", "-Xbatch", "-XX:+UseG1GC", "-Xmx1g"]
    with tempfile.TemporaryDirectory() as classes:
        run("javac", "-J-XX:TieredStopAtLevel=1", "-d", classes, SOURCES / "Service.java")
        with service(["java", *flags, "-cp", classes, "Service"], trigger, path, **paths) as stage:
            for _ in range(1000):
                stage.clients[0]()
            run("jcmd", stage.pid, "Compiler.perfmap")
            yield stage
