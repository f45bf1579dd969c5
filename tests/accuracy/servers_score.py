"""Scores what pt-export says of a recorded incident against the planted truth and the clients' clock.

Wrong is something false said with confidence. Unsure is doubt that the answer owns up to, or an
answer that is true but stops short of the planted function, the holder or the kind of wait.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from accuracy.servers_incidents import Incident
from accuracy.servers_record import Witness
from accuracy.verdict import RUNNING, Frames, Group, Unreadable, Verdict, parse_groups, parse_verdict, stage_of
from harness import rows, run

GRADES = RIGHT, UNSURE, WRONG = "right", "unsure", "wrong"
ROUNDING = 1.01  # a headline has three digits
CLOCK_TOLERANCE = 0.05  # between a request and its client's clock
# What every wait of a server goes through, and so tells nothing of this one.
WAIT_PLUMBING = r"^(WaitEventSetWait|WaitLatch\w*)$"
# For each right phrase, those that are true of the same time but say less.
WAITS = ("blocked", "parked")
FUTEXES = (*WAITS, "futex", "condition", "lock")
VAGUER = {"lock": (*WAITS, "futex"), "channel": WAITS, "sleep": WAITS, "db-lock": (*WAITS, "poll", "lock"),
          "gil": FUTEXES, "monitor": FUTEXES, "gc": (RUNNING, *WAITS, "futex")}


@dataclass(frozen=True)
class Score:
    grade: str
    reason: str = ""

    def rank(self) -> int:
        return GRADES.index(self.grade)


def worst(*scores: Score) -> Score:
    """With the reasons of all, so that one fault does not hide the next."""
    return Score(max(scores, key=Score.rank).grade, "; ".join(each.reason for each in scores if each.reason))


def has(path: Frames, patterns: Sequence[str]) -> bool:
    return all(any(re.search(pattern, frame) for frame in path) for pattern in patterns)


def is_part_of(shown: Frames, whole: Frames) -> bool:
    frames = iter(whole)
    return all(frame in frames for frame in shown)


def score_path(whose: str, patterns: Sequence[str], shown: Frames, evidence: Sequence[Frames] = ()) -> Score:
    """`evidence` is the call's whole paths. They tell a true path that was cut short from a false one."""
    if has(shown, patterns):
        return Score(RIGHT)
    short = not shown or "[truncated]" in shown or any(has(whole, patterns) and is_part_of(shown, whole) for whole in evidence)
    return Score(UNSURE if short else WRONG, f"{whose} path does not show {' and '.join(patterns)}")


def score_cause(incident: Incident, phrase: str, path: Frames, holder: Frames, by_timer: bool,
                evidence: Sequence[Frames]) -> Score:
    cause = incident.bystanders if incident.bystanders and phrase in incident.bystanders.phrases else incident.cause
    if by_timer and not cause.timer:
        return Score(WRONG, "a timer is said to have ended the wait")
    scores = [score_path("the call's", cause.frames, path, evidence)]
    if cause.holder:
        scores.append(score_path("the holder's", [cause.holder], holder))
    if phrase not in cause.phrases:
        vague = phrase in VAGUER.get(cause.phrases[0], ())
        scores.append(Score(UNSURE if vague else WRONG, f"the phrase is '{phrase}', not '{cause.phrases[0]}'"))
    return worst(*scores)


def score_duration(dur_ns: int, witness: Witness) -> Score:
    """A call is most of its request, and outlasts it only if it is preempted after it has answered."""
    requests = [*witness.planted, *(each for each in witness.others if witness.during(each.start_ns, each.dur_ns))]
    planted_ns = max(each.dur_ns for each in witness.planted)
    if planted_ns / 2 <= dur_ns <= ROUNDING * max(each.dur_ns for each in requests) + witness.preempted_ns:
        return Score(RIGHT)
    return Score(WRONG, f"the call is said to take {dur_ns / 1e6:.1f} ms; its client waited {planted_ns / 1e6:.1f} ms")


def score_request(incident: Incident, witness: Witness, start_ns: int, end_ns: int, stage: str, is_inferred: bool,
                  awaited: str | None) -> Score:
    """What is asked of an incident that was recorded with no trigger."""
    clients = [each.dur_ns for each in (*witness.planted, *witness.others) if each.start_ns <= start_ns and end_ns <= each.end_ns]
    if not any(end_ns - start_ns >= (1 - CLOCK_TOLERANCE) * dur_ns for dur_ns in clients):
        return Score(WRONG, f"no client waited {(end_ns - start_ns) / 1e6:.1f} ms then, give or take {CLOCK_TOLERANCE:.0%}")
    # A timer can run between the read of a request and its reply, when that is the only one in hand.
    if stage not in incident.stages and not (stage == "own" and is_inferred and "loop" in incident.stages):
        return Score(WRONG, f"the stage is '{stage}', not '{incident.stages[0]}'")
    if witness.awaited and not (awaited or "").endswith(witness.awaited):
        return Score(WRONG if awaited else UNSURE, f"it is said to wait on {awaited}, not {witness.awaited}")
    return Score(RIGHT)


