"""The judge's own rules, on made-up verdicts and truths."""

import re
from dataclasses import replace

import pytest

from accuracy.judge import Result
from accuracy.plan import CAUSES, plan_for
from accuracy.score import RIGHT, Grade, score_groups, score_verdict, wrong
from accuracy.truth import Answer, Call, Party, Truth
from accuracy.verdict import Stage, StagePath, Unreadable, parse_groups, parse_verdict, stage_of

MS = 1_000_000
HEADLINE = "top: the slowest of 21 calls took 31.0 ms, 31 times the median\nof 1.00 ms. "
FUNCTIONS = ["top", "mid", "site", "small", "other", "relay", "loop", "guilty", "begin"]
PHRASES = {"compute": "-", "lock": "lock", "chain": "lock", "sleep": "sleep", "preemption": "preempted", "stop": "stopped",
           "page-faults": "page-faults"}


def call(wall: int, cpu: int = 1, delay: int = 0, plant: int = 0, role: int = 0, planted: bool = False) -> Call:
    return Call(role, planted, 100 + role, 100 + role, 0, wall * MS, cpu * MS, delay * MS, plant * MS)


def truth_of(cause: str, *others: Call) -> Truth:
    """One planted call of 31 ms among calls of 1 ms. Thread 101 is guilty, and 102 is in the middle of a chain."""
    answer = Answer("top", functions=FUNCTIONS, ended_by="timer" if cause == "sleep" else None)
    calls = [call(1)] * 20 + list(others)
    if cause != "nothing":
        answer.victim = Party(0, "victim", [PHRASES[cause]], ["top", "mid", "site"], ["small"])
        calls.append(call(31, cpu=31 if cause in ("compute", "page-faults") else 1, plant=30, planted=True,
                          delay=30 if cause == "preemption" else 0))
    guilty = Party(1, "holder", ["-"], ["loop", "guilty"])
    answer.chain = {"lock": [guilty], "chain": [Party(2, "middle", ["io"], ["relay"]), guilty]}.get(cause, [])
    answer.rival = guilty if cause == "preemption" else None
    return Truth(1, cause, "c", "sample", 15 * MS, True, answer, calls, [call(30, cpu=30, role=1), call(30, role=2)])


def grade(verdict: str, truth: Truth) -> str:
    return score_verdict(parse_verdict(HEADLINE + verdict + "\n\nLargest cause: 1 ms in other"), truth).grade.name.lower()


RAN = "Largest cause: 30.0 ms (30 samples) in "
LOCK = "Largest cause: 30.0 ms waiting for a lock in top > mid > site > pthread_mutex_lock.\n"
SLEEP = "Largest cause: 30.0 ms sleeping in top > mid > site > usleep. "
PREEMPTED = "Largest cause: 30.0 ms preempted in top > mid > site. "


