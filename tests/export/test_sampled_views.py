"""Views of samples say what they are, and claim no more than the samples bear out."""

import random
import re

import pytest
from export.reading import text_of, verdict_in, words_of
from export.streams import calls
from harness import export, rows, run
from sampling.sampled_streams import PERIOD, SERVED, STUCK, TIMES_SPANS, SampledStream

START = 10 * PERIOD


def service(slow, typical=("parse",), length=50, count=400, seed=1):
    """Calls of `length` ns, which samples hit by chance, and then one with a sample at each of `slow`."""
    stream, chance = SampledStream(trigger="handle"), random.Random(seed)
    thread, time, tick = stream.thread(), START, START - PERIOD // 2
    for paths in [None] * count + [slow]:
        end = time + (len(paths) * PERIOD if paths else length)
        while tick < time:
            thread.sample(tick, "main;innocent")
            tick += PERIOD
        thread.timed(time, end)
        for number, tick in enumerate(range(tick, end, PERIOD)):
            thread.sample(tick, "main;handle;" + (paths[number] if paths else chance.choice(typical)))
            tick += PERIOD
        time = end + chance.randrange(100, 300)
    thread.sample(tick, "main;innocent")
    return stream.bytes()


def report(stream, *options):
    return {row["name"]: row for row in rows(export(stream, "--format", "report", *options))}


VIEWS = [["-f", name] for name in "tree report folded flamegraph tsv jsonl perfetto".split()] + [
    ["--explain"], ["--explain", "-f", "tsv"], ["--outliers"], ["--histogram", "handle"], ["--histogram", "grow"],
    ["--diff", "other.ptev"], ["--diff", "other.ptev", "-f", "flamegraph"]]


def test_every_view_says_how_finely_it_is_sampled(tmp_path):
    stream = service(["grow"] * 10, count=20)
    (tmp_path / "other.ptev").write_bytes(stream)
    for options in VIEWS:
        done = run("pt-export", *options, input=stream)
        assert b"sampled, once per 1.00 us" in done.stdout + done.stderr.encode(), options


def test_counts_that_samples_cannot_give_are_dashes():
    stream = service(["grow"] * 10)
    found = report(stream)
    assert [found["grow"][key] for key in ("calls", "p50_ns", "self_ns", "samples")] == ["-", "-", "10000", "10"]
    assert [found["handle"][key] for key in ("calls", "p50_ns", "max_ns")] == ["401", "50", "10000"]
    top = rows(export(stream, "--explain", "-f", "tsv"))[0]
    assert [top[key] for key in ("path", "slow_calls", "typical_calls", "slow_samples")] == ["handle;grow", "-", "-", "10"]
    assert {row["calls"] for row in rows(export(stream, "--histogram", "grow"))} == {"-"}
    assert export(stream, "-f", "folded", "--weight", "calls") == b"main;handle 401\n"


@pytest.mark.parametrize("options", [[], ["--hide", "parse"], ["--depth", "2"], ["--min-duration", "1ns"]], ids=" ".join)
def test_sums_go_by_the_samples_and_not_by_the_short_calls_that_they_missed(options):
    stream = service(["grow"] * 10)
    lines = export(stream, "-f", "folded", *options).decode().splitlines()
    weights = {path: int(weight) for path, weight in map(str.split, lines)}
    assert sum(weights.values()) == PERIOD * int(report(stream)["main"]["samples"])
    inside = sum(weight for path, weight in weights.items() if "handle" in path)
    assert inside == pytest.approx(400 * 50 + 10 * PERIOD, rel=0.3)


def test_a_hidden_wait_stays_in_its_sampled_caller():
    stream = SampledStream()
    stream.thread().samples(START, 3, "main;read").off(START + 2500, "main;read").on(START + 9500).samples(
        START + 10_000, 2, "main;read")
    assert report(stream.bytes(), "--hide", "[off-cpu]")["read"]["self_ns"] == "12000"
    assert report(stream.bytes(), "--on-cpu")["read"]["total_ns"] == "5000"


def test_explanation_gives_the_samples_behind_each_claim():
    stream = service(["store;grow"] * 39 + ["parse"])
    text = text_of(stream, "--explain")
    assert re.search(r"Largest cause: 39.\d us \(39 samples\) in handle > store > grow$", verdict_in(text))
    assert re.search(r"known from \d+ samples", text) and "few" not in text and "parse" not in text
    table = rows(export(stream, "--explain", "-f", "tsv"))
    assert sum(int(row["slow_ns"]) for row in table) == 40 * PERIOD
    assert {row["path"]: int(row["typical_ns"]) for row in table if int(row["typical_ns"])} == {"handle;parse": 50}


def test_too_few_samples_are_called_so():
    assert "Too few samples to be sure of that: 2." in text_of(service(["grow"] * 2), "--explain")
    assert "too few" in run("pt-export", "--explain", "-f", "tsv", input=service(["grow"] * 2)).stderr


