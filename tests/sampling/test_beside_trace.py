"""Samples and trace in one recording of the software engine, against its full trace of the same run."""

import pytest
from export.streams import calls
from harness import build_program, export, record, rows, symbolized

OUTER = "_start;__libc_start_main;__libc_start_call_main;main;event_loop;serve"
PERIOD = 1_000_000


def program():
    return build_program("samples/long_call.c", "-O2", "-g")


def longest(found, name):
    return max((row for row in found if row["name"] == name), key=lambda row: row["dur_ns"])


@pytest.mark.parametrize("function, arguments", [("handle", []), ("forward", ["tail"])])
def test_a_call_far_longer_than_the_ring_is_one_call(function, arguments):
    exact = calls(symbolized(record(program(), *arguments, output="full.ptrec")), "--min-duration", "1us")
    stream = symbolized(record(program(), *arguments,
                               options=("--trigger", function, "--slower-than", "5ms", "--snapshot-size", "64K")))
    found = [row for row in calls(stream) if row["snapshot"] == 1]
    call = longest(found, function)
    assert (call["path"], call["flags"]) == (f"{OUTER};{function}", {"sampled", "timed"})
    assert call["dur_ns"] == pytest.approx(longest(exact, function)["dur_ns"], rel=0.01)

    parts = [row for row in found if row["start_ns"] >= call["start_ns"] and row["name"] in ("load", "back_off", "store")]
    assert [row["path"] for row in parts] == [f"{call['path']};process;{name}" for name in ("load", "back_off", "store")]
    for row in parts:
        assert row["flags"] == {"sampled"}
        assert row["dur_ns"] == pytest.approx(longest(exact, row["name"])["dur_ns"], abs=PERIOD)
    assert longest(found, "[off-cpu]")["dur_ns"] == pytest.approx(3e6, rel=0.05)
    # Its end is in the ring, where every call is seen.
    assert not [row for row in found if row["name"] == "reply"][-1]["flags"]
    assert sum(row["name"] == "step" and not row["flags"] for row in found) > 1000

    causes = rows(export(stream, "--explain", function, "--format", "tsv"))[:3]
    assert {row["path"].split(";")[2] for row in causes} == {"load", "back_off", "store"}


def test_a_hit_brings_the_frames_that_never_ran_in_the_ring():
    found = calls(symbolized(record(program(), options=("--trigger", "back_off", "--snapshot-size", "64K"))))
    assert [row["path"] for row in found if row["name"] == "back_off"] == [f"{OUTER};handle;process;back_off"]
    assert longest(found, "main")["flags"] == {"inferred", "unfinished"}
    assert all(row["path"].startswith("_start") and "sampled" not in row["flags"] for row in found)
