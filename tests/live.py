"""Starts live services, and attaches pt-record to them as a user would."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from harness import BUILD, await_condition, need, run

NOBODY = 65534
Words = Sequence[str | int | Path]


@cache
def check_report() -> str:
    return str(run("pt-record", "check", status=None).stdout.decode())


def need_check(subject: str) -> str:
    """Skips unless `pt-record check` says yes on that line. Returns the line's finding."""
    lines = check_report().splitlines()
    finding = next((line.removeprefix(subject).strip() for line in lines if line.startswith(subject)), "no")
    if not finding.startswith("yes"):
        pytest.skip(f"{subject} {finding}")
    return finding


@contextmanager
def started(*command: str | int | Path, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """A process that is killed on the way out, if it has not ended."""
    with subprocess.Popen([str(word) for word in command], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def await_file(name: str) -> None:
    await_condition(Path(name).exists)


@contextmanager
def ordinary_user() -> Iterator[tuple[Path, dict[str, Any]]]:
    """A folder that such a user can read, with pt-record in it, and Popen's options to be that user."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        shutil.copy(BUILD / "bin/pt-record", folder)
        identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}
        yield Path(folder), identity | {"cwd": folder}


@dataclass
class Account:
    folder: Path  # that it may write to
    command: Words  # starts pt-record
    identity: dict[str, Any]  # Popen's options for that command
    own: dict[str, Any]  # and for a process of the same user


@contextmanager
def recorder_for(user: str) -> Iterator[Account]:
    """`user` is "root", "root-without-bpf", "ordinary", or "capable": ordinary, with CAP_BPF and CAP_PERFMON."""
    switches = {"root-without-bpf": ["--bounding-set", "-bpf,-sys_admin"],
                "capable": [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
                            "--inh-caps", "+bpf,+perfmon", "--ambient-caps", "+bpf,+perfmon"]}
    need_check("breakpoints")
    if user != "ordinary":
        need_check("BPF")
    elif int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
        pytest.skip("kernel.perf_event_paranoid is not 2")
    with ordinary_user() as (folder, identity):
        folder.chmod(0o777)
        prefix = ["setpriv", *switches[user]] if user in switches else []
        yield Account(folder, [*prefix, folder / "pt-record"], identity if user == "ordinary" else {},
                      identity if user in ("ordinary", "capable") else {})


class Recorder:
    """A `pt-record attach` that has begun to record."""

    def __init__(self, process: "subprocess.Popen[str]", output: Path) -> None:
        self.process, self.output, self.messages = process, output, ""

    def wait(self) -> Path:
        self.messages = self.process.communicate(timeout=60)[1]
        assert self.process.returncode == 0, self.messages
        return self.output

    def stop(self) -> Path:
        self.process.send_signal(signal.SIGINT)
        return self.wait()

    def cpu_seconds(self) -> float:
        """Of all its threads."""
        tasks = Path(f"/proc/{self.process.pid}/task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


@contextmanager
def attached(pid: int | str, *options: str | int, output: str | Path = "live.ptrec", program: Words = ("pt-record",),
             **popen_options: Any) -> Iterator[Recorder]:
    ours, theirs = os.pipe()
    command: Words = [*program, "attach", "-p", pid, "--ready-fd", theirs, *options]
    popen_options.setdefault("stderr", subprocess.PIPE)
    with (open(ours) as ready, open(output, "wb") as file,
          started(*command, stdout=file, pass_fds=[theirs], **popen_options) as process):
        os.close(theirs)
        assert ready.read() == "ready\n", process.communicate()[1]
        yield Recorder(process, Path(output).resolve())


class Redis:
    def __init__(self, pid: int, port: int) -> None:
        self.pid, self.port = pid, port

    def ask(self, *words: str | int) -> str:
        return str(run("redis-cli", "-p", self.port, *words).stdout.decode().strip())

    def load(self, *options: str | int) -> Words:
        """The command line of a client that keeps it busy."""
        return ["redis-benchmark", "-p", self.port, "-c", 20, "-t", "get", *options]


@contextmanager
def redis(*prefix: str | int, options: Words = ()) -> Iterator[Redis]:
    """A server on a free loopback port, which saves nothing."""
    need("redis-server", "redis-cli", "redis-benchmark")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with started(*prefix, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", *options,
                 stdout=subprocess.DEVNULL) as server:
        await_condition(lambda: run("redis-cli", "-p", port, "ping", status=None).stdout == b"PONG\n", server)
        yield Redis(server.pid, port)
