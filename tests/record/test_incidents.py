"""Slow spans that overlap are one incident, and each reaches the stream with its own arguments."""

import signal
from contextlib import contextmanager
from subprocess import PIPE

import pytest
from harness import build_program, decode, run
from live import attached, need_check, started
from recordings import details, hits, info, outcome, snapshot_numbers

MS = 1_000_000
SLOW_QUERIES = ["--trigger", "query", "--slower-than", "20ms", "--show-arg", "0:str"]


def program():
    return build_program("record/incidents.c", "-O2", "-pthread")


@contextmanager
def recorded(*options):
    """Gives the recorder, and a function that holds up some queries and returns when each was done."""
    need_check("BPF")
    with started(program(), stdin=PIPE, stdout=PIPE, bufsize=1) as process:
        def hold_up(count, hold_ms, gap_ms=0):
            process.stdin.write(f"{count} {hold_ms} {gap_ms}\n")
            return [int(word) for word in process.stdout.readline().split()]

        assert process.stdout.readline() == "ready\n"
        with attached(process.pid, "--engine", "sample", *SLOW_QUERIES, *options) as recorder:
            yield recorder, hold_up


def queries(recording):
    """The text and the duration of each trigger event, in no order."""
    return [(event["text"].removeprefix("arg0=").strip('"'), int(details(event)["dur_ns"]))
            for event in decode(recording) if event["kind"] == "trigger"]


def texts(recording):
    return sorted(text for text, _ in queries(recording))


def victims(*counts):
    return sorted(f"q{incident}.{i}" for incident, count in enumerate(counts) for i in range(count))


def incidents_of(lines):
    return {int(line.split('arg0="q')[1].split(".")[0]) for line in lines}


@pytest.mark.parametrize("count", [10, 40])
def test_victims_of_one_holder_take_one_place(count):
    with recorded("--keep-slowest", 2) as (recorder, hold_up):
        hold_up(1, 100)
        hold_up(count, 300)
        hold_up(1, 25)
        recording = recorder.stop()
    lines = info(recording)
    assert len(incidents_of(lines["event"])) == 2
    slowest = sorted({0, 1, 2}, key=lambda incident: -max(
        (duration for text, duration in queries(recording) if text.startswith(f"q{incident}.")), default=0))
    assert incidents_of(lines["event"]) == set(slowest[:2])
    assert [text for text in texts(recording) if text.startswith("q1.")] == victims(0, count)
    assert len(snapshot_numbers(recording)) <= 16 + 2
    assert outcome(recording)["hits"] == count + 2
    assert outcome(recording)["hits_kept"] == len(texts(recording))


def test_a_span_that_lost_its_place_keeps_its_arguments_in_the_snapshot_that_holds_it():
    options = ["--keep-slowest", "1", "-o", "t"]
    run("pt-record", "--engine", "software", *SLOW_QUERIES, *options, "--", program(), input=b"1 25 0\n1 25 0\n")
    assert len(hits("t")) == 1 and outcome("t")["hits"] == 2
    with recorded("--keep-slowest", 1, "--snapshot-size", "4M") as (recorder, hold_up):
        hold_up(2, 25)
        hold_up(3, 1000)
        recording = recorder.stop()
    assert incidents_of(info(recording)["event"]) == {1} and incidents_of(info(recording)["bystander"]) == {0}
    assert texts(recording) == victims(2, 3)


@pytest.mark.parametrize("ring", [[], ["--snapshot-size", "1M"]], ids=["window", "fixed-ring"])
def test_the_only_snapshot_has_all_spans_that_had_ended(ring):
    with recorded(*ring) as (recorder, hold_up):
        recorder.process.send_signal(signal.SIGSTOP)
        hold_up(10, 30)
        recorder.process.send_signal(signal.SIGCONT)
        recording = recorder.wait()
    assert texts(recording) == victims(10) and len(hits(recording)) == 10
    assert snapshot_numbers(recording) == [1]
    assert all(f'"{text}"' in recorder.messages for text in victims(10))
    assert outcome(recording)["ended_by"] == "last-snapshot"


def test_the_only_snapshot_waits_for_spans_that_end_just_after_the_first():
    with recorded() as (recorder, hold_up):
        ends = hold_up(6, 30, 5)
        recording = recorder.wait()
    soon = {f"q0.{i}" for i, end in enumerate(ends) if end < hits(recording)[0]["time_ns"] + 100 * MS}
    assert soon <= set(texts(recording)) and snapshot_numbers(recording) == [1]


def test_it_does_not_wait_for_a_span_that_hangs():
    with recorded() as (recorder, hold_up):
        ends = hold_up(2, 30, 1500)
        recording = recorder.wait()
    taken_at = int(info(recording)["snapshot"][0].split("=")[1])
    assert taken_at < ends[1] and texts(recording) == ["q0.0"]
