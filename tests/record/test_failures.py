"""The crash is in the snapshot, and the recorder survives, and owns its failures."""

import os
import re
import shutil
import socket
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import await_condition, build_program, export, rows, run, symbolized
from live import need_check
from recordings import hits, plugin, snapshot_numbers

SMALL_RING = ["--snapshot-size", "64K"]
LONG_HANDLER = 100000


def program():
    return build_program("record/failures.c", "-O1", "-pthread", "-Wl,-z,now")


def record(*words, options=(), engine="software", **expectations):
    return run("pt-record", "--engine", engine, *options, "-o", "t", "--", program(), *words, **expectations)


def names():
    return Counter(call["name"] for call in rows(export(symbolized("t"), "--format", "tsv")))


def test_the_crashing_thread_outlasts_those_that_exited_and_their_loss_is_told():
    done = record("joined-threads", 1030, status=139)
    assert "the trace of 5 threads that had exited" in done.stderr
    assert (names()["boom"], names()["end_at_once"]) == (1, 1025)


def test_no_thread_that_dies_in_the_crash_is_dropped():
    done = record("live-threads", 2100, status=139)
    counts = names()
    assert counts["boom"] == 1 and counts["wait_for_ever"] == 2100 and "dropped" not in done.stderr


@pytest.mark.parametrize("manner, status, causes", [
    ("raise", 139, ["fault", "crash"]), ("return", 139, ["fault", "crash"]), ("abort", 134, ["fault", "crash"]),
    ("exit", 7, ["fault", "exit"]), ("child", 0, ["fault", "crash", "exit"]),
])
def test_a_crash_handler_does_not_push_the_fault_out(manner, status, causes):
    record(manner, LONG_HANDLER, options=SMALL_RING, status=status)
    assert [hit["cause"] for hit in hits("t")] == causes and hits("t")[0]["signal"] == 11
    report = export(symbolized("t"), "--crash").decode()
    assert report.count("crashed with SIGSEGV") == 1 and re.search(r"#0 +boom\n.*fault\n.*main\n", report)


def test_a_short_handler_needs_no_extra_snapshot():
    record("raise", 10, options=SMALL_RING, status=139)
    assert snapshot_numbers("t") == [1] and names()["boom"] == 1


def test_a_handler_that_exits_at_once_does_not_hide_the_crash():
    record("exit", 10, status=7)
    assert re.search(r"#0 +boom\n", export(symbolized("t"), "--crash").decode())


def test_a_fault_that_was_survived_is_not_blamed_for_a_later_crash():
    record("recover-and-abort", LONG_HANDLER, options=SMALL_RING, status=134)
    assert [hit["cause"] for hit in hits("t")] == ["crash"]


def test_faults_that_a_program_survives_use_up_no_snapshot():
    assert record("recover", 20000, options=SMALL_RING).stderr == ""
    assert [hit["cause"] for hit in hits("t")] == ["exit"]


@pytest.mark.parametrize("manner, status, causes", [
    ("sleep-and-raise", 139, ["fault", "crash"]), ("sleep-and-abort", 134, ["fault", "crash"]),
    ("recover", 0, ["exit"]), ("recover-and-abort", 134, ["crash"]),
])
def test_the_perf_engines_see_a_fault_go_to_its_handler(manner, status, causes):
    need_check("wake-ups")  # which take the same permission
    record(manner, engine="sample", status=status)
    assert [hit["cause"] for hit in hits("t")] == causes
    if "fault" in causes:
        assert re.search(r"#0 +boom\n.*fault\n.*main\n", export(symbolized("t"), "--crash").decode())


def test_a_failure_of_valgrind_is_one_line_and_leaves_a_recording():
    done = record("mappings", 40000, status=125)
    assert done.stderr.count("\n") == 1 and "more mappings than" in done.stderr
    assert names()["main"] == 1


@pytest.mark.parametrize("engine", ["software", "sample"])
def test_a_command_that_daemonises_is_told_of(engine):
    if engine == "sample":
        need_check("sample engine")
    reading, writing = os.pipe()
    try:
        with open("errors", "w") as errors:
            subprocess.run(["pt-record", "--engine", engine, "-o", "t", "--", program(), "daemon"],
                           stdin=reading, stderr=errors, check=True)
    finally:
        os.close(reading)
        os.close(writing)
    assert "runs on in the background" in Path("errors").read_text()


@pytest.mark.parametrize("padding", [0, 4 << 20])
def test_a_library_that_is_truncated_before_it_is_saved_costs_at_most_its_own_code(padding):
    shutil.copy(plugin(), "plugin.so")
    os.truncate("plugin.so", os.path.getsize("plugin.so") + padding)
    Path("go-on").touch()
    ours, theirs = socket.socketpair()
    theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)  # so the writer is stuck in the C library's code
    with ours, subprocess.Popen(["pt-record", "--engine", "software", "--full-execution", "--", program(), "truncate"],
                                stdout=theirs.fileno(), stderr=subprocess.PIPE) as recorder:
        theirs.close()
        await_condition(lambda: os.path.getsize("go-on"), recorder)
        Path("t").write_bytes(ours.makefile("rb").read())
        errors = recorder.communicate()[1]
    assert recorder.returncode == 0 and (b"plugin.so was truncated" in errors) == bool(padding)
    assert names()["main"] == 1 and names()["first_helper"] == (0 if padding else 1)
