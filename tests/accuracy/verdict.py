"""Reads what `pt-export --explain` and `pt-export --outliers --format tsv` say into records.

Nothing here knows what is true. Text that fits no known form raises Unreadable, so that a change
of wording cannot pass for an answer.
"""

import re
from dataclasses import dataclass, replace
from typing import Literal

Frames = tuple[str, ...]  # outermost first

RUNNING = "-"
# Each phrase of --explain, and its word in the `phrase` column of --outliers.
PHRASES = {
    "waiting for a lock": "lock",
    "spinning on a lock": "spin",
    "yielding to others": "yield",
    "waiting for a condition": "condition",
    "waiting on a futex": "futex",
    "sleeping": "sleep",
    "waiting for I/O": "io",
    "waiting for an event": "poll",
    "waiting for an exit": "join",
    "waiting for a page": "fault",
    "waiting for another server": "upstream",
    "set aside": "aside",
    "blocked": "blocked",
    "parked": "parked",
    "preempted": "preempted",
    "throttled by its cgroup's CPU quota": "throttled",
    "stopped by a signal": "stopped",
    "of page faults": "page-faults",
    "of a signal handler": "signal",
    "of garbage collection": "gc",
    "at a safepoint": "safepoint",
    "waiting for the GIL": "gil",
    "waiting for a Java monitor": "monitor",
    "waiting for a database lock": "db-lock",
    "waiting for a channel": "channel",
    "of the recorder's own probes": "recorder",
}
# The same kinds, as they stand in parentheses after a stage's path.
NOUNS = {
    "spin lock": "spin", "yield": "yield", "page fault": "page-faults", "signal handler": "signal",
    "garbage collection": "gc", "safepoint": "safepoint", "lock wait": "lock", "wait for the GIL": "gil",
    "wait for a Java monitor": "monitor", "wait for a database lock": "db-lock", "wait for a condition": "condition",
    "futex wait": "futex", "wait for a channel": "channel", "sleep": "sleep", "wait for I/O": "io",
    "wait for an event": "poll", "wait for an exit": "join", "wait for a page": "fault", "stopped": "stopped",
    "set aside": "aside", "blocked": "blocked", "parked": "parked", "preempted": "preempted", "throttled": "throttled",
    "the recorder": "recorder",
}
# How each stage's line begins, and its kind.
STAGES = {"waiting in the socket": "socket", "waiting in a queue": "queue", "sharing an event loop": "loop",
          "set aside": "aside", "waiting for": "upstream", "being served": "own", "on its goroutine": "own",
          "alone on an event loop": "own"}
_STAGE_FRAMES = {"[in socket]": "socket", "[in queue]": "queue", "[event loop]": "loop", "[set aside]": "aside"}

_PHRASE = "|".join(map(re.escape, PHRASES))
_TIME = r"[\d.]+ (?:ns|us|ms|s)\b"
_UNITS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
_OPENING = r"Largest (?:cause|part): |Cause unknown|No call stands out|No call was slow"
_SENTENCE = re.compile(rf" (?={_OPENING}|For \S+ \S+ of that time|Waited on |Held up by |Ended by |Ran instead: "
                       r"|Too few samples|Unsure:)")
_THREAD = r'(?:thread|process) (?P<thread>-?\d+)(?: "(?P<name>[^"]*)")?(?: of process \d+)?'
_STAGE = re.compile(rf"(?P<time>{_TIME}) (?P<kind>{'|'.join(STAGES)})(?: by (?P<server>.+?)| (?P<address>.+?))??"
                    rf"(?P<inferred> \(inferred\))?(?:, typically (?P<typical>{_TIME}))?"
                    r"(?:, in|, while (?P<taker>.+) (?:was in|served others or was idle))?")


class Unreadable(ValueError):
    pass


@dataclass(frozen=True)
class Culprit:
    """Who held the call up, at the far end of the chain of waits, or who ran instead of it."""

    text: str
    id: int | None = None  # of the thread or process; a goroutine has none
    name: str | None = None
    phrase: str = RUNNING
    path: Frames = ()