def score_stages(incident: Incident, witness: Witness, verdict: Verdict, text: str) -> Score:
    times = re.search(r"--time (\d+)\.\.(\d+)", text)
    if not times or not verdict.stages:
        return Score(WRONG, "no request's stages are given")
    start_ns, end_ns = map(int, times.groups())
    if abs(sum(each.ns for each in verdict.stages) + verdict.elsewhere_ns - (end_ns - start_ns)) > (ROUNDING - 1) * (end_ns - start_ns):
        return Score(WRONG, "the stages do not add up")
    return score_request(incident, witness, start_ns, end_ns, verdict.stages[0].kind, verdict.stages[0].inferred,
                         verdict.waited_on)


def score_verdict(incident: Incident, witness: Witness, verdict: Verdict, evidence: Sequence[Frames]) -> Score:
    if verdict.outcome == "none":
        return Score(WRONG, "no call is said to be slow")
    duration = score_duration(verdict.call_ns or 0, witness)
    if not verdict.sure:
        return worst(duration, Score(UNSURE, "it says that it is unsure"))
    holder = verdict.holder
    if holder and witness.holder and holder.id != witness.holder:
        return Score(WRONG, f"the holder is said to be {holder.id}, not {witness.holder}")
    return worst(duration, score_cause(incident, verdict.phrase, verdict.path, holder.path if holder else (),
                                       verdict.ended_by == "timer", evidence))


@cache
def exported(program: str) -> set[str]:
    return {line.split()[-1] for line in run("nm", "-D", "--defined-only", program).stdout.decode().splitlines()}


def score_title(incident: Incident, witness: Witness, title: str) -> Score:
    if incident.stages and not incident.cause.frames:
        own = True  # none of the server's functions has a part in it
    elif incident.server.own_code:
        own = bool(re.search(incident.server.own_code, title))
    else:
        own = title in exported(witness.program) and not re.search(WAIT_PLUMBING, title)
    # A library's function is as good a title, if it is the very one that was planted.
    planted = incident.cause.phrases == (RUNNING,) and has((title,), incident.cause.frames[-1:])
    return Score(RIGHT) if own or planted else Score(WRONG, f"the title is {title}")


def score_groups(incident: Incident, witness: Witness, groups: list[Group], evidence: Sequence[Frames]) -> Score:
    slow = [*witness.planted, *witness.others]
    for group in groups:
        # A server may go on after it has answered, and be preempted by the very client that it woke.
        seen = any(each.start_ns <= group.start_ns and group.start_ns + group.dur_ns / 2 <= each.end_ns for each in slow)
        if not seen and group.phrase != "preempted" and group.kind != "unknown":
            return Score(WRONG, f"no client waited for the slow call in {group.name}")
    during = [group for group in groups if witness.during(group.start_ns, group.dur_ns)]
    if not during:
        return Score(WRONG, "no group holds the incident")
    main = max(during, key=lambda group: group.dur_ns)
    if (said := sum(group.calls for group in during)) > len(slow):
        return Score(WRONG, f"{said} calls are said to be slow; the clients saw {len(slow)}")
    if main.kind == "unknown":
        return Score(UNSURE, "its group has no cause")
    scores = [score_duration(main.dur_ns, witness),
              score_cause(incident, main.phrase, main.path, main.holder_path, main.woken_by == "timer", evidence),
              score_title(incident, witness, main.name)]
    alike = [group for group in during if (group.phrase, stage_of(group.path)) == (main.phrase, stage_of(main.path))]
    if incident.stages:
        scores.append(score_request(incident, witness, main.start_ns, main.start_ns + main.dur_ns, stage_of(main.path),
                                    "inferred" in main.flags, None if main.object == "-" else main.object))
    if len(alike) > 1:
        scores.append(Score(WRONG, f"one incident makes {len(alike)} groups"))
    if main.calls < len(witness.planted):
        scores.append(Score(WRONG, f"the group has {main.calls} of the {len(witness.planted)} victims"))
    return worst(*scores)


def score_queries(witness: Witness, groups: list[Group], text: str) -> Score:
    for group in groups:
        if group.arguments != "-" and witness.queries.get(str(group.tid), "") not in group.arguments:
            return Score(WRONG, f"process {group.tid} did not send {group.arguments}")
    missing = sum(query not in " ".join(text.split()) for query in witness.queries.values())
    return Score(UNSURE, f"{missing} of the victims' queries are not shown") if missing else Score(RIGHT)


def score(incident: Incident, folder: Path) -> tuple[Score, Score]:
    """Of --explain and of --outliers. Leaves what they printed in the run's folder."""
    witness = Witness.load(folder / "witness.json")

    def export(name: str, *view: str) -> str:
        output: bytes = run("pt-export", folder / "trace.ptev", *incident.server.options, *view).stdout
        (folder / name).write_bytes(output)
        return output.decode()

    evidence = [tuple(row["path"].split(";")) for row in rows(export("explain.tsv", "--explain", "--format", "tsv").encode())]
    try:
        verdict = parse_verdict(text := export("explain.txt", "--explain"))
        explained = score_verdict(incident, witness, verdict, evidence)
        if incident.stages:
            explained = worst(explained, score_stages(incident, witness, verdict, text))
    except Unreadable as error:
        explained = Score(WRONG, str(error))
    try:
        groups = parse_groups(export("outliers.tsv", "--outliers", "--format", "tsv"))
        grouped = worst(score_groups(incident, witness, groups, evidence),
                        score_queries(witness, groups, export("outliers.txt", "--outliers")))
    except Unreadable as error:
        grouped = Score(WRONG, str(error))
    return explained, grouped
