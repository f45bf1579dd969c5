"""Scores what pt-export says of a recorded incident against the planted truth and the clients' clock.

Wrong is something false said with confidence. Unsure is doubt that the answer owns up to, or an
answer that is true but stops short of the planted function or of the holder.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness import rows, run
from servers_incidents import Cause, Incident
from servers_record import Witness
from verdict import RUNNING, Frames, Group, Unreadable, Verdict, parse_groups, parse_verdict

GRADES = RIGHT, UNSURE, WRONG = "right", "unsure", "wrong"
ROUNDING = 1.01  # a headline has three digits
# What every wait of a server goes through, and so tells nothing of this one.
WAIT_PLUMBING = r"^(WaitEventSetWait|WaitLatch\w*)$"


@dataclass(frozen=True)
class Score:
    grade: str
    reason: str = ""

    def rank(self) -> int:
        return GRADES.index(self.grade)


def worst(*scores: Score) -> Score:
    return max(scores, key=Score.rank)


def has(path: Frames, patterns: Sequence[str]) -> bool:
    return all(any(re.search(pattern, frame) for frame in path) for pattern in patterns)


def score_path(whose: str, patterns: Sequence[str], shown: Frames, whole: Frames = ()) -> Score:
    """`whole` is the path before it was shortened for the verdict, where that is known."""
    if has(shown, patterns):
        return Score(RIGHT)
    admitted = not shown or "[truncated]" in (*shown, *whole) or has(whole, patterns)
    return Score(UNSURE if admitted else WRONG, f"{whose} path does not show {' and '.join(patterns)}")


def score_cause(cause: Cause, phrase: str, path: Frames, whole: Frames, holder: Frames, by_timer: bool) -> Score:
    if phrase not in cause.phrases:
        return Score(WRONG, f"the phrase is '{phrase}', not '{cause.phrases[0]}'")
    if by_timer and not cause.timer:
        return Score(WRONG, "a timer is said to have ended the wait")
    found = score_path("the call's", cause.frames, path, whole)
    return worst(found, score_path("the holder's", [cause.holder], holder)) if cause.holder else found


def score_incident(incident: Incident, phrase: str, path: Frames, whole: Frames, holder: Frames, by_timer: bool) -> Score:
    causes = [incident.cause, *([incident.bystanders] if incident.bystanders else [])]
    cause = next((each for each in causes if phrase in each.phrases), incident.cause)
    return score_cause(cause, phrase, path, whole, holder, by_timer)


def score_duration(dur_ns: int, witness: Witness) -> Score:
    """A call lies within its request, and is most of it."""
    requests = [*witness.planted, *(each for each in witness.others if witness.during(each.start_ns, each.dur_ns))]
    planted_ns = max(each.dur_ns for each in witness.planted)
    if planted_ns / 2 <= dur_ns <= ROUNDING * max(each.dur_ns for each in requests):
        return Score(RIGHT)
    return Score(WRONG, f"the call is said to take {dur_ns / 1e6:.1f} ms; its client waited {planted_ns / 1e6:.1f} ms")


def score_verdict(incident: Incident, witness: Witness, verdict: Verdict, whole: Frames) -> Score:
    if verdict.outcome == "none":
        return Score(WRONG, "no call is said to be slow")
    duration = score_duration(verdict.call_ns or 0, witness)
    if not verdict.sure:
        return worst(duration, Score(UNSURE, "it says that it is unsure"))
    holder = verdict.holder
    if holder and witness.holder and holder.id != witness.holder:
        return Score(WRONG, f"the holder is said to be {holder.id}, not {witness.holder}")
    return worst(duration, score_incident(incident, verdict.phrase, verdict.path, whole, holder.path if holder else (),
                                          verdict.ended_by == "timer"))


@cache
def exported(program: str) -> set[str]:
    return {line.split()[-1] for line in run("nm", "-D", "--defined-only", program).stdout.decode().splitlines()}


def score_title(incident: Incident, witness: Witness, title: str) -> Score:
    if incident.server.own_code:
        own = bool(re.search(incident.server.own_code, title))
    else:
        own = title in exported(witness.program) and not re.search(WAIT_PLUMBING, title)
    # A library's function is as good a title, if it is the very one that was planted.
    planted = incident.cause.phrases == (RUNNING,) and has((title,), incident.cause.frames[-1:])
    return Score(RIGHT) if own or planted else Score(WRONG, f"the title is {title}")


def score_groups(incident: Incident, witness: Witness, groups: list[Group]) -> Score:
    slow = [*witness.planted, *witness.others]
    for group in groups:
        if not any(each.start_ns <= group.start_ns and group.start_ns + group.dur_ns <= each.end_ns for each in slow):
            # A server may go on after it has answered, and be preempted by the very client that it woke.
            if group.phrase != "preempted" and group.kind != "unknown":
                return Score(WRONG, f"no client waited for the slow call in {group.name}")
    during = [group for group in groups if witness.during(group.start_ns, group.dur_ns)]
    if not during:
        return Score(WRONG, "no group holds the incident")
    main = max(during, key=lambda group: group.dur_ns)
    if main.kind == "unknown":
        return Score(UNSURE, "its group has no cause")
    scores = [score_duration(main.dur_ns, witness),
              score_incident(incident, main.phrase, main.path, (), main.holder_path, main.woken_by == "timer"),
              score_title(incident, witness, main.name)]
    alike = [group for group in during if group.phrase == main.phrase]
    if len(alike) > 1:
        scores.append(Score(WRONG, f"one incident makes {len(alike)} groups"))
    if not len(witness.planted) <= main.calls <= len(slow):
        scores.append(Score(WRONG, f"the group has {main.calls} calls; {len(witness.planted)} were planted"
                                   f" and {len(slow)} were slow"))
    return worst(*scores)


def score(incident: Incident, folder: Path) -> tuple[Score, Score]:
    """Of --explain and of --outliers. Leaves what they printed in the run's folder."""
    witness = Witness.load(folder / "witness.json")

    def export(name: str, *view: str) -> bytes:
        output: bytes = run("pt-export", folder / "trace.ptev", *incident.server.options, *view).stdout
        (folder / name).write_bytes(output)
        return output

    try:
        paths = rows(export("explain.tsv", "--explain", "--format", "tsv"))
        whole = tuple(paths[0]["path"].split(";")) if paths else ()
        explained = score_verdict(incident, witness, parse_verdict(export("explain.txt", "--explain").decode()), whole)
    except Unreadable as error:
        explained = Score(WRONG, str(error))
    try:
        export("outliers.txt", "--outliers")
        grouped = score_groups(incident, witness, parse_groups(export("outliers.tsv", "--outliers", "--format", "tsv").decode()))
    except Unreadable as error:
        grouped = Score(WRONG, str(error))
    return explained, grouped
