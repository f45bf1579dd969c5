"""Writes event streams by hand, for what no program can be made to do on demand."""

import contextlib
import struct

from harness import export, rows
from streams import EVENTS_MAGIC, chunk, file_header

(CALL, RETURN, JUMP, TAKEN, NOT_TAKEN, INSN, SYSCALL, INTERRUPT, RESUME, GAP, TRIGGER, UNTRACED,
 OFF_CPU, ON_CPU, EXEC, EXIT, PTWRITE, FREQUENCY, TRANSACTION) = range(1, 20)
STACK = 26
INDIRECT, START, PREEMPTED, NO_KERNEL_TEXT = 1, 1 << 7, 1 << 8, 1 << 9
UNBOUNDED, STUB, LAZY_STUB, COLD, SWITCHES_STACKS = 1, 2, 4, 8, 16
MODELLED, COUNTS = 1, 32
FUNCTION_SIZE = 0x10000
CALL_SIZE = 5


class Table(dict):
    def id(self, entry):
        return self.setdefault(entry, len(self) + 1)

    def text(self, text):
        return self.id((text if isinstance(text, bytes) else text.encode()) + b"\0") if text else 0

    def chunk(self, kind, entry_size):
        return chunk(kind, struct.pack("<4I", 1, len(self), entry_size, 0) + b"".join(self))


class Stream:
    """A place is (function, offset). Functions whose names start with `k_` are the kernel's."""

    def __init__(self, name="made.ptrec", flags=0, trigger="", wall_clock=0, functions=None, engine="", slower_than=0):
        self.strings, self.names, self.functions, self.locations = Table(), Table(), Table(), Table()
        self.edges, self.threads, self.places, self.batches = Table(), Table(), [], []
        self.flags, self.function_flags, self.numbers = flags, functions or {}, Table()
        self.source = struct.pack("<6I3Q", flags, self.strings.text(name), 0, self.strings.text(engine),
                                  self.strings.text(trigger), 0, 0, wall_clock, slower_than)
        self.image = struct.pack("<IIQ32x", 1, self.strings.text("/bin/made"), 0)

    def address(self, place):
        in_kernel = isinstance(place[0], str) and place[0].startswith("k_")
        return (0xFFFFFFFF00000000 if in_kernel else 0) + self.numbers.id(place[0]) * FUNCTION_SIZE + place[1]

    def location(self, place):
        if not place:
            return 0
        function = self.functions.id(struct.pack("<QQ4I", self.address((place[0], 0)), FUNCTION_SIZE, 1,
                                                 self.function_flags.get(place[0], 0), 0, 0))
        found = self.locations.id(struct.pack("<QQII", self.address(place), self.address(place), 1, function))
        if found > len(self.places):
            self.places.append(struct.pack("<II24x", 0, self.names.text(place[0])))
        return found

    def thread(self, tid=11, pid=10, name="worker", time=1000):
        entry = struct.pack("<4I", pid, tid, self.strings.text(name), self.strings.text("made"))
        return Thread(self, self.threads.id(entry), time)

    def chunks(self):
        yield file_header(EVENTS_MAGIC)
        yield self.strings.chunk(b"STRS", 0)
        yield Table({self.source: 1}).chunk(b"SRCE", 48)
        yield self.threads.chunk(b"THRD", 16)
        yield Table({self.image: 1}).chunk(b"IMGS", 48)
        yield self.functions.chunk(b"FUNC", 32)
        yield self.locations.chunk(b"LOCS", 24)
        yield self.edges.chunk(b"EDGE", 32)
        yield self.names.chunk(b"NAME", 0)
        yield chunk(b"PLCE", struct.pack("<4I", 1, len(self.places), 32, 0) + b"".join(self.places))
        for (thread, snapshot), start, events, values in self.batches:
            counts = struct.pack("<QQ", 10, 30) * len(events) if self.flags & COUNTS else b""
            header = struct.pack("<Q6I", start, thread, 3, snapshot, bool(counts), len(events), len(values))
            yield chunk(b"EVTS", header + b"".join(events) + struct.pack(f"<{len(values)}Q", *values) + counts)
        yield chunk(b"END ", bytes(4))

    def bytes(self):
        return b"".join(self.chunks())

    def calls(self, *options):
        return calls(self.bytes(), *options)


class Thread:
    """Keeps the true stack. Each event takes 10 ns."""

    def __init__(self, stream, number, time):
        self.stream, self.number, self.time = stream, number, time
        self.snapshot, self.recording = 0, True
        self.place, self.returns = None, []

    def event(self, kind, source=None, target=None, flags=0, detail=0, values=(), size=0, pad=None, text=""):
        stream, key = self.stream, (self.number, self.snapshot)
        if self.recording:
            edge = stream.edges.id(struct.pack(
                "<BBH4IB3xQ", kind, size, flags, stream.location(source), stream.location(target), detail,
                stream.strings.text(text), len(values), stream.address(pad) if pad else 0))
            last = stream.batches[-1] if stream.batches else None
            if not last or last[0] != key or not 0 <= self.time - last[1] < 1 << 32 or len(last[2]) >= 4096:
                stream.batches.append((key, self.time, [], []))
            stream.batches[-1][2].append(struct.pack("<II", self.time - stream.batches[-1][1], edge))
            stream.batches[-1][3].extend(values)
        self.place = target or self.place
        return self.work(10)

    def work(self, ns):
        self.time += ns
        return self

    def start(self, function=None):
        return self.event(RESUME, None, (function, 0) if function else self.place, START)

    def call(self, *functions, pad=None):
        """Each callee has a call site of its own in each caller."""
        for function in functions:
            site = (self.place[0], 16 * self.stream.numbers.id(function) % FUNCTION_SIZE)
            self.returns.append((site[0], site[1] + CALL_SIZE))
            self.event(CALL, site, (function, 0), size=CALL_SIZE, pad=pad)
        return self

    def ret(self, count=1):
        for _ in range(count):
            self.event(RETURN, (self.place[0], 9), self.returns.pop(), size=1)
        return self

    def leaf(self, function, ns=0):
        return self.call(function).work(ns).ret()

    def jump(self, function, offset=0, flags=0):
        return self.event(JUMP, (self.place[0], 8), (function, offset), flags)

    def syscall(self, number, ns=0, off_cpu=None):
        here = self.place[0]
        self.event(SYSCALL, (here, 1), detail=number + 1, size=2)
        if off_cpu is not None:
            self.event(OFF_CPU, flags=off_cpu).work(ns).event(ON_CPU)
        else:
            self.work(ns)
        return self.event(RESUME, None, (here, 3))

    @contextlib.contextmanager
    def unrecorded(self):
        self.recording = False
        yield
        self.recording = True

    @contextlib.contextmanager
    def overflow(self):
        start, source = self.time, self.place
        with self.unrecorded():
            yield
        end, self.time = self.time + 10, start
        self.event(GAP, source, self.place, detail=1, values=[end - start])
        self.time = end + 10


def calls(stream, *options):
    """The rows of --format tsv, with numbers as numbers, flags as a set, and each call's path."""
    found, path = rows(export(stream, "--format", "tsv", *options)), []
    for row in found:
        for column in ("start_ns", "dur_ns", "self_ns", "depth", "snapshot"):
            row[column] = int(row[column])
        assert row["depth"] <= len(path)
        path[row["depth"]:] = [row["name"]]
        row["path"] = ";".join(path)
        row["flags"] = set(row["flags"].split(",")) - {"-", "modelled"}
    return found


def outline(found):
    """Each call as "path flag flag"."""
    return [" ".join([row["path"], *sorted(row["flags"])]) for row in found]
