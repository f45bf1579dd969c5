"""--outliers groups every unusually slow call by its cause."""

import shlex

import pytest
from export.reading import text_of, words_of
from export.streams import PREEMPTED, Stream, calls
from harness import build_program, export, record, rows, symbolized
from sampling.sampled_streams import PERIOD, SampledStream


def groups(stream, *options):
    return rows(export(stream, "--outliers", *options, "--format", "tsv"))


def counts(stream, *options):
    return {(row["kind"], row["path"]): int(row["calls"]) for row in groups(stream, *options)}


def test_planted_causes_across_snapshots():
    program = build_program("spikes/causes.c", "-O2", "-pthread", "-Wl,-z,now")
    options = "--trigger handle --slower-than 500us --keep-slowest 20 --show-arg 0".split()
    stream = symbolized(record(program, 1000, "counted", options=options))
    waiting, growing = groups(stream)
    assert [waiting[key] for key in ("calls", "waker_name", "path")] == [
        "5", "compactor", "handle;look_up;pthread_mutex_lock"]
    assert [growing[key] for key in ("calls", "kind", "path")] == ["14", "running", "handle;store;grow_table"]
    assert int(waiting["arguments"].removeprefix("arg0=")) in range(100, 200, 20)
    text = words_of(stream, "--outliers")
    assert "5 waiting for a lock in look_up" in text and '"compactor", sleeping in compact > usleep' in text
    assert "14 in grow_table" in text and waiting["arguments"] in text

    worst, = calls(stream, *shlex.split(growing["command"])[1:], "--only", "handle", "--depth", "1")
    assert worst["dur_ns"] == int(growing["dur_ns"]) and "clipped" not in worst["flags"]


def traced(name, *spikes):
    stream = Stream(name)
    thread = stream.thread().start("main")
    for spike in [None] * 30 + list(spikes):
        thread.call("handle").leaf("work", 1000)
        if spike:
            spike(thread)
        thread.ret()
    return stream.bytes()


def grow(ns):
    return lambda thread: thread.leaf("grow", ns - 20)


def test_an_archive_is_one_set_of_groups():
    def preempt(thread):
        thread.syscall(1, 7000, off_cpu=PREEMPTED)

    archive = traced("a.ptrec", grow(10_000), preempt) + traced("b.ptrec", grow(30_000), grow(20_000))
    growing, preempted = groups(archive, "handle")
    assert [growing[key] for key in ("name", "calls", "total_extra_ns", "worst_extra_ns", "recording")] == [
        "grow", "3", "60000", "30000", "b.ptrec"]
    assert (preempted["kind"], preempted["calls"]) == ("preempted", "1")
    assert "1 preempted" in text_of(archive, "--outliers", "handle")


def test_a_long_call_is_not_put_down_to_the_preemption_that_it_drew():
    def slow_and_preempted(thread):
        thread.leaf("grow", 10_000).syscall(1, 30_000, off_cpu=PREEMPTED)

    stream = traced("a.ptrec", slow_and_preempted)
    assert counts(stream, "handle") == {("running", "handle;grow"): 1}
    assert "75% of it preempted" in words_of(stream, "--outliers", "handle")


def test_many_slow_calls_do_not_hide_each_other():
    assert counts(traced("a.ptrec", *[grow(10_000)] * 20), "handle") == {("running", "handle;grow"): 20}


def test_none():
    assert "none of 30 calls was unusually slow" in text_of(traced("a.ptrec"), "--outliers", "handle")
    assert groups(traced("a.ptrec"), "handle") == []
    assert text_of(traced("a.ptrec"), "--outliers").startswith("[busy]: none of ")


def sampled(*spikes):
    """Each spike lists the stacks of its samples, below handle."""
    stream = SampledStream(trigger="handle")
    thread, time = stream.thread(), 10 * PERIOD
    for spike in [None] * 60 + list(spikes):
        length = 10 if spike is None else max(len(spike) * PERIOD, PERIOD // 2)
        thread.sample(time - PERIOD // 2, "main;innocent").timed(time, time + length)
        for number, path in enumerate(spike or []):
            thread.sample(time + PERIOD // 2 + number * PERIOD, "main;handle;" + path)
        time += length + PERIOD
    return stream.bytes()


HASH, MOVE, SORT = "grow;hash", "grow;move", "sort"


@pytest.mark.parametrize("spikes, expected", [
    ([[HASH]] * 4 + [[MOVE]] * 4 + [[SORT]] * 3, {"handle;grow": 8, "handle;sort": 3}),
    ([[HASH, MOVE]] * 4 + [[HASH, HASH]] * 2 + [[MOVE]], {"handle;grow": 7}),
    ([["grow"] * 20] * 3 + [[HASH] * 20] * 3, {"handle;grow": 3, "handle;grow;hash": 3}),
], ids=["one sample each", "two samples each", "enough to differ"])
def test_a_group_pools_its_samples(spikes, expected):
    stream = sampled(*spikes)
    assert counts(stream) == {("running", path): count for path, count in expected.items()}
    assert sum(int(row["samples"]) for row in groups(stream)) == sum(map(len, spikes))


def test_calls_that_no_sample_hit_get_no_cause():
    stream = sampled([], [], *[[SORT]] * 6)
    assert counts(stream) == {("running", "handle;sort"): 6, ("unknown", "-"): 2}
    assert "2 with too few samples to tell" in text_of(stream, "--outliers")
