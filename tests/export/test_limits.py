"""Damaged input, faults, stated limits, and memory that does not grow with the trace."""

import os
import re
import struct
from pathlib import Path

import pytest
from export.streams import Stream, calls
from harness import ROOT, need, rows, run, shell
from streams import chunk


def repeating(rounds, depth_step=0):
    """One batch of 4,000 events, many times over. Each is held at the time of the first."""
    stream = Stream()
    thread = stream.thread().start("main")
    thread.snapshot = 1
    for _ in range(1000):
        thread.call("f", "g").ret(2 - depth_step)
    *definitions, batch, end = stream.chunks()
    return b"".join(definitions) + batch * rounds + end


def three_batches():
    stream = Stream()
    thread = stream.thread().start("main").call("loop")
    for thread.snapshot, name in enumerate(["before", "lost", "after"]):
        thread.leaf(name)
    thread.ret()
    return list(stream.chunks())


def test_damage_is_a_gap_and_the_rest_is_kept():
    chunks = three_batches()
    chunks[-3] = chunks[-3][:-1] + b"\xff"
    done = run("pt-export", "-f", "folded", "--weight", "calls", input=b"".join(chunks), status=3)
    assert done.stdout.decode().splitlines()[2:] == ["main;loop;before 1", "main;loop;[gap] 1", "main;loop;after 1"]
    assert str(len(b"".join(chunks[:-3]))) in done.stderr


@pytest.mark.parametrize("position", range(19))
def test_an_undefined_edge_is_found_anywhere_in_a_batch(position):
    """The first sixteen events are checked as vectors, and the rest one by one."""
    stream = Stream()
    stream.thread().start("main").leaf("f")
    *body, end = stream.chunks()
    for edge, status in [(len(stream.edges), 0), (len(stream.edges) + 1, 3), (1 << 31, 3)]:
        events = [struct.pack("<II", 1 << 31, edge if index == position else 1) for index in range(19)]
        batch = chunk(b"EVTS", struct.pack("<Q6I", 5000, 1, 0, 0, 0, len(events), 0) + b"".join(events))
        run("pt-export", "-f", "report", input=b"".join(body) + batch + end, status=status)


def test_cut_stream_is_not_taken_for_whole():
    done = run("pt-export", "-f", "tsv", input=b"".join(three_batches())[:-40], status=3)
    assert [row["name"] for row in rows(done.stdout)] == ["main", "loop", "before", "lost"]


@pytest.mark.parametrize("contents, message", [(b"", "empty"), (b"hello, world\n" * 9, "event stream")])
def test_wrong_input_leaves_an_earlier_output_alone(contents, message):
    Path("input").write_bytes(contents)
    Path("old.pftrace").write_text("earlier")
    done = run("pt-export", "input", "-o", "old.pftrace", status=1)
    assert "input" in done.stderr and message in done.stderr
    assert sorted(os.listdir()) == ["input", "old.pftrace"] and Path("old.pftrace").read_text() == "earlier"


def test_full_disks():
    assert "space" in run("pt-export", "-o", "/dev/full", input=repeating(1), status=1).stderr
    assert "TMPDIR" in shell("ulimit -f 64; pt-export -f report", input=repeating(100), status=1).stderr


def test_stack_depth_has_a_limit():
    assert b"\nf\t200000\t" in run("pt-export", "-f", "report", input=repeating(200, depth_step=2)).stdout
    assert "limit of 1048576 frames" in run("pt-export", input=repeating(600, depth_step=2), status=1).stderr


def test_calls_survive_the_temporary_file():
    found = calls(repeating(70))
    assert [row["path"] for row in found] == ["main"] + ["main;f", "main;f;g"] * 70000


def test_late_frames_of_many_threads_and_snapshots_reach_the_temporary_file():
    stream = Stream()
    threads = [stream.thread(tid) for tid in range(1, 1001)]
    for thread in threads:
        with thread.unrecorded():
            thread.start("main").call("a", "b").leaf("x")
    for snapshot in range(1, 1001):
        for thread in threads[snapshot % 100::100]:
            thread.snapshot = snapshot
            thread.start().ret(2).call("a", "b").leaf("x")
    assert [row["path"] for row in stream.calls()] == [
        "main", "main;a", "main;a;b", "main;a", "main;a;b", "main;a;b;x"] * 10000


@pytest.mark.parametrize("view", ["-f perfetto", "-f tree", "-f report", "-f folded", "-f flamegraph", "-f tsv",
                                  "--explain f", "--slowest 3 f --min-duration 1ns"])
def test_memory_does_not_follow_the_number_of_calls(view):
    need("/usr/bin/time")

    def peak_kib(rounds):
        done = run("/usr/bin/time", "-f", "%M", "pt-export", *view.split(), "-o", "/dev/null", input=repeating(rounds))
        return int(done.stderr.split()[-1])

    assert peak_kib(600) < peak_kib(100) + 3000


def test_manual_lists_every_option_and_flag():
    manual = (ROOT / "pt-export" / "pt-export.1").read_text().replace("\\-", "-")
    source = (ROOT / "pt-export" / "timeline" / "labels.c").read_text()
    words = re.findall(r"--[a-z-]+", run("pt-export", "--help").stdout.decode()) + re.findall(r'"([a-z-]+)"', source)
    assert len(words) > 30 and [word for word in words if word not in manual] == []
