"""The hardware engine's breakpoints and sideband on this machine's own kernel, which needs no PT."""

import re

import pytest
from harness import run, test_tool
from recordings import plugin, script


def watch(function, *words):
    report = run("pt-record", "check", status=None).stdout.decode()
    if not re.search(r"^breakpoints +yes", report, re.M):
        pytest.skip("perf events or hardware breakpoints are not available here; see `pt-record check`")
    output = run(test_tool("pt-record/watch"), function, script(), *words).stdout.decode()
    return [line.split("\t") for line in output.splitlines()]


def only(kind, lines):
    return [line[1:] for line in lines if line[0] == kind]


def test_sideband_covers_threads_children_libraries_and_sleeps():
    lines = watch("marker", "threads=10", "fork=1", f"plugin={plugin()}", "sleep=5")
    assert (len(only("fork", lines)), len(only("exit", lines))) == (5, 6)
    assert len(only("name", lines)) == 1 + 4 and len(only("switch", lines)) >= 2
    paths = [path for _, path in only("mapping", lines)]
    assert {str(script()), str(plugin()), "[vdso]"} <= set(paths)


def test_a_breakpoint_is_inherited_by_new_threads_and_dropped_at_exec():
    entries = only("entry", watch("marker", "hit=1", "thread-hit=2", f"exec={script()}", "sleep=1000", "hit=3"))
    assert [argument for _, argument in entries] == ["1", "2", "3"]
    assert entries[0][0] == entries[2][0] != entries[1][0]


def test_calls_are_paired_with_their_returns():
    lines = watch("timed", "slow=1000", "calls=50", "slow=30")
    calls = only("call", lines)
    assert [argument for _, argument, _ in calls] == ["1000"] + ["0"] * 50 + ["30"]
    assert int(calls[-1][2]) >= 30e6 and only("untimed", lines) == [["0"]]


def test_recursion_is_paired_by_stack_pointer():
    calls = only("call", watch("recursive", "recurse=1000"))
    assert [argument for _, argument, _ in calls] == ["0", "1", "2", "3"]
