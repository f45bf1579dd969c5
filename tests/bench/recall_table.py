"""How many of 100 planted spikes are caught and explained, as root and as an ordinary user."""

import os
from collections.abc import Iterator
from pathlib import Path

from recall import MS, US, Outcome, Scenario, record

SPIKES = 100
SCENARIOS = {
    "a threshold of 50 us": Scenario(threshold=50 * US),
    "500 us": Scenario(threshold=500 * US),
    "5 ms": Scenario(),
    "50 ms, 1,000 calls a second": Scenario(threshold=50 * MS, rate=1000),
    "a million calls a second offered, 2 threads": Scenario(threads=2, rate=1_000_000),
    "200 threads": Scenario(threads=200),
    "ten call sites": Scenario("sites"),
    "through a pointer": Scenario("pointer"),
    "ending in a tail call": Scenario("tail"),
    "ending in an exception": Scenario("exception"),
    "slow in fork": Scenario("fork"),
    "each in a new worker process": Scenario("workers"),
    "Go, 50 goroutines": Scenario(threads=50, is_go=True),
    "Go, ending in a panic": Scenario("exception", threads=50, is_go=True),
    "the recorder stopped for a second": Scenario(stops_recorder=True),
}


def describe(outcome: Outcome) -> str:
    verdicts = outcome.verdicts()
    return (f"{len(outcome.caught)} caught ({verdicts['right']} right, {verdicts['unsure']} unsure, {verdicts['wrong']} wrong),"
            f" {len(outcome.invented)} invented, {outcome.untimed:,} untimed, at {outcome.rate:,.0f} a second")


def measure(work: Path) -> Iterator[tuple[str, str, str]]:
    for name, scenario in SCENARIOS.items():
        if os.getuid() == 0:
            yield f"spikes as root: {name}", describe(record(scenario, SPIKES, "root")), "99 caught, none invented"
        yield f"spikes as a user: {name}", describe(record(scenario, SPIKES, "ordinary")), "none invented"
