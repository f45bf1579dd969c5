"""Samples in perf.data files, with perf as the witness."""

import re
from pathlib import Path

import pytest
from export.streams import calls
from harness import CANCELLATION_FRAMES, build_program, decode, need, run, symbolized
from sampling.profiles import (EVERY_250_US, our_addresses, perf_addresses, perf_record, samples, shapes,
                               stacks_through)

START = "main;__libc_start_call_main;__libc_start_main;_start"


def c_program():
    return shapes(), 25, "plain", "realigned", "callback", "thread", "last_call"


def cpp_program():
    return build_program("samples/words.cpp", "-O2", "-fomit-frame-pointer"), 150


def rust_program():
    return build_program("samples/words.rs", "-O", compiler="rustc"), 120


def share_that_agree(ours, theirs):
    assert ours.keys() == theirs.keys() and len(ours) > 100
    return sum(ours[time] == theirs[time] for time in ours) / len(ours)


@pytest.mark.parametrize("program", [c_program, cpp_program, rust_program])
def test_stacks_agree_with_perfs(program):
    file = perf_record(*program(), options=("--call-graph", "dwarf,16384"))
    assert share_that_agree(our_addresses(file), perf_addresses(file)) >= 0.99


def test_perf_unwinds_what_the_sample_engine_recorded():
    need("perf")
    run("pt-record", "run", "--engine", "sample", "--full-execution", "--sample-rate", "4000", "-o", "own.ptrec",
        "--", *cpp_program())
    run("pt-record", "unpack", "own.ptrec", "out")
    ours = our_addresses("own.ptrec")
    assert share_that_agree(ours, perf_addresses("out/perf.data", "--symfs", "out/symfs")) >= 0.95
    assert our_addresses("out/perf.data", "--symfs", "out/symfs") == ours


def test_callchains():
    found = samples(perf_record(shapes("-O0"), 8, "plain", "thread", options=["-g"]))
    assert {stack for stack in stacks_through("leaf", found) if ";spin;" in stack} == {
        "leaf;spin;plain;main;__libc_start_call_main", "leaf;spin;start_thread_here;start_thread"}


@pytest.mark.parametrize("options", [["-g"], []])
def test_samples_without_callers_are_flagged(options):
    assert stacks_through("leaf", samples(perf_record(shapes(), 8, "plain", options=options))) == {"leaf;?"}


@pytest.mark.parametrize("form", ["pipe", "compressed"])
def test_other_forms(form):
    need("perf")
    options = ["-o", "-"] if form == "pipe" else ["-z", "-o", "perf.data"]
    done = run("perf", "record", "-q", "--no-buildid-cache", *EVERY_250_US, "--call-graph", "dwarf", *options,
               "--", shapes(), 8, "plain")
    if form == "pipe":
        Path("perf.data").write_bytes(done.stdout)
    assert stacks_through("leaf", samples("perf.data")) == {f"leaf;spin;plain;{START}"}


def test_of_several_events_only_one_timer_counts():
    events = ("-e", "page-faults/period=1/u", "-e", "cpu-clock/period=500000/u", "-e", "task-clock/period=500000/u")
    file = perf_record(shapes(), 10, "faults", "plain", events=events, options=["-g"])
    names = run("perf", "script", "-i", file, "-G", "-F", "event").stdout.decode().split()
    found = [event for event in decode(file) if event["kind"] == "sample"]
    assert len(found) in [sum(timer in name for name in names) for timer in ("cpu-clock", "task-clock")]
    assert all("period_ns=500000" in event["detail"] for event in found)


def test_pack_keeps_the_stacks_and_not_the_data(monkeypatch):
    secret = "0pen-sesame-" * 4
    monkeypatch.setenv("SECRET", secret)
    # ASLR may leave an untouched page below the environment, and the kernel's copy ends there.
    attempts = (perf_record(shapes(), 8, "plain", "interrupted", options=("--call-graph", "dwarf,32768")) for _ in range(20))
    file = next(file for file in attempts if secret.encode() in Path(file).read_bytes())
    run("pt-record", "pack", file, "-o", "packed.ptrec")
    assert our_addresses("packed.ptrec") == our_addresses(file)
    run("pt-record", "unpack", "packed.ptrec", "out")
    assert b"sesame" not in Path("out/perf.data").read_bytes()


def test_time_picks_samples():
    file = perf_record(shapes(), 10, "plain")
    times = [sample.time for sample in samples(file)]
    for span, wanted in ((f"{times[3]}..{times[7]}", times[3:8]), (f"-{times[-1] - times[-4]}ns..", times[-4:])):
        assert [sample.time for sample in samples(file, decode_options=[f"--time={span}"])] == wanted


def test_kernel_frames_tell_faults_and_system_calls_from_compute():
    if run("perf", "record", "-e", "context-switches:k", "true", status=None).returncode:
        pytest.skip("sampling the kernel is not permitted")
    events = ("-e", "task-clock/period=250000/", "-e", "context-switches/period=1/", "--switch-events")
    found = calls(symbolized(perf_record(shapes(), 20, "faults", "nap", events=events)))
    assert any(row["path"].endswith(";main;faults;[page-fault]") for row in found)
    assert any(row["path"].endswith(";faults;munmap;[syscall]") and "syscall=munmap" in row["flags"] for row in found)
    [wait] = [row for row in found if ";nap;" in row["path"] and "blocked" in row["flags"]]
    assert re.search(rf"nanosleep{CANCELLATION_FRAMES};\[syscall\];", wait["path"]) and wait["dur_ns"] > 19e6
