"""How pt-export turns samples into slices, and joins them to trace. The period is 1000 ns."""

import random

import pytest

from export.streams import GAP, outline
from harness import export
from sampling.sampled_streams import HIT, STUCK, SWITCH, SampledStream


@pytest.fixture
def stream():
    return SampledStream()


def spans(stream, *options):
    return [(row["path"], row["start_ns"], row["start_ns"] + row["dur_ns"]) for row in stream.calls(*options)]


def only(stream, path):
    [row] = [row for row in stream.calls() if row["path"] == path]
    return row


def test_a_sample_stands_for_half_a_period_either_way(stream):
    stream.thread().samples(10000, 3, "main;a").samples(13000, 2, "main;b")
    assert spans(stream) == [("main", 9500, 14500), ("main;a", 9500, 12500), ("main;b", 12500, 14500)]
    assert outline(stream.calls()) == ["main inferred sampled unfinished", "main;a inferred sampled",
                                       "main;b sampled unfinished"]


def test_without_context_switches_nothing_is_said_of_the_time_between_samples(stream):
    stream.thread().sample(10000, "main;a").sample(90000, "main;a")
    assert [span for span in spans(stream) if span[0] == "main"] == [("main", 9500, 10500), ("main", 89500, 90500)]


def test_a_wait_is_exact_and_lies_under_the_stack_that_blocked(stream):
    stream.thread().sample(10000, "main;a").off(10300, "main;read").on(50000).sample(50700, "main;b")
    assert ("main;read;[off-cpu]", 10300, 50000) in spans(stream)
    assert only(stream, "main;read;[off-cpu]")["flags"] == {"blocked"}
    assert {("main;a", 9500, 10300), ("main;b", 50000, 50700)} <= set(spans(stream))


def test_a_run_between_two_waits_borrows_no_sample(stream):
    thread = stream.thread().sample(10000, "main;a").off(10100, "main;read").on(20000)
    thread.off(20100, "main;read").on(30000).sample(30800, "main;a")
    assert ("main;[unsampled]", 20000, 20100) in spans(stream)


def test_a_stack_read_during_the_wait_is_the_one_that_blocked(stream):
    stream.thread().sample(10000, "main;a").off(10300).sample(30000, "main;read", SWITCH).on(50000)
    assert ("main;read;[off-cpu]", 10300, 50000) in spans(stream)


def test_a_wait_with_no_stack_is_not_blamed_on_what_ran_around_it(stream):
    thread = stream.thread().timed(9000, 60000).sample(10000, "main;handle;innocent")
    thread.off(10300).on(50000).sample(50700, "main;handle;innocent")
    assert ("main;handle;[off-cpu]", 10300, 50000) in spans(stream)


@pytest.mark.parametrize("after, place", [("main;b", "main"), ("main;a;b", "main;a")])
def test_a_preempted_thread_is_under_the_frames_that_the_samples_around_it_share(stream, after, place):
    stream.thread().sample(10000, "main;a").off(10300, preempted=True).on(50000).sample(50700, after)
    assert only(stream, f"{place};[off-cpu]")["flags"] == {"preempted"}
    # The samples are one period of CPU time apart, and meet in the middle of that.
    assert only(stream, after)["start_ns"] == 50200


def test_a_thread_that_stays_blocked_waits_to_the_end_of_the_snapshot(stream):
    stream.thread(tid=1).off(10000, "main;lock")
    stream.thread(tid=2).sample(70000, "other")
    row = only(stream, "main;lock;[off-cpu]")
    assert (row["dur_ns"], row["flags"]) == (60000, {"blocked", "inferred", "unfinished"})


def test_running_time_far_from_any_sample_is_unsampled(stream):
    stream.thread().off(5000).on(9500).sample(10000, "main;fill;a").sample(20000, "main;fill;b")
    assert ("main;fill;[unsampled]", 10500, 19500) in spans(stream)


def test_timed_calls_are_exact_and_no_sample_crosses_their_edges(stream):
    thread = stream.thread().sample(10000, "main;poll").timed(10100, 10150).timed(10200, 12100)
    thread.samples(11000, 2, "main;handle;parse").sample(13000, "main;poll")
    assert [span for span in spans(stream) if "handle" in span[0]] == [
        ("main;handle", 10100, 10150), ("main;handle;[unsampled]", 10100, 10150),
        ("main;handle", 10200, 12100), ("main;handle;parse", 10200, 12100)]
    assert [row["flags"] for row in stream.calls() if row["name"] == "handle"] == [{"sampled", "timed"}] * 2


def test_callers_that_samples_dispute_are_not_guessed(stream):
    stream.thread().sample(10000, "main;a;handle").sample(11000, "main;b;handle").timed(11100, 11200)
    assert ("main;[truncated];handle", 11100, 11200) in spans(stream)


