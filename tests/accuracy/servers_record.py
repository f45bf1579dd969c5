"""Records one incident in a server under load, and notes what the clients and the kernel saw of it."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from harness import symbolized
from live import attached

Ask = Callable[[], object]  # sends a request, and waits for its answer
THINK_SECONDS = 0.002
LOAD_SECONDS_BEFORE = 0.6
LOAD_SECONDS_AFTER = 0.2


@dataclass(frozen=True)
class Request:
    """On the client's CLOCK_MONOTONIC, which is the sample engine's clock too."""

    start_ns: int
    end_ns: int

    @property
    def dur_ns(self) -> int:
        return self.end_ns - self.start_ns


@dataclass
class Stage:
    """A running server, ready for an incident."""

    pid: int
    trigger: Sequence[str]  # pt-record's options; none for the command that names no function
    clients: Sequence[Ask]  # each sends an ordinary request on a connection of its own
    plant: Callable[[], list[Request]]  # causes the incident, and returns the requests that it was aimed at
    holder: int | None = None  # the process that will hold the others up
    queries: dict[str, str] = field(default_factory=dict)  # what each victim sends, by its process id
    awaited: str = ""  # the address of the server, or the name of the file, that the victims will wait for
    prepare: Ask = lambda: None  # before each recording


@dataclass
class Witness:
    """What is known of a run without the tools under test."""

    planted: list[Request]
    others: list[Request]  # of the load, if slower than the threshold
    preempted_ns: int  # the longest that a thread of server or client stood in a run queue during the incident
    program: str
    holder: int | None
    queries: dict[str, str]
    awaited: str = ""
    has_misfired: bool = False  # no client saw the incident pass the threshold, or another spike took the only snapshot

    def during(self, start_ns: int, dur_ns: int) -> bool:
        return any(start_ns < each.end_ns and each.start_ns < start_ns + dur_ns for each in self.planted)

    def disturbed(self) -> bool:
        """Whether the machine made a spike of its own that rivals the planted one, or took the CPU for much of that."""
        planted_ns = max(each.dur_ns for each in self.planted)
        return self.has_misfired or 2 * self.preempted_ns > planted_ns or any(
            2 * each.dur_ns > planted_ns for each in self.others if not self.during(each.start_ns, each.dur_ns))

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1))

    @staticmethod
    def load(path: Path) -> "Witness":
        fields = json.loads(path.read_text())
        return Witness(**fields | {key: [Request(**each) for each in fields[key]] for key in ("planted", "others")})


def timed(ask: Ask) -> Request:
    start_ns = time.monotonic_ns()
    ask()
    return Request(start_ns, time.monotonic_ns())


@contextmanager
def loaded(clients: Sequence[Ask]) -> Iterator[list[Request]]:
    """Keeps the clients asking. The list fills with their requests."""
    requests: list[Request] = []
    over = threading.Event()

    def keep_asking(ask: Ask) -> None:
        while not over.wait(THINK_SECONDS):
            requests.append(timed(ask))

    with ThreadPoolExecutor(len(clients)) as pool:
        running = [pool.submit(keep_asking, ask) for ask in clients]
        try:
            yield requests
        finally:
            over.set()
        for client in running:
            client.result()


def children(pid: int) -> list[int]:
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def run_queue_ns(pid: int) -> dict[str, int]:
    """For each thread of the server, of its children, and of the clients."""
    waited = {}
    for process in (pid, *children(pid), os.getpid()):
        with suppress(FileNotFoundError, ProcessLookupError):
            for task in Path(f"/proc/{process}/task").iterdir():
                waited[task.name] = int((task / "schedstat").read_text().split()[1])
    return waited


def record(stage: Stage, threshold_ms: int, folder: Path) -> Witness:
    """Leaves trace.ptrec, trace.ptev, recorder.txt and witness.json in the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    options = ["--slower-than", f"{threshold_ms}ms"]
    if stage.trigger:
        options += ["--engine", "sample", *stage.trigger, "--keep-slowest", "10"]
    stage.prepare()
    with loaded(stage.clients) as requests, attached(stage.pid, *options, output=folder / "trace.ptrec") as recorder:
        time.sleep(LOAD_SECONDS_BEFORE)
        before = run_queue_ns(stage.pid)
        planted = stage.plant()
        after = run_queue_ns(stage.pid)
        time.sleep(LOAD_SECONDS_AFTER)
        recording = recorder.stop()
    (folder / "recorder.txt").write_text(f"pt-record attach {' '.join(options)}\n{recorder.messages}")
    (folder / "trace.ptev").write_bytes(symbolized(recording))
    slow = [each for each in requests if each.dur_ns > threshold_ms * 10**6]
    witness = Witness(planted, slow, max(after[tid] - before[tid] for tid in before.keys() & after.keys()),
                      str(Path(f"/proc/{stage.pid}/exe").resolve()), stage.holder, stage.queries, stage.awaited,
                      max(each.dur_ns for each in planted) <= threshold_ms * 10**6
                      or not stage.trigger and any(each.end_ns < planted[0].start_ns for each in slow))
    witness.save(folder / "witness.json")
    return witness
