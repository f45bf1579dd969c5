"""A sampled call that parks is one call, and is never blamed for what its thread ran meanwhile."""

import random
import re
from collections import Counter

import pytest
from export.reading import verdict_in
from export.streams import calls
from harness import build_program, decode, export, rows, run, symbolized
from live import need_check
from sampling.sampled_streams import NO_THREAD, PARKED, SERVED, STUCK, TIMER, TIMES_SPANS, SampledStream, goroutines

MS = 1e6
GO_SERVER = "record/overlapping.go"


def sample(options, *command):
    """Returns the stream, and how long the slow call and its parts took by the program's own clock."""
    need_check("breakpoints")
    done = run("pt-record", "--engine", "sample", "-o", "t", *options.split(), "--", *command)
    return symbolized("t"), {name: int(time) for name, time in re.findall(r"(\w+) (\d+)", done.stdout.decode())}


def slow_paths(stream, *options):
    found = rows(export(stream, "--explain", "--format", "tsv", *options))
    return {row["path"]: int(row["slow_ns"]) for row in found if int(row["slow_ns"])}


def time_in(paths, pattern):
    return sum(time for path, time in paths.items() if re.search(pattern, path))


def test_a_goroutine_is_blamed_where_it_parked():
    stream, own = sample("--trigger main.handle --slower-than 480ms", build_program(GO_SERVER), "slow")
    paths = slow_paths(stream)
    assert not time_in(paths, "innocent")
    assert time_in(paths, r"main.query;.*\[parked\]") == pytest.approx(own["query"], rel=0.25)
    assert time_in(paths, r"main.backOff;time.Sleep;.*\[parked\]") == pytest.approx(own["backOff"], rel=0.5)
    periods = [int(period) for event in decode("t") for period in re.findall(r"cause=parked,period_ns=(\d+)", event["detail"])]
    assert min(periods) == 480 * MS / 16, "a faster pace would use up the reads on ordinary calls"
    text = export(stream, "--explain").decode()
    assert re.search(r"Largest cause: .* waiting for .* in main.handle > main.query", verdict_in(text)) and "innocent" not in text
    assert int(re.search(r"the slowest of (\d+) ", text)[1]) > 20, "the calls that overlap it count too"

    report = {row["name"]: row for row in rows(export(stream, "--format", "report"))}
    assert own["backOff"] + own["query"] < int(report["main.handle"]["max_ns"]) <= own["slow"]
    # Running time is shared among the samples, and each path's part is rounded to a nanosecond.
    assert time_in(slow_paths(stream, "--min-duration", "20ms"), "main.query") == pytest.approx(
        time_in(paths, "main.query"), abs=sum("main.query" in path for path in paths))
    assert not time_in(slow_paths(stream, "--on-cpu"), "parked")
    parts = [row for row in calls(stream, "--slowest", "1", "main.handle") if row["name"] == "main.handle"]
    assert "parked" in min(parts, key=lambda row: row["start_ns"])["flags"]
    assert "resumed" in max(parts, key=lambda row: row["start_ns"])["flags"]


def test_a_stuck_goroutine_is_shown_where_it_waits():
    stream, _ = sample("--trigger main.handle --stuck-after 800ms", build_program(GO_SERVER), "stuck")
    text = export(stream, "--explain").decode()
    assert "At the snapshot it was waiting in main.handle > main.query" in text
    assert "(began the stuck call)" in text
    assert not time_in(slow_paths(stream), "innocent")


def test_two_fibers_of_one_function():
    stream, own = sample("--trigger handle --slower-than 500ms", build_program("samples/fibers.c", "-O2", "-g"))
    paths = slow_paths(stream)
    assert not time_in(paths, "innocent")
    assert time_in(paths, r"^handle;\[parked\]") == pytest.approx(own["parked"], rel=0.2)
    assert time_in(paths, "^handle;after") == pytest.approx(own["after"], rel=0.3)
    assert not [row for row in calls(stream) if row["path"].startswith("[truncated]") and row["name"] == "innocent"]


def test_the_parts_of_a_call_lie_where_its_samples_are():
    stream = SampledStream(trigger="handle")
    first, second = stream.thread(tid=11), stream.thread(tid=12)
    first.sample_of(0xb00, 9000, "serve").timed_on(0xa00, 10_000, 20_000, 12).sample_of(0xa00, 11_000, "serve;handle;before")
    first.sample_of(0xb00, 12_000, "serve;other").sample_of(0xa00, 13_000, "serve;handle;wait", PARKED)
    second.sample_of(0xb00, 18_000, "serve;other").sample_of(0xa00, 19_000, "serve;handle;after")
    assert sorted((row["start_ns"], row["dur_ns"], row["tid"], row["flags"] & {"parked", "resumed"})
                  for row in stream.calls() if row["name"] == "handle") == [
        (10_000, 1500, "11", {"parked"}), (18_500, 1500, "12", {"resumed"})]
    paths = slow_paths(stream.bytes())
    assert (paths["handle;wait;[parked]"], paths["handle;[parked]"]) == (2500, 4500)


