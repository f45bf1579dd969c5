"""The recording carries what the recorder knew: how it came out, and what was lost."""

import re
import signal
import struct
import time
from pathlib import Path

import pytest
from harness import ROOT, await_condition, run, symbolized
from live import attached, need_check, recorder_for, started
from recordings import info, losses, outcome, script
from streams import chunk, chunks, event_stream

ENDING, RECORDER_PID, BEGUN, ENDED, PARTIAL = 1, 2, 5, 6, 10


def trace(options, *words, status=0):
    run("pt-record", "--engine", "software", "-o", "t", *options.split(), "--", script(), *words, status=status)
    return outcome("t")


def stream_facts(stream):
    payload, = (each.payload for each in chunks(stream) if each.type == b"FACT")
    assert struct.unpack_from("<I", payload) == (32,)
    return dict(struct.iter_unpack("<I4xQ16x", payload[4:]))


@pytest.mark.parametrize("options, words, expected", [
    ("--trigger timed --slower-than 9s", ["calls=3"],
     {"ended_by": "exit", "hits": 0, "hits_kept": 0, "spans_begun": 3, "spans_ended": 3}),
    ("--trigger timed --until marker --slower-than 9s", ["calls=3"],
     {"ended_by": "exit", "hits": 0, "hits_kept": 0, "spans_begun": 3}),
    ("--trigger marker", ["hit=1"], {"ended_by": "last-snapshot", "hits": 1, "hits_kept": 1}),
    ("--trigger marker --full-execution --max-snapshots 2", ["hit=1"] * 5, {"ended_by": "exit", "hits": 5, "hits_kept": 2}),
    ("--duration 100ms", ["sleep=2000"], {"ended_by": "duration"}),
], ids=["never-fired", "until-not-reached", "fired", "too-many", "no-trigger"])
def test_the_outcome(options, words, expected):
    found = trace(options, *words)
    assert found.pop("recorder_pid") > 0 and found == expected


def test_hits_that_were_not_kept_are_a_loss():
    trace("--trigger marker --full-execution --max-snapshots 2", *["hit=1"] * 5)
    assert {loss["kind"] for loss in losses("t")} == {"hits"} and sum(loss["count"] for loss in losses("t")) == 3


def test_it_passes_through_every_tool():
    found = trace("--trigger timed --slower-than 9s", "calls=3")
    facts = {ENDING: 4, RECORDER_PID: found["recorder_pid"], BEGUN: 3, ENDED: 3}
    assert stream_facts(symbolized("t")) == facts
    assert stream_facts(symbolized("t", ["--time", "+1ns..-1ns"])) == facts | {PARTIAL: 1}
    run("pt-record", "pack", "t", "--store", "store", "-o", "packed")
    assert outcome("packed") == found


def test_a_recording_that_is_cut_short_has_its_facts_so_far():
    trace("--trigger marker --multi-snapshot", "hit=1", "sleep=1000", "hit=2")
    data = Path("t").read_bytes()
    cut = next(each.end for each in chunks(data) if each.type == b"FACT")
    assert re.search(r"outcome: +ended_by=unknown recorder_pid=",
                     run("pt-record", "info", input=data[:cut], status=3).stdout.decode())


def test_a_released_recording_has_no_outcome():
    released = ROOT / "tests/samples/sampled-v1.ptrec"
    assert "outcome" not in info(released)
    assert b"FACT" not in {each.type for each in chunks(symbolized(released))}


@pytest.mark.parametrize("payload", [b"", struct.pack("<I", 8) + bytes(8), struct.pack("<I", 32) + bytes(33),
                                     struct.pack("<II4x3Q", 32, 256, 1, 9, 8)], ids=["empty", "small", "ragged", "backwards"])
def test_malformed_facts_are_damage(payload):
    run("pt-symbolize", input=event_stream(chunk(b"FACT", payload, required=False)), status=3)


def test_lost_samples_have_their_count_and_their_time():
    need_check("sample engine")
    options = ["--engine", "sample", "--sample-rate", 10000, "--sample-stack", "62K"]
    with recorder_for("ordinary") as account:
        with (started("sh", "-c", "while :; do :; done", **account.own) as target,
              attached(target.pid, *options, program=account.command, **account.identity) as recorder):
            recorder.process.send_signal(signal.SIGSTOP)
            ticks = lambda: int(Path(f"/proc/{target.pid}/stat").read_text().split()[13])
            start = ticks()
            await_condition(lambda: ticks() >= start + 50)
            stopped_until = time.monotonic_ns()
            recorder.process.send_signal(signal.SIGCONT)
            await_condition(lambda: ticks() >= start + 100)
            recording = recorder.stop()
    lost = [loss for loss in losses(recording) if loss["kind"] == "samples"]
    assert f"{sum(loss['count'] for loss in lost)} samples came faster" in recorder.messages
    assert any(loss.get("from_ns", 0) < stopped_until < loss["to_ns"] for loss in lost)
    assert {"kernel-samples", "wakeups"} <= {loss["kind"] for loss in losses(recording)}
    assert outcome(recording)["recorder_pid"] == recorder.process.pid
