"""The trigger's counts and percentiles come from the recorder's histogram, not from the calls that it kept."""

import re
import struct
from pathlib import Path

import pytest
from harness import ROOT, export, rows, run, symbolized
from recordings import info
from sampling.sampled_streams import SampledStream, blob, with_chunks
from streams import chunk, chunks

SPANS = 1 << 8
# 1 call in 2,000 is slow.
BUCKETS = [(1984, 2015, 150_000), (3008, 3071, 49_900), (99_328, 100_351, 100)]
KEPT = 10


def histogram(buckets=BUCKETS, longest=100_000, untimed=0, probe_cost=0, in_recording=False):
    entries = b"".join(struct.pack("<3Q", *bucket) for bucket in buckets)
    head = struct.pack("<5Q", 1, buckets[0][0], longest, untimed, probe_cost)
    tail = struct.pack("<I", 24) + blob(entries) if in_recording else struct.pack("<II", 0, 24) + entries
    return chunk(b"HIST", head + tail, required=False)


def biased(*extra, trigger="handle", flags=0):
    """As many slow calls as ordinary ones."""
    stream = SampledStream(trigger=trigger, flags=flags, slower_than=50_000)
    thread = stream.thread()
    for start in range(200_000, 200_000 * (KEPT + 1), 200_000):
        thread.timed(start, start + 2100).samples(start + 500, 2, "main;handle;parse")
        thread.timed(start + 3000, start + 103_000).samples(start + 3500, 100, "main;handle;grow")
        thread.trigger(start + 103_000, start + 3000)
    return with_chunks(stream.bytes(), *extra)


def words(stream, *options):
    return " ".join(export(stream, *options).decode().split())


def counts(stream, *options):
    return [int(row["calls"]) for row in rows(export(stream, "--histogram", "handle", *options)) if row["calls"] != "0"]


def report_row(stream, *options):
    return next(row for row in rows(export(stream, "-f", "report", *options)) if row["name"] == "handle")


def test_explain_gives_the_latency_of_all_calls():
    text = words(biased(histogram()), "--explain")
    assert re.match(r"handle: the slowest of 200000 calls took 100 us, (49|50)\.\d times the median of (1.99|2.00) us", text)
    assert re.search(r"Latency: min 1.98 us, p50 (1.99|2.00) us, p99 3.0\d us, max 100 us", text)
    assert " 150000 ####" in text and "handle > grow" in text
    assert "probes" not in text and "could not be timed" not in text and "favour" not in text


def test_a_call_is_not_called_the_slowest_if_a_slower_one_was_not_kept():
    text = words(biased(histogram([*BUCKETS, (900_000, 920_000, 1)], longest=910_000)), "--explain")
    assert "of 200001 calls, the slowest in the snapshots took 100 us" in text and "max 910 us" in text


@pytest.mark.parametrize("others, typical", [((95, 96, 97), "no typical call"), ((2, 95, 96, 97, 98), "mean of 1 typical call,")])
def test_calls_that_shared_the_slow_ones_trouble_are_not_typical(others, typical):
    stream = SampledStream(trigger="handle", slower_than=99_000)
    thread = stream.thread()
    for number, length in enumerate((*others, 100), 1):
        start = 200_000 * number
        thread.timed(start, start + 1000 * length).samples(start + 500, length, "main;handle;grow")
    thread.trigger(start + 100_000, start)
    text = words(with_chunks(stream.bytes(), histogram()), "--explain")
    assert re.search(r"Largest \w+: (100|9\d.\d) us .*handle > grow", text) and typical in text


def test_outliers_counts_the_slow_calls_that_were_not_kept():
    assert "about 100 of 200000 calls were unusually slow, and the snapshots hold 10 of them" in words(
        biased(histogram()), "--outliers")


def test_tables_have_all_calls():
    stream = biased(histogram())
    assert counts(stream) == [150_000, 49_900, 100]
    row = report_row(stream)
    assert (row["calls"], row["min_ns"], row["max_ns"]) == ("200000", "1984", "100000")
    assert 1984 <= int(row["p50_ns"]) <= 2015 and 3008 <= int(row["p99_ns"]) <= 3071
    assert int(row["total_ns"]) == KEPT * 102_100
    assert "total and self time, of the snapshots" in run("pt-export", "-f", "report", input=stream).stderr


def test_joined_streams_add_up_and_a_later_histogram_replaces_an_earlier():
    stream = biased(histogram(BUCKETS[:1]), histogram())
    Path("a.ptev").write_bytes(stream)
    assert counts(stream + stream) == counts(b"", "a.ptev", "a.ptev") == [300_000, 99_800, 200]


@pytest.mark.parametrize("other", [biased(), biased(histogram(), trigger="grow")], ids=["none", "another trigger"])
def test_a_histogram_does_not_speak_for_another_recording(other):
    assert counts(biased(histogram()) + other) == [2 * KEPT, 2 * KEPT]


def test_the_histogram_of_spans_is_not_that_of_the_function_where_they_begin():
    stream = biased(histogram(), trigger="handle..done", flags=SPANS)
    assert "the slowest of 200000 calls" in words(stream, "--explain")
    assert "200000" not in words(stream, "--explain", "handle") and report_row(stream)["calls"] == "-"


