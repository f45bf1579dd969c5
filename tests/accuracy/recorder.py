"""Runs a compiled service under pt-record, and gathers its truth.

The service says `pid N`, and starts when it has read a byte. It says `stop` to be stopped for a
while, after which it reads another. At its end it gives a `call` line for each call, and says `end`.

A service with sockets first says `port N`, for its clients. One with jobs also gives `job` and `round` lines.
"""

import os
import signal
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from accuracy.jobs_truth import JobsTruth, spans_of_jobs, spans_of_rounds
from accuracy.plan import Plan
from accuracy.truth import Call, Truth

NOBODY = 65534
PATIENCE_S = 120

Lines = dict[bytes, list[list[int]]]  # the numbers of each line, by its first word


class Failed(Exception):
    """A tool or the service did not run to its end."""


@contextmanager
def _started(command: list[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """A session of its own, which ends with the block, or when patience does."""
    with subprocess.Popen(command, bufsize=0, start_new_session=True, **options) as process:
        # Where the kernel shares the CPUs out by session, a process's niceness counts only within its own.
        with suppress(OSError):
            Path(f"/proc/{process.pid}/autogroup").write_text(str(os.getpriority(os.PRIO_PROCESS, 0)))

        def end() -> None:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

        watchdog = threading.Timer(PATIENCE_S, end)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            end()


def options_for(plan: Plan) -> list[str]:
    until = ["--until", plan.symbol(plan.until)] if plan.until else []
    if plan.jobs and plan.until:
        until += ["--key", ",".join(map(str, dict.fromkeys(plan.jobs.keys)))]
    return ["--engine", plan.engine.removesuffix("-user"), "--trigger", plan.symbol(plan.trigger), *until,
            "--slower-than", f"{plan.threshold_us}us", *plan.keep, "-o", "recording.ptrec"]


def record(plan: Plan, folder: Path, pt_record: Path) -> Truth:
    """Leaves recording.ptrec and recorder.txt in the folder."""
    (folder / "recording.ptrec").unlink(missing_ok=True)
    with ExitStack() as stack:
        log = stack.enter_context(open(folder / "recorder.txt", "w"))
        print("pt-record", "attach" if plan.attach else "run", *options_for(plan), file=log, flush=True)
        common: dict[str, Any] = {"cwd": folder, "stderr": log}
        if plan.as_user and os.getuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
            common |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}

        prefix = [] if plan.attach else [str(pt_record), "run", *options_for(plan), "--"]
        recorder = service = stack.enter_context(
            _started([*prefix, "./service"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **common))
        assert service.stdin and service.stdout
        greeting = service.stdout.readline().split()
        clients = None
        if plan.jobs and greeting[:1] == [b"port"]:
            numbers = (int(greeting[1]), plan.jobs.connections, plan.jobs.pause_us, int(plan.jobs.connects_early))
            clients = stack.enter_context(_started(["./clients", *map(str, numbers), plan.schedule], stdin=subprocess.PIPE,
                                                   stdout=subprocess.PIPE, cwd=folder, stderr=log))
            greeting = service.stdout.readline().split()
        if greeting[:1] != [b"pid"]:
            raise Failed("the service did not start")
        if plan.attach:
            command = [str(pt_record), "attach", "-p", str(service.pid), "--ready-fd", "1", *options_for(plan)]
            recorder = stack.enter_context(_started(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, **common))
            if not recorder.stdout or recorder.stdout.readline() != b"ready\n":
                raise Failed("pt-record did not attach")

        service.stdin.write(b".")
        sent = [[*map(int, line.split()[1:])] for line in clients.communicate(b".")[0].splitlines()] if clients else []
        if clients and clients.returncode != 0:
            raise Failed(f"the clients exited with {clients.returncode}")
        calls, lines = _converse(plan, int(greeting[1]), service.stdin, open(service.stdout.fileno(), "rb", closefd=False))
        if recorder.wait() != 0:
            raise Failed(f"pt-record exited with {recorder.returncode}")

    timed = {index for index, role in enumerate(plan.roles) if role.part in ("VICTIM", "WORKER", "CALLBACK")}
    truth = Truth(plan.seed, plan.cause, plan.language, plan.engine, plan.threshold_us * 1000, bool(plan.keep), plan.answer,
                  [call for call in calls if call.role in timed], [call for call in calls if call.role not in timed],
                  plan.compiler)
    if not plan.jobs:
        return truth
    spans = (spans_of_rounds(lines[b"round"], sees_polls=not plan.as_user) if plan.shape == "loop-busy"
             else spans_of_jobs(lines[b"job"], sent))
    return JobsTruth(**vars(truth), shape=plan.shape, spans=spans)


def _converse(plan: Plan, pid: int, to_service: IO[bytes], from_service: IO[bytes]) -> tuple[list[Call], Lines]:
    calls, stops = [], []
    lines: Lines = defaultdict(list)
    for line in from_service:
        match line.split():
            case [b"call", *numbers]:
                calls.append(Call(*map(int, numbers)))
            case [b"job" | b"round" as word, *numbers]:
                lines[word].append([*map(int, numbers)])
            case [b"stop"]:
                os.kill(pid, signal.SIGSTOP)
                start = time.monotonic_ns()
                time.sleep(plan.spike_us / 1e6)
                to_service.write(b".")
                stops.append((start, time.monotonic_ns()))
                os.kill(pid, signal.SIGCONT)
            case [b"end"]:
                for call in calls:
                    call.plant_ns += sum(max(min(end, call.end_ns) - max(start, call.start_ns), 0) for start, end in stops)
                return calls, lines
    raise Failed("the service ended early")
