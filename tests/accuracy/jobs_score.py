"""Scores what pt-export says of a queue or an event loop, by the rules in docs/accuracy.md.

score.py judges the cause. This adds whose time that was, and how long each stage took.
"""

from collections import Counter

from accuracy.jobs_truth import JobsTruth, Span
from accuracy.score import RIGHT, Claim, Grade, Score, claim_of_group, claim_of_verdict, score_call, score_title, unsure, wrong
from accuracy.truth import FAIR_SHARE
from accuracy.verdict import STAGES, Group, Stage, Verdict, stage_of

# A printed time has three digits. The span's length tells a culprit from the victim behind it, so there is little slack.
ROUNDING, CLOCKS_NS = 0.005, 100_000
# The edge of a sampled stage or cause may be two periods from the true one.
SAMPLING_NS = 2_000_000
PLACES = {"socket": "in the socket", "queue": "in a queue", "loop": "sharing the loop", "own": "its own",
          "aside": "set aside", "upstream": "waiting for another server"}


def score_verdict(verdict: Verdict, truth: JobsTruth) -> Score:
    if verdict.outcome == "unknown":
        return unsure("cause unknown")
    if not verdict.sure:
        return unsure("says that it is unsure")
    if verdict.outcome == "none":
        return _score_silence(truth)
    if verdict.call_ns is None:
        return wrong("gives no duration")
    spans = _spans_that_took(verdict.call_ns, ROUNDING, truth)
    return min((_score_explanation(verdict, span, truth) for span in spans), default=wrong("no slow span took that long"))


def score_groups(groups: list[Group], truth: JobsTruth) -> Score:
    """The worst of the groups. Together they must hold the culprits and the victims, and not take one for the other."""
    if not groups:
        return _score_silence(truth)
    scores = [_score_group(group, truth) for group in groups]
    if max(scores).grade == Grade.WRONG:
        return max(scores)
    blamed: Counter[str] = Counter()
    for group, score in zip(groups, scores):
        blamed[stage_of(group.path)] += group.calls * (score == RIGHT)
    for place, count in blamed.items():
        if count > sum(place in _right_places(span, truth) for span in truth.slow_spans):
            return wrong(f"counts too many spans whose time was {PLACES[place]}")
    if max(scores).grade == Grade.UNSURE:
        return max(scores)
    due = [_right_places(span, truth) for span in truth.slow_spans if truth.is_clearly_slow(span) and truth.plant_in(span)[0]]
    if blamed.total() < (len(due) if truth.keeps_all else min(len(due), 1)):
        return unsure("leaves out a span that the plant slowed")
    if truth.keeps_all and any(blamed[place] < due.count({place}) for place in PLACES):
        return unsure("leaves out a span that the plant slowed")
    return min(scores)


def _score_silence(truth: JobsTruth) -> Score:
    if any(truth.is_clearly_slow(span) and truth.plant_in(span)[0] for span in truth.slow_spans):
        return wrong("says that no span was slow")
    return RIGHT


def _spans_that_took(ns: int, rounding: float, truth: JobsTruth) -> list[Span]:
    slack = ns * rounding + CLOCKS_NS
    return [span for span in truth.slow_spans if span.least_ns - slack <= ns <= span.most_ns + slack]


def _right_places(span: Span, truth: JobsTruth) -> set[str]:
    place = truth.place_of_plant(span)
    return {"own", "loop"} if place == "own" and truth.had_company(span) else {place} if place else set()


def _score_group(group: Group, truth: JobsTruth) -> Score:
    if group.kind == "unknown":
        return unsure("cause unknown")
    if "unsure" in group.flags:
        return unsure("says that it is unsure")
    # A group of preempted spans has no path, and so names no stage.
    said = stage_of(group.path) if group.path or group.kind != "preempted" else None
    scores = [_score_claim(claim_of_group(group), said, span, truth)
              for span in _spans_that_took(group.dur_ns, 0, truth)]
    return max(score_title(group, truth), min(scores, default=wrong("no slow span took that long")))


def _is_by_plant(span: Span, truth: JobsTruth) -> bool:
    return truth.plant_in(span)[1] >= FAIR_SHARE * span.least_ns


def _score_claim(claim: Claim, said: str | None, span: Span, truth: JobsTruth) -> Score:
    call, _ = truth.plant_in(span)
    if not call or not _is_by_plant(span, truth):
        return Score(Grade.ASIDE, "the plant did not slow that span")
    true = _right_places(span, truth)
    if said and said not in true:
        return wrong(f"says that the time was {PLACES[said]}, and it was {PLACES[max(true)]}")
    return score_call(claim, call, truth)


def _score_explanation(verdict: Verdict, span: Span, truth: JobsTruth) -> Score:
    score = _score_claim(claim_of_verdict(verdict), verdict.cause_stage, span, truth)
    if score.grade in (Grade.ASIDE, Grade.WRONG):
        return score
    planted_ns = truth.plant_in(span)[1]
    if (verdict.cause_ns or 0) > planted_ns + SAMPLING_NS:
        return wrong("the cause is longer than the plant")
    if (verdict.cause_ns or 0) < planted_ns / 2 - SAMPLING_NS:
        score = max(score, unsure("the cause is under half of the plant"))
    # A busy span is all its thread's own.
    if truth.shape == "loop-busy" and not verdict.stages:
        return score
    if not verdict.stages:
        return max(score, unsure("lists no stages"))
    return max(score, _score_times(verdict, span, truth),
               *(_score_stage(stage, verdict, span, truth) for stage in verdict.stages))


def _score_times(verdict: Verdict, span: Span, truth: JobsTruth) -> Score:
    whole = verdict.call_ns or 0
    if abs(sum(stage.ns for stage in verdict.stages) + verdict.elsewhere_ns - whole) > 2 * ROUNDING * whole:
        return wrong("the stages do not add up")
    limits = truth.stage_limits(span)
    for kind in dict.fromkeys(STAGES.values()):
        stages = [stage for stage in verdict.stages if stage.kind == kind]
        # Only what is inferred rests on samples.
        slack = ROUNDING * whole + (SAMPLING_NS if any(stage.inferred for stage in verdict.stages) else CLOCKS_NS)
        least, most = limits.get(kind, (0, 0))
        if not least - slack - verdict.elsewhere_ns <= sum(stage.ns for stage in stages) <= most + slack:
            return wrong(f"gives a false length for the time that was {PLACES[kind]}")
    return RIGHT


def _score_stage(stage: Stage, verdict: Verdict, span: Span, truth: JobsTruth) -> Score:
    """The stage that holds the cause must tell the same story as the cause does."""
    call, planted_ns = truth.plant_in(span)
    if not call or stage.kind != verdict.cause_stage or stage.ns < planted_ns / 2:
        return RIGHT
    is_threaded = truth.language != "go"
    if is_threaded and stage.thread not in (None, span.server):
        return wrong("names an innocent thread for a stage")
    if (is_threaded and stage.thread is None) or not stage.paths:
        return unsure("does not say what the stage's thread did")
    first = stage.paths[0]
    score = score_call(Claim(None, first.phrase, first.path, verdict.holder, verdict.ended_by, verdict.ran_instead), call, truth)
    return score if score == RIGHT else Score(score.grade, f"of a stage: {score.reason}")
