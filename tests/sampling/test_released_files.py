"""Files with samples, timed calls and wake-ups must open whole in every later release. They are of
programs/samples/tiny_spike.c, and are never made anew. The second pair also says which stack each is on.
The pair with a histogram and sums of waits is of many_naps.c. The pair with facts, a bystander and releases is of
two_victims.go, without the chunks that held its code. The pair with stages is of record/answers.c, and has no code either.
The pair with hooks is of hooks/ticks.c, without the code of its libraries. The files of cycles and of counts were packed from
what made_perf_data.py wrote for samples/every_option.c."""

import re

import pytest
from export.streams import calls
from harness import ROOT, export, rows, run, symbolized
from recordings import outcome
from streams import chunks

SAMPLES = ROOT / "tests" / "samples"


def test_the_files_have_the_chunks_that_they_are_kept_for():
    assert {b"SMPL", b"CALL", b"WAKE"} <= {chunk.type for chunk in chunks((SAMPLES / "sampled-v1.ptrec").read_bytes())}
    assert {b"STCK", b"KIND"} <= {chunk.type for chunk in chunks((SAMPLES / "sampled-v1.ptev").read_bytes())}
    run("pt-record", "verify", SAMPLES / "sampled-v1.ptrec")


@pytest.mark.parametrize("name", ["sampled-v1.ptrec", "sampled-v1.ptev", "named-stacks-v1.ptrec", "named-stacks-v1.ptev"])
def test_the_slow_call_is_there(name):
    path = SAMPLES / name
    stream = symbolized(path, ["--strict"]) if path.suffix == ".ptrec" else path.read_bytes()
    slow = [(row["path"], row["dur_ns"]) for row in calls(stream) if row["dur_ns"] > 1e6 and row["depth"]]
    assert slow == [("_start;handle", 6550705), ("_start;handle;nap", 2049800),
                    ("_start;handle;nap;[off-cpu]", 2049800), ("_start;handle;compute", 4500402)]
    assert "timer" in rows(export(stream, "--waits"))[-1].values()


@pytest.mark.parametrize("name", ["summed-v1.ptrec", "summed-v1.ptev"])
def test_the_histogram_and_the_sums_are_there(name):
    path = SAMPLES / name
    assert b"HIST" in {chunk.type for chunk in chunks(path.read_bytes())}
    stream = symbolized(path, ["--strict"]) if path.suffix == ".ptrec" else path.read_bytes()
    explanation = export(stream, "--explain").decode()
    assert "the slowest of 101 calls took 12.2 ms" in explanation and "4.46 ms blocked in handle" in explanation
    assert "the recorder only summed those waits" in explanation
    assert b"\tshort-waits\t" in run("pt-symbolize", "--text", input=stream).stdout


def test_the_facts_and_the_bystander_are_there():
    path = SAMPLES / "incident-v1.ptrec"
    assert {b"FACT", b"SLOW", b"GREL"} <= {chunk.type for chunk in chunks(path.read_bytes())}
    assert outcome(path) == {"ended_by": "exit", "recorder_pid": 23268, "hits": 3, "hits_kept": 3,
                             "spans_begun": 4, "spans_ended": 4}
    assert re.search(r"bystander: .* arg0=30000000 arg1=0 dur_ns=30335285", run("pt-record", "info", path).stdout.decode())


@pytest.mark.parametrize("name", ["incident-v1.ptrec", "incident-v1.ptev"])
def test_the_releases_are_there(name):
    path = SAMPLES / name
    stream = symbolized(path) if path.suffix == ".ptrec" else path.read_bytes()
    events = run("pt-symbolize", "--text", input=stream).stdout.decode()
    assert events.count("\trelease\t") == 6 and events.count("\ttrigger\t") == 3
    assert "goroutine=0xc0000061a0,by_goroutine=0xc000007520" in events


def test_the_kept_stream_leads_to_the_holder():
    explanation = export((SAMPLES / "incident-v1.ptev").read_bytes(), "--explain").decode()
    assert "Held up by a goroutine, sleeping in main.hold > time.Sleep" in explanation


@pytest.mark.parametrize("name", ["request-v1.ptrec", "request-v1.ptev"])
def test_the_stages_and_the_waits_objects_are_there(name):
    path = SAMPLES / name
    assert {b"NOTE", b"STGS"} & {chunk.type for chunk in chunks(path.read_bytes())}
    stream = symbolized(path) if path.suffix == ".ptrec" else path.read_bytes()
    assert re.match(r"\[request\] on port \d+ took 3\d.\d ms.*\n  3\d.\d ms waiting for 127.0.0.1:", export(stream, "--explain").decode())
    assert any(row["object"].startswith("127.0.0.1:") for row in rows(export(stream, "--waits")))


@pytest.mark.parametrize("name, kinds", [("hooks-v1.ptrec", {b"HOOK", b"HOFF"}), ("hooks-v1.ptev", {b"HOOK"})])
def test_the_hooked_calls_and_the_functions_that_were_off_are_there(name, kinds):
    path = SAMPLES / name
    assert kinds <= {chunk.type for chunk in chunks(path.read_bytes())}
    stream = symbolized(path) if path.suffix == ".ptrec" else path.read_bytes()
    assert [(row["start_ns"], row["dur_ns"]) for row in calls(stream) if row["name"] == "refill"] == [(19711017370793, 60070)]
    explanation = export(stream, "--explain").decode()
    assert "Largest cause: 60.1 us in on_tick > decide > refill" in explanation and "2 hot functions" in explanation


@pytest.mark.parametrize("name, kind, light, heavy", [("cycles-v1.ptrec", b"SMPW", 11_000, 1_500_000),
                                                      ("counts-v1.ptrec", b"SMPW", 33_000, 4_500_000),
                                                      ("counts-v1.ptev", b"CNTS", 33_000, 4_500_000)])
def test_each_sample_has_its_own_weight(name, kind, light, heavy):
    path = SAMPLES / name
    assert kind in {chunk.type for chunk in chunks(path.read_bytes())}
    stream = symbolized(path) if path.suffix == ".ptrec" else path.read_bytes()
    done = run("pt-export", "--format", "folded", input=stream)
    assert done.stdout.decode() == f"[truncated];main;light {light}\n[truncated];main;heavy {heavy}\n"
    assert ("counts of cache-misses" in done.stderr) == name.startswith("counts")
