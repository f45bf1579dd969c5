"""Waits that the recorder summed show as [short waits], and never as more than was summed."""

import random
import struct
from pathlib import Path

import pytest
from export.streams import calls
from harness import ROOT, decode, export, rows, run, symbolized
from recordings import details, info
from sampling.sampled_streams import NO_THREAD, STUCK, SampledStream, blob, with_chunks
from streams import chunk

SHORT, SPANS, HAS_WAKEUPS, WAKEUP, BY_THREAD, SUMMED = "[short waits]", 1 << 8, 64, 24, 1, 8


def time_in(stream, name, start=0, end=2**64):
    return sum(row["dur_ns"] for row in calls(stream) if row["name"] == name and start <= row["start_ns"] < end)


def words(stream, *options):
    return " ".join(export(stream, *options).decode().split())


def sparse(*sums):
    """From 10 to 30 us, samples cover 5 us, an exact wait 4 us, and nothing 11 us."""
    stream = SampledStream()
    thread = stream.thread().on(10_000).samples(10_500, 2, "main;work").samples(19_500, 2, "main;work")
    thread.off(21_000).on(25_000).samples(25_500, 1, "main;work").off(30_000)
    for each in sums:
        thread.summed(*each)
    return stream.bytes()


@pytest.mark.parametrize("summed", [0, 1, 4000, 10_000])
def test_a_sum_takes_unsampled_time_and_nothing_else(summed):
    before, after = sparse(), sparse((10_000, 30_000, summed))
    assert time_in(after, SHORT) == summed
    assert time_in(after, "[unsampled]") == time_in(before, "[unsampled]") - summed
    assert time_in(after, "[off-cpu]") == time_in(before, "[off-cpu]")
    assert {row["path"] for row in calls(after) if row["name"] == SHORT} <= {f"main;{SHORT}"}
    assert (f"main;{SHORT} {summed}\n".encode() in export(after, "-f", "folded")) == (summed > 0)


def test_a_sum_holds_only_for_its_interval():
    stream = sparse((10_000, 20_000, 0), (20_000, 30_000, 2000))
    assert (time_in(stream, SHORT, end=20_000), time_in(stream, SHORT)) == (0, 2000)


def test_a_sum_that_began_before_the_snapshot_counts_in_part():
    assert time_in(sparse((5000, 30_000, 5000)), SHORT) == 4000


def service(sample_step=10_000, trigger="handle", flags=0):
    """Calls that never wait, 500 ns of waits between each two, and a slow call that waits for 90 us."""
    stream = SampledStream(trigger=trigger, flags=flags, slower_than=50_000)
    thread = stream.thread().on(10_000)
    for start in range(10_000, 100_000, 3000):
        thread.timed(start, start + 900)
        if start % 2000:
            thread.sample(start + 400, "main;handle;parse")
    thread.timed_waiting(100_000, 200_000, 90_000)
    for time in range(100_500, 200_000, sample_step):
        thread.sample(time, "main;handle;parse")
    thread.trigger(200_000, 100_000).summed(10_000, 200_000, 90_000 + 30 * 500).off(200_000)
    return stream.bytes()


@pytest.mark.parametrize("sample_step", [10_000, 1400], ids=["few samples", "samples reach over the waits"])
def test_a_slow_call_is_explained_by_its_own_sum(sample_step):
    stream = service(sample_step)
    assert 89_000 <= time_in(stream, SHORT, start=100_000) <= 90_000
    assert time_in(stream, SHORT, end=100_000) == 30 * 500
    assert not [row for row in calls(stream) if row["start_ns"] < 100_000 and row["path"].endswith(f"handle;{SHORT}")]
    top = rows(export(stream, "--explain", "-f", "tsv"))[0]
    assert (top["path"], top["typical_ns"]) == (f"handle;{SHORT}", "0")
    text = words(stream, "--explain")
    assert " us blocked in handle Unsure: the recorder only summed" in text
    assert any(f"{share}% blocked" in text for share in (90, 91))
    group, = rows(export(stream, "--outliers", "-f", "tsv"))
    assert (group["kind"], group["woken_by"]) == ("waiting", "summed")


def test_a_span_has_its_own_sum_too():
    top = rows(export(service(trigger="handle..done", flags=SPANS), "--explain", "-f", "tsv"))[0]
    assert top["path"].endswith(SHORT) and 89_000 <= int(top["slow_ns"]) <= 90_000 and top["typical_ns"] == "0"


def test_on_cpu_leaves_them_out():
    row = next(row for row in rows(export(service(), "-f", "report", "--on-cpu")) if row["name"] == "handle")
    assert 10_000 <= int(row["max_ns"]) <= 11_000


@pytest.mark.parametrize("seed", range(20))
def test_no_more_is_shown_than_was_summed_and_calls_keep_their_durations(seed):
    chance, stream = random.Random(seed), SampledStream(trigger="handle")
    waits = sorted(chance.sample(range(10_000, 110_000, 100), chance.randrange(900)))  # of 100 ns each
    edges, cuts = (sorted(chance.sample(range(10_000, 110_000, 100), count)) for count in (12, 6))
    timed = list(zip(edges[::2], edges[1::2]))

    def summed(start, end):
        return 100 * sum(start <= wait < end for wait in waits)

    events = [(start, "timed_waiting", (start, end, summed(start, end))) for start, end in timed]
    events += [(end, "summed", (start, end, summed(start, end))) for start, end in zip([10_000, *cuts], [*cuts, 110_000])]
    events += [(time + 50, "sample", (time + 50, "main;handle;a" if any(a <= time < b for a, b in timed) else "main;b"))
               for time in range(10_000, 110_000, 1000) if time not in waits]
    thread = stream.thread().on(10_000)
    for _, method, arguments in sorted(events):
        getattr(thread, method)(*arguments)
    made = thread.off(110_000).stream.bytes()
    assert 80 * len(waits) - 5000 <= time_in(made, SHORT) <= 100 * len(waits)
    assert all(time_in(made, SHORT, *call) <= summed(*call) for call in timed)
    assert [row["dur_ns"] for row in calls(made) if "timed" in row["flags"]] == [end - start for start, end in timed]


