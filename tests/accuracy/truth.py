"""What is true of one run of a service: the plan's answer, and each call by the service's own clock.

Nothing here comes from pt-tools.
"""

import json
import statistics
from dataclasses import asdict, dataclass, field
from functools import cached_property

# What took this share of a call's extra time may be named as its cause.
FAIR_SHARE = 1 / 3
# A plant took if it has this share. No other cause then has a fair one.
CLEAR_SHARE = 1 - FAIR_SHARE
# A write runs in the kernel too. Up to this share, it is still a wait for the disk.
WRITING_SHARE = 0.4
ON_CPU = ("compute", "spin-lock", "page-faults", "fork", "signal")


@dataclass
class Party:
    """A thread, goroutine or process that has a part in the plant."""

    role: int = 0
    name: str = ""  # of its thread
    phrases: list[str] = field(default_factory=list)  # the right words for what it did
    path: list[str] = field(default_factory=list)  # its stack, which ends in the planted function
    callees: list[str] = field(default_factory=list)  # what that function calls


@dataclass
class Answer:
    span: str = ""
    victim: Party = field(default_factory=Party)
    chain: list[Party] = field(default_factory=list)  # who waits for whom; the last is the guilty one
    shared: bool = False  # every call takes the victim's lock
    rival: Party | None = None
    ended_by: str | None = None
    functions: list[str] = field(default_factory=list)  # all that were generated, guilty or not


@dataclass
class Call:
    """A line of the driver's report. Helpers report their turns in the same way."""

    role: int
    planted: int
    first_tid: int
    last_tid: int
    start_ns: int
    wall_ns: int
    cpu_ns: int
    delay_ns: int  # runnable, and not running
    plant_ns: int
    worker: int = 0  # of a pool in Go, where the thread does not tell

    @property
    def server(self) -> int:
        return self.worker or self.first_tid

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.wall_ns


@dataclass
class Truth:
    seed: int
    cause: str
    language: str
    engine: str
    threshold_ns: int
    keeps_all: bool  # or else the recorder stops at the first slow call
    answer: Answer
    calls: list[Call]  # of the trigger
    turns: list[Call]  # of the helpers
    compiler: str = ""  # that built the service with hooks

    @property
    def modelled(self) -> bool:
        return self.engine == "software"

    @cached_property
    def typical_ns(self) -> float:
        return statistics.median(call.wall_ns for call in self.calls)

    @property
    def planted(self) -> list[Call]:
        return [call for call in self.calls if call.planted]

    @property
    def slow(self) -> list[Call]:
        """The calls that may have passed the threshold. The service's clock cannot tell that of modelled time."""
        if self.modelled:
            return [call for call in self.calls if call.plant_ns]
        return [call for call in self.calls if call.wall_ns >= self.threshold_ns]

    def may_be_slow_by_plant(self, call: Call) -> bool:
        """A goroutine is charged its threads' delay even while they run others, so the plant's share may be too low."""
        return self.language == "go" and self.cause != "preemption" and call.plant_ns >= self.threshold_ns

    def ran_long(self, call: Call) -> bool:
        """A victim of preemption computes until its rival is done. If the rival is late, that alone can make it slow."""
        return self.cause == "preemption" and bool(call.planted) and call.wall_ns - call.delay_ns >= self.threshold_ns

    def shares(self, call: Call) -> dict[str, float]:
        """Of a slow call's extra time: the plant's, what other work took, and what nothing accounts for."""
        if self.modelled:
            return {"plant": 1, "preempted": 0, "unknown": 0}
        extra = max(call.wall_ns - self.typical_ns, 1)
        plant, delay = max(call.plant_ns - call.delay_ns, 0), call.delay_ns
        # The CPU time is that of one thread, so it tells nothing of a goroutine that moved.
        if self.cause in ON_CPU and call.first_tid == call.last_tid:
            plant = min(plant, call.cpu_ns)
        elif self.cause == "disk" and call.cpu_ns > WRITING_SHARE * plant:
            plant = max(plant - call.cpu_ns, 0)
        elif self.cause == "preemption" and call.planted:
            plant = min(delay, sum(turn.cpu_ns for turn in self.turns_beside(call)))
            delay -= plant
        return {"plant": plant / extra, "preempted": delay / extra, "unknown": 1 - (plant + delay) / extra}

    def turns_beside(self, call: Call) -> list[Call]:
        return [turn for turn in self.turns if turn.start_ns < call.end_ns and call.start_ns < turn.end_ns]

    def was_preempted(self, party: Party) -> bool:
        return not self.modelled and any(turn.delay_ns >= FAIR_SHARE * turn.wall_ns
                                         for turn in self.turns if turn.role == party.role)

    def tids(self, party: Party) -> set[int]:
        turns = self.calls if party is self.answer.victim else [turn for turn in self.turns if turn.role == party.role]
        return {tid for turn in turns for tid in (turn.first_tid, turn.last_tid)}

    def disturbance(self) -> str | None:
        """Why this run is no fair test of its plant, if it is not."""
        if self.modelled:
            short = self.cause == "disk" and any(
                call.plant_ns - call.cpu_ns - call.delay_ns < 1.2 * self.threshold_ns for call in self.planted)
            return "the plant did not take" if short else None
        for call in self.planted:
            if self.shares(call)["preempted"] >= FAIR_SHARE:
                return "a planted call was also preempted"
            if self.ran_long(call):
                return "a planted call was slow without its rival"
            if self.shares(call)["plant"] < CLEAR_SHARE or call.plant_ns < 1.2 * self.threshold_ns:
                return "the plant did not take"
        if self.answer.chain and self.was_preempted(self.answer.chain[-1]):
            return "the holder was preempted"
        others = [call for call in self.slow if not call.planted and self.shares(call)["plant"] < CLEAR_SHARE]
        if any(self.shares(call)["unknown"] >= FAIR_SHARE for call in others):
            return "another call was slow, for no known reason"
        # The headline is about the slowest call that the recorder kept.
        if others and (not self.keeps_all or max(self.slow, key=lambda call: call.wall_ns) in others):
            return "another call was preempted"
        return None

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(text: str) -> "Truth":
        fields = json.loads(text)
        answer = fields["answer"]
        answer |= {"victim": Party(**answer["victim"]), "chain": [Party(**each) for each in answer["chain"]],
                   "rival": answer["rival"] and Party(**answer["rival"])}
        return Truth(**fields | {"answer": Answer(**answer)}
                     | {key: [Call(**each) for each in fields[key]] for key in ("calls", "turns")})
