"""Recordings of real programs: `perf script` is the witness for both engines."""

import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
from decode.decoding import assert_times_rise
from harness import build_program, decode, need, record, rows, run, symbolized

# "9 1.000000159:   call   401bc8f =>   40191b0", or with "tr end" before the kind.
PERF_LINE = re.compile(rb"(\d+) +(\d+)\.(\d{9}): +(call|return) +([0-9a-f]+) => +([0-9a-f]+)")
MTC_PERIOD_NS = 320  # of the software engine


def command(name):
    if name == "threads":
        return [build_program("decode/threads.cpp", "-O2", "-pthread"), "1"]
    if name == "python3":
        return ["/usr/bin/python3", "-I", "-S", "-c", "print(sorted(range(100), key=str)[5])"]
    need("sqlite3")
    return ["sqlite3", ":memory:", "create table t(a); insert into t values (1), (2); select sum(a) from t"]


def perf_calls(recording):
    need("perf")
    run("pt-record", "unpack", recording, "out")
    output = run("perf", "script", "-i", "out/perf.data", "--symfs", "out/symfs", "--itrace=cre", "--ns",
                 "-F", "tid,time,flags,ip,addr").stdout
    assert b"instruction trace error" not in output
    threads = defaultdict(list)
    for tid, seconds, fraction, kind, source, target in PERF_LINE.findall(output):
        threads[tid.decode()].append((int(seconds + fraction), kind.decode(), f"0x{source.decode()}", f"0x{target.decode()}"))
    return threads


def our_calls(recording):
    threads = defaultdict(list)
    events = decode(recording)
    assert_times_rise(events)
    for event in events:
        assert event["kind"] != "gap"
        if event["kind"] in ("call", "return"):
            threads[event["tid"]].append((int(event["time_ns"]), event["kind"], event["from"], event["to"]))
    return threads


def assert_times_are_near(ours, theirs):
    """perf dates a branch by a packet near it, where we interpolate between packets."""
    stamps = [0, *sorted(set(theirs)), 2**64]
    index = {time: at for at, time in enumerate(stamps)}
    far = [(mine, other) for mine, other in zip(ours, theirs) if abs(mine - other) > 2 * MTC_PERIOD_NS]
    assert len(far) <= len(ours) // 100
    for mine, other in far:
        assert stamps[index[other] - 1] <= mine <= stamps[index[other] + 1]


@pytest.mark.slow
@pytest.mark.parametrize("name, options", [
    ("sqlite3", ["--full-execution"]),
    ("python3", ["--full-execution"]),
    ("threads", ["--full-execution"]),
    ("sqlite3", ["--full-execution", "--timer-resolution", "high"]),
    ("sqlite3", ["--full-execution", "--timer-resolution", "low"]),
    ("python3", ["--snapshot-size", "256K"]),
])
def test_calls_and_returns_are_those_that_perf_gives(name, options):
    recording = record(*command(name), options=options)
    theirs, ours = perf_calls(recording), our_calls(recording)
    assert len(ours) == (5 if name == "threads" else 1) and ours.keys() == theirs.keys()
    for tid, calls in ours.items():
        assert len(calls) > 1000 and [call[1:] for call in calls] == [call[1:] for call in theirs[tid]]
        assert_times_are_near([call[0] for call in calls], [call[0] for call in theirs[tid]])
    outputs = {run("pt-decode", "--engine", engine, "-j", threads, recording).stdout
               for engine, threads in (("fast", 1), ("fast", 2), ("fast", 5), ("libipt", 2))}
    assert len(outputs) == 1


@pytest.fixture
def recording():
    return record(*command("sqlite3"))


def test_a_recording_decodes_with_names_after_its_binary_is_deleted():
    shutil.copy(build_program("decode/tiny.c", "-O1", "-nostdlib", "-static"), "tiny")
    recording = record("./tiny")
    Path("tiny").unlink()
    events = rows(symbolized(recording, symbolize_options=["--text"]))
    assert [event["to_name"] for event in events if event["kind"] == "call"] == ["branch", *["leaf"] * 3, "branch", *["leaf"] * 2]


def calls_between(events, start, end):
    return [(event["time_ns"], event["from"], event["to"]) for event in events
            if start <= int(event["time_ns"]) <= end and event["kind"] == "call"]


def test_time_ranges(recording):
    whole = decode(recording)
    first, last = int(whole[0]["time_ns"]), int(whole[-1]["time_ns"])
    low, high = (int(whole[len(whole) * tenth // 10]["time_ns"]) for tenth in (6, 8))
    wanted = [event for event in whole if low <= int(event["time_ns"]) <= high and event["kind"] == "call"]
    assert [event for event in decode(recording, "--time", f"{low}..{high}") if event["kind"] == "call"] == wanted
    # A wait for the disk takes its real time, so a fixed window could be empty. A relative time counts from
    # the first or the last time stamp, which is near an event but not at one.
    slack = 1000
    for text, end in ((f"+{low - first}ns..+{high - first}ns", high), (f"-{last - low}ns..", last)):
        events = decode("--time", text, input=recording.read_bytes())
        assert low - slack <= int(events[0]["time_ns"]) <= int(events[-1]["time_ns"]) <= end + slack
        inside = calls_between(events, low + slack, end - slack)
        assert len(inside) > 1000 and inside == calls_between(whole, low + slack, end - slack)
    assert "no events" in run("pt-decode", "--time", "5..6", recording).stderr
    assert "no events" not in run("pt-decode", "--time", f"{low}..{high}", recording).stderr


def test_joined_recordings_and_several_files_give_the_same_streams(recording):
    data = recording.read_bytes()
    assert run("pt-decode", input=data * 2).stdout == run("pt-decode", input=data).stdout * 2
    assert run("pt-decode", recording, recording).stdout == run("pt-decode", recording).stdout * 2


def test_a_pipe_is_decoded_while_the_recording_goes_on(recording):
    with subprocess.Popen(["pt-decode", "--text"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as decoder:
        end_mark = 28
        with subprocess.Popen(["head", "-c", f"-{end_mark}", recording], stdout=decoder.stdin):
            kinds = [decoder.stdout.readline().split(b"\t")[3] for _ in range(100)]
            decoder.stdout.close()
    assert b"call" in kinds