@pytest.mark.parametrize("cause, verdict, expected", [
    ("compute", RAN + "top > mid > site.", "right"),
    ("compute", RAN + "top > ... > site > small", "right"),
    ("compute", RAN + "site,\n  under top > mid", "right"),
    ("compute", RAN + "top > mid", "unsure"),
    ("compute", RAN + "top > [unsampled]", "unsure"),
    ("compute", RAN + "top > other. Too few samples to be sure.", "unsure"),
    ("compute", "Cause unknown: no sample covers it.", "unsure"),
    ("compute", RAN + "top > other", "wrong"),
    ("compute", RAN + "top > other > site", "wrong"),
    ("compute", RAN + "top > site > other", "wrong"),
    ("compute", RAN + "top > site > mid", "wrong"),
    ("compute", RAN + "top > mid > memcpy", "wrong"),
    ("compute", "Largest cause: 45.0 ms in top > mid > site", "wrong"),
    ("compute", "Largest cause: 30.0 ms of the recorder's own probes in top > mid > site", "wrong"),
    ("compute", PREEMPTED, "wrong"),
    ("compute", "No call stands out.", "wrong"),
    ("compute", "No call was slow: none was timed. Unsure: spans were lost.", "unsure"),
    ("page-faults", "Largest cause: 30.0 ms of page faults in top > mid > site", "right"),
    ("page-faults", RAN + "top > mid > site", "unsure"),
    ("lock", LOCK + 'Held up by thread 101 "holder", in start_thread > loop > guilty.', "right"),
    ("lock", LOCK, "unsure"),
    ("lock", LOCK + 'Held up by thread 101 "holder".', "unsure"),
    ("lock", LOCK + 'Held up by thread 101 "holder", in loop.', "unsure"),
    ("lock", "Largest cause: 30.0 ms blocked in top > mid > site", "unsure"),
    ("lock", LOCK + 'Held up by thread 107 "neighbour".', "wrong"),
    ("lock", LOCK + 'Held up by thread 107 "neighbour", in loop > guilty.', "wrong"),
    ("lock", LOCK + 'Held up by thread 101 "holder", in loop > other.', "wrong"),
    ("lock", LOCK + 'Held up by thread 101 "holder", sleeping in loop > guilty.', "wrong"),
    ("lock", LOCK + "Ended by a timer.", "wrong"),
    ("lock", RAN + "top > mid > site", "wrong"),
    ("chain", LOCK + 'Held up by thread 101 "holder", through thread 102 "middle", in loop > guilty.', "right"),
    ("chain", LOCK + 'Held up by thread 102 "middle", waiting for I/O in relay > read.', "unsure"),
    ("chain", LOCK + 'Held up by thread 102 "middle", in relay.', "wrong"),
    ("sleep", SLEEP + "Ended by a timer.", "right"),
    ("sleep", SLEEP + "Ended by a disk.", "wrong"),
    ("sleep", SLEEP + 'Held up by thread 107 "neighbour", in other.', "wrong"),
    ("preemption", PREEMPTED + 'Ran instead: thread 101 "holder".', "right"),
    ("preemption", PREEMPTED, "unsure"),
    ("preemption", PREEMPTED + 'Ran instead: thread 107 "neighbour".', "wrong"),
    ("preemption", RAN + "top > mid > site", "wrong"),
    ("stop", "Largest cause: 30.0 ms stopped by a signal in top", "right"),
    ("stop", "Largest cause: 30.0 ms stopped by a signal in top > other", "wrong"),
    ("stop", PREEMPTED, "wrong"),
    ("nothing", "No call was slow: the trigger never fired.", "right"),
    ("nothing", "Largest cause: 90.0 us in top > mid", "wrong"),
])
def test_verdicts(cause: str, verdict: str, expected: str) -> None:
    assert grade(verdict, truth_of(cause)) == expected


def test_a_verdict_on_a_call_that_never_was_is_wrong() -> None:
    verdict = parse_verdict("top: the slowest of 21 calls took 90.0 ms. " + RAN + "top > mid > site")
    assert score_verdict(verdict, truth_of("compute")) == wrong("no slow call took that long")


def test_only_under_until_may_a_path_begin_with_a_function_that_has_returned() -> None:
    truth = truth_of("compute")
    assert grade(RAN + "begin > mid > site", truth) == "wrong"
    truth.answer.span = "begin"
    assert grade(RAN + "begin > mid > site", truth) == "right"
    assert grade(RAN + "begin..end", truth) == "unsure"


def test_a_real_preemption_is_neither_right_nor_wrong() -> None:
    truth = truth_of("nothing", call(31, delay=30))
    assert truth.disturbance() == "another call was preempted"
    assert grade(PREEMPTED, truth) == "aside"
    assert grade(RAN + "top > mid", truth) == "wrong"
    assert grade(SLEEP, truth) == "wrong"
    assert grade(SLEEP, replace(truth, language="go")) == "aside"
    assert grade(RAN + "top > mid", replace(truth, language="go")) == "wrong"


def test_a_victim_of_preemption_may_be_slow_by_its_own_work() -> None:
    truth = replace(truth_of("preemption"), threshold_ns=8 * MS)
    assert truth.disturbance() is None and grade(RAN + "top > mid > site", truth) == "wrong"
    truth.calls[-1] = call(31, cpu=9, delay=22, plant=30, planted=True)
    assert truth.disturbance() == "a planted call was slow without its rival"
    assert [grade(RAN + path, truth) for path in ("top > mid > site", "top > other")] == ["aside", "wrong"]


@pytest.mark.parametrize("planted, reason", [
    (call(31, cpu=31, plant=30), None),
    (call(31, cpu=16, delay=15, plant=30), "a planted call was also preempted"),
    (call(31, cpu=2, plant=30), "the plant did not take"),
    (call(9, cpu=9, plant=8), "the plant did not take"),
])
def test_a_run_counts_only_if_its_plant_took(planted: Call, reason: str | None) -> None:
    truth = truth_of("compute")
    truth.calls[-1] = replace(planted, planted=True)
    assert truth.disturbance() == reason
    result = Result(1, "compute", "c", "sample", (RIGHT, wrong("")), reason)
    assert [result.word(0), result.word(1)] == ["disturbed" if reason else "right", "wrong"]


def table(*changes: dict[str, object]) -> str:
    row = {"kind": "waiting", "name": "site", "path": "top;mid;site", "calls": 1, "total_extra_ns": 30 * MS,
           "woken_by": "thread", "waker_name": "holder", "tid": 100, "start_ns": 0, "dur_ns": 31 * MS, "arguments": "-",
           "phrase": "lock", "holder_path": "loop;guilty", "command": "-", "object": "-", "flags": "-"}
    return "".join("\t".join(map(str, line)) + "\n" for line in (row, *((row | change).values() for change in changes)))