@pytest.mark.parametrize("extra, options", [
    ([], []), ([histogram()], ["--time", "0..1190000"]), ([histogram()], ["--thread", "11"]),
    ([histogram()], ["--snapshot", "0"]), ([histogram()], ["--on-cpu"]),
], ids=["older", "time", "thread", "snapshot", "on-cpu"])
def test_the_calls_that_were_kept_are_not_given_as_the_latency(extra, options):
    stream = biased(*extra)
    text = words(stream, "--explain", *options)
    assert "Calls kept: min 2.10 us" in text and "p99" not in text and "Latency" not in text
    assert sum(counts(stream, *options)) == (KEPT if "--time" in options else 2 * KEPT)
    for view in (["--explain"], ["--outliers"], ["--histogram", "handle"], ["-f", "report"]):
        done = run("pt-export", *view, *options, input=stream)
        assert "may favour slow ones" in " ".join((done.stdout.decode() + done.stderr).split()), view


@pytest.mark.parametrize("view", [["--explain"], ["--explain", "--thread", "11"], ["--outliers"], ["--histogram", "handle"],
                                  ["-f", "report"], ["-f", "tsv"], ["-f", "tree"]], ids=" ".join)
def test_the_cost_of_the_probes_is_told_once(view):
    done = run("pt-export", *view, input=biased(histogram(probe_cost=1200)))
    assert (done.stdout.decode() + done.stderr).count("includes about 1.20 us of the probes' own time") == 1


ANSWERS = [[view, *form] for view in ("--explain", "--outliers") for form in ([], ["-f", "tsv"])]
LOST_TRACE, IRREGULAR_REQUESTS = 263, 282


def loss(kind, count, start=0, end=2**64 - 1):
    return chunk(b"FACT", struct.pack("<II4x3Q", 32, kind, count, start, end), required=False)


def notes(stream, answer):
    """A table has its notes on standard error."""
    done = run("pt-export", *answer, input=stream)
    return " ".join((done.stderr if "tsv" in answer else done.stdout.decode()).split())


@pytest.mark.parametrize("answer", ANSWERS, ids=" ".join)
@pytest.mark.parametrize("extra, note", [
    (histogram(untimed=7), ": 7 calls could not be timed"),
    (loss(LOST_TRACE, 1), ": some trace was lost"),
    (loss(IRREGULAR_REQUESTS, 16), "requests and replies do not take turns (16 in all)"),
], ids=["untimed", "trace", "requests"])
def test_an_answer_tells_what_the_recorder_lost(answer, extra, note):
    assert notes(biased(extra), answer).count(note) == 1


@pytest.mark.parametrize("answer", ANSWERS, ids=" ".join)
def test_a_loss_between_calls_bears_on_all_calls_but_not_on_the_slowest(answer):
    assert ("some trace was lost" in notes(biased(loss(LOST_TRACE, 1, 10, 20)), answer)) == ("--outliers" in answer)


@pytest.mark.parametrize("bad", [histogram(BUCKETS[::-1]), histogram(longest=2**64 - 1), histogram([(1, 2, 2**64 - 1)]),
                                 chunk(b"HIST", bytes(47), required=False)], ids=["order", "longest", "count", "short"])
def test_a_malformed_histogram_is_damage(bad):
    assert b"Calls kept" in run("pt-export", "--explain", input=biased(bad), status=3).stdout


@pytest.fixture
def recording():
    released = (ROOT / "tests/samples/sampled-v1.ptrec").read_bytes()
    Path("r.ptrec").write_bytes(with_chunks(released, histogram(BUCKETS[:1], in_recording=True),
                                            histogram(untimed=7, probe_cost=1200, in_recording=True)))
    return "r.ptrec"


def test_info_describes_the_last_histogram(recording):
    assert info(recording)["spans"] == ["timed=200000 untimed=7 p50_ns=1999 p99_ns=3039 max_ns=100000 probe_cost_ns=1200"]


def test_it_passes_through_every_tool(recording):
    run("pt-record", "pack", recording, "--store", "store", "-o", "packed.ptrec")
    assert info("packed.ptrec")["spans"] == info(recording)["spans"]
    stream = symbolized(recording, ["--strict"])
    assert counts(stream) == [150_000, 49_900, 100]
    assert [each.type for each in chunks(stream)].count(b"HIST") == 1
    assert run("pt-decode", "--text", recording).stdout.count(b"\n") == run(
        "pt-symbolize", "--text", input=stream).stdout.count(b"\n")


@pytest.mark.parametrize("part", [["--snapshot", "1"], ["--time", "+1ns..-1ns"]], ids=" ".join)
def test_a_part_of_a_recording_keeps_only_the_cost_of_the_probes(recording, part):
    done = run("pt-export", "--histogram", "handle", input=symbolized(recording, part))
    assert 0 < sum(int(row["calls"]) for row in rows(done.stdout)) < 1000
    assert "probes' own time" in done.stderr and "may favour slow ones" in done.stderr