def test_a_timed_call_keeps_its_tail_call_and_its_stacks_that_were_cut_short(stream):
    thread = stream.thread().timed(9500, 12500).sample(10000, "main;serve;callee").sample(11000, "?;deep;deep")
    thread.sample(12000, "?;handle;a").sample(12500, "main;serve", HIT).trigger(12500, 9500)
    assert only(stream, "main;serve;handle")["dur_ns"] == 3000
    inside = {row["path"].removeprefix("main;serve;handle;") for row in stream.calls() if row["depth"] > 2}
    assert inside == {"callee", "[truncated]", "[truncated];deep", "[truncated];deep;deep", "a"}


def test_another_goroutine_is_not_blamed_for_a_timed_call(stream):
    thread = stream.thread().timed(9500, 12500).sample(10000, "goexit;serve;handle")
    thread.sample(11000, "goexit;innocent").sample(12000, "goexit;serve;handle")
    assert not [row for row in stream.calls() if "handle" in row["path"] and "innocent" in row["path"]]


@pytest.mark.parametrize("others, path", [
    (["main;parse;emit;handle", "main;interpreted;emit;handle"], "main;parse;emit;handle;interpreted;match"),
    (["main;parse;emit;idle"], "main;parse;emit;[truncated];handle;[truncated];interpreted;match"),
])
def test_callers_are_not_callees_where_the_calls_samples_lack_its_function(stream, others, path):
    thread = stream.thread()
    for number, other in enumerate(others):
        thread.sample(5000 + 1000 * number, other)
    thread.timed(9500, 12500).samples(10000, 3, "main;parse;emit;interpreted;match")
    assert [row["path"] for row in stream.calls() if row["name"] == "match"] == [path]


def test_a_stuck_call_is_unfinished(stream):
    stream.thread().sample(10000, "main;handle;a").off(10300, "main;handle;lock").trigger(90000, 9800, STUCK)
    row = only(stream, "main;handle;lock;[off-cpu]")
    assert (row["dur_ns"], row["flags"]) == (79700, {"blocked", "unfinished"})
    [call] = [row for row in stream.calls() if "timed" in row["flags"]]
    assert (call["start_ns"], call["dur_ns"], "unfinished" in call["flags"]) == (9800, 80200, True)


def test_nothing_is_drawn_between_snapshots(stream):
    """Beside trace, a snapshot does not open with the waits that are under way."""
    stream.thread(tid=12).trace_from(9000, "main;other")
    thread = stream.thread()
    thread.snapshot = 1
    thread.sample(10000, "main;a").off(10300, "main;read")
    thread.snapshot = 2
    thread.on(900000).sample(900500, "main;a")
    assert not [span for span in spans(stream) if span[1] < 500000 < span[2]]


@pytest.mark.parametrize("is_reopened, waits", [(False, [(10300, 900000)]), (True, [(10300, 10300), (800000, 900000)])])
def test_the_sample_engine_shows_a_wait_that_spans_two_snapshots(is_reopened, waits):
    stream = SampledStream(engine="sample")
    thread = stream.thread()
    thread.snapshot = 1
    thread.sample(10000, "main;a").off(10300, "main;read")
    thread.snapshot = 2
    if is_reopened:
        thread.off(800000, "main;read")
    thread.on(900000).sample(900500, "main;a")
    assert [(start, end) for path, start, end in spans(stream) if path == "main;read;[off-cpu]"] == waits


def test_a_hit_gives_the_outer_frames_that_never_ran_in_the_trace(stream):
    thread = stream.thread().trace_from(10000, "main;loop;serve;parse").ret().leaf("check").call("handle")
    thread.sample(thread.time, "main;loop;serve;handle", HIT)
    assert outline(stream.calls()) == [
        "main inferred unfinished", "main;loop inferred unfinished", "main;loop;serve inferred unfinished",
        "main;loop;serve;parse inferred", "main;loop;serve;check", "main;loop;serve;handle unfinished"]


@pytest.mark.parametrize("style", ["nested", "sibling"])
def test_outer_frames_line_up_in_a_recursion_with_tail_calls(stream, style):
    thread = stream.thread().trace_from(10000, "main;walk;walk;walk").call("walk").jump("visit").call("handle")
    thread.sample(thread.time, "main;walk;walk;walk;visit;handle", HIT)
    tail = "walk;visit" if style == "nested" else "visit"
    assert stream.calls("--tail-calls", style)[-1]["path"] == f"main;walk;walk;walk;{tail};handle"


def test_a_call_that_began_before_the_ring_is_one_call(stream):
    thread = stream.thread().timed(9700, 20130).samples(10000, 4, "main;serve;handle;a")
    thread.off(13400, "main;serve;handle;read").on(17000).samples(17600, 3, "main;serve;handle;b;c")
    thread.trace_from(20000, "main;serve;handle;b;c").ret().leaf("d", 70).ret().work(10).ret()
    thread.sample(thread.time, "main;serve", HIT).trigger(thread.time, 9700)
    call = only(stream, "main;serve;handle")
    assert (call["start_ns"], call["dur_ns"], call["flags"]) == (9700, 10430, {"sampled", "timed"})
    assert only(stream, "main;serve;handle;b")["flags"] == {"sampled"}
    exact = only(stream, "main;serve;handle;b;d")
    assert (exact["dur_ns"], exact["flags"]) == (80, set())
    assert ("main;serve;handle;read;[off-cpu]", 13400, 17000) in spans(stream)
    assert len([row for row in stream.calls() if row["depth"] == 0]) == 1


