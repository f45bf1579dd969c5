"""Which probes a trigger gets as root, and that they harm nobody."""

import os
import re
import shutil
import subprocess
import time

import pytest
from harness import build_program, decode, export, need, rows, run, symbolized
from live import attached, await_file, need_check, recorder_for, started
from prologues import caller
from recordings import details, hits, info, script


@pytest.fixture(autouse=True)
def bpf():
    need_check("BPF")


def timing(function, *options):
    return ["--engine", "sample", "--trigger", function, "--slower-than", "60s", *options]


def spans(recording):
    return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", info(recording)["spans"][0])}


def await_probes(calls, wanted):
    """The recorder adapts in its own time, which is longer on a busy machine."""
    assert any(calls.probes() == wanted for _ in range(20)), calls.probes()


@pytest.mark.parametrize("function, offset", [("push", 0), ("endbr", 4), ("sub", 4), ("branch", 8), ("clobber", 7)])
def test_a_hot_trigger_has_one_probe_on_an_instruction_that_is_emulated(function, offset):
    with caller(function) as calls:
        with attached(calls.pid, *timing(function)) as recorder:
            await_probes(calls, [offset])
            counts = spans(recorder.stop())
        assert calls.probes() == []
    assert counts["timed"] > 1000 and counts["untimed"] < 10 and counts["probe_cost_ns"] > 0
    assert ("arg0 or arg1" in recorder.messages) == (function == "clobber")


def test_a_call_that_is_open_as_the_trigger_grows_hot_is_still_timed():
    program = build_program("record/heating.c", "-O2", "-pthread")
    with started(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        with attached(target.pid, *timing("timed", "--slower-than", "1400ms")) as recorder:
            target.stdin.close()
            recording = recorder.wait()
    assert [hit["cause"] for hit in hits(recording)] == ["slow-call"], recorder.messages


@pytest.mark.parametrize("function, offset", [("branch", 8), ("clobber", 0)])
def test_a_shown_argument_is_the_one_that_was_passed(function, offset):
    """The calls are numbered from 1, and all are slow. One function moves its argument, and one changes it."""
    with caller(function) as calls, attached(calls.pid, *timing(function, "--show-arg", 0, "--slower-than", "1ns",
                                                                "--max-snapshots", 3)) as recorder:
        calls.round()
        assert [hit["arg0"] for hit in hits(recorder.wait())] == [1, 2, 3]
    with caller(function) as calls, attached(calls.pid, *timing(function, "--show-arg", 0)):
        await_probes(calls, [offset])


def test_a_stranger_who_runs_the_same_file_is_left_alone():
    with caller("push") as target, attached(target.pid, *timing("push")) as recorder:
        await_probes(target, [0])
        with caller("push") as newcomer:
            await_probes(newcomer, [])
            await_probes(target, [0])
            with caller("push") as second, attached(second.pid, *timing("push")):
                assert 0 in second.probes() and newcomer.probes() == []
            recording = recorder.stop()
    assert {line.split("/")[0] for line in info(recording)["thread"]} == {str(target.pid)}


def test_uprobes_make_way_for_a_debugger_and_come_back():
    need("strace")
    with caller("push") as calls, attached(calls.pid, *timing("push")) as recorder:
        await_probes(calls, [0])
        with started("strace", "-o", "/dev/null", "-p", calls.pid, stderr=subprocess.DEVNULL) as tracer:
            await_probes(calls, [])
            tracer.terminate()
        await_probes(calls, [0])
        assert spans(recorder.stop())["untimed"] < 1000


def test_a_program_that_makes_code_gets_no_uprobe():
    need("node")
    source = "for (const end = Date.now() + 1500; Date.now() < end;) process.hrtime.bigint()"
    messages = run("pt-record", *timing("uv_hrtime"), "-o", "t", "--", "node", "-e", source).stderr
    assert "the program makes code" in messages and spans("t")["timed"] > 1000


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_second_recorder_is_kept_off_the_breakpoints(user):
    with recorder_for(user) as account, caller("push", account.folder, **account.own) as calls:
        options = timing("push", "--no-uprobes")
        with attached(calls.pid, *options, program=account.command, **account.identity) as first:
            second = run(*account.command, "attach", "-p", calls.pid, *options, "-o", account.folder / "t", status=1,
                         **account.identity)
            calls.round()
            assert spans(first.stop())["timed"] > 0
    assert "another pt-record has the hardware breakpoints" in second.stderr


def test_two_recorders_share_uprobes():
    with (caller("push") as calls, attached(calls.pid, *timing("push"), output="a") as first,
          attached(calls.pid, *timing("push"), output="b") as second):
        calls.round()
        assert spans(first.stop())["timed"] > 1000 < spans(second.stop())["timed"]


def test_descriptors_do_not_grow_with_threads():
    def descriptors(threads):
        with started(shutil.copy(script(), f"script{threads}"), f"sleepers={threads}", f"touch={threads}", "await=never",
                     executable=f"./script{threads}") as target:
            await_file(str(threads))
            with attached(target.pid, *timing("timed")) as recorder:
                time.sleep(0.5)  # for the probes that were only measured to be closed
                return len(os.listdir(f"/proc/{recorder.process.pid}/fd"))

    assert abs(descriptors(300) - descriptors(3)) <= 2


def test_short_waits_are_summed_and_add_up():
    """Two threads pass a byte to and fro, so each waits for about half of the time or more."""
    program = build_program("waits/waits.c", "-O2", "-D_GNU_SOURCE", "-pthread")
    run("pt-record", "--engine", "sample", "--full-execution", "--trigger", "handle", "--slower-than", "1ms", "-o", "t", "--",
        program, "chatter", 100_000)
    events = decode("t")
    assert sum(event["kind"] == "off-cpu" for event in events) < 100_000 / 2
    slowest = max((details(event) for event in events if event["kind"] == "timed-call"), key=lambda call: int(call["dur_ns"]))
    assert 0 < int(slowest["short_waits_ns"]) < int(slowest["dur_ns"])
    assert "[short waits]" in export(symbolized("t"), "--explain").decode()


def test_a_rare_wait_of_any_length_is_kept_among_short_ones():
    lengths = [25, 50, 100, 200, 300, 300, 300]
    run("pt-record", "--engine", "sample", "-o", "t", "--",
        build_program("record/rare_waits.c", "-O2", "-D_GNU_SOURCE", "-pthread"), *lengths)
    events = rows(run("pt-symbolize", "--text", input=symbolized("t")).stdout)
    assert any(event["kind"] == "short-waits" for event in events)
    assert sum(event["kind"] == "wakeup" and event["tid"] == event["pid"] and details(event)["cause"] == "timer"
               for event in events) == len(lengths)


def test_in_a_pid_namespace_the_ids_are_the_containers():
    need("unshare")
    program = build_program("record/timed_calls.c", "-O2", "-pthread", "-D_GNU_SOURCE")
    done = run("unshare", "--pid", "--fork", "--mount-proc", "pt-record", *timing("handle", "--slower-than", "30ms"), "-o", "t", "--",
               program, "once")
    (hit,) = hits("t")
    assert hit["cause"] == "slow-call" and hit["pid"] < 100 and "BPF is not used" not in done.stderr
    assert "usleep" in export(symbolized("t"), "--explain").decode()


def test_check_says_who_gets_bpf():
    for user, finding in ("capable", "yes"), ("ordinary", "no: it needs root, or CAP_BPF and CAP_PERFMON"):
        with recorder_for(user) as account:
            report = run(*account.command, "check", status=None, **account.identity).stdout.decode()
        assert re.search(f"^BPF +{finding}", report, re.M)
