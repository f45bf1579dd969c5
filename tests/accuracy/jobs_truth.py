"""What is true of a service with a queue or an event loop: where each span spent its time.

    start ---- in the socket ---- read ---- behind others ---- own call ---- behind others ---- end

A keyed job is "read" as it starts. A loop's busy round is a span in which every call is its own.
"""

import json
from dataclasses import dataclass, field
from functools import cached_property

from accuracy.truth import CLEAR_SHARE, Call, Truth

SHAPES = ("queue-key", "queue-request", "loop-request", "loop-busy")
# A span that is this many thresholds long cannot have been missed by chance.
CLEARLY_SLOW = 1.2

Moment = list[int]  # the clock before it and after it


@dataclass
class Span:
    server: int  # its thread, or its worker in Go
    start: Moment
    read: Moment
    end: Moment
    served_ns: int | None = None  # the start of its own call; a round has many

    @property
    def least_ns(self) -> int:
        return self.end[0] - self.start[1]

    @property
    def most_ns(self) -> int:
        return self.end[1] - self.start[0]

    def owns(self, call: Call) -> bool:
        return self.served_ns in (None, call.start_ns)


def overlap(call: Call, start: int, end: int) -> int:
    return max(min(call.end_ns, end) - max(call.start_ns, start), 0)


def spans_of_jobs(jobs: list[list[int]], sent: list[list[int]]) -> list[Span]:
    """From the numbers of the service's `job` lines and the clients' `sent` lines."""
    starts = {job: (before, after) for job, before, after in sent}
    spans = []
    for job, server, reading, read, served, *end in jobs:
        sending, arrived = starts.get(job, (reading, read))
        # A client may look at the clock after its request was read, and a blocking read begins before the request.
        spans.append(Span(server, [sending, min(arrived, read)], [max(reading, sending), read], end, served))
    return spans


def spans_of_rounds(rounds: list[list[int]], sees_polls: bool) -> list[Span]:
    """A wait for a CPU may fall on either side of a poll. Context switches alone show only the polls that slept."""
    spans: list[Span] = []
    for tid, start, end, delay, slept in rounds:
        if spans and not (sees_polls or slept):
            spans[-1].end = [end, end]
            continue
        if spans:
            spans[-1].end[1] += delay
        spans.append(Span(tid, [start - delay, start], [start - delay, start], [end, end]))
    return spans


@dataclass
class JobsTruth(Truth):
    """`calls` are those of the jobs' handler and of the plant."""

    shape: str = SHAPES[0]
    spans: list[Span] = field(default_factory=list)

    @property
    def has_pool(self) -> bool:
        return self.shape.startswith("queue")

    @cached_property
    def slow_spans(self) -> list[Span]:
        """Those that may have passed the threshold."""
        return [span for span in self.spans if span.most_ns >= self.threshold_ns]

    def is_clearly_slow(self, span: Span) -> bool:
        return span.least_ns >= CLEARLY_SLOW * self.threshold_ns

    def plant_in(self, span: Span) -> tuple[Call | None, int]:
        """The planted call that took most of the span's time on its server, and how much."""
        times = [(call, overlap(call, span.start[1], span.end[0])) for call in self.planted if call.server == span.server]
        call, ns = max(times, key=lambda each: each[1], default=(None, 0))
        return call if ns else None, ns

    def place_of_plant(self, span: Span) -> str | None:
        """The kind of stage in which the plant held the span up."""
        call, ns = self.plant_in(span)
        if not call:
            return None
        if span.owns(call):
            return "own"
        return "queue" if self.has_pool else "socket" if 2 * overlap(call, span.start[1], span.read[0]) > ns else "loop"

    def had_company(self, span: Span) -> bool:
        """The loop had read another request too when it served this one, so nothing outside can tell whose work it did."""
        served = span.served_ns
        return not self.has_pool and served is not None and any(
            other is not span and other.read[1] <= served <= other.end[0] for other in self.spans)

    def stage_limits(self, span: Span) -> dict[str, tuple[int, int]]:
        """The least and the most time that the span can have spent in each kind of stage."""
        in_hand = span.end[1] - span.read[0]
        # Once a worker has begun a job, its later calls hold up nothing.
        until = span.served_ns if self.has_pool and span.served_ns else span.end[0]
        calls = [call for call in self.calls if call.server == span.server]
        behind = sum(overlap(call, span.read[1], until) for call in calls if not span.owns(call))
        own = sum(overlap(call, span.start[0], span.end[1]) for call in calls if span.owns(call))
        limits = {"socket": (max(span.read[0] - span.start[1], 0), span.read[1] - span.start[0]),
                  "own": (0 if self.had_company(span) else own, in_hand - behind)}
        if self.has_pool:
            return limits | {"queue": (behind, until - span.read[0]), "loop": (0, in_hand - behind - own)}
        return limits | {"loop": (behind, in_hand)}

    def disturbance(self) -> str | None:
        if reason := super().disturbance():
            return reason
        for span in self.slow_spans:
            if self.plant_in(span)[1] < CLEAR_SHARE * span.most_ns:
                return "a span was slow, and not by the plant"
        places = {self.place_of_plant(span) for span in self.slow_spans if self.is_clearly_slow(span)}
        if self.planted and self.shape != "loop-busy" and places <= {"own"}:
            return "no job waited behind the plant"
        return None


def load_truth(text: str) -> Truth:
    """Of either kind."""
    fields = json.loads(text)
    if "shape" not in fields:
        return Truth.from_json(text)
    shape, spans = fields.pop("shape"), fields.pop("spans")
    return JobsTruth(**vars(Truth.from_json(json.dumps(fields))), shape=shape, spans=[Span(**each) for each in spans])