def test_a_call_that_left_by_a_tail_call_before_the_ring_is_one_call(stream):
    thread = stream.thread().timed(9700, 13030).samples(10000, 3, "main;serve;callee;a")
    thread.trace_from(13000, "main;serve;callee;b").ret().work(10).ret()
    thread.sample(thread.time, "main;serve", HIT).trigger(thread.time, 9700)
    assert only(stream, "main;serve;handle")["dur_ns"] == 3330
    assert only(stream, "main;serve;handle;callee;b")["flags"] == {"inferred"}


def test_with_no_stack_to_join_by_the_caller_is_not_put_inside_the_call(stream):
    thread = stream.thread().timed(5000, 10020).trace_from(10000, "serve;handle;a").ret(2)
    thread.trigger(10020, 5000)
    assert [line for line in outline(stream.calls()) if line.split()[0].endswith("handle")] == [
        "[truncated];handle sampled timed unfinished", "serve;handle inferred"]


def test_a_stuck_call_that_began_before_the_ring_is_one_call(stream):
    thread = stream.thread().samples(10000, 3, "main;handle;spin").trace_from(12500, "main;handle;spin")
    thread.leaf("check", 100).sample(thread.time, "main;handle;spin", HIT).trigger(thread.time, 9700, STUCK)
    [call] = [row for row in stream.calls() if "timed" in row["flags"]]
    assert (call["path"], call["start_ns"], call["dur_ns"]) == ("main;handle", 9700, 2930)
    assert only(stream, "main;handle;spin;check")["flags"] == set()


def test_samples_fill_a_gap(stream):
    thread = stream.thread().trace_from(10000, "main").call("handle", "a")
    # pt-decode writes a gap in pieces, between the samples in it.
    for start in range(10030, 15030, 1000):
        thread.at(start, GAP, detail=2, values=[1000]).sample(start + 1000, "main;handle;a;inner")
    thread.at(15030, GAP, target=thread.place, detail=2, values=[200])
    thread.time = 15300
    thread.ret(2).leaf("after")
    assert only(stream, "main;handle")["flags"] == {"gap"}
    inner = only(stream, "main;handle;a;inner")
    assert inner["dur_ns"] == 4700 and "sampled" in inner["flags"]


def test_a_short_gap_stays_a_gap(stream):
    thread = stream.thread().trace_from(10000, "main").call("handle").sample(10100, "main;handle")
    thread.work(100)
    with thread.overflow():
        thread.leaf("lost")
    thread.ret().leaf("after")
    assert only(stream, "main;handle;[gap]")["flags"] == {"gap", "cause=overflow"}


def test_samples_inside_the_trace_change_nothing(stream):
    thread = stream.thread().trace_from(10000, "main").call("a").sample(10500, "main;a").ret().leaf("b")
    thread.sample(thread.time, "main")
    assert outline(stream.calls()) == ["main inferred unfinished", "main;a", "main;b"]


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_events_gives_slices_that_nest(stream, seed):
    rng = random.Random(seed)
    paths = ["main;handle;a", "main;handle", "main;b", "?;a", "main;handle;handle;a", "other"]
    for tid in range(30):
        thread = stream.thread(tid=tid).trace_from(1000, "main;handle;a")
        for _ in range(60):
            time = thread.time + rng.choice([1, 1, 30, 700, 4000])
            thread.time = time
            rng.choice([
                lambda: thread.sample(time, rng.choice(paths), rng.randint(1, 3)),
                lambda: thread.sample(time, rng.choice(paths)),
                lambda: thread.timed(time, time + rng.choice([0, 50, 9000])),
                lambda: thread.off(time, preempted=rng.random() < 0.5), lambda: thread.on(time),
                lambda: thread.call(rng.choice(["a", "handle"])), lambda: thread.returns and thread.ret(),
                lambda: thread.at(time, GAP, detail=2, values=[900]).work(900),
                lambda: rng.random() < 0.3 and thread.trace_from(time, "main;handle"),
                lambda: rng.random() < 0.3 and setattr(thread, "snapshot", thread.snapshot + 1),
            ])()
    callers = []
    for row in stream.calls():
        del callers[row["depth"]:]
        assert row["self_ns"] <= row["dur_ns"]
        for caller in callers:
            assert caller["start_ns"] <= row["start_ns"]
            assert row["start_ns"] + row["dur_ns"] <= caller["start_ns"] + caller["dur_ns"]
        callers.append(row)
    assert export(stream.bytes(), "--format", "perfetto")
