"""Every released version of both formats must open whole. Samples are never made anew."""

import pytest
from harness import ROOT, rows, run

SAMPLES = ROOT / "tests" / "samples"
CALLS = ["_start 1", "_start;branch 2", "_start;branch;leaf 5"]


def folded(stream):
    named = run("pt-symbolize", input=stream).stdout
    lines = run("pt-export", "--format", "folded", "--weight", "calls", input=named).stdout.decode().splitlines()
    return sorted(line for line in lines if "[" not in line)


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("recording-v*.ptrec")), ids=lambda path: path.name)
def test_recording(sample):
    run("pt-record", "verify", sample)
    assert folded(run("pt-decode", "--strict", sample).stdout) == CALLS


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("events-v*.ptev")), ids=lambda path: path.name)
def test_event_stream(sample):
    assert folded(sample.read_bytes()) == CALLS
    assert "leaf" in {call["name"] for call in rows(run("pt-export", "--format", "tsv", sample).stdout)}


def test_there_is_a_sample_of_each_version_that_is_written_today():
    stream = run("pt-decode", SAMPLES / "recording-v1.ptrec").stdout
    run("pt-record", "unpack", SAMPLES / "recording-v1.ptrec", "out")
    recording = run("pt-record", "pack", "out/perf.data", "--symfs", "out/symfs").stdout
    assert (SAMPLES / f"events-v{stream[8]}.ptev").exists() and (SAMPLES / f"recording-v{recording[8]}.ptrec").exists()
