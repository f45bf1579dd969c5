"""The scorer of incidents in servers tells right answers from each kind of wrong one."""

from dataclasses import replace

import pytest

from accuracy.servers_incidents import INCIDENTS
from accuracy.servers_record import Request, Witness
from accuracy.servers_score import score_groups, score_queries, score_verdict
from accuracy.verdict import Group, parse_verdict

MS = 10**6
MUTEX = next(each for each in INCIDENTS if each.name == "go-mutex")
WITNESS = Witness([Request(1000 * MS, 1301 * MS)] * 2, [], 0, "service", None, {})
PATH = ("main.handle", "main.lookUp", "runtime.gopark")
HEADLINE = "main.handle: the slowest of 900 calls took 300 ms, against 5 us. "
CAUSE = "Largest cause: 299 ms waiting for a lock in main.handle > main.lookUp. "
HOLDER = "Held up by a goroutine on thread 7, in main.rebuildIndex > main.work."
GROUP = Group("waiting", "lock", "main.lookUp", PATH, ("main.rebuildIndex",), 2, 600 * MS, "thread", "service", 7,
              1000 * MS, 300 * MS, "-")


@pytest.mark.parametrize("text, grade", [
    (HEADLINE + CAUSE + HOLDER, "right"),
    (HEADLINE + CAUSE, "unsure"),
    (HEADLINE + CAUSE.replace("waiting for a lock", "parked") + HOLDER, "unsure"),
    (HEADLINE + "Cause unknown: no samples.", "unsure"),
    (HEADLINE + CAUSE.replace("main.lookUp", "... > runtime.gopark") + HOLDER, "unsure"),
    (HEADLINE + CAUSE.replace("lookUp", "query") + HOLDER, "wrong"),
    (HEADLINE + CAUSE.replace("a lock", "a channel") + HOLDER, "wrong"),
    (HEADLINE + CAUSE + HOLDER.replace("rebuildIndex", "migrate"), "wrong"),
    (HEADLINE + CAUSE + "Ended by a timer.", "wrong"),
    (HEADLINE.replace("300 ms", "400 ms") + CAUSE + HOLDER, "wrong"),
    (HEADLINE.replace("300 ms", "100 ms") + CAUSE + HOLDER, "wrong"),
    (HEADLINE + "No call stands out.", "wrong"),
])
def test_verdicts(text: str, grade: str) -> None:
    assert score_verdict(MUTEX, WITNESS, parse_verdict(text), [PATH]).grade == grade


@pytest.mark.parametrize("groups, grade", [
    ([GROUP], "right"),
    ([replace(GROUP, holder_path=())], "unsure"),
    ([replace(GROUP, kind="unknown")], "unsure"),
    ([], "wrong"),
    ([replace(GROUP, name="runtime.gopark")], "wrong"),
    ([replace(GROUP, calls=1)], "wrong"),
    ([replace(GROUP, calls=3)], "wrong"),
    ([replace(GROUP, calls=1)] * 2, "wrong"),
    ([GROUP, replace(GROUP, start_ns=5000 * MS)], "wrong"),
])
def test_groups(groups: list[Group], grade: str) -> None:
    assert score_groups(MUTEX, WITNESS, groups, [PATH]).grade == grade


@pytest.mark.parametrize("arguments, text, grade", [
    ("select 1", "select 1, select 2", "right"), ("select 1", "select 1", "unsure"), ("select 2", "select 1, select 2", "wrong"),
])
def test_each_victim_has_its_own_query(arguments: str, text: str, grade: str) -> None:
    witness = replace(WITNESS, queries={"7": "select 1", "8": "select 2"})
    assert score_queries(witness, [replace(GROUP, arguments=arguments)], text).grade == grade
