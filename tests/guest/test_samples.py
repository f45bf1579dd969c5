"""Samples, the stack at a hit and wake-ups, beside the trace."""

import pytest
from guest.reading import blocks, counting, summary
from harness import export, rows, symbolized
from recordings import details, info


def stacks(recording, cause):
    """Of the samples of that cause, the time and the functions from the outermost in."""
    events = rows(symbolized(recording, symbolize_options=["--text"]))
    return [event for event in events if event["kind"] == "sample" and details(event)["cause"] == cause]


def paths(recording):
    folded = export(symbolized(recording), "--format", "folded").decode().splitlines()
    return {line.rsplit(" ", 1)[0]: int(line.rsplit(" ", 1)[1]) for line in folded}


@pytest.mark.parametrize("rings", ["", "--per-thread"])
def test_the_stack_at_a_hit_gives_frames_that_never_ran_in_the_ring(guest, rings):
    recording = guest.record(f"--embed code {rings} --trigger landmark -- visitor visit sleep=50 visit hit=1").recording()
    (stack,) = stacks(recording, "hit")
    assert stack["from_name"] == "landmark"
    assert any(path.startswith("_start;") and ";act_on_all" in path for path in paths(recording))


def test_samples_explain_the_part_of_a_slow_call_that_the_ring_has_lost(guest):
    outcome = guest.run("""device timing
        record --embed code --trigger busy --slower-than 300ms --snapshot-size 64K --sample-rate 200 -- \\
            script pin=0 busy=1 sleep=100 busy=1 busy=600 sleep=500""")
    recording = outcome.recording()
    assert summary(recording, "arg0") == [("slow-call", 600)]
    assert "samples cover the whole call" in outcome.messages and "holds the whole call" not in outcome.messages
    assert len(stacks(recording, "hit")) == 1
    (call,) = [call for call in rows(export(symbolized(recording), "--format", "tsv"))
               if call["name"] == "busy" and int(call["dur_ns"]) > 300e6]
    assert int(call["dur_ns"]) >= 600e6 and "sampled" in call["flags"] and int(call["depth"]) >= 3


def test_the_rings_are_sized_for_the_call(guest):
    for threshold, size in (("1ms", "4.0 MiB"), ("15ms", "16.0 MiB")):
        outcome = guest.record(f"--trigger timed --slower-than {threshold} -- script")
        assert info(outcome.recording())["ring size"] == [f"{size}"]
        assert f"each ring has {size}" in outcome.messages


def test_wakeups_are_recorded_beside_the_trace(guest):
    recording = guest.record("-- script blocks=10 sleep=50 blocks=10").recording()
    assert blocks(recording) == counting(20)
    wakeups = [event for event in rows(symbolized(recording, symbolize_options=["--text"])) if event["kind"] == "wakeup"]
    assert "timer" in [details(event)["cause"] for event in wakeups]
