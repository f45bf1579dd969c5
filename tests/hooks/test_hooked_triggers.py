"""Triggers and the budget of the instrument engine, against the programs' own clocks."""

import os
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from decode.decoding import details
from export.streams import calls
from harness import decode, export, rows, run, symbolized
from hooked import Ticks, hooked
from hooks.scenes import instrument, scenes, serving, traced
from live import attached, need_check, started
from perfetto import query
from recordings import hits, info, losses, outcome

SLOW = ("--slower-than", "20ms", "--multi-snapshot")


def slow_round(scene, *options, compiler="gcc"):
    """The hit of the slow round, how long that took by the program's clock, and pt-record's messages."""
    done = instrument(scenes(compiler), "spans", scene, options=options)
    hit, = (hit for hit in hits("trace.ptrec") if hit["arg0"] == 50)
    return hit, int(done.stdout), done.stderr


def explanation(*words):
    return " ".join(export(symbolized("trace.ptrec"), "--explain", *words).decode().split())


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("scene", ["plain", "hands_over", "hands_over_indirectly", "recurses"])
def test_a_call_is_timed_in_the_target(scene, compiler):
    hit, own_ns, messages = slow_round(scene, "--trigger", scene, *SLOW, compiler=compiler)
    assert 30e6 <= hit["dur_ns"] <= own_ns and "breakpoints" not in messages
    assert info("trace.ptrec")["spans"][0].startswith("timed=60 untimed=0 ")
    outermost = [row for row in traced() if row["name"] == scene and row["start_ns"] == hit["time_ns"] - hit["dur_ns"]]
    assert [row["dur_ns"] for row in outermost] == [hit["dur_ns"]]
    assert "stall > spin" in explanation(scene)


@pytest.mark.parametrize("scene, cause", [("jumps_out", "stall > spin"), ("sleeps_and_jumps_out", "sleep")])
def test_a_call_that_is_left_by_longjmp_ends_there(scene, cause):
    hit, own_ns, _ = slow_round(scene, "--trigger", scene, *SLOW)
    assert 30e6 <= hit["dur_ns"] <= own_ns
    # A long pause follows round 25, and is no part of it.
    assert not [hit for hit in hits("trace.ptrec") if hit["arg0"] == 25 and hit["dur_ns"] > 40e6]
    assert cause in explanation(scene)
    assert [row["dur_ns"] for row in traced() if row["name"] == scene and row["start_ns"] == hit["time_ns"] - hit["dur_ns"]] == [hit["dur_ns"]]


@pytest.mark.parametrize("compiler, flags", [("g++", "-pie"), ("g++", "-static"), ("clang++", "-static-libstdc++")])
def test_a_call_that_throws_ends_there(compiler, flags):
    instrument(hooked("hooks/throws.cpp", "-O2", flags, compiler=compiler), options=["--trigger", "fails", *SLOW])
    assert [hit["arg0"] for hit in hits("trace.ptrec") if hit["dur_ns"] >= 30e6] == [30_000]
    assert info("trace.ptrec")["spans"][0].startswith("timed=3 untimed=0 ")


@pytest.mark.parametrize("scene, options", [
    ("hands_over_to_libc", ["--trigger", "hands_over_to_libc"]),
    ("plain", ["--trigger", "plain", "--show-arg", "1:str"]),
    ("between", ["--trigger", "begins", "--until", "ends", "--key", "0"])])
def test_breakpoints_time_what_the_hooks_cannot(scene, options):
    need_check("breakpoints")
    hit, own_ns, messages = slow_round(scene, *options, *SLOW)
    assert 30e6 <= hit["dur_ns"] <= own_ns and "breakpoints time" in messages
    assert ('arg1="some text"' in messages) == ("--show-arg" in options)
    assert ("sleep" if "libc" in scene else "spin") in explanation()


def test_a_program_that_a_wrapper_starts_times_itself():
    done = instrument("env", scenes(), "spans", "plain", options=["--trigger", "plain", *SLOW])
    assert 50 in [hit["arg0"] for hit in hits("trace.ptrec")] and "breakpoints" not in done.stderr


def test_a_trigger_that_is_too_hot_for_the_budget_stays_on_and_that_is_said():
    done = instrument(hooked("hooks/ticks.c", "-O2"), 2, options=["--trigger", "mix", "--slower-than", "10s"])
    assert "by more than --overhead" in done.stderr and any(row["name"] == "mix" for row in traced())


def test_a_span_between_two_functions():
    hit, own_ns, messages = slow_round("between", "--trigger", "begins", "--until", "ends", "--show-arg", "0", *SLOW)
    assert 30e6 <= hit["dur_ns"] <= own_ns and "breakpoints" not in messages and "arg0=50" in messages
    assert "stall > spin" in explanation()


def test_the_stop_indicator():
    own_ns = int(instrument(scenes(), "spans", "between", options=["--trigger", "."]).stdout)
    hit, = hits("trace.ptrec")
    assert hit["arg1"] == 50 and 30e6 <= hit["dur_ns"] <= own_ns + 1000
    assert "stall > spin" in explanation()


