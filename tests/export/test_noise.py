"""--on-cpu, --syscall-names and --only-jit."""

import struct

import pytest
from export.streams import PREEMPTED, Stream, Table, calls, outline
from export.test_views import report
from harness import export, rows, run
from perfetto import query

READ, FUTEX = 0, 202


def waiting():
    stream = Stream()
    thread = stream.thread().start("main")
    thread.call("handle").leaf("work", 100).call("lock").syscall(FUTEX, 50_000, off_cpu=0).ret(2)
    thread.call("handle").leaf("work", 900).syscall(READ, 7000, off_cpu=PREEMPTED).ret()
    return stream.bytes()


def test_on_cpu_shortens_calls_and_keeps_their_starts():
    whole, running = ([row for row in calls(waiting(), *options) if row["name"] == "handle"] for options in ([], ["--on-cpu"]))
    assert [row["start_ns"] for row in running] == [row["start_ns"] for row in whole]
    assert [a["dur_ns"] - b["dur_ns"] for a, b in zip(whole, running)] == [50_010, 7010]
    assert {name: row[2] for name, row in report(waiting(), "--on-cpu").items()} == {
        name: row[2] for name, row in report(waiting()).items() if name != "[off-cpu]"}


def test_on_cpu_comes_before_the_filters_that_go_by_duration():
    for options in (["--slowest", "1", "handle"], ["--min-duration", "500ns", "--only", "handle"]):
        assert [(row["name"], row["dur_ns"]) for row in calls(waiting(), "--on-cpu", *options)][:2] == [
            ("handle", 960), ("work", 910)]
    assert rows(export(waiting(), "--on-cpu", "--explain", "handle", "-f", "tsv"))[0]["path"] == "handle;work"


def test_on_cpu_leaves_holes_in_the_timeline():
    run("pt-export", "--on-cpu", "-o", "running.pftrace", input=waiting())
    found, = query("running.pftrace", "select dur from slice where name = 'main'")
    assert sum(length for length, in found) == report(waiting(), "--on-cpu")["main"][1] and len(found) == 3


def test_syscall_names():
    assert b"main;handle;lock;[futex];[off-cpu] 50010\n" in export(waiting(), "--syscall-names", "-f", "folded")
    assert outline(calls(waiting(), "--syscall-names", "--only", "[read]", "--depth", "1")) == ["[read] syscall=read"]


class JitStream(Stream):
    """Functions whose names start with `c_`, `_Py` or `gc_` are in a file, and the others are JIT code."""

    def location(self, place):
        known, found = len(self.locations), super().location(place)
        if found > known and not place[0].startswith(("c_", "_Py", "gc_")):
            self.jit_locations = getattr(self, "jit_locations", set()) | {found}
        return found

    def chunks(self):
        jit = struct.pack("<IIQ32x", 2, self.strings.text("[jit]"), 0)
        self.locations = Table({entry[:16] + struct.pack("<I", 1 + (number in self.jit_locations)) + entry[20:]: number
                                for entry, number in self.locations.items()})
        for each in super().chunks():
            yield Table({self.image: 1, jit: 2}).chunk(b"IMGS", 48) if each[4:8] == b"IMGS" else each


@pytest.mark.parametrize("stack, expected", [
    (["py::main", "c_eval", "py::handle", "c_read"], "py::main;py::handle;c_read"),
    (["Builtin:JSEntry", "JS:handle a.js:1:1", "c_read", "c_copy"], "JS:handle a.js:1:1;c_read"),
    (["py::handle", "_PyEval_EvalFrameDefault", "c_append", "c_grow", "gc_collect_main", "c_visit"],
     "py::handle;c_append;gc_collect_main"),
    (["Interpreter", "I2C/C2I adapters", "void A.handle()", "_new_array_Java"], "Interpreter;void A.handle()"),
])
def test_only_jit(stack, expected):
    stream = JitStream()
    stream.thread().start("c_main").syscall(READ, 10).call(*stack).syscall(READ, 500, off_cpu=0).ret(len(stack))
    paths = [row["path"] for row in calls(stream.bytes(), "--only-jit")]
    assert paths[-1] == expected + ";[syscall];[off-cpu]" and all(expected.startswith(path) for path in paths[:-2])


def test_only_jit_without_any():
    assert "perf map" in run("pt-export", "--only-jit", "-f", "report", input=waiting(), status=1).stderr
