"""Whose time a request's is, in streams where the truth is known to the nanosecond."""

import random

import pytest
from accuracy.verdict import parse_verdict
from export.streams import calls
from harness import export
from sampling.sampled_streams import (FOLLOWS_JOB, GAP_US, HIT, INFERRED, LIKE_CONTROL_FRAME, MAY_FOLLOW_JOB, NO_THREAD, PERIOD,
                                      QUEUE, SERVED, SOCKET,
                                      TIMES_SPANS, UPSTREAM, SampledStream, requests)

READER, WORKER = 11, 12
START, END = 200 * PERIOD, 260 * PERIOD


def with_typical_requests():
    stream = SampledStream(trigger="@request", flags=TIMES_SPANS)
    reader, worker = stream.thread(READER), stream.thread(WORKER)
    for start in range(10 * PERIOD, 130 * PERIOD, 3 * PERIOD):
        reader.request(start, (SOCKET, start + 100, READER), (SERVED | INFERRED, start + PERIOD, WORKER))
        worker.sample(start + PERIOD // 2, "work;handle")
    return stream, reader, worker


def explained(stream, *options):
    return parse_verdict(export(stream.bytes(), "--explain", *options).decode())


@pytest.mark.parametrize("first_sample, flags, reply, stage, is_sure", [
    (START - 300, 2 * GAP_US, "work;handle;reply", "queue", True),  # a sample saw the job before the request came
    (START - 300, 0, "work;handle;reply", "own", True),  # that sample is of the request before
    (START + 300, 2 * GAP_US, "work;handle;reply", "own", True),  # the worker was woken for this request
    (START + 300, 2 * GAP_US | FOLLOWS_JOB, "work;handle;reply", "queue", True),
    (START + 300, 2 * GAP_US | MAY_FOLLOW_JOB, "work;handle;reply", "queue", False),
    (START + 300, 2 * GAP_US | FOLLOWS_JOB, "work;compact;reply", "own", True),  # the reply came from within the job
])
def test_a_workers_long_call_is_the_requests_or_an_earlier_jobs(first_sample, flags, reply, stage, is_sure):
    stream, reader, worker = with_typical_requests()
    reader.request(START, (SERVED | INFERRED | flags, END, WORKER))
    worker.sample(first_sample - PERIOD, "work;take").samples(first_sample, 59, "work;compact")
    worker.sample(END + 10, reply, HIT).sample(END + PERIOD // 2, "work;take")
    verdict = explained(stream)
    assert (verdict.stages[0].kind, verdict.sure, verdict.path[-1]) == (stage, is_sure, "compact")
    assert verdict.stages[0].ns >= 57 * PERIOD


@pytest.mark.parametrize("has_reply_stack", [True, False])
def test_a_worker_that_was_preempted_in_an_earlier_job_as_the_request_came(has_reply_stack):
    stream, reader, worker = with_typical_requests()
    reader.request(START, (SERVED | INFERRED | 20 * GAP_US, END, WORKER))
    worker.samples(START - 8 * PERIOD, 3, "work;compact").off(START - 5 * PERIOD, "work;compact", preempted=True).on(START + PERIOD)
    worker.samples(START + 3 * PERIOD // 2, 58, "work;compact")
    if has_reply_stack:
        worker.sample(END + 10, "work;handle;reply", HIT)
    assert explained(stream).stages[0].kind == "queue"


@pytest.mark.parametrize("stack, preempted", [("work;compact", True), (None, True), ("work;compact;fsync", False)])
def test_a_worker_that_went_on_with_an_earlier_job_just_before_the_request_came(stack, preempted):
    stream, reader, worker = with_typical_requests()
    reader.request(START, (SERVED | INFERRED | 20 * GAP_US, END, WORKER))
    worker.samples(START - 8 * PERIOD, 3, "work;compact").off(START - 5 * PERIOD, stack, preempted).on(START - PERIOD // 4)
    worker.samples(START + PERIOD // 2, 59, "work;compact").sample(END + 10, "work;handle;reply", HIT)
    verdict = explained(stream)
    assert (verdict.stages[0].kind, verdict.path[-1]) == ("queue", "compact")


@pytest.mark.parametrize("wait_stack, gap, stage", [("work;take", 20, "own"), (None, 20, "queue"), ("work;compact;fsync", 1, "own")])
def test_a_wait_before_the_request_that_tells_of_no_earlier_job(wait_stack, gap, stage):
    """The worker was idle in it; or it has no stack, and the sample before it counts; or it was in the last request."""
    stream, reader, worker = with_typical_requests()
    reader.request(START, (SERVED | INFERRED | gap * GAP_US, END, WORKER))
    worker.samples(START - 15 * PERIOD // 4, 3, "work;compact").off(START - 3 * PERIOD // 2, wait_stack).on(START - 5 * PERIOD // 4)
    worker.samples(START + PERIOD // 2, 59, "work;compact").sample(END + 10, "work;handle;reply", HIT)
    assert explained(stream).stages[0].kind == stage


@pytest.mark.parametrize("before, reply, stage", [("work;take", "work;reply", "own"), ("work;compact", "work;handle;reply", "queue")])
def test_a_stack_that_is_cut_short_does_not_end_a_workers_job(before, reply, stage):
    stream, reader, worker = with_typical_requests()
    reader.request(START, (SERVED | INFERRED | 20 * GAP_US, END, WORKER))
    worker.off(START - 5 * PERIOD, before).on(START + 100)
    worker.samples(START + PERIOD // 2, 40, "work;compact").sample(START + 81 * PERIOD // 2, "?;copy")
    worker.samples(START + 83 * PERIOD // 2, 18, "work;compact").sample(END + 10, reply, HIT)
    first = explained(stream).stages[0]
    assert first.kind == stage and first.ns >= 57 * PERIOD


@pytest.mark.parametrize("kind", ["preempted", "blocked"])
def test_a_stages_line_tells_a_preemption_from_a_wait(kind):
    stream, reader, _ = with_typical_requests()
    reader.request(START, (SERVED, END, READER)).samples(START + PERIOD // 2, 5, "loop;compute")
    reader.off(START + 5 * PERIOD, "loop;compute", preempted=kind == "preempted").on(END - 2 * PERIOD)
    reader.samples(END - 3 * PERIOD // 2, 2, "loop;compute")
    assert f"compute ({kind})\n" in export(stream.bytes(), "--explain").decode()


def test_stages_are_cut_with_their_request():
    stream, reader, _ = with_typical_requests()
    reader.request(START, (SOCKET, START + 40 * PERIOD, READER), (SERVED, END, READER)).samples(START, 60, "loop;handle")
    verdict = explained(stream, "--time", f"{START + 30 * PERIOD}..{END}")
    assert [(stage.kind, stage.ns) for stage in verdict.stages] == [("own", 20 * PERIOD), ("socket", 10 * PERIOD)]


def test_what_a_thread_did_while_another_server_had_the_request_is_not_shown():
    stream, reader, _ = with_typical_requests()
    reader.request(START, (UPSTREAM | INFERRED, END, NO_THREAD, "10.0.0.5:80")).samples(START, 60, "loop;serve_others")
    verdict = explained(stream)
    assert (verdict.phrase, verdict.waited_on, verdict.stages[0].inferred) == ("upstream", "10.0.0.5:80", True)
    assert b"serve_others" not in export(stream.bytes(), "--explain")


@pytest.mark.parametrize("pause, is_sure", [(100, True), (40 * PERIOD, False)])
def test_a_request_that_came_in_distant_parts_may_be_several(pause, is_sure):
    stream, reader, _ = with_typical_requests()
    reader.request(START, (SERVED, END, READER), first_part=START - pause).samples(START, 60, "loop;handle")
    verdict = explained(stream)
    assert verdict.call_ns == END - START and verdict.sure == is_sure == ("no single request" not in verdict.text)


@pytest.mark.parametrize("stage, is_sure", [(QUEUE, False), (SOCKET, True), (SERVED, True)])
def test_what_looks_like_a_control_frame_is_no_request_if_it_left_its_thread(stage, is_sure):
    stream, reader, _ = with_typical_requests()
    reader.request(START, (stage, END, READER), flags=LIKE_CONTROL_FRAME).samples(START, 60, "loop;handle")
    verdict = explained(stream)
    assert verdict.sure == is_sure == ("no single request" not in verdict.text)


@pytest.mark.parametrize("seed", range(30))
def test_any_stages_add_up_to_their_request(seed):
    stream, durations = requests(random.Random(seed))
    found = calls(stream.bytes(), "--only", "[request]")
    assert sorted(row["dur_ns"] for row in found if row["name"] == "[request]") == sorted(durations)
    assert sum(int(row["self_ns"]) for row in found) == sum(durations)
    verdict = explained(stream)
    assert sum(stage.ns for stage in verdict.stages) + verdict.elsewhere_ns == pytest.approx(max(durations), rel=0.01)
