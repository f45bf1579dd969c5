"""Breakpoints on a real kernel bring the right snapshots."""

import re

import pytest
from guest.reading import blocks, counting, summary
from harness import address_of
from recordings import hits, script, snapshot_numbers

SLOW = "--trigger timed --slower-than 800ms {} -- script slow=300 calls=20 sleep=500 slow=1000 calls=5"
# The recorder is stopped, and so cannot stop the rings, until far more than a ring is written.
LATE_RECORDER = "script pin=0 blocks=50 signal-parent=19 sleep=200 hit=1 blocks=1000 signal-parent=18 sleep=500"


def test_the_first_hit_ends_the_recording_but_not_the_command(guest):
    recording = guest.record(
        "--trigger marker -- script blocks=100 hit=41 blocks=10 sleep=500 hit=50 exit=3").recording(status=3)
    assert summary(recording, "arg0", "arg1") == [("hit", 41, 42)]
    assert blocks(recording)[0][:100] == list(range(100))


FIRING = {
    "exec": "record --trigger marker -- sh -c 'exec script blocks=10 sleep=1500 hit=7'",
    "plugin": "record --trigger plugin_entry -- script plugin=/lib/plugin.so",
    "indicator": "record --trigger . -- script blocks=10 indicate=7",
    "new-thread": "record --trigger marker -- script thread-hit=7",
    "attached-new-thread": """
        start_target script background touch=started await=go thread-hit=7 await=end
        attach --trigger marker; touch go; await_both""",
    "forked-early": """record --trigger landmark -- sh -c '
        kill -STOP $PPID; visitor detach touch=forked await=go hit=7 touch=end
        until [ -e forked ]; do usleep 5000; done; kill -CONT $PPID; sleep 2; touch go; script await=end'""",
}


@pytest.mark.parametrize("name", FIRING)
def test_a_trigger_fires(guest, name):
    recording = guest.run(FIRING[name]).recording()
    assert summary(recording, "arg0") == [("hit", 7)]
    (hit,) = hits(recording)
    assert (hit["tid"] != hit["pid"]) == name.endswith("new-thread")


def test_a_trigger_may_be_an_offset_in_a_file(guest):
    outcome = guest.record(f"--trigger script+{address_of('W marker', script()):#x} -- script blocks=10 hit=12")
    assert summary(outcome.recording(), "arg0") == [("hit", 12)]


def test_a_trigger_in_a_library_is_armed_before_the_program_runs(guest):
    assert summary(guest.record("--trigger getppid -- script blocks=10 signal-parent=0").recording()) == [("hit",)]


def test_a_silent_trigger_says_so(guest):
    outcome = guest.record("--trigger marker -- script blocks=10")
    assert "never fired" in outcome.messages
    assert blocks(outcome.recording()) == counting(10)


def test_a_hit_that_has_left_the_ring_is_reported(guest):
    outcome = guest.record(f"--trigger marker --multi-snapshot --snapshot-size 4K -- {LATE_RECORDER}")
    outcome.recording()
    assert re.search(r"already left the ring.*--snapshot-size", outcome.messages)


def test_a_kernel_that_can_pause_the_trace_freezes_the_hit_into_the_ring(guest):
    outcome = guest.record(f"--trigger marker --snapshot-size 8K -- {LATE_RECORDER}")
    if guest.kernel == "6.1":
        assert "already left the ring" in outcome.messages
    else:
        assert blocks(outcome.recording()) == counting(50)


def test_a_thread_that_inherited_its_trace_is_paused_too(guest):
    outcome = guest.record("--trigger marker --snapshot-size 8K -- script pin=0 "
                           "{ blocks=50 signal-parent=19 sleep=200 hit=1 blocks=1000 signal-parent=18 } sleep=1500")
    assert (blocks(outcome.recording()) == counting(50)) == (guest.kernel != "6.1")