def woken_by_a_thread_in_short_waits():
    stream = SampledStream(trigger="handle", flags=HAS_WAKEUPS)
    waiter = stream.thread(11).on(9000).timed(10_000, 101_000).off(11_000, "main;handle;lock")
    waiter.at(99_000, WAKEUP, detail=BY_THREAD, values=[10, 12]).on(100_000).off(102_000)
    waker = stream.thread(12).on(10_000)
    for time in range(10_500, 100_000, 10_000):
        waker.sample(time, "serve;work")
    waker.off(102_000).summed(10_000, 102_000, 80_000)
    return stream.bytes()


def test_a_waker_was_in_short_waits_but_not_as_it_woke_the_other():
    stream = woken_by_a_thread_in_short_waits()
    assert f"% serve > {SHORT}" in words(stream, "--explain").partition("which meanwhile was in")[2]
    done = run("pt-export", "--waits", input=stream)
    assert [(row["waker_tid"], row["waker_path"]) for row in rows(done.stdout) if row["cause"] != "-"] == [("12", "serve")]
    assert "short waits were summed" in done.stderr


def test_the_state_track_does_not_say_that_such_a_thread_ran():
    assert b"Running or short waits" in export(sparse((10_000, 30_000, 4000)), "-f", "perfetto")
    plain = export(sparse(), "-f", "perfetto")
    assert b"Running" in plain and b"short waits" not in plain


def test_a_stuck_call_may_have_been_running_or_waiting():
    stream = SampledStream(trigger="handle")
    thread = stream.thread().on(9000).timed_waiting(10_000, 100_000, 80_000, NO_THREAD)
    thread.sample(20_000, "main;handle;poll").trigger(100_000, 10_000, STUCK)
    text = words(stream.bytes(), "--explain")
    assert "At the snapshot it was running or briefly waiting in handle Where" in text
    assert text.endswith("(the stuck call) running or briefly waiting in main > handle")


def test_the_decoder_keeps_a_call_that_was_reported_after_the_snapshot_of_its_time():
    released = ROOT / "tests/samples/sampled-v1.ptrec"
    events = decode(released)
    last = events[-1]
    pid, tid, end = int(last["pid"]), int(last["tid"]), int(last["time_ns"])
    address = int(next(event["from"] for event in events if event["kind"] == "timed-call"), 16)
    call = struct.pack("<3Q4I2Q", end - 9000, end - 5000, address, pid, tid, tid, 0, 0, 0)
    Path("r.ptrec").write_bytes(with_chunks(
        released.read_bytes(), chunk(b"SNAP", struct.pack("<IQ", int(last["snapshot"]) + 1, end + 1000)),
        chunk(b"CALL", struct.pack("<I", len(call)) + blob(call), required=False)))
    [timed] = decode("r.ptrec")[len(events):]
    assert (details(timed)["entry_ns"], details(timed)["dur_ns"]) == (str(end - 9000), "4000")


def test_the_decoder_passes_sums_on_once_and_not_as_wakeups():
    released = ROOT / "tests/samples/sampled-v1.ptrec"
    events = decode(released)
    last = events[-1]
    pid, tid, end = int(last["pid"]), int(last["tid"]), int(last["time_ns"])
    address = int(next(event["from"] for event in events if event["kind"] == "timed-call"), 16)
    wait = struct.pack("<Q6I16x2Q", end + 9000, pid, tid, SUMMED, NO_THREAD, NO_THREAD, 0, end - 1000, 5000)
    call = struct.pack("<3Q4I2Q", end + 1000, end + 5000, address, pid, tid, tid, 0, 0, 3000)
    sums = chunk(b"WSUM", struct.pack("<I", len(wait)) + blob(wait), required=False)
    Path("r.ptrec").write_bytes(with_chunks(released.read_bytes(), sums, sums,
                                            chunk(b"CALL", struct.pack("<I", len(call)) + blob(call), required=False)))
    timed, summed = decode("r.ptrec")[len(events):]
    assert (timed["kind"], details(timed)["short_waits_ns"]) == ("timed-call", "3000")
    assert summed["kind"] == "short-waits"
    assert summed["detail"].endswith(f",short_waits_ns=5000,from_ns={end - 1000},to_ns={end + 9000}")
    assert decode("r.ptrec", "--time", f"0..{end}")[-1]["detail"] == summed["detail"]
    assert info("r.ptrec")["wake-ups"] == info(released)["wake-ups"]
    listed = run("pt-export", "--waits", input=symbolized("r.ptrec"))
    assert "short waits were summed" in listed.stderr
    assert [row["cause"] for row in rows(listed.stdout)] == [row["cause"] for row in rows(export(symbolized(released), "--waits"))]
