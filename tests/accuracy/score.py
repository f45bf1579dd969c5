"""Scores what pt-export says against the truth, by the rules in docs/accuracy.md."""

from dataclasses import dataclass
from enum import IntEnum

from accuracy.truth import FAIR_SHARE, Call, Party, Truth
from accuracy.verdict import RUNNING, Culprit, Frames, Group, Verdict


class Grade(IntEnum):
    RIGHT = 0
    ASIDE = 1  # true, or not known to be false, of something that was not planted
    UNSURE = 2
    WRONG = 3


@dataclass(frozen=True, order=True)
class Score:
    grade: Grade
    reason: str = ""


RIGHT = Score(Grade.RIGHT)

# For each right phrase, those that are true of the same time but say less. Go parks as it spins.
_WAIT = ("blocked", "parked")
VAGUER = {
    "lock": (*_WAIT, "futex"), "condition": (*_WAIT, "futex"), "channel": (*_WAIT, "futex"), "sleep": _WAIT,
    "io": _WAIT, "poll": (*_WAIT, "io"), "join": _WAIT, "stopped": ("blocked",),
    "spin": (RUNNING, "lock"), "yield": ("parked",), "page-faults": (RUNNING,), "signal": (RUNNING,),
}
# A printed time has three digits, and the service's clock is read outside the recorder's probes.
ROUNDING, PROBES_NS = 0.02, 1_000_000


@dataclass(frozen=True)
class Claim:
    """What a headline or a group says of one call."""

    call_ns: int | None
    phrase: str
    path: Frames
    holder: Culprit | None
    ended_by: str | None
    ran_instead: Culprit | None


def unsure(reason: str) -> Score:
    return Score(Grade.UNSURE, reason)


def wrong(reason: str) -> Score:
    return Score(Grade.WRONG, reason)


def score_verdict(verdict: Verdict, truth: Truth) -> Score:
    if verdict.outcome == "unknown":
        return unsure("cause unknown")
    if not verdict.sure:
        return unsure("says that it is unsure")
    if verdict.outcome == "none":
        return _score_silence(truth)
    if verdict.call_ns and verdict.cause_ns and verdict.cause_ns > verdict.call_ns * (1 + ROUNDING):
        return wrong("the cause is longer than the call")
    return _score_claim(claim_of_verdict(verdict), truth)


def score_groups(groups: list[Group], truth: Truth) -> Score:
    """The worst of the groups. Together they must hold each planted call, and no more than the plant slowed."""
    if not groups:
        return _score_silence(truth)
    scores = [_score_group(group, truth) for group in groups]
    if max(scores).grade >= Grade.UNSURE:
        return max(scores)
    blamed = sum(group.calls for group, score in zip(groups, scores) if score == RIGHT)
    fitting = ("plant", "unknown", "preempted") if truth.cause == "preemption" else ("plant", "unknown")
    if blamed > sum(call.planted or truth.may_be_slow_by_plant(call) or
                    max(truth.shares(call)[share] for share in fitting) >= FAIR_SHARE for call in truth.slow):
        return wrong("blames the plant for calls that it did not slow")
    if blamed < (len(truth.planted) if truth.keeps_all else min(len(truth.planted), 1)):
        return unsure("leaves out a planted call")
    return min(scores)


def _score_silence(truth: Truth) -> Score:
    if any(truth.modelled or call.plant_ns > 1.2 * truth.threshold_ns for call in truth.planted) and not (
            truth.modelled and truth.disturbance()):
        return wrong("says that no call was slow")
    return RIGHT


def _score_group(group: Group, truth: Truth) -> Score:
    if group.kind == "unknown":
        return unsure("cause unknown")
    return max(score_title(group, truth), _score_claim(claim_of_group(group), truth))


def score_title(group: Group, truth: Truth) -> Score:
    if group.name in truth.answer.functions and group.name not in (*group.path, *group.holder_path, truth.answer.span):
        return wrong("its title is a function that is not on its paths")
    return RIGHT


def claim_of_verdict(verdict: Verdict) -> Claim:
    return Claim(verdict.call_ns, verdict.phrase, verdict.path, verdict.holder, verdict.ended_by, verdict.ran_instead)


def claim_of_group(group: Group) -> Claim:
    phrase = group.phrase if group.phrase != RUNNING else {"waiting": "blocked", "preempted": "preempted"}.get(group.kind, RUNNING)
    # The table does not say what the holder did, and its waker may be any link of the chain.
    holder = Culprit("", phrase="", path=group.holder_path) if group.holder_path else None
    ended_by = group.woken_by if group.woken_by in ("timer", "disk", "network", "interrupt") else None
    rival = Culprit("", name=group.waker_name) if phrase == "preempted" and group.waker_name != "-" else None
    return Claim(group.dur_ns, phrase, group.path, holder, ended_by, rival)


def _score_claim(claim: Claim, truth: Truth) -> Score:
    """The claim is about any slow call of the length that it gives."""
    if not truth.slow:
        return wrong("gives a cause where no call was slow")
    calls = [call for call in truth.slow if truth.modelled or claim.call_ns is None or _may_have_taken(call, claim.call_ns)]
    if not calls:
        return wrong("no slow call took that long")
    return min(score_call(claim, call, truth) for call in calls)


def _may_have_taken(call: Call, ns: int) -> bool:
    """A delay may have fallen between the service's clock and the recorder's probe. The plant cannot have."""
    least = call.plant_ns if call.planted else call.wall_ns - call.delay_ns - PROBES_NS
    return least * (1 - ROUNDING) <= ns <= call.wall_ns * (1 + ROUNDING)


