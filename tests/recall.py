"""Records a service that logs its own slow calls, and holds the recording against that log."""

import re
import shutil
import signal
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE

from harness import build_program, rows, run, symbolized
from live import attached, recorder_for, started
from recordings import hits

US, MS = 1000, 1_000_000
# By the service's number for each planted cause.
CULPRITS = {1: "crunch", 2: "back_off", 3: "save_in_background"}


@dataclass(frozen=True)
class Scenario:
    shape: str = "plain"
    threads: int = 1
    rate: int = 100_000
    threshold: int = 5 * MS
    is_go: bool = False
    stops_recorder: bool = False

    @property
    def trigger(self) -> str:
        return "main.handle" if self.is_go else "handle_by_tail_call" if self.shape == "tail" else "handle"


@dataclass
class Outcome:
    recording: Path
    messages: str
    rate: float
    caught: list[tuple[dict[str, int], str]]  # each planted call's hit, and its culprit
    invented: list[dict[str, int]]  # hits that are longer than the caller's clock allows

    @property
    def untimed(self) -> int:
        return sum(map(int, re.findall(r"(\d+) of \d+ calls of \S+ could not be timed", self.messages)))

    def verdicts(self) -> Counter[str]:
        """Whether --explain's first cause for each is the culprit, says that nothing was sampled, or is another."""
        stream = Path("recall.ptev")
        stream.write_bytes(symbolized(self.recording))
        verdicts: Counter[str] = Counter()
        for hit, culprit in self.caught:
            window = f"{hit['time_ns'] - hit['dur_ns']}..{hit['time_ns']}"
            causes = rows(run("pt-export", "--explain", "--format", "tsv", "--thread", hit["tid"], "--time", window,
                              stream).stdout)
            path = causes[0]["path"] if causes else "[unsampled]"
            verdicts["right" if culprit in path else "unsure" if re.search(r"\[(unsampled|parked|truncated)\]|^[^;]*(;\[off-cpu.*)?$", path)
                     else "wrong"] += 1
        return verdicts


def record(scenario: Scenario, spikes: int, user: str) -> Outcome:
    """`user` is as for recorder_for. The service gets a file of its own, which no other process maps."""
    built = build_program("record/recall.go") if scenario.is_go else build_program("record/recall.cpp", "-O2", "-pthread")
    options = ["--engine", "sample", "--trigger", scenario.trigger, "--slower-than", f"{scenario.threshold}ns",
               "--max-snapshots", "100000", "--show-arg", "0"]
    with (recorder_for(user) as recorder,
          started(shutil.copy(built, recorder.folder), scenario.shape, scenario.threads, scenario.rate, scenario.threshold,
                  spikes, stdin=PIPE, stdout=PIPE, **recorder.own) as service):
        assert service.stdin and service.stdout and service.stdout.readline() == "ready\n"
        with (open("messages", "w") as messages,
              attached(service.pid, *options, program=recorder.command, stderr=messages, **recorder.identity) as watching):
            print(file=service.stdin, flush=True)
            if scenario.stops_recorder:
                time.sleep(0.6)
                watching.process.send_signal(signal.SIGSTOP)
                time.sleep(1)
                watching.process.send_signal(signal.SIGCONT)
            (_, calls, elapsed), *lines = map(str.split, service.stdout)
            recording = watching.wait()
    log = {int(number): (int(cause), int(duration)) for number, cause, duration in lines}
    slow = [hit for hit in hits(recording) if hit["cause"] == "slow-call"]
    invented = [hit for hit in slow if hit["dur_ns"] > log.get(hit["arg0"], (0, 0))[1]]
    caught = {hit["arg0"]: (hit, CULPRITS[log[hit["arg0"]][0]]) for hit in slow
              if hit not in invented and log[hit["arg0"]][0] and hit["dur_ns"] >= 2 * scenario.threshold}
    return Outcome(recording, Path("messages").read_text(), int(calls) / int(elapsed) * 1e9, list(caught.values()), invented)
