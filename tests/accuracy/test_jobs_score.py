"""The judge's rules for queues and event loops, on made-up answers and truths."""

import re
from dataclasses import replace
from typing import Any

import pytest

from accuracy.jobs_score import score_groups, score_verdict
from accuracy.jobs_truth import SHAPES, JobsTruth, Span, load_truth, spans_of_jobs, spans_of_rounds
from accuracy.plan import FIRST_JOBS_SEED, plan_for
from accuracy.truth import Answer, Call, Party
from accuracy.verdict import Group, parse_verdict

MS = 1_000_000


def call(start: int, wall: int, planted: bool = False) -> Call:
    return Call(0, planted, 7, 7, start * MS, wall * MS, wall * MS, 0, (wall - 1) * MS * planted)


def span(start: int, read: int, served: int | None, end: int) -> Span:
    return Span(7, [start * MS] * 2, [read * MS] * 2, [end * MS] * 2, served and served * MS)


def truth_of(shape: str, victim_read: int | None = None) -> JobsTruth:
    """Thread 7 computes for a culprit of 40 ms. A victim comes 5 ms later, and takes 36 ms."""
    answer = Answer("@request", Party(0, "victim", ["-"], ["top", "site"]), functions=["top", "site", "other"])
    calls = [call(start, 1) for start in range(1, 21)] + [call(100, 40, planted=True), call(140, 1)]
    read = victim_read or (140 if shape == "loop-request" else 105)
    spans = [span(100, 100, None, 141)] if shape == "loop-busy" else [span(100, 100, 100, 140), span(min(read, 105), read, 140, 141)]
    return JobsTruth(1, "compute", "c", "sample", 20 * MS, True, answer, calls, [], shape=shape, spans=spans)


def explanation(took: int = 36, stage: str = 'waiting in a queue, while thread 7 "a" was in', ms: int = 35,
                rest: str = "1 ms being served by thread 7", listed: str = "top > site", path: str = "[in queue] > top > site",
                cause: int = 0, after: str = "") -> str:
    return (f"[request] on port 80 took {took} ms, where 1 ms is typical.\n  {ms} ms {stage}\n     {ms} ms 100%  {listed}\n"
            + f"  {rest}\n" * bool(rest) + f"Largest cause: {cause or ms} ms (35 samples) in [request] > {path}\n{after}")


OWN = {"stage": "being served by thread 7, in", "path": "top > site", "rest": ""}
CULPRIT = OWN | {"took": 40, "ms": 40}
SOCKET = {"stage": "waiting in the socket, while thread 7 was in", "path": "[in socket] > top > site"}
LOOP = {"stage": "sharing an event loop, while thread 7 was in", "path": "[event loop] > top > site"}


@pytest.mark.parametrize("shape, changes, expected", [
    ("queue-request", {}, "right"),
    ("queue-request", CULPRIT, "right"),
    ("queue-request", {"path": "... > site"}, "right"),
    ("queue-request", {"path": "[in queue] > top", "listed": "top"}, "unsure: stops short"),
    ("queue-request", {"cause": 10}, "unsure: the cause is under half"),
    ("queue-request", {"after": "Unsure: it may be a long poll."}, "unsure"),
    ("queue-request", OWN | {"ms": 36}, "wrong: says that the time was its own, and it was in a queue"),
    ("queue-request", OWN | {"ms": 36, "path": "... > site"}, "wrong: says that the time was its own"),
    ("queue-request", {"took": 40, "ms": 39}, "wrong: says that the time was in a queue, and it was its own"),
    ("queue-request", SOCKET, "wrong: says that the time was in the socket"),
    ("queue-request", LOOP, "wrong: says that the time was sharing the loop"),
    ("queue-request", {"path": "[in queue] > top > other"}, "wrong: names an innocent function"),
    ("queue-request", {"listed": "top > other"}, "wrong: of a stage: names an innocent function"),
    ("queue-request", {"listed": "top > site (sleep)"}, "wrong: of a stage: says sleep for running"),
    ("queue-request", {"stage": "waiting in a queue, while thread 8 was in"}, "wrong: names an innocent thread"),
    ("queue-request", {"took": 37, "ms": 36}, "wrong: no slow span took that long"),
    ("queue-request", {"rest": ""}, "wrong: the stages do not add up"),
    ("queue-request", {"ms": 30, "rest": "6 ms being served by thread 7"}, "wrong: gives a false length"),
    ("queue-request", {"rest": "1 ms waiting for 127.0.0.1:81"}, "wrong: gives a false length"),
    ("queue-request", {"cause": 39}, "wrong: the cause is longer"),
    ("loop-request", SOCKET, "right"),
    ("loop-request", CULPRIT, "right"),
    ("loop-request", OWN | {"ms": 36}, "wrong: says that the time was its own, and it was in the socket"),
    ("loop-request", LOOP, "wrong: says that the time was sharing the loop, and it was in the socket"),
    ("loop-request", CULPRIT | LOOP, "wrong: says that the time was sharing the loop, and it was its own"),
])
def test_explanations(shape: str, changes: dict[str, Any], expected: str) -> None:
    truth = truth_of(shape)
    assert truth.disturbance() is None
    score = score_verdict(parse_verdict(explanation(**changes)), truth)
    assert f"{score.grade.name.lower()}: {score.reason}".startswith(expected)