@dataclass(frozen=True)
class StagePath:
    """Where some of a stage's extra time went. Only the last few frames are given."""

    ns: int
    phrase: str
    path: Frames


@dataclass(frozen=True)
class Stage:
    """A line under a span's headline."""

    kind: str  # a value of STAGES
    ns: int
    typical_ns: int | None = None
    address: str | None = None  # of the other server
    thread: int | None = None  # that served the span, or was busy while it waited
    thread_name: str | None = None
    paths: tuple[StagePath, ...] = ()
    inferred: bool = False


@dataclass(frozen=True)
class Verdict:
    text: str
    outcome: Literal["cause", "unknown", "none"]  # "none": no call stands out, or none was slow
    call_ns: int | None = None  # how long the call took, as rounded in the headline
    sure: bool = True
    cause_ns: int | None = None
    phrase: str = RUNNING  # a value of PHRASES
    path: Frames = ()
    holder: Culprit | None = None
    ended_by: str | None = None  # timer, disk, network or interrupt
    ran_instead: Culprit | None = None
    waited_on: str | None = None  # a file's path, or a socket's peer
    typical_ns: int | None = None  # from the headline of a span with stages
    socket: str | None = None  # that the request came in on
    stages: tuple[Stage, ...] = ()
    elsewhere_ns: int = 0  # the stages that are too short for a line

    @property
    def cause_stage(self) -> str:
        """The kind of stage that the cause is in. If its path is cut where that would stand, the list of stages tells."""
        listed = [stage for stage in self.stages if stage.paths]
        if stage_of(self.path) == "own" and listed and self.path and f"{self.path[0]} > ..." in self.text:
            return max(listed, key=lambda stage: stage.paths[0].ns).kind
        return stage_of(self.path)


@dataclass(frozen=True)
class Group:
    """A row of --outliers. `tid`, `start_ns`, `dur_ns` and `arguments` are of its worst call."""

    kind: str  # running, waiting, preempted or unknown
    phrase: str
    name: str
    path: Frames
    holder_path: Frames
    calls: int
    total_extra_ns: int
    woken_by: str
    waker_name: str
    tid: int
    start_ns: int
    dur_ns: int
    arguments: str
    command: str = ""  # that picks its worst call
    object: str = "-"
    flags: tuple[str, ...] = ()


def parse_verdict(output: str) -> Verdict:
    """The first paragraph of --explain."""
    paragraph = output.strip().split("\n\n")[0]
    headline, *lines = re.split(rf"\n  (?={_TIME})", re.split(_OPENING, paragraph)[0])
    headline = " ".join(headline.split())
    typical = re.search(rf", where ({_TIME}) is typical", headline)
    socket = re.match(r"\[request\] on (.+?) (?:took|was stuck|may be no single request)", headline)
    rest = re.fullmatch(rf"({_TIME}) elsewhere\s*", lines[-1]) if lines else None
    return replace(_parse_sentences(" ".join(paragraph.split())), stages=tuple(map(_stage, lines[:-1] if rest else lines)),
                   elsewhere_ns=_nanoseconds(rest[1]) if rest else 0, socket=socket[1] if socket else None,
                   typical_ns=_nanoseconds(typical[1]) if typical else None)


def stage_of(path: Frames) -> str:
    """The kind of stage that a cause's or a group's path is in."""
    return next((_STAGE_FRAMES.get(name, "upstream") for name in path
                 if name in _STAGE_FRAMES or name.startswith("[upstream ")), "own")


def _stage(text: str) -> Stage:
    line, *paths = (" ".join(part.split()) for part in re.split(rf"\n +(?={_TIME} +\d+%)", text))
    found = _STAGE.fullmatch(line)
    if not found or bool(found["address"]) != (found["kind"] == "waiting for"):
        raise Unreadable(f"an unknown form of stage: {line}")
    who = re.fullmatch(_THREAD, found["server"] or found["taker"] or "")
    return Stage(STAGES[found["kind"]], _nanoseconds(found["time"]),
                 _nanoseconds(found["typical"]) if found["typical"] else None, found["address"],
                 int(who["thread"]) if who else None, who["name"] if who else None,
                 tuple(map(_stage_path, paths)), bool(found["inferred"]))