def test_each_plain_hit_ends_its_snapshot():
    instrument(scenes(), "spans", "plain", options=["--trigger", "plain", "--max-snapshots", 5])
    assert [hit["arg0"] for hit in hits("trace.ptrec")] == [1, 2, 3, 4, 5]
    assert [row["snapshot"] for row in traced() if row["name"] == "plain"] == [1, 2, 3, 4, 5]
    alone, together = ([event["time_ns"] for event in decode(*options, "trace.ptrec")
                        if event["kind"] == "call" and int(event["snapshot"]) <= 4] for options in (["--snapshot", 4], []))
    assert alone == together and len(alone) > 4


def test_a_stuck_call_is_caught_while_it_runs():
    instrument(scenes(), "spans", "fills", options=["--trigger", "fills", "--stuck-after", "20ms"])
    hit, = hits("trace.ptrec")
    assert (hit["cause"], hit["arg0"]) == ("stuck", 50) and hit["dur_ns"] >= 20e6


def test_busy_stretches():
    instrument(scenes(), "spans", "plain", options=["--trigger", "@busy", "--slower-than", "20ms"])
    assert "plain > stall > spin" in explanation()


@pytest.mark.parametrize("scene, cause", [("sleeps", "nanosleep"), ("fills", "memset"), ("locks", "holds > spin")])
def test_samples_and_waits_cover_what_has_no_hooks(scene, cause):
    if scene == "locks":
        need_check("wake-ups")
    slow_round(scene, "--trigger", scene, *SLOW)
    assert cause in explanation(scene)


def spikes(*options):
    with started(hooked("hooks/ticks.c", "-O2"), 60, 5000, stdout=subprocess.PIPE) as loop:
        assert loop.stdout.readline() == "ready\n"
        with attached(loop.pid, "--trigger", "on_tick", "--slower-than", "50us", *options) as recorder:
            recorder.wait()
        loop.terminate()
        return recorder, Ticks.read(loop.stdout.read())


def gaps(recording):
    """Those of the main thread."""
    return [(int(event["time_ns"]), int(event["time_ns"]) + int(details(event)["length_ns"]))
            for event in decode(recording) if event["kind"] == "gap" and event["tid"] == event["pid"]]


def lost_part(hit, gaps):
    return sum(max(0, min(end, hit["time_ns"]) - max(start, hit["time_ns"] - hit["dur_ns"])) for start, end in gaps)


def test_every_spike_of_a_short_loop_is_caught_and_on_the_programs_clock():
    """On a busy machine, unplanted spikes may use up the snapshots or fill the frozen ring. Such a run is
    checked too, and then another is made."""
    for _ in range(5):
        recorder, ticks = spikes("--max-snapshots", 40, "--snapshot-size", "1M")
        caught, lost = {hit["arg0"]: hit for hit in hits(recorder.output)}, gaps(recorder.output)
        planted = {tick: spike for tick, spike in ticks.spikes.items() if min(caught) <= tick <= max(caught)}
        assert set(planted) <= set(caught)
        for tick, (start, length, inner_length) in planted.items():
            assert start - 200 <= caught[tick]["time_ns"] - caught[tick]["dur_ns"] and inner_length - 200 <= caught[tick]["dur_ns"]
            assert caught[tick]["time_ns"] <= start + length + 200
        whole = [caught[tick] for tick in planted if not lost_part(caught[tick], lost)]
        if whole:
            break
    stream = symbolized(recorder.output)
    refills = [row["start_ns"] for row in calls(stream, "--only", "refill") if row["name"] == "refill"]
    assert whole and all(any(0 < hit["time_ns"] - start < hit["dur_ns"] for start in refills) for hit in whole)
    assert any(row["path"].endswith("refill") for row in rows(export(stream, "--outliers", "-f", "tsv")))


def test_spikes_that_come_while_a_frozen_ring_is_full_lie_in_a_gap():
    with serving(scenes()) as server, attached(server.pid, "--trigger", "stall", "--slower-than", "20ms", "--overhead", "none",
                                               "--max-snapshots", 4, "--snapshot-size", "4K") as recorder:
        recorder.process.send_signal(signal.SIGSTOP)
        os.waitpid(recorder.process.pid, os.WUNTRACED)
        for line in "50", "check", "50", "50", "50":
            server.ask(line)
        recorder.process.send_signal(signal.SIGCONT)
        recorder.wait()
    first, *others = hits(recorder.output)
    lost = gaps(recorder.output)
    assert [lost_part(hit, lost) for hit in (first, *others)] == [0, *(hit["dur_ns"] for hit in others)] and len(others) == 3
    assert recorder.messages.count("holds the whole call") == 1 and recorder.messages.count("ran full during the call") == 3
    assert "2 gaps in the trace" in run("pt-decode", recorder.output).stderr, "one on each thread of the check"


