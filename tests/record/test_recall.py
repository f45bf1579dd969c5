"""Every planted spike is caught and none is invented, by the log of a service under load."""

import pytest
from recall import US, Scenario, record

SPIKES = 12
SCENARIOS = {
    "500us": Scenario(threshold=500 * US, rate=20_000),
    "threads": Scenario(threads=200, rate=20_000),
    **{shape: Scenario(shape, rate=20_000) for shape in ("sites", "pointer", "tail", "exception", "fork", "workers")},
    "cold-exception": Scenario("exception", rate=200),
    "go": Scenario(threads=10, rate=20_000, is_go=True),
    "go-panic": Scenario("exception", threads=10, rate=20_000, is_go=True),
    "stopped": Scenario(rate=20_000, stops_recorder=True),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_root_catches_and_explains_every_spike(name):
    outcome = record(SCENARIOS[name], SPIKES, "root")
    assert (len(outcome.caught), outcome.invented) == (SPIKES, []), outcome.messages
    assert not outcome.verdicts()["wrong"]


def test_two_capabilities_do_as_well_as_root():
    outcome = record(SCENARIOS["sites"], SPIKES, "capable")
    assert (len(outcome.caught), outcome.invented) == (SPIKES, []), outcome.messages


def test_breakpoints_that_are_left_over_see_exceptions():
    outcome = record(Scenario("exception", rate=200), SPIKES, "ordinary")
    assert (len(outcome.caught), outcome.invented) == (SPIKES, []), outcome.messages


@pytest.mark.parametrize("user, name", [*(("ordinary", name) for name in ("sites", "pointer", "tail", "exception", "go", "stopped")),
                                        ("root-without-bpf", "threads")])
def test_breakpoints_invent_nothing_and_own_up_to_what_they_miss(user, name):
    outcome = record(SCENARIOS[name], SPIKES, user)
    assert outcome.invented == [] and len(outcome.caught) + outcome.untimed >= SPIKES, outcome.messages
