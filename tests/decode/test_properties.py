"""Random programs, encoded by libipt's encoder in every order that the SDM allows."""

from pathlib import Path

import pytest
from decode.decoding import assert_times_rise
from harness import rows, run, test_tool

OPTIONS = ("--image", "code.bin:0x7f0000fff000", "--nominal-ratio", "20")


def generate(seed, count):
    """Returns the address of each instruction that ran."""
    return run(test_tool("pt-decode/random_trace"), seed, count, "code.bin", "trace.pt").stdout.decode().split()


def decoded(*options):
    done = run("pt-decode", "--raw", "trace.pt", *OPTIONS, *options)
    assert "disagree" not in done.stderr
    return done.stdout


@pytest.mark.parametrize("seed", range(1, 41))
def test_both_engines_give_the_instructions_that_ran(seed):
    ran = generate(seed, 6000)
    events = rows(decoded("--insns", "--text"))
    assert [event["from"] for event in events if event["kind"] == "insn"] == ran
    assert {event["detail"].split(",")[0] for event in events if event["kind"] == "gap"} <= {"cause=overflow"}
    assert_times_rise(events)
    for level in ((), ("--branches",), ("--insns",), ("--counts",), ("--insns", "--counts")):
        assert decoded(*level) == decoded(*level, "--engine", "libipt")
    assert rows(decoded("--branches", "--text")) == [event for event in events if event["kind"] != "insn"]


def test_any_number_of_threads_writes_the_same_bytes():
    generate(3, 1_500_000)
    assert Path("trace.pt").stat().st_size > 1_000_000
    assert decoded("-j", "1") == decoded("-j", "2") == decoded("-j", "7")


def test_counts_add_up_to_the_instructions_that_ran():
    ran = generate(4, 400_000)
    events = rows(decoded("--counts", "--text"))
    assert sum(int(event["detail"].rpartition("insns=")[2].split(",")[0]) for event in events) == len(ran)


def control_flow(trace):
    done = run("pt-decode", "--raw", "-", *OPTIONS, "--branches", "--text", input=trace, status=None)
    lines = [line.split(b"\t")[3:6] for line in done.stdout.splitlines()[1:]]
    return done.returncode, [line for line in lines if line[0] != b"frequency"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [2, 11])
def test_a_snapshot_cut_at_every_byte_is_a_tail_of_the_whole(seed):
    generate(seed, 700)
    trace = Path("trace.pt").read_bytes()
    _, whole = control_flow(trace)
    last_psb = trace.rindex(b"\x02\x82" * 8)
    lengths = set()
    for cut in range(len(trace)):
        status, tail = control_flow(trace[cut:])
        assert status == (cut > last_psb)
        # The first event says where the cut trace begins.
        assert tail[1:] == whole[len(whole) - len(tail[1:]):], cut
        lengths.add(len(tail))
    assert len(lengths) >= 3


@pytest.mark.slow
@pytest.mark.parametrize("seed", [2, 11])
def test_a_trace_that_ends_at_any_byte_is_a_head_of_the_whole(seed):
    generate(seed, 700)
    trace = Path("trace.pt").read_bytes()
    _, whole = control_flow(trace)
    for cut in range(16, len(trace)):
        _, head = control_flow(trace[:cut])
        if head and head[-1][0] == b"gap":
            head.pop()  # its end is not known yet
        assert head == whole[:len(head)], cut
