"""A batch's thread has the name that is in the catalog when the batch is read."""

import struct
from collections import defaultdict

import pytest
from harness import build_program, decode, run, symbolized
from live import need_check
from recordings import details
from streams import chunks, locations, table

SAMPLE = 22


def record(engine, *options, storm=0):
    if engine == "sample":
        need_check("wake-ups")
    run("pt-record", "--engine", engine, *options, "-o", "t", "--", build_program("record/renamed.c", "-O2", "-pthread"),
        storm)
    return "t"


def names_by_function(stream):
    """The names, of the thread and of its process, under which each function has events."""
    strings, places = table(stream, b"STRS"), [None, *locations(stream)]
    edges, frames = table(stream, b"EDGE", "<B3xIII16x"), table(stream, b"STCK", "<II8x")
    threads, found = {}, defaultdict(set)
    for each in chunks(stream):
        if each.type == b"THRD":
            first, = struct.unpack_from("<I", each.payload)
            threads |= enumerate(struct.iter_unpack("<8xII", each.payload[16:]), first)
        elif each.type == b"EVTS":
            thread, count = struct.unpack_from("<8xI12xI", each.payload)
            for edge, in struct.iter_unpack("<4xI", each.payload[32:32 + 8 * count]):
                kind, source, _, frame = edges[edge]
                seen = [source]
                while kind == SAMPLE and frame:
                    frame, location = frames[frame]
                    seen.append(location)
                for location in filter(None, seen):
                    found[places[location].name].add(tuple(strings[name] for name in threads[thread]))
    return found


@pytest.mark.parametrize("mode", [[], ["--full-execution"]], ids=["snapshot", "full"])
@pytest.mark.parametrize("engine", ["sample", "software"])
def test_each_job_has_the_name_of_its_time(engine, mode):
    recording = record(engine, *mode)
    found = names_by_function(symbolized(recording))
    assert found["query"] == {("query", "renamed")} and found["compaction"] == {("compaction", "renamed")}
    wakers = [event["text"] for event in decode(recording) if event["kind"] == "wakeup" and event["pid"] == event["tid"]
              and details(event)["cause"] == "thread"]
    assert "waker" in wakers
    assert run("pt-decode", "-j1", recording).stdout == run("pt-decode", "-j4", recording).stdout


def test_a_name_that_the_recorder_has_forgotten_is_empty():
    found = names_by_function(symbolized(record("sample", "--snapshot-size", "16M", storm=120_000)))
    assert found["query"] == {("", "renamed")}