def _stage_path(line: str) -> StagePath:
    found = re.fullmatch(rf"({_TIME}) \d+% (.+?)(?: \(({'|'.join(NOUNS)})\))?", line)
    if not found:
        raise Unreadable(f"an unknown form of a stage's path: {line}")
    return StagePath(_nanoseconds(found[1]), NOUNS.get(found[3], RUNNING), _path(found[2]))


def _parse_sentences(text: str) -> Verdict:
    sentences = _SENTENCE.split(text)

    def sentence(*starts: str) -> str | None:
        return next((each for each in sentences if each.startswith(starts)), None)

    took = re.search(rf"\b(?:took|had not ended after) (?:at least |about )?({_TIME})", sentences[0])
    call_ns = _nanoseconds(took[1]) if took else None
    sure = not sentence("Too few samples", "Unsure:")
    cause = sentence("Largest cause: ", "Largest part: ")
    if cause is None:
        if sentence("Cause unknown"):
            return Verdict(text, "unknown", call_ns, sure=False)
        if sentence("No call stands out", "No call was slow"):
            return Verdict(text, "none", call_ns, sure)
        raise Unreadable(f"no verdict in: {text}")

    found = re.fullmatch(rf"Largest \w+: ({_TIME})(?: \(\d+ samples?\))?(?: ({_PHRASE}))? in (.+)", cause)
    if not found:
        raise Unreadable(f"an unknown form of cause: {cause}")
    holder, ended, instead = sentence("Held up by "), sentence("Ended by "), sentence("Ran instead: ")
    waited_on = sentence("Waited on ")
    ender = re.match(r"Ended by (?:a|an|the) (timer|disk|network|interrupt)", ended or "")
    if ended and not ender:
        raise Unreadable(f"an unknown end of a wait: {ended}")
    return Verdict(text, "cause", call_ns, sure, cause_ns=_nanoseconds(found[1]),
                   phrase=PHRASES.get(found[2], RUNNING), path=_path(found[3]),
                   holder=_culprit(holder) if holder else None, ended_by=ender[1] if ender else None,
                   ran_instead=_culprit(instead) if instead else None,
                   waited_on=waited_on.removeprefix("Waited on ").removesuffix(" (inferred)") if waited_on else None)


def parse_groups(output: str) -> list[Group]:
    """The table of --outliers --format tsv, the most extra time first."""
    header, *lines = output.removesuffix("\n").split("\n")
    try:
        rows = [dict(zip(header.split("\t"), line.split("\t"), strict=True)) for line in lines]
        return [Group(row["kind"], row["phrase"], row["name"], _folded(row["path"]), _folded(row["holder_path"]),
                      int(row["calls"]), int(row["total_extra_ns"]), row["woken_by"], row["waker_name"],
                      int(row["tid"]), int(row["start_ns"]), int(row["dur_ns"]), row["arguments"], row["command"],
                      row["object"], () if row["flags"] == "-" else tuple(row["flags"].split(","))) for row in rows]
    except (KeyError, ValueError) as error:
        raise Unreadable(f"an unknown table of outliers ({error!r}): {output}") from error


def _nanoseconds(time: str) -> int:
    number, unit = time.split()
    return round(float(number) * _UNITS[unit])


def _path(text: str) -> Frames:
    """`c > d, under a > b.` is a, b, c, d. Any sentence after it, and a `...` within, are left out."""
    inner, _, outer = re.split(r"(?<!\.)\.(?: |$)", text)[0].partition(", under ")
    return tuple(name for part in (outer, inner) for name in part.split(" > ") if name not in ("", "..."))


def _folded(text: str) -> Frames:
    return () if text == "-" else tuple(text.split(";"))


def _culprit(sentence: str) -> Culprit:
    who = re.match(r'(?:Held up by|Ran instead:) (?:thread|process) (\d+)(?: "([^"]*)")?', sentence)
    where = re.search(rf",(?: ({_PHRASE}))? in (.+)", sentence)
    return Culprit(sentence, int(who[1]) if who else None, who[2] if who else None,
                   PHRASES.get(where[1], RUNNING) if where else RUNNING, _path(where[2]) if where else ())