NOISE = {"kind": "preempted", "phrase": "preempted", "holder_path": "-", "dur_ns": 21 * MS}


@pytest.mark.parametrize("groups, expected", [
    (table({}), Grade.RIGHT),
    (table({}, NOISE), Grade.RIGHT),
    (table(NOISE), Grade.UNSURE),
    (table({"holder_path": "-"}), Grade.UNSURE),
    (table({"kind": "unknown"}), Grade.UNSURE),
    (table(), Grade.WRONG),
    (table({"calls": 2}), Grade.WRONG),
    (table({"name": "other"}), Grade.WRONG),
    (table({"holder_path": "loop;other"}), Grade.WRONG),
    (table({"holder_path": "-", "woken_by": "timer"}), Grade.WRONG),
    (table({}, {"dur_ns": 21 * MS}), Grade.WRONG),
    (table({}, {"kind": "running", "phrase": "-", "dur_ns": 2 * MS}), Grade.WRONG),
], ids=lambda value: value.name if isinstance(value, Grade) else "groups")
def test_groups(groups: str, expected: Grade) -> None:
    truth = truth_of("lock", call(21, delay=20))
    assert truth.disturbance() is None
    assert score_groups(parse_groups(groups), truth).grade == expected


@pytest.mark.parametrize("text", ["", HEADLINE + "\n\n" + RAN + "top", HEADLINE + "Largest cause: 3 ms dozing in top"])
def test_new_wording_is_not_taken_for_an_answer(text: str) -> None:
    with pytest.raises(Unreadable):
        parse_verdict(text)


def test_stages_are_read() -> None:
    verdict = parse_verdict("""\
[request] on port 80 took 100 ms, where 1.00 ms is typical.
  40.0 ms waiting in a queue (inferred), typically
    20.0 us, while thread 7 "pool" was in
     30.0 ms  75%  top > mid >
                   site > usleep (sleep)
     10.0 ms  25%  other
  30.0 ms waiting for 127.0.0.1:81, typically 0 ns
  20.0 ms being served by thread 7 "pool" (inferred), in
     20.0 ms 100%  small
  9.50 ms set aside, while thread 8 served others or was idle
  500 us elsewhere
Largest cause: 30.0 ms sleeping in [request] > [in queue] > top > mid > site
Waited on /var/a.log
Ended by a timer
""")
    assert (verdict.call_ns, verdict.typical_ns, verdict.elsewhere_ns) == (100 * MS, MS, MS // 2)
    assert (verdict.socket, verdict.waited_on, stage_of(verdict.path)) == ("port 80", "/var/a.log", "queue")
    paths = (StagePath(30 * MS, "sleep", ("top", "mid", "site", "usleep")), StagePath(10 * MS, "-", ("other",)))
    assert verdict.stages == (Stage("queue", 40 * MS, 20_000, None, 7, "pool", paths, True),
                              Stage("upstream", 30 * MS, 0, "127.0.0.1:81"),
                              Stage("own", 20 * MS, None, None, 7, "pool", (StagePath(20 * MS, "-", ("small",)),), True),
                              Stage("aside", 9_500_000, thread=8))
    with pytest.raises(Unreadable):
        parse_verdict("[request] took 3 ms.\n  3 ms dozing\n" + RAN + "top")


def test_the_truth_survives_its_file() -> None:
    for cause in ("chain", "preemption"):
        assert Truth.from_json(truth_of(cause).to_json()) == truth_of(cause)


def test_plans_repeat_and_cover_every_cause_with_names_that_tell_nothing() -> None:
    plans = [plan_for(seed) for seed in range(1, 101)]
    assert plans == [plan_for(seed) for seed in range(1, 101)]
    assert {plan.cause for plan in plans} == set(CAUSES)
    names = [name for plan in plans for name in (*plan.functions, *(role.name for role in plan.roles))]
    assert all(re.fullmatch(r"([a-z][aeiou]){2,3}_([a-z][aeiou]){2,3}", name) for name in names)


@pytest.mark.parametrize("language, plant, expected", [("go", 30, "aside"), ("go", 10, "wrong"), ("c", 30, "wrong")])
def test_a_goroutines_threads_may_have_been_delayed_for_others(language: str, plant: int, expected: str) -> None:
    truth = replace(truth_of("sleep"), language=language, calls=[call(1)] * 20 + [call(31, plant=plant, delay=28, planted=True)])
    assert grade(SLEEP, truth) == expected