def test_every_wait_that_the_kernel_counts_is_recorded():
    """Some kernels leave about one switch in ten thousand out of their tracepoint."""
    done = instrument(hooked("hooks/naps.c", "-O2"))
    found = calls(symbolized("trace.ptrec"))
    naps, = (row for row in found if row["name"] == "naps")
    assert int(done.stdout) == sum(row["name"] == "[off-cpu]" and "blocked" in row["flags"] and
                                   0 <= row["start_ns"] - naps["start_ns"] < naps["dur_ns"] for row in found)


def test_hot_functions_are_switched_off_and_listed():
    done = instrument(hooked("hooks/ticks.c", "-O2"), 1, options=["--trigger", "on_tick", "--slower-than", "10s", "--overhead", "0.1%"])
    off = {line.split()[-1] for line in info("trace.ptrec")["hooks off"]}
    # The trigger's time runs until its tail call returns.
    assert {"mix", "price_level"} <= off and not off & {"on_tick", "send_orders", "main"}
    assert outcome("trace.ptrec")["switched_off"] == len(off) and f"{len(off)} hot functions were switched off" in done.stderr
    assert not {row["name"] for row in traced()} & off
    assert f"the time of {len(off)} hot functions" in explanation("on_tick")
    assert "hot functions" in run("pt-export", "-f", "report", input=symbolized("trace.ptrec")).stderr


def test_with_no_budget_every_call_is_kept_though_the_ring_is_small():
    instrument(hooked("hooks/ticks.c", "-O2"), 0.02, options=["--overhead", "none", "--full-execution", "--snapshot-size", "64K"])
    counts = Counter(row["name"] for row in traced())
    assert counts["on_tick"] and counts["mix"] == 256 * counts["on_tick"]
    assert not info("trace.ptrec")["hooks off"] and "trace" not in {loss["kind"] for loss in losses("trace.ptrec")}


def test_an_attached_program_never_waits_and_the_loss_is_a_gap():
    with serving(scenes()) as server, attached(server.pid, "--overhead", "none", "--full-execution", "--snapshot-size", "4K") as recorder:
        for _ in range(5):
            server.ask("check")
        recorder.stop()
    assert "were lost when a ring ran full" in recorder.messages
    assert any(event["kind"] == "gap" for event in decode(recorder.output))
    # The caller is flagged as sampled where it began or ended in a gap.
    assert {row["path"].split(";")[-2] for row in calls(symbolized(recorder.output))
            if row["name"] == "mixes" and "sampled" not in row["flags"]} == {"checks"}


def test_a_call_does_not_last_through_a_loss_that_no_record_follows():
    with serving(scenes()) as server, attached(server.pid, "--overhead", "none", "--full-execution", "--snapshot-size", "4K") as recorder:
        recorder.process.send_signal(signal.SIGSTOP)
        os.waitpid(recorder.process.pid, os.WUNTRACED)
        server.ask("check")
        answered = time.monotonic_ns()
        recorder.process.send_signal(signal.SIGCONT)
        recorder.stop()
    found = [row for row in calls(symbolized(recorder.output)) if row["tid"] == str(server.pid) and "sampled" not in row["flags"]]
    assert max(row["start_ns"] + row["dur_ns"] for row in found if row["name"] in ("checks", "mixes", "widens")) < answered
    assert any(event["kind"] == "gap" for event in decode(recorder.output))


def test_every_view_and_command_takes_the_recording():
    instrument(scenes(), "spans", "locks", options=["--trigger", "locks", "--slower-than", "20ms", "--keep-slowest", 2])
    stream = symbolized("trace.ptrec", [], ["--inline", "--lines"])
    for view in (["-f", "tree"], ["-f", "report"], ["-f", "folded"], ["-f", "flamegraph"], ["-f", "jsonl"], ["--outliers"], ["--waits"]):
        assert b"locks" in export(stream, *view), view
    assert sum(int(row["calls"]) for row in rows(export(stream, "--histogram", "locks"))) >= len(hits("trace.ptrec"))
    Path("trace.pftrace").write_bytes(export(stream))
    longest, = query("trace.pftrace", "select max(dur) from slice where name = 'locks'")
    assert longest == [[max(hit["dur_ns"] for hit in hits("trace.ptrec"))]]
    assert "no packets, branches" in run("pt-decode", "--branches", "trace.ptrec").stderr
    assert "only the samples" in run("pt-record", "unpack", "trace.ptrec", "out").stderr
    run("pt-record", "pack", "trace.ptrec", "--store", "store", "-o", "small.ptrec")
    assert len(decode("--store", "store", "small.ptrec")) == len(decode("trace.ptrec")) > len(decode("--time", "-5ms..", "trace.ptrec")) > 0


@pytest.mark.parametrize("words, cause", [
    (["--overhead", "0.1"], "a percentage"), (["--overhead", "0%"], "above 0"), (["--overhead", "-5%"], "above 0"),
    (["--engine", "sample", "--overhead", "5%"], "belongs to --engine instrument"),
    (["--engine", "instrument", "--all"], "only its target"), (["--engine", "instrument", "--ptwrite"], "needs Intel PT")])
def test_wrong_usage(words, cause):
    assert cause in run("pt-record", *words, "-o", "trace.ptrec", "--", "true", status=2).stderr
