"""Adds samples and timed calls to the event streams that tests write by hand."""

import struct

from export.streams import OFF_CPU, ON_CPU, PREEMPTED, RESUME, START, TRIGGER, Stream, Table, Thread
from streams import chunks

SAMPLE, TIMED_CALL, SHORT_WAITS, STAGE = 22, 23, 27, 29
SERVED, SOCKET, QUEUE, LOOP, ASIDE, UPSTREAM, CLIENT = range(1, 8)
INFERRED, MAY_FOLLOW_JOB, FOLLOWS_JOB, LIKE_CONTROL_FRAME, GAP_US = 1 << 8, 1 << 9, 1 << 10, 1 << 13, 1 << 16
TIMES_SPANS = 1 << 8
TIMER, SWITCH, HIT, PARKED = 1, 2, 3, 4
NO_TRACE = 1 << 10
SLOW_CALL, STUCK = 2, 7
NO_THREAD = 0xffffffff
PERIOD = 1000


def blob(data):
    """As a recording stores it: a zstd frame of one raw block."""
    return struct.pack("<IIBI", len(data), 0xFD2FB528, 0xA0, len(data)) + (len(data) << 3 | 1).to_bytes(3, "little") + data


def with_chunks(file, *added):
    """Puts them before the end mark."""
    *_, end_mark = chunks(file)
    return file[:end_mark.start] + b"".join(added) + file[end_mark.start:]


class SampledStream(Stream):
    def __init__(self, **options):
        super().__init__(**options)
        self.frames = Table()

    def stack(self, path):
        """`path` is "outer;inner". One that begins with "?;" was cut short."""
        frame, is_cut = 0, path.startswith("?;")
        for name in path.removeprefix("?;").split(";"):
            frame = self.frames.id(struct.pack("<4I", frame, self.location((name, 4)), 4 * (is_cut and not frame), 0))
        return frame

    def thread(self, *arguments, **options):
        plain = super().thread(*arguments, **options)
        return SampledThread(self, plain.number, plain.time)

    def chunks(self):
        for each in super().chunks():
            if each[4:8] == b"EDGE":
                yield self.frames.chunk(b"STCK", 16)
            yield each


class SampledThread(Thread):
    """These events are given their times, and take none."""

    def at(self, time, kind, source=None, **fields):
        self.time = time
        self.event(kind, source, **fields)
        self.time = time
        return self

    def sample(self, time, path, cause=TIMER):
        return self.at(time, SAMPLE, detail=self.stream.stack(path), values=[cause, PERIOD * (cause == TIMER)])

    def samples(self, first, count, path):
        for number in range(count):
            self.sample(first + number * PERIOD, path)
        return self

    def timed(self, entry, end, function="handle"):
        return self.at(entry, TIMED_CALL, (function, 0), values=[end - entry, entry])

    def timed_waiting(self, entry, end, short_waits, return_tid=11):
        return self.at(entry, TIMED_CALL, ("handle", 0), values=[end - entry, entry, 0, return_tid, short_waits])

    def summed(self, since, time, waits):
        return self.at(max(time, self.time), SHORT_WAITS, values=[waits, since, time])

    def sample_of(self, goroutine, time, path, cause=TIMER):
        return self.at(time, SAMPLE, detail=self.stream.stack(path), values=[cause, PERIOD, goroutine, goroutine])

    def timed_on(self, goroutine, entry, end, return_tid):
        return self.at(entry, TIMED_CALL, ("handle", 0), detail=1, values=[end - entry, entry, goroutine, return_tid])

    def request(self, start, *stages, goroutine=0, first_part=None, flags=0):
        """Each stage is its kind, its end and its thread's tid, and perhaps a text."""
        self.at(start, TIMED_CALL, detail=bool(goroutine), values=[stages[-1][1] - start, start, goroutine, stages[-1][2]])
        time = first_part or start
        for kind, end, tid, *text in (CLIENT | flags, start, NO_THREAD, "port 80"), *stages:
            self.at(start, STAGE, detail=kind, values=[start, time, end, tid], text="".join(text))
            time = end
        return self

    def off(self, time, path=None, preempted=False):
        if path:
            self.sample(time - 1, path, SWITCH)
        return self.at(time, OFF_CPU, flags=NO_TRACE | PREEMPTED * preempted)

    def on(self, time):
        return self.at(time, ON_CPU, flags=NO_TRACE)

    def trigger(self, time, entry, cause=SLOW_CALL, function="handle"):
        return self.at(time, TRIGGER, (function, 0), detail=cause, values=[0, 0, entry, time - entry])

    def trace_from(self, time, path):
        """Starts the trace inside the innermost function of the path."""
        with self.unrecorded():
            outermost, *others = path.split(";")
            self.start(outermost).call(*others)
        self.time = time
        return self.event(RESUME, None, (self.place[0], 3), START)


def goroutines(random):
    """Calls that overlap on three threads, with samples at random. Returns the stream and their durations."""
    stream, events, durations = SampledStream(trigger="handle"), [], []
    threads = {tid: stream.thread(tid=tid) for tid in (11, 12, 13)}
    for goroutine in range(0x1000, 0x1600, 0x100):
        entry = random.randrange(10_000, 30_000)
        durations.append(random.randrange(1, 40_000))
        events.append((entry, random.choice((11, 12, 13)), "timed_on",
                       (goroutine, entry, entry + durations[-1], random.choice((11, 12, 13)))))
        for _ in range(random.randrange(8)):
            time = entry + random.randrange(-2000, durations[-1] + 2000)
            path = random.choice(["serve;handle;a", "serve;handle;b", "?;b", "serve"])
            events.append((time, random.choice((11, 12, 13)), "sample_of",
                           (goroutine, time, path, random.choice([TIMER, TIMER, PARKED]))))
    for _, tid, method, arguments in sorted(events):
        getattr(threads[tid], method)(*arguments)
    return stream, durations


def requests(random):
    """Overlapping requests with any stages, on three threads with samples at random. Returns the stream and their durations."""
    stream, events, durations = SampledStream(trigger="@request", flags=TIMES_SPANS), [], []
    threads = {tid: stream.thread(tid=tid) for tid in (11, 12, 13)}
    for start in random.sample(range(10_000, 60_000), 6):
        ends = sorted(random.sample(range(start + 1, start + 40_000), random.randint(1, 5)))
        stages = [(random.randint(SERVED, UPSTREAM) | random.choice([0, MAY_FOLLOW_JOB, FOLLOWS_JOB]) | random.randrange(4) * GAP_US,
                   end, random.choice([*threads, NO_THREAD]), "10.0.0.1:80") for end in ends]
        durations.append(ends[-1] - start)
        events.append((start, random.choice((11, 12, 13)), "request", (start, *stages)))
    for time in random.sample(range(5_000, 100_000), 60):
        path = random.choice(["serve;handle;a", "serve;handle;b", "?;b", "serve"])
        events.append((time, random.choice((11, 12, 13)), "sample", (time, path, random.choice([TIMER, TIMER, HIT]))))
    for _, tid, method, arguments in sorted(events):
        getattr(threads[tid], method)(*arguments)
    return stream, durations
