"""What makes a large trace quick must change no answer: bundles, threads, shared sums and sampling."""

import random
import re
import struct
from pathlib import Path

import pytest
import streams as files
from export import streams
from export.streams import CALL_SIZE, GAP, INDIRECT, JUMP, OFF_CPU, ON_CPU, Stream
from harness import build_program, export, record, rows, run, shell, symbolized
from sampling.sampled_streams import SampledStream
from waits.test_wait_rules import HAS_WAKEUPS, MS, THREAD, WAKEUP, block, until


def unbundled(stream):
    """The slow twin. One inlined call, though no code is in it, sends every event through the stack rules."""
    at = files.FILE_HEADER_SIZE
    return stream[:at] + files.chunk(b"INLN", struct.pack("<4I16x", 1, 1, 16, 0)) + stream[at:]


def repeat_batches(stream, order):
    """The bytes of a stream of one thread, with its batches one after another in that order."""
    *chunks, end = stream.chunks()
    batches = [each[files.CHUNK_HEADER_SIZE:] for each in chunks[-len(stream.batches):]]
    parts, time = chunks[:-len(stream.batches)], 0
    for number in order:
        parts.append(files.chunk(b"EVTS", struct.pack("<Q", time) + batches[number][8:]))
        time += struct.unpack("<II", stream.batches[number][2][-1])[0] + 10
    return b"".join([*parts, end])


@pytest.fixture
def lead():
    """A file to give first, since most views make no bundles of the first two million events."""
    stream = Stream()
    thread = stream.thread(99)
    for _ in range(4096):
        thread.event(JUMP, ("idle", 8), ("idle", 4)).work(-10)
    Path("lead.ptev").write_bytes(repeat_batches(stream, [0] * 512))
    return "lead.ptev"


def assert_same_as_twin(lead, stream, views, jobs):
    for view in views:
        wanted = run("pt-export", "-j", "1", lead, "-", *view, input=unbundled(stream))
        for count in jobs:
            got = run("pt-export", "-j", count, lead, "-", *view, input=stream)
            assert (got.stdout, got.stderr) == (wanted.stdout, wanted.stderr), (view, count)


# ---- A made-up program that repeats itself, with all that may cut a bundle short

FUNCTIONS = ["a", "b", "c", "d", "handle", "runtime.netpoll"]
# Around the longest delay of one byte, and of one word.
DELAYS = [0] * 200 + [116, 117, 118, 243, 244, 245, 4085, 4086, 4087, 100_000]


class Program:
    def __init__(self, seed):
        self.chance, self.switches, self.has_samples = random.Random(seed), seed & 1, seed & 2
        self.stream = SampledStream(functions={"stub": streams.STUB, "switch": streams.SWITCHES_STACKS * self.switches})
        threads = [self.stream.thread(tid).start("main") for tid in (11, 12, 13)]
        self.parked = []
        for _ in range(8):
            thread = self.chance.choice(threads)
            thread.time = max(each.time for each in threads)
            end = thread.time + 1_000_000
            while thread.time < end:
                self.step(thread)

    def step(self, thread):
        chance = self.chance
        function, draw = chance.choice(FUNCTIONS), chance.random()
        thread.work(chance.choice(DELAYS) if chance.random() < 0.1 else 100 * (draw < 0.5))
        if draw < 0.003:
            self.disturb(thread, function)
        elif draw < 0.05:
            thread.jump(thread.place[0], 40)
        elif draw < 0.15 and thread.returns:
            thread.jump(function, flags=INDIRECT * (draw < 0.1))
        elif len(thread.returns) > chance.randrange(8):
            thread.ret()
        elif draw < 0.25:
            thread.call("stub").jump(function, flags=INDIRECT)
        elif draw < 0.28:
            thread.call("stub").leaf(function).ret()
        else:
            thread.call(function)

    def disturb(self, thread, function):
        kind = self.chance.randrange(9)
        if kind == 0:
            thread.syscall(202, 5000, off_cpu=0)
        elif kind == 1:
            with thread.overflow():
                thread.call(function)
        elif kind == 2:
            thread.work(-self.chance.randrange(300))
        elif kind == 3:
            thread.event(OFF_CPU).leaf(function).event(ON_CPU)
        elif kind == 4 and thread.returns:
            # As longjmp: to where some call of an outer frame's function once returned.
            depth = self.chance.randrange(len(thread.returns))
            site = 16 * self.stream.numbers.id(function) + CALL_SIZE
            thread.jump(thread.returns[depth][0], site, INDIRECT)
            del thread.returns[depth:]
        elif kind == 5 and self.switches:
            self.parked.append(thread.call("switch").returns)
            thread.returns = self.parked.pop(self.chance.randrange(len(self.parked)))
            thread.ret()
        elif kind == 6:
            thread.call(*[function] * 300).ret(300)
        elif kind == 7:
            # The next events lie inside this gap.
            thread.event(GAP, thread.place, thread.place, detail=1, values=[500])
        elif kind == 8 and self.has_samples:
            path, start = ";".join(["start", *(place[0] for place in thread.returns), thread.place[0], function]), thread.time
            thread.at(start, GAP, thread.place, detail=2, values=[1000]).sample(start + 1000, path)
            thread.event(GAP, None, thread.place, detail=2, values=[200]).work(200)