@pytest.mark.parametrize("refusal, is_timed", [("OLD_KERNEL", True), ("REFUSE_MOVES", False)])
def test_a_return_breakpoint_that_cannot_be_moved_is_reopened_or_reported(guest, refusal, is_timed):
    outcome = guest.run(f"""
        start_target script touch=started await=go {{ sleep=300 slow=1000 touch=done }} await=end
        wrapper="env {refusal}=1 LD_PRELOAD=/lib/old_kernel.so"
        attach --trigger timed --slower-than 500ms
        touch go; await done; touch end; await_both""")
    assert summary(outcome.recording()) == [("slow-call" if is_timed else "exit",)]
    assert ("missing from some threads" in outcome.messages) != is_timed


def test_with_per_thread_rings_the_kernel_stops_the_trace_at_the_hit(guest):
    outcome = guest.record(f"--trigger marker --per-thread --snapshot-size 8K -- {LATE_RECORDER}")
    assert blocks(outcome.recording()) == counting(50)


@pytest.mark.parametrize("rings", ["", "--per-thread"])
def test_each_hit_gets_a_snapshot(guest, rings):
    words = " ".join(f"blocks=10 hit={number} sleep=1000" for number in (1, 2, 3))
    recording = guest.record(f"--trigger marker --multi-snapshot {rings} -- script {words}").recording()
    assert summary(recording, "arg0") == [("hit", 1), ("hit", 2), ("hit", 3)]
    assert blocks(recording) == counting(30)


def test_a_hot_trigger_stops_at_the_limit(guest):
    outcome = guest.run("""
        start_target script touch=started await=go hot=100000000
        attach --trigger marker --max-snapshots 5 --snapshot-size 16K; touch go; await_recorder""")
    assert snapshot_numbers(outcome.recording()) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("rings", ["", "--per-thread"])
def test_a_slow_call_is_caught_beside_a_baseline(guest, rings):
    outcome = guest.record(SLOW.format(rings))
    recording = outcome.recording()
    assert summary(recording, "arg0") == [("slow-call", 1000)]
    assert hits(recording)[0]["dur_ns"] >= 1e9
    assert snapshot_numbers(recording) == [0, 1]
    assert "holds the whole call" in outcome.messages and "times a second" not in outcome.messages


def test_a_call_whose_start_has_left_another_cpus_ring_is_not_called_whole(guest):
    outcome = guest.run("""
        start_target script pin=0 background touch=started await=go touch=written slow=3000 await=end
        taskset -p 3 $target
        attach --trigger timed --slower-than 2s --snapshot-size 4K
        taskset -p 1 $target; touch go; await written
        usleep 500000; taskset -p 2 $target; await_both""")
    assert summary(outcome.recording(), "arg0") == [("slow-call", 3000)]
    assert "the call began on CPU 0" in outcome.messages


def test_tail_calls_are_one_call(guest):
    (hit,) = hits(guest.record("--trigger ping --slower-than 900ms -- script tail=100 tail=300").recording())
    assert (hit["arg0"], hit["arg1"]) == (3, 300) and hit["dur_ns"] >= 1.2e9


def test_the_slowest_calls_are_kept(guest):
    outcome = guest.record("--trigger timed --slower-than 200ms --keep-slowest 2 -- "
                           "script slow=300 slow=1500 slow=400 slow=1000 slow=300")
    assert summary(outcome.recording(), "arg0") == [("slow-call", 1500), ("slow-call", 1000)]


def test_lost_hits_are_reported_when_there_is_no_final_snapshot(guest):
    outcome = guest.run("""
        echo 2 > /proc/sys/kernel/perf_event_paranoid
        su user -c 'exec script touch=started await=go slow=300 touch=written await=again calls=10000 \\
            touch=rewritten await=end' &
        target=$!; await started
        su user -c "exec pt-record attach -p $target --trigger timed --slower-than 200ms --multi-snapshot \\
            --embed none -o trace.ptrec --ready-fd 3" 2> messages 3> ready &
        recorder=$!; until [ -s ready ] || [ ! -e /proc/$recorder ]; do doze; done
        touch go; await written
        kill -STOP $recorder; touch again; await rewritten; kill -CONT $recorder
        kill -INT $recorder; await_both""")
    assert summary(outcome.recording(), "arg0") == [("slow-call", 300)]
    assert "faster than they could be read" in outcome.messages
