"""What samples and waits add to the instrument engine's calls, in streams where the truth is known to the nanosecond."""

import pytest
from accuracy.verdict import parse_verdict
from export.streams import RESUME, calls
from harness import export, rows
from sampling.sampled_streams import GAP_US, INFERRED, PERIOD, SERVED, TIMED_CALL, TIMES_SPANS, SampledStream

HOOKS = 1 << 9
START = 100 * PERIOD


def in_handle():
    """A thread at START, which has just entered main > handle."""
    stream = SampledStream(flags=HOOKS)
    return stream, stream.thread(time=START - 20).start("main").call("handle")


def until(thread, time):
    return thread.work(time - thread.time)


def self_times(stream):
    return {row["name"]: int(row["self_ns"]) for row in rows(export(stream.bytes(), "--format", "report"))}


@pytest.mark.parametrize("in_callee", [0, 5, 20])
def test_sampled_time_is_not_counted_again_as_traced_time(in_callee):
    stream, thread = in_handle()
    thread.samples(START + PERIOD // 2, in_callee, "main;handle;copy")
    thread.samples(START + PERIOD // 2 + in_callee * PERIOD, 20 - in_callee, "main;handle")
    until(thread, START + 20 * PERIOD).ret()
    times = self_times(stream)
    assert (times["handle"], times.get("copy", 0)) == pytest.approx(((20 - in_callee) * PERIOD, in_callee * PERIOD), abs=20)


def loop(sampled, callee_ns):
    """For 40 periods, handle calls `tick` four times in each."""
    stream, thread = in_handle()
    for turn in range(160):
        until(thread, START + turn * PERIOD // 4).leaf("tick", callee_ns)
        if turn % 4 == 1:
            thread.sample(thread.time + 20, sampled)
    until(thread, START + 40 * PERIOD).ret()
    return stream


def test_a_loop_between_frequent_hooks_shows_its_callee_that_has_none():
    times = self_times(loop("main;handle;copy", 0))
    assert times["copy"] >= 38 * PERIOD and times["tick"] == 160 * 10
    assert times["copy"] + times["handle"] + times["tick"] == pytest.approx(40 * PERIOD, abs=3 * PERIOD)


@pytest.mark.parametrize("sampled, callee_ns", [
    ("main;handle;copy", 150),  # the loop's own stretches are short, and too little of the time
    ("main;handle;tick", 0),  # the sample came before the callee's hook
    ("main;handle;pt_tools_entry", 0)])
def test_other_samples_between_frequent_hooks_change_no_time(sampled, callee_ns):
    times = self_times(loop(sampled, callee_ns))
    assert set(times) == {"main", "handle", "tick"}
    assert times["handle"] + times["tick"] == 40 * PERIOD + 10


@pytest.mark.parametrize("has_hooks_between", [False, True])
def test_a_sample_in_one_of_many_short_runs_adds_no_time(has_hooks_between):
    stream, thread = in_handle()
    for turn in range(400):
        begin = START + turn * 2 * PERIOD
        if turn % 10 == 5:
            thread.sample(begin + 50, "main;handle;send")
        thread.off(begin + PERIOD // 10, "main;handle;poll").on(begin + 2 * PERIOD)
        if has_hooks_between:
            thread.work(1).leaf("tick")
    thread.work(10).ret()
    times = self_times(stream)
    assert times["send"] >= 38 * PERIOD
    assert times["handle"] + times["send"] == pytest.approx(40 * PERIOD, abs=2 * PERIOD)


def test_a_first_sample_does_not_put_a_call_before_its_hook():
    stream, thread = in_handle()
    thread.samples(START + 100, 3, "main;handle;copy")
    until(thread, START + 3 * PERIOD).ret()
    assert [row["start_ns"] for row in calls(stream.bytes()) if row["name"] == "handle"] == [START - 10]


@pytest.mark.parametrize("before", ["wait", "sample"])
def test_no_later_sample_puts_a_call_before_its_hook(before):
    stream = SampledStream(flags=HOOKS)
    thread = stream.thread(time=START - 3 * PERIOD)
    if before == "wait":
        thread.off(START - 2 * PERIOD, "load;nap").on(START - 200)
    else:
        thread.sample(START - 900, "load")
    until(thread, START - 20).start("main").call("handle").samples(START + 100, 3, "main;handle;copy")
    until(thread, START + 3 * PERIOD).ret()
    assert [row["start_ns"] for row in calls(stream.bytes()) if row["name"] == "handle"] == [START - 10]
    assert "load" in self_times(stream)


def test_samples_show_a_function_whose_hooks_were_switched_off():
    stream, thread = in_handle()
    thread.leaf("tick").samples(START + PERIOD // 2, 20, "main;handle;tick")
    until(thread, START + 20 * PERIOD).ret()
    assert self_times(stream)["tick"] == pytest.approx(20 * PERIOD, rel=0.05)


@pytest.mark.parametrize("wakes_unseen", [False, True])
def test_a_wait_goes_on_through_the_end_of_a_snapshot_until_the_next_hook(wakes_unseen):
    stream, thread = in_handle()
    thread.off(START + 10, "main;handle;nap")
    until(thread, START + PERIOD).event(RESUME)
    thread.snapshot = 1
    if wakes_unseen:
        until(thread, START + 10 * PERIOD).leaf("tick")
    thread.on(START + 30 * PERIOD).work(10).ret()
    waits = [row["dur_ns"] for row in calls(stream.bytes()) if row["path"] == "main;handle;nap;[off-cpu]"]
    assert waits == [(10 if wakes_unseen else 30) * PERIOD - 10]


def test_the_calls_alone_tell_that_a_worker_was_in_an_earlier_job():
    stream = SampledStream(trigger="@request", flags=HOOKS | TIMES_SPANS)
    reader, worker = stream.thread(11), stream.thread(12).start("work")
    for start in range(10 * PERIOD, 90 * PERIOD, 2 * PERIOD):
        reader.request(start, (SERVED | INFERRED, start + PERIOD, 12))
        until(worker, start + 10).leaf("handle", PERIOD - 100)
    reader.request(START, (SERVED | INFERRED | 2 * GAP_US, START + 60 * PERIOD, 12))
    until(worker, START - 300).call("compact").samples(START + 300, 59, "work;compact;copy")
    until(worker, START + 59 * PERIOD).ret().leaf("handle", PERIOD + 100)
    verdict = parse_verdict(export(stream.bytes(), "--explain").decode())
    assert (verdict.stages[0].kind, verdict.stages[0].ns, verdict.sure) == ("queue", 59 * PERIOD, True)


def test_many_calls_of_less_than_a_period_show_their_callee_that_has_no_hooks():
    stream, thread = in_handle()
    for turn in range(40):
        until(thread, START + turn * PERIOD).call("filter")
        if turn % 10:
            thread.sample(thread.time + 300, "main;handle;filter;deflate")
        until(thread, START + turn * PERIOD + 900).ret()
    thread.ret()
    assert self_times(stream)["deflate"] == pytest.approx(38 * 900, rel=0.05)


def test_one_stretch_of_less_than_a_period_stays_exact():
    stream, thread = in_handle()
    thread.sample(START + 300, "main;handle;copy")
    until(thread, START + 600).ret()
    assert self_times(stream) == {"main": 10, "handle": 610}


def paths_and_times(stream, name):
    return [(row["path"], row["dur_ns"]) for row in calls(stream.bytes()) if name in row["path"]]


def test_a_call_lasts_from_one_breakpoint_to_the_other():
    stream, thread = in_handle()
    thread.leaf("parse").timed(START + 100, START + 9 * PERIOD, "parse")
    thread.off(START + 200, "main;handle;parse", preempted=True).on(START + 4 * PERIOD).work(10).leaf("parse", 50)
    thread.off(START + 5 * PERIOD, "main;handle;parse;write").on(START + 8 * PERIOD)
    until(thread, START + 10 * PERIOD).ret()
    assert paths_and_times(stream, "parse")[1:] == [
        ("main;handle;parse", 9 * PERIOD - 100), ("main;handle;parse;[off-cpu]", 4 * PERIOD - 200),
        ("main;handle;parse;write", 3 * PERIOD), ("main;handle;parse;write;[off-cpu]", 3 * PERIOD)]


def test_a_timed_call_that_has_no_hooks_is_one_call_around_its_callbacks():
    stream, thread = in_handle()
    thread.timed(START + 10, START + 110, "sort").work(20).leaf("compare").work(5).leaf("compare")
    until(thread, START + 200).ret()
    assert paths_and_times(stream, "sort") == [("main;handle;sort", 100), *[("main;handle;sort;compare", 10)] * 2]


def test_a_preemption_in_a_hook_adds_no_call():
    stream, thread = in_handle()
    thread.leaf("tick").off(START + 100, "main;handle;tick;pt_tools_entry", preempted=True).on(START + PERIOD).work(5).leaf("tick").ret()
    assert paths_and_times(stream, "tick") == [("main;handle;tick", 10)] * 2


def test_the_caller_places_a_timed_call_that_has_left_by_a_tail_call():
    stream = SampledStream(flags=HOOKS, trigger="handle")
    thread = stream.thread().samples(PERIOD, 3, "main;serve;phases;match;copy")
    thread.at(START, TIMED_CALL, ("handle", 0), target=("serve", 4), values=[5 * PERIOD, START])
    thread.samples(START + PERIOD // 2, 2, "main;serve;phases;match;scan").off(START + 2 * PERIOD, preempted=True).on(START + 2 * PERIOD + 10)
    thread.samples(START + 5 * PERIOD // 2, 3, "main;serve;phases;match;scan")
    assert paths_and_times(stream, "scan") == [("main;serve;handle;phases;match;scan", 5 * PERIOD),
                                               ("main;serve;handle;phases;match;scan;[off-cpu]", 10)]


def test_a_late_sample_does_not_split_a_callee_that_has_no_hooks():
    stream, thread = in_handle()
    thread.off(START, "main;handle").on(START + 10).samples(START + PERIOD // 2, 3, "main;handle;copy")
    thread.samples(START + 5 * PERIOD, 3, "main;handle;copy")
    until(thread, START + 7 * PERIOD + 400).ret()
    assert [row["name"] for row in calls(stream.bytes())].count("copy") == 1