MADE_UP_VIEWS = [
    ["-f", "perfetto"], ["-f", "tsv"], ["-f", "tsv", "--tail-calls", "sibling"], ["-f", "report"], ["-f", "report", "--on-cpu"],
    ["-f", "tsv", "--time", "1234567..5654321", "--thread", "12"], ["--waits"], ["--explain"],
    ["--explain", "handle", "-f", "tsv"], ["--explain", "h*e", "-f", "tsv"], ["--outliers", "h*e", "-f", "tsv"],
]


@pytest.mark.parametrize("seed", range(8))
def test_any_number_of_threads_gives_what_the_stack_rules_alone_give(lead, seed):
    assert_same_as_twin(lead, Program(seed).stream.bytes(), MADE_UP_VIEWS, jobs=("1", "3"))


def test_calls_that_are_too_long_or_too_deep_for_a_bundle(lead):
    stream = Stream()
    thread = stream.thread().start("main")
    for depth in (2, 2046, 2047, 2048, 4094, 4095, 4096, 4200):
        thread.work(1 << 32).call(*["f"] * depth).ret(depth)
    assert_same_as_twin(lead, stream.bytes(), [["-f", "tsv"]], jobs=("1", "2"))


def test_trace_takes_over_from_samples_at_the_start_of_a_bundle():
    stream = SampledStream()
    thread = stream.thread().trace_from(10_000, "main")
    for _ in range(12):
        thread.call("handle").leaf("a", 100).ret()
    stream.thread(12).start("other")
    thread.at(20_000, GAP, thread.call("handle").place, detail=2, values=[1000]).sample(21_000, "main;handle;b")
    thread.event(GAP, None, thread.place, detail=2, values=[200]).work(200)
    for _ in range(10):
        thread.leaf("a", 100)
    thread.ret()
    assert b"its last 1.20 us traced exactly" in export(stream.bytes(), "--explain", "handle")


@pytest.mark.parametrize("options, question", [
    (["--full-execution"], ["handle"]),
    (["--trigger", "handle", "--slower-than", "400us", "--snapshot-size", "256K", "--sample-rate", "10000"], []),
    (["--trigger", "query", "--until", "count_request", "--slower-than", "30us", "--snapshot-size", "128K"], []),
], ids=["whole", "beside-samples", "spans"])
def test_any_number_of_threads_on_a_real_server(lead, options, question):
    program = build_program("decode/large_server.c", "-O2", "-pthread", "-lsqlite3")
    stream = symbolized(record(program, 20, 600, 50, options=options))
    assert_same_as_twin(lead, stream, [
        ["-f", "perfetto"], ["--explain", *question], ["--explain", *question, "-f", "tsv", "--on-cpu"], ["--outliers", *question],
        ["--explain", "sqlite3_mprint?", "-f", "tsv"], ["-f", "folded", "--snapshot", str(int(not question))], ["--waits"],
    ], jobs=("1", "8"))


@pytest.mark.parametrize("count", ["0", "257", "two"])
def test_a_wrong_number_of_threads(count):
    assert "number" in run("pt-export", "-j", count, input=b"", status=2).stderr


# ---- Millions of calls

