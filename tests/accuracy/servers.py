"""The table of planted incidents in real servers: records each under load, and scores pt-export's answers."""

import argparse
import fnmatch
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import pytest

from accuracy.servers_incidents import INCIDENTS, Incident
from accuracy.servers_record import record
from accuracy.servers_score import GRADES, RIGHT, WRONG, Score, score
from harness import BUILD, symbolized
from live import need_check

TRIES_PER_RUN = 4


def record_runs(incident: Incident, runs: int, folder: Path) -> None:
    """A run that the machine disturbed is dropped, before any view of it is seen."""
    shutil.rmtree(folder, ignore_errors=True)
    need_check("BPF")
    kept = 0
    with incident.stage() as stage:
        for _ in range(runs * TRIES_PER_RUN):
            run = folder / str(kept + 1)
            if record(stage, incident.threshold_ms, run).disturbed():
                shutil.rmtree(run)
            else:
                kept += 1
            if kept == runs:
                return
    print(f"{incident.name}: the machine is too busy; {kept} of {runs} runs were undisturbed", file=sys.stderr)


def score_runs(incident: Incident, folder: Path, decode: bool) -> list[tuple[Score, Score]]:
    scores = []
    for run in sorted(folder.glob("[0-9]*")):
        if decode:
            (run / "trace.ptev").write_bytes(symbolized(run / "trace.ptrec"))
        scores.append(score(incident, run))
        for view, each in zip(("--explain", "--outliers"), scores[-1]):
            if each.grade != RIGHT:
                print(f"{run}: {view} is {each.grade}: {each.reason}", file=sys.stderr)
    return scores


def row(server: str, what: str, trigger: str, scores: list[tuple[Score, Score]]) -> str:
    tallies = [" / ".join(str(sum(pair[view].grade == grade for pair in scores)) for grade in GRADES) for view in (0, 1)]
    return f"| {server} | {what} | {trigger} | {len(scores)} | {' | '.join(tallies)} |"


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="incidents: " + " ".join(each.name for each in INCIDENTS))
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="INCIDENT", help="a name or a glob, as in 'go-*'")
    parser.add_argument("--runs", type=int, default=3, help="of each incident (default: 3)")
    parser.add_argument("--folder", type=Path, default=BUILD / "accuracy/servers", help="where the runs are kept")
    parser.add_argument("--again", choices=["export", "decode"], help="score the kept runs, starting at this tool")
    options = parser.parse_args(arguments)
    for pattern in options.patterns:
        if not fnmatch.filter((each.name for each in INCIDENTS), pattern):
            parser.error(f"no incident matches {pattern}")
    return options


def main(arguments: Sequence[str] = ()) -> int:
    """Returns 1 if an answer is wrong, or if an incident has no run to score."""
    options = parse(arguments)
    if os.getuid() == 0 and not options.again:
        os.setpriority(os.PRIO_PROCESS, 0, -10)  # so that a busy machine disturbs few runs
    print("| Server | Incident | Trigger | Runs | `--explain`: right / unsure / wrong | `--outliers`: right / unsure / wrong |")
    print("|---|---|---|---|---|---|")
    results = []
    for incident in INCIDENTS:
        if not any(fnmatch.fnmatch(incident.name, pattern) for pattern in options.patterns):
            continue
        folder = options.folder.resolve() / incident.name
        try:
            if not options.again:
                record_runs(incident, options.runs, folder)
        except pytest.skip.Exception as missing:
            print(f"{incident.name}: not measured: {missing}", file=sys.stderr)
        results.append(score_runs(incident, folder, options.again == "decode"))
        print(row(incident.server.name, incident.what, "none" if incident.stages else incident.server.trigger, results[-1]), flush=True)
    scores = [pair for runs in results for pair in runs]
    print(row("All", "", "", scores))
    return int(not all(results) or any(each.grade == WRONG for pair in scores for each in pair))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
