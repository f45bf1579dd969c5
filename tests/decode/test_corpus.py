"""Traces from real CPUs, and files that real perf wrote."""

import gzip
import os
import re
from collections import Counter
from pathlib import Path

import pytest
from decode.decoding import assert_times_rise, both_engines, details
from harness import corpus, decode, need, rows, run, test_tool


@pytest.mark.parametrize("name, expected", [
    ("perf.data.intel_pt-4.14", [69516, 12039, 149, 2802, 441, 10, 0]),
    ("perf.data.piped.intel_pt-4.14", [69470, 11878, 144, 3050, 428, 10, 0]),
])
def test_skylake_packets_from_a_file_and_from_a_compressed_pipe(name, expected):
    path = corpus(f"quipper/{name}")
    for packets in (decode("--packets", path), decode("--packets", input=gzip.compress(path.read_bytes()))):
        counts = Counter(packet["kind"] for packet in packets)
        assert [counts[kind] for kind in ("tnt", "tip", "fup", "mtc", "pip", "psb", "bad")] == expected


def test_skylake_user_and_kernel_trace_without_its_code():
    events, messages = both_engines(corpus("quipper/perf.data.intel_pt-4.14"), "--symfs", ".")
    assert_times_rise(events)
    assert {details(event)["cause"] for event in events if event["kind"] == "gap"} == {"no-code"}
    assert {event["cpu"] for event in events} == {"0", "3"} and "-" not in {event["tid"] for event in events}
    assert re.search(r"no code for /lib64/ld-2\.23\.so \(build id [0-9a-f]{40}\)", messages)


def test_gemini_lake_trace_inside_samples():
    events = decode(corpus("memgaze/ptwrite.data"))
    assert sum(event["kind"] == "ptwrite" for event in events) == 85859
    assert_times_rise(events)


def hello(stream):
    path = Path(os.environ.get("PT_IMAGES", "/nonexistent")) / stream / "hello"
    if not path.exists():
        pytest.skip(f"PT_IMAGES/{stream}/hello, the program that ran, is missing")
    return path


@pytest.mark.parametrize("stream, cpu, expected", [
    ("841a2b04", "6/85/4", [59234, 232, 228]),
    ("f80d7df0", "6/85/4", [59225, 232, 228]),
    ("af553eb7", "6/85/7", [91452, 1506, 1502]),
    ("409c4739", "6/85/4", [6, 0, 0]),
])
def test_raw_streams_give_libipts_instructions(stream, cpu, expected):
    trace, program = corpus(f"dynamorio/{stream}.pt"), hello(stream)
    events, _ = both_engines("--raw", trace, "--elf", program, "--cpu", cpu, "--insns")
    counts = Counter(event["kind"] for event in events)
    assert [counts[kind] for kind in ("insn", "call", "return", "gap")] == [*expected, 0]
    witness = run(test_tool("pt-decode/bare_libipt"), "insns", trace, program).stdout.decode().split()
    assert [event["from"] for event in events if event["kind"] == "insn"] == witness
    calls, _ = both_engines("--raw", trace, "--elf", program, "--cpu", cpu)
    assert Counter(event["kind"] for event in calls)["call"] == expected[1]


def counters(*arguments, **options):
    return [int(details(event)["value"], 16) for event in decode(*arguments, **options) if event["kind"] == "ptwrite"]


@pytest.mark.parametrize("name", ["full", "snap", "snap-exit", "pipe", "attach", "filter", "kernel"])
def test_stand_in_counters_are_those_that_perf_prints(name):
    need("perf")
    path = corpus(f"stand-in/{name}.data")
    source = ("-", {"input": path.read_bytes()}) if name == "pipe" else (path, {})
    dump = run("perf", "script", "-D", "-i", source[0], **source[1]).stdout
    after_a_psb = re.findall(rb"PSB\n.*TSC.*\n.*PSBEND\n.*PTWRITE 0x([0-9a-f]+)", dump)
    written = Counter(int(value, 16) for value in after_a_psb)
    ours = Counter(counters(path))
    assert len(ours) > 100 and set(ours) == set(written)
    # One ring's overlapping snapshots hold a counter twice; two CPUs each count from zero.
    assert ours == (Counter(set(written)) if name == "snap" else written)


def test_a_perf_data_whose_writer_was_killed_keeps_its_trace():
    whole = corpus("stand-in/full.data").read_bytes()
    data_end = sum(int.from_bytes(whole[at:at + 8], "little") for at in (40, 48))
    Path("killed.data").write_bytes(whole[:48] + bytes(8) + whole[56:data_end - 20000])
    done = run("pt-decode", "--text", "killed.data", status=3)
    values = [int(details(event)["value"], 16) for event in rows(done.stdout) if event["kind"] == "ptwrite"]
    assert values == list(range(len(values))) and len(values) > 2000
    assert "killed.data: its writer did not finish" in done.stderr


def test_a_perf_data_with_no_pt_says_what_it_is():
    whole = corpus("stand-in/pipe.data").read_bytes()
    first_attr_end = 16 + int.from_bytes(whole[22:24], "little")
    Path("cycles.data").write_bytes(whole[:first_attr_end])
    assert "perf.data with no Intel PT in it" in run("pt-decode", "cycles.data", status=1).stderr