@pytest.mark.parametrize("changes, expected", [
    (LOOP | {"took": 42, "ms": 41}, "RIGHT"), (CULPRIT | LOOP, "RIGHT"), (CULPRIT, "RIGHT"), (OWN | {"took": 42, "ms": 42}, "WRONG")])
def test_requests_that_were_read_together_share_the_loop(changes: dict[str, Any], expected: str) -> None:
    assert score_verdict(parse_verdict(explanation(**changes)), truth_of("loop-request", victim_read=99)).grade.name == expected


@pytest.mark.parametrize("text, expected", [
    ("took 41.0 ms. Largest cause: 39.0 ms in [busy] > top > site", "RIGHT"),
    ("took 41.0 ms. Largest cause: 39.0 ms in [busy] > top > other", "WRONG"),
    ("took 39.0 ms. Largest cause: 39.0 ms in [busy] > top > site", "WRONG"),
    ("took 1.00 ms. No call was slow: the trigger never fired.", "WRONG"),
])
def test_busy_spans(text: str, expected: str) -> None:
    assert score_verdict(parse_verdict("[busy]: the slowest " + text), truth_of("loop-busy")).grade.name == expected


CULPRITS = Group("running", "-", "site", ("[request]", "top", "site"), (), 1, 39 * MS, "-", "-", 7, 0, 40 * MS, "-")
VICTIMS = replace(CULPRITS, path=("[request]", "[in queue]", "top", "site"), dur_ns=36 * MS)


@pytest.mark.parametrize("groups, expected", [
    ([CULPRITS, VICTIMS], "RIGHT"),
    ([CULPRITS], "UNSURE"),
    ([VICTIMS], "UNSURE"),
    ([CULPRITS, replace(VICTIMS, flags=("unsure",))], "UNSURE"),
    ([], "WRONG"),
    ([replace(CULPRITS, calls=2)], "WRONG"),
    ([replace(VICTIMS, calls=2)], "WRONG"),
    ([CULPRITS, replace(VICTIMS, path=CULPRITS.path)], "WRONG"),
    ([CULPRITS, replace(VICTIMS, dur_ns=35 * MS)], "WRONG"),
    ([CULPRITS, replace(VICTIMS, name="other")], "WRONG"),
])
def test_groups(groups: list[Group], expected: str) -> None:
    assert score_groups(groups, truth_of("queue-request")).grade.name == expected


def test_a_run_counts_only_if_the_plant_alone_held_jobs_up() -> None:
    truth = truth_of("queue-key")
    assert replace(truth, spans=truth.spans[:1]).disturbance() == "no job waited behind the plant"
    assert replace(truth, spans=[*truth.spans, span(30, 30, 60, 61)]).disturbance() == "a span was slow, and not by the plant"


def test_a_request_starts_by_the_time_that_it_is_read() -> None:
    assert spans_of_jobs([[3, 7, 20, 21, 22, 30, 31]], [[3, 10, 90]]) == [Span(7, [10, 21], [20, 21], [30, 31], 22)]


def test_only_bpf_sees_a_poll_that_does_not_sleep() -> None:
    rounds = [[7, 10, 20, 2, 1], [7, 21, 30, 0, 0], [7, 50, 60, 3, 1]]
    assert [(each.least_ns, each.most_ns) for each in spans_of_rounds(rounds, True)] == [(10, 12), (9, 12), (10, 13)]
    assert [(each.least_ns, each.most_ns) for each in spans_of_rounds(rounds, False)] == [(20, 25), (10, 13)]


def test_the_truth_survives_its_file() -> None:
    assert load_truth(truth_of("queue-key").to_json()) == truth_of("queue-key")


def test_plans_repeat_and_cover_every_shape_and_origin() -> None:
    seeds = range(FIRST_JOBS_SEED, FIRST_JOBS_SEED + 100)
    plans = [plan_for(seed) for seed in seeds]
    assert plans == [plan_for(seed) for seed in seeds]
    assert len({(plan.shape, plan.jobs.origin) for plan in plans if plan.jobs and plan.spikes}) == 3 * len(SHAPES)
    assert all(re.fullmatch(r"[a-z]+_[a-z]+", name) for plan in plans if plan.jobs for name in (*plan.functions, *plan.jobs.workers))


@pytest.mark.parametrize("delay, expected", [(30, "UNSURE"), (0, "WRONG")])
def test_a_group_of_preempted_spans_names_no_stage_and_needs_the_kernels_word(delay: int, expected: str) -> None:
    truth = truth_of("queue-request")
    truth.planted[0].delay_ns = delay * MS
    assert score_groups([replace(VICTIMS, kind="preempted", phrase="preempted", name="-", path=())], truth).grade.name == expected