@pytest.mark.parametrize("seed", range(12))
def test_a_busier_function_is_never_blamed(seed):
    """Typical calls spend 20 periods in two functions. Chance shifts the slow call's samples between them."""
    chance = random.Random(seed)
    slow = [chance.choice(["busy", "busier", "busier"]) for _ in range(20)] + ["culprit"] * 8
    text = text_of(service(slow, ["busy", "busier", "busier"], 20 * PERIOD, 12, seed), "--explain")
    assert verdict_in(text).endswith("in handle > culprit") and "busy" not in text and "busier" not in text


def test_nothing_is_blamed_when_typical_calls_have_no_samples():
    stream = SampledStream(trigger="handle")
    thread = stream.thread()
    for number in range(10):
        thread.timed(START + number * 21 * PERIOD, START + (number * 21 + 20) * PERIOD)
    entry = 300 * PERIOD
    thread.timed(entry, entry + 28 * PERIOD).samples(entry + 500, 20, "main;handle;busier")
    thread.samples(entry + 20_500, 8, "main;handle;culprit")
    text = words_of(stream.bytes(), "--explain")
    assert "Largest cause" not in text and "Too few samples of typical calls to name a cause: 0." in text


def test_a_function_that_was_not_timed_has_stretches_and_not_calls():
    text = words_of(service(["grow"] * 10), "--explain", "grow")
    assert "sampled stretch" in text and "samples do not tell one call from the next" in text


def test_a_traced_loop_is_the_cause_though_every_sample_is_in_its_callee():
    stream = SampledStream(trigger="handle")
    thread = stream.thread().samples(START + 500, 30, "main;handle;rebuild;mix")
    thread.trace_from(START + 30_000, "main;handle;rebuild;mix").work(50).ret()
    for _ in range(10):
        thread.leaf("mix", 50)
    thread.ret().ret()
    entry, end = START, thread.time
    for _ in range(10):
        thread.call("handle").leaf("reply", 100).ret()
    thread.trigger(end, entry)
    assert "in handle > rebuild\n" in export(stream.bytes(), "--explain").decode()


@pytest.mark.parametrize("outermost, interruption", [
    ("runtime.goexit", "runtime.morestack;runtime.newstack"), ("_start", "?;clock_gettime"), ("?", "_start;main"),
    ("runtime.goexit;time.goFunc", "runtime.goexit;time.goFunc")])
def test_a_stack_that_other_stacks_interrupt_is_no_loop_in_the_runtime(outermost, interruption):
    stream = SampledStream(trigger="@request", flags=TIMES_SPANS)
    thread = stream.thread()
    for start in range(START, START + 2000, 100):
        thread.request(start, (SERVED, start + 10, 11))
    start = START + 10 * PERIOD
    thread.request(start, (SERVED, start + 100 * PERIOD, 11))
    for number in range(100):
        thread.sample(start + 500 + number * PERIOD, interruption if number % 30 == 29 else f"{outermost};report;work")
    assert verdict_in(text_of(stream.bytes(), "--explain")).endswith("report > work" if interruption != outermost else "report")


def test_a_call_that_is_partly_traced_is_marked():
    stream = SampledStream(trigger="handle")
    thread = stream.thread().samples(START + 500, 30, "main;handle;grow")
    thread.trace_from(START + 30_000, "main;handle;grow").work(2000).ret().leaf("reply", 8000).ret()
    thread.trigger(thread.time, START)
    text = words_of(stream.bytes(), "--explain")
    assert "partly sampled" in text and "its first 30.0 us are sampled, and its last 10.0 us traced exactly" in text
    assert re.search(r" 30 \* grow .* exact \* reply", text)
    assert int(report(stream.bytes())["grow"]["self_ns"]) == pytest.approx(32_000, abs=50)


def test_a_stuck_call_is_explained_though_another_took_longer():
    stream = SampledStream(trigger="handle")
    thread = stream.thread()
    for number in range(8):
        thread.timed(START + number * 100, START + number * 100 + 50)
    thread.timed(20_000, 90_000).samples(20_500, 70, "main;handle;grow")
    thread.sample(100_100, "main;handle;look_up").off(100_200, "main;handle;look_up;lock").trigger(150_000, 100_000, STUCK)
    text = words_of(stream.bytes(), "--explain")
    assert "a call was stuck, still running after 50.0 us" in text
    assert "it was waiting in handle > look_up > lock > [off-cpu]" in text and "grow" not in text


def test_slowest_takes_real_calls():
    found = calls(service(["grow"] * 10), "--slowest", "1", "handle", "--depth", "1")
    assert [(row["dur_ns"], "timed" in row["flags"]) for row in found] == [(10 * PERIOD, True)]
