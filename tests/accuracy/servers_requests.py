"""The stages of incidents that are recorded with no trigger, in which no function need be slow."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from accuracy.servers_record import Ask, Request, Stage, timed
from accuracy.servers_stages import CLIENTS, SOURCES, http_stage, redis_client, service
from harness import BUILD, build_program, need, python_with_perf_support, run
from live import redis, started
from nginx import nginx
from postgres import PreparedSession, postgres

DEBIAN_PYTHON_PACKAGES = Path("/usr/lib/python3/dist-packages")
DEBIAN_CRATES = Path("/usr/share/cargo/registry")
PROXY = "location / {{ proxy_pass http://{}; }}"


@contextmanager
def redis_expiry_stage() -> Iterator[Stage]:
    """Redis frees the key in a timer, between two commands."""
    with redis() as server, ExitStack() as stack:
        ask = redis_client(stack, server.port)
        fill = "eval \"for i = 1, 1000000 do redis.call('sadd', 'big', 'member' .. i) end return 1\" 0"

        def plant() -> list[Request]:
            ask("pexpire big 1")
            deadline = time.monotonic() + 0.5
            requests = []
            while time.monotonic() < deadline:
                time.sleep(0.002)
                requests.append(timed(partial(ask, "ping")))
            return [max(requests, key=lambda each: each.dur_ns)]

        clients: list[Ask] = [partial(redis_client(stack, server.port), f"incr visits:{n}") for n in range(CLIENTS)]
        yield Stage(server.pid, [], clients, plant, prepare=partial(ask, fill))


@contextmanager
def redis_fsync_stage() -> Iterator[Stage]:
    """The log has much that is unwritten when Redis is told to sync it after each write."""
    options = ["--appendonly", "yes", "--auto-aof-rewrite-percentage", "0"]
    with (tempfile.TemporaryDirectory(dir=BUILD) as folder, redis(options=[*options, "--dir", folder]) as server,
          ExitStack() as stack):
        ask = redis_client(stack, server.port)

        def prepare() -> None:
            ask("config set appendfsync no")
            for _ in range(40):
                ask("eval \"return redis.call('set', 'page', string.rep('x', 10000000))\" 0")

        def plant() -> list[Request]:
            return [max((timed(partial(ask, each)) for each in ("config set appendfsync always", "incr visits")),
                        key=lambda each: each.dur_ns)]

        clients: list[Ask] = [partial(redis_client(stack, server.port), "exists page") for _ in range(CLIENTS)]
        yield Stage(server.pid, [], clients, plant, awaited=".incr.aof", prepare=prepare)


@contextmanager
def backend() -> Iterator[str]:
    """The address of a server that answers / at once, and /sleep late."""
    with started(build_program("incidents/service.go"), stdout=subprocess.PIPE) as server:
        assert server.stdout
        yield f"127.0.0.1:{int(server.stdout.readline())}"


@contextmanager
def nginx_upstream_stage() -> Iterator[Stage]:
    with (backend() as address, tempfile.TemporaryDirectory() as folder,
          nginx(Path(folder), PROXY.format(address)) as (pid, port), http_stage(pid, port, None, "/sleep") as stage):
        yield replace(stage, awaited=address)


@contextmanager
def go_backend_stage() -> Iterator[Stage]:
    program = build_program("incidents/service.go", "-ldflags=-s -w")
    with (backend() as address,
          service([program, f"http://{address}"], None, "/backend/sleep", load="/backend/") as stage):
        yield replace(stage, awaited=address)


@contextmanager
def prepared_lock_stage() -> Iterator[Stage]:
    """The holder makes no slow request of its own: it runs a short one again and again."""
    with postgres() as server, ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        with server.session() as session:
            session.ask("create table accounts (id int primary key, balance int);"
                        " insert into accounts select id, 0 from generate_series(1, 1000) id")
        holder, victim, *others = (stack.enter_context(closing(PreparedSession(server.folder))) for _ in range(2 + CLIENTS))
        update = "update accounts set balance = balance + 1 where id = 1"
        begin, hold, pause, commit = map(holder.prepare, ("begin", update, "select pg_sleep(0.01)", "commit"))
        wait = victim.prepare(update)

        def plant() -> list[Request]:
            begin()
            hold()
            waiting = pool.submit(timed, wait)
            for _ in range(30):
                pause()
            commit()
            return [waiting.result()]

        clients: list[Ask] = [each.prepare("select balance from accounts where id = 7") for each in others]
        yield Stage(server.pid, [], clients, plant, holder.pid)


@contextmanager
def pool_stage() -> Iterator[Stage]:
    program = build_program("incidents/pool.cpp", "-O2", "-std=c++17", "-pthread", "-rdynamic", "-s")
    with service([program], None, "/", before="/admin/compact") as stage:
        yield stage


@contextmanager
def aiohttp_stage() -> Iterator[Stage]:
    if not (DEBIAN_PYTHON_PACKAGES / "aiohttp").exists():
        pytest.skip("aiohttp is not installed; run `make deps`")
    command = ["env", f"PYTHONPATH={DEBIAN_PYTHON_PACKAGES}", python_with_perf_support(), "-B", "-X", "perf"]
    with service([*command, SOURCES / "aiohttp_service.py"], None, "/", before="/admin/rebuild") as stage:
        yield stage


@contextmanager
def tokio_stage() -> Iterator[Stage]:
    need("cargo")
    if not any(DEBIAN_CRATES.glob("tokio-1*")):
        pytest.skip("tokio is not installed; run `make deps`")
    folder = shutil.copytree(SOURCES / "tokio", BUILD / "tests/tokio", dirs_exist_ok=True)  # cargo writes beside them
    run("cargo", "--config", 'source.crates-io.replace-with="debian"', "--config",
        f'source.debian.directory="{DEBIAN_CRATES}"', "build", "--offline", "--release", cwd=folder)
    with service([folder / "target/release/service"], None, "/settings") as stage:
        yield stage