def score_call(claim: Claim, call: Call, truth: Truth) -> Score:
    shares = truth.shares(call)
    scores = [wrong("gives a false cause for a call that was preempted")]
    # A call that runs long draws preemption, so a plant that would be slow alone is still its cause.
    if shares["plant"] >= FAIR_SHARE or shares["plant"] * call.wall_ns >= truth.threshold_ns:
        scores = [_score_plant(claim, call, truth)]
    elif truth.may_be_slow_by_plant(call):
        scores = [max(_score_plant(claim, call, truth), Score(Grade.ASIDE, "its threads' delay may have been another goroutine's"))]
    # A goroutine's wait goes on while the thread that would end it waits for a CPU.
    prolonged = truth.language == "go" and not call.plant_ns and claim.phrase != RUNNING
    if shares["preempted"] >= FAIR_SHARE and (claim.phrase in ("preempted", "throttled") or prolonged):
        scores.append(Score(Grade.ASIDE, "a preemption that was not planted"))
    # Without wake-ups, the wait for a CPU after one is part of the time that a thread is blocked.
    if shares["preempted"] >= FAIR_SHARE and claim.phrase == "blocked" and truth.engine.endswith("-user"):
        scores.append(unsure("says only blocked for preempted"))
    if truth.ran_long(call) and claim.phrase == RUNNING:
        scores.append(max(_score_path(claim.path, RUNNING, truth.answer.victim, truth), Score(Grade.ASIDE, "it did run that long")))
    if shares["unknown"] >= FAIR_SHARE:
        scores.append(Score(Grade.ASIDE, "the service does not know why that call was slow"))
    return min(scores)


def _score_plant(claim: Claim, call: Call, truth: Truth) -> Score:
    victim = truth.answer.victim
    scores = [_score_phrase(claim.phrase, victim), _score_ending(claim, truth)]
    # A hypervisor may do the write while the thread keeps its CPU, and the thread's clock does not count that.
    if truth.cause == "disk" and claim.phrase == RUNNING:
        scores[0] = unsure("says only running for io")
    if truth.cause in ("preemption", "stop"):
        # No function is guilty, so the path need only be true. A stop finds the other calls anywhere.
        place = _score_path(claim.path, claim.phrase, victim, truth)
        scores += [place] if call.planted and place.grade == Grade.WRONG else []
    else:
        scores.append(_score_path(claim.path, claim.phrase, victim, truth))
    return max(scores)


def _score_phrase(phrase: str, party: Party) -> Score:
    if phrase in party.phrases:
        return RIGHT
    said, planted = ("running" if word == RUNNING else word for word in (phrase, party.phrases[0]))
    if any(phrase in VAGUER.get(right, ()) for right in party.phrases):
        return unsure(f"says only {said} for {planted}")
    return wrong(f"says {said} for {planted}")


def _score_path(path: Frames, phrase: str, party: Party, truth: Truth) -> Score:
    """Frames may be left out, and those of libraries, the runtime and the kernel are free."""
    # Under --until a path may begin with the span's name, START or START..END, which is not on the stack.
    span = truth.answer.span
    if party is truth.answer.victim and span not in party.path and path and path[0].partition("..")[0] == span:
        path = path[1:]
    named = [name for name in path if name in truth.answer.functions]
    stack = iter(party.path + party.callees)
    if not all(name in stack for name in named):
        return wrong("names an innocent function")
    if party.path[-1] in named:
        return RIGHT
    if phrase == RUNNING and path and path[-1] not in truth.answer.functions and not path[-1].startswith("["):
        return wrong("names a library's function in place of the planted one")
    return unsure("stops short of the planted function")


def _score_ending(claim: Claim, truth: Truth) -> Score:
    """Of all that is said after the wait itself."""
    answer = truth.answer
    if answer.rival:
        if not claim.ran_instead or claim.ran_instead.name is None:
            return unsure("does not say what ran instead")
        return RIGHT if claim.ran_instead.name == answer.rival.name else wrong("says that an innocent thread ran instead")
    if claim.holder and answer.chain:
        return _score_holder(claim.holder, truth)
    # A thread of the kernel may end a wait for the disk, and the judge ends a stop.
    if claim.holder and (truth.cause not in ("disk", "stop") or claim.holder.id in truth.tids(answer.victim)
                         or set(claim.holder.path) & set(answer.functions)):
        return wrong("names a holder where there is none")
    if claim.ended_by and claim.ended_by != answer.ended_by and not (answer.ended_by and claim.ended_by == "interrupt"):
        return wrong(f"says that the wait was ended by: {claim.ended_by}")
    # A spin lock has no wake-up, so no recording tells its holder.
    return unsure("does not name the holder") if answer.chain and truth.cause != "spin-lock" else RIGHT


def _score_holder(holder: Culprit, truth: Truth) -> Score:
    *between, guilty = truth.answer.chain

    def score_as(party: Party) -> Score:
        own = any(name in truth.answer.functions for name in holder.path)
        # A goroutine may have run on more threads than it knows of, so its functions say who it is.
        if holder.id is not None and holder.id not in truth.tids(party) and not (truth.language == "go" and own):
            return wrong("names an innocent thread")
        scores = [_score_path(holder.path, holder.phrase, party, truth)]
        if holder.path and holder.phrase and not (holder.phrase == "preempted" and truth.was_preempted(party)):
            scores.append(_score_phrase(holder.phrase, party))
        worst = max(scores)
        return worst if worst == RIGHT else Score(worst.grade, f"of the holder: {worst.reason}")

    queue = between + [truth.answer.victim] * truth.answer.shared
    score = score_as(guilty)
    if score.grade == Grade.WRONG and any(score_as(party).grade != Grade.WRONG for party in queue):
        return unsure("stops short of the end of the chain")
    return score
