"""The software engine's samples, on its own clock, and the stack at a hit."""

from harness import record, rows, run
from recordings import details, script

SMALL_RING = ["--snapshot-size", "16K"]


def samples(recording):
    events = rows(run("pt-symbolize", "--text", input=run("pt-decode", "--strict", recording).stdout).stdout)
    return [event | details(event) for event in events if event["kind"] == "sample"]


def test_a_call_longer_than_the_ring_is_sampled_once_a_period():
    recording = record(script(), "calls=3", "long=4000000",
                       options=[*SMALL_RING, "--trigger", "timed", "--slower-than", "2ms", "--sample-rate", "2000"])
    taken = samples(recording)
    times = [int(sample["time_ns"]) for sample in taken if sample["cause"] == "timer"]
    assert len(times) >= 8 and all(abs(b - a - 500_000) < 1_000 for a, b in zip(times, times[1:]))
    assert all("timed;call_timed;" in sample["text"] and ";main;" in sample["text"]
               for sample in taken if sample["cause"] == "timer")
    assert [sample["text"].split(";")[0] for sample in taken if sample["cause"] == "hit"] == ["call_timed"]


def test_a_wait_has_its_stack_and_no_timer_samples():
    taken = samples(record(script(), "slow=5", options=["--trigger", "timed", "--slower-than", "2ms"]))
    assert [sample["cause"] for sample in taken] == ["switch", "hit"]
    assert "usleep;timed;call_timed;" in taken[0]["text"]
