"""A TSC value in the stop indicator's first argument starts a span, and nothing else does."""

from subprocess import PIPE

import pytest
from harness import build_program, decode, run
from live import need_check, started
from recordings import details, hits, info

# The TSC's rate is measured against a clock that NTP may slew.
TOLERANCE = 0.001


def program():
    return build_program("record/indicated.c", "-O2", "-D_GNU_SOURCE")


def indicate(value, ms, *options):
    """Returns the hit, and bounds on its span by the program's own clock."""
    need_check("sample engine")
    with started("pt-record", "--engine", "sample", "--trigger", ".", *options, "-o", "t", "--", program(), value, ms,
                 stdin=PIPE, stdout=PIPE) as recorder:
        bounds = [int(word) for word in recorder.stdout.readline().split()]
        # The program stays until its hit is written, so that its memory can be looked at.
        while recorder.poll() is None and b"\nevent:" not in run("pt-record", "info", "t", status=None).stdout:
            pass
        recorder.stdin.close()
        if recorder.wait() == 77:
            pytest.skip("the TSC is no free address here")
    return hits("t")[0], bounds


@pytest.mark.parametrize("ms, options", [(30, []), (30, ["--full-execution"]), (5000, [])],
                         ids=["snapshot", "full", "longer-than-the-window"])
def test_a_tsc_value_starts_a_span(ms, options):
    hit, (least, most) = indicate("tsc", ms, *options)
    assert (hit["cause"], hit["arg1"]) == ("slow-call", 7)
    assert least * (1 - TOLERANCE) <= hit["dur_ns"] <= most * (1 + TOLERANCE)
    events = decode("t")
    trigger = details(next(event for event in events if event["kind"] == "trigger"))
    assert (int(trigger["entry_ns"]), int(trigger["dur_ns"])) == (hit["time_ns"] - hit["dur_ns"], hit["dur_ns"])
    first_wait = min(int(event["time_ns"]) for event in events if event["kind"] == "off-cpu")
    assert first_wait < hit["time_ns"] - 0.99 * ms * 1e6
    assert not [loss for loss in info("t")["loss"] if loss.startswith("span-starts")]


@pytest.mark.parametrize("value", [0, 41, 80_000_000, 2**64 - 1, "monotonic", "pointer"])
def test_another_value_starts_none(value):
    hit, _ = indicate(value, 1)
    assert hit["cause"] == "hit" and "dur_ns" not in hit


def test_modelled_time_has_no_place_for_a_tsc_value():
    run("pt-record", "--engine", "software", "--trigger", ".", "-o", "t", "--", program(), "tsc", 1)
    assert [hit["cause"] for hit in hits("t")] == ["hit"]