def requests(order, *bodies):
    """Each body is a list of (function, calls, ns) for one request, which has a batch of its own."""
    stream = Stream()
    thread = stream.thread().start("main")
    for body in bodies:
        thread.work(1 << 32).call("handle")
        for function, count, ns in body:
            for _ in range(count):
                thread.leaf(function, ns)
        thread.ret()
    return repeat_batches(stream, [0, *(1 + number for number in order)])


def test_a_call_takes_four_bytes_of_the_temporary_file(lead):
    stream = requests([0] * 500, [("work", 2000, 0)])
    script = f"ulimit -f {500 * 2000 * 4 * 11 // 10 // 1024}; pt-export -j 1 {lead} - -f report"
    assert b"\nwork\t1000000\t" in shell(script, input=stream).stdout
    assert "TMPDIR" in shell(script, input=unbundled(stream), status=1).stderr


def test_any_number_of_threads_reports_a_full_disk(lead):
    stream = requests([0] * 2000, [("work", 2000, 0)])
    assert "TMPDIR" in shell(f"ulimit -f 64; pt-export -j 4 {lead} - -f report", input=stream, status=1).stderr


def test_a_large_trace_is_compared_with_a_fair_sample_and_says_so():
    """Requests of two kinds take turns, and equally long. The slow one's `flush` is in one other."""
    first, second = ([("work", 1900, 0), (name, 100, 100)] for name in ("get", "put"))
    order = [0, 1] * 3200
    order[1234], order[5678] = 2, 3
    stream = requests(order, first, second, [*first, ("flush", 1, 1000)], [*first, ("flush", 1, 900_000)])

    assert export(stream, "--explain", "h*e") == export(stream, "--explain", "handle")
    words = " ".join(export(stream, "--explain", "handle").decode().split())
    count = int(re.search(r"Against the mean of (\d+) typical calls, picked at random", words)[1])
    assert "the slowest of 6400 calls" in words and "in handle > flush" in words and 1900 < count < 2400
    assert "not seen in typical calls" in words and "only in the slow call" not in words

    tables = [run("pt-export", "--explain", "handle", "-f", "tsv", "-j", jobs, input=stream) for jobs in ("1", "3")]
    typical = {row["path"]: float(row["typical_calls"]) for row in rows(tables[0].stdout)}
    assert typical["handle;work"] == 1900 and 45 < typical["handle;get"] < 55 and 45 < typical["handle;put"] < 55
    assert tables[0].stdout == tables[1].stdout and f"mean of {count} typical calls, picked at random" in tables[0].stderr
    groups = run("pt-export", "--outliers", "handle", "-f", "tsv", input=stream)
    assert [(row["name"], row["calls"]) for row in rows(groups.stdout)] == [("flush", "1")] and "picked at random" in groups.stderr
    assert "picked at random" in " ".join(export(stream, "--outliers", "handle").decode().split())


def test_many_waits_behind_one_holder_each_get_their_own_part_of_its_work():
    """The holder is in `scan` for 30 ms, and then in `sort` for 10. Its calls are too long to bundle."""
    stream, starts = Stream(flags=HAS_WAKEUPS), {21: 2 * MS, 22: 26 * MS, 23: 32 * MS}
    for tid, start in starts.items():
        thread = stream.thread(tid).start("main")
        for _ in range(12):
            thread.leaf("handle", 100)
        block(until(thread, start).call("handle", "pthread_mutex_lock"), 40 * MS, (40 * MS, WAKEUP, THREAD, 10, 12)).ret(2)
    holder = stream.thread(12, name="holder").start("hold")
    for function, end in (("scan", 30 * MS), ("sort", 40 * MS)):
        while holder.time < end:
            holder.leaf(function, 4980)

    def parts(tid):
        words = export(stream.bytes(), "--explain", "handle", "--thread", str(tid)).decode()
        return {name: time for time, name in re.findall(r"([\d.]+) ms +\d+% +hold > (\w+)", words)}

    assert [parts(tid) for tid in starts] == [{"scan": "27.9", "sort": "9.98"}, {"scan": "3.99", "sort": "9.98"}, {"sort": "7.98"}]
    groups = rows(export(stream.bytes(), "--outliers", "handle", "-f", "tsv"))
    assert [(row["calls"], row["holder_path"]) for row in groups] == [("3", "hold;scan")]