def parked_at(*stacks):
    """A call from 10 to 30 us, with the stacks that were read of it, by time. Other work has its thread."""
    stream = SampledStream(trigger="handle")
    thread = stream.thread(tid=11).sample_of(0xb00, 9000, "serve").timed_on(0xa00, 10_000, 30_000, 11)
    thread.sample_of(0xb00, 10_500, "serve;other")
    for time, path in stacks:
        thread.sample_of(0xa00, time, f"serve;handle;{path}", PARKED)
    return stream.bytes()


@pytest.mark.parametrize("second, between", [("query;wait", "query;wait;"), ("query;lock", "query;"), ("log", "")])
def test_time_between_late_reads_goes_under_the_frames_that_they_share(second, between):
    wanted = Counter({"handle;query;wait;[parked]": 2250})
    wanted.update({f"handle;{second};[parked]": 2250})
    wanted.update({f"handle;{between}[parked]": 15_500})
    stream = parked_at((11_000, "query;wait"), (29_000, second))
    assert {path: time for path, time in slow_paths(stream).items() if path.endswith("[parked]")} == wanted


@pytest.mark.parametrize("is_request", [False, True])
@pytest.mark.parametrize("ran_at", [[11_000], [20_000], [29_000], [11_000, 20_000, 29_000]])
def test_a_function_that_runs_beside_its_park_is_as_long_as_both(ran_at, is_request):
    stream = SampledStream(trigger="@request", flags=TIMES_SPANS) if is_request else SampledStream(trigger="handle")
    thread = stream.thread(tid=11).sample_of(0xb00, 9000, "serve")
    if is_request:
        thread.request(10_000, (SERVED, 30_000, 11), goroutine=0xa00)
    else:
        thread.timed_on(0xa00, 10_000, 30_000, 11)
    for time in range(11_000, 30_000, 1000):
        thread.sample_of(0xa00, time, *["serve;handle;query;send"] if time in ran_at else ["serve;handle;query;wait", PARKED])
    whole, long = slow_paths(stream.bytes()), slow_paths(stream.bytes(), "--min-duration", "15us")
    assert time_in(whole, "query;send") and not time_in(long, "query;send")
    assert time_in(long, "query") == time_in(whole, "query") >= 19_000


@pytest.mark.parametrize("first, last, between", [(PARKED, TIMER, "query;"), (TIMER, PARKED, "query;"), (TIMER, TIMER, "")])
def test_a_running_sample_places_unread_time_only_together_with_a_read(first, last, between):
    stream = SampledStream(trigger="handle")
    thread = stream.thread(tid=11).sample_of(0xb00, 9000, "serve").timed_on(0xa00, 10_000, 30_000, 11)
    thread.sample_of(0xa00, 11_000, f"serve;handle;query;{'wait' if first == PARKED else 'send'}", first)
    thread.sample_of(0xb00, 20_000, "serve;other")
    thread.sample_of(0xa00, 29_000, f"serve;handle;query;{'wait' if last == PARKED else 'send'}", last)
    paths = slow_paths(stream.bytes())
    assert max(paths, key=paths.get) == f"handle;{between}[parked]"


def test_samples_give_no_count_of_parks():
    text = export(parked_at((15_000, "wait"), (17_000, "lock"), (19_000, "wait")), "--explain").decode()
    assert " parked in handle > wait\n" in text and " parked in handle\n" in text


def test_the_stack_that_is_read_as_a_call_is_found_stuck_is_its_last():
    stream = SampledStream(trigger="handle")
    thread = stream.thread(tid=11).timed_on(0xa00, 10_000, 30_000, NO_THREAD).sample_of(0xb00, 10_500, "serve;other")
    thread.sample_of(0xa00, 11_000, "serve;handle;log", PARKED).trigger(30_000, 10_000, STUCK)
    thread.sample_of(0xa00, 30_060, "serve;handle;wait", PARKED)
    assert "At the snapshot it was waiting in handle > wait > [parked]" in export(stream.bytes(), "--explain").decode()


@pytest.mark.parametrize("seed", range(20))
def test_each_call_keeps_its_measured_duration_however_its_samples_fall(seed):
    stream, durations = goroutines(random.Random(seed))
    (row,) = [row for row in rows(export(stream.bytes(), "--format", "report")) if row["name"] == "handle"]
    assert (int(row["min_ns"]), int(row["max_ns"])) == (min(durations), max(durations))
    assert sum(int(row["calls"]) for row in rows(export(stream.bytes(), "--histogram", "handle"))) == len(durations)
