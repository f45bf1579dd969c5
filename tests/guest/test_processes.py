"""Attaching and detaching, several processes, and how they end."""

import re

import pytest
from guest.reading import blocks, counting, summary
from harness import decode
from recordings import details, hits, info


def test_a_crash_keeps_its_history_and_signal(guest):
    recording = guest.record("-- script blocks=100 crash").recording(status=139)
    assert blocks(recording) == counting(100)
    assert summary(recording, "signal") == [("crash", 11)]
    (mark,) = [event for event in decode(recording) if event["kind"] == "trigger"]
    assert int(mark["from"], 16) == hits(recording)[0]["address"] < 1 << 47


def test_an_attached_process_that_is_reaped_at_once_keeps_its_signal(guest):
    outcome = guest.run("""
        start_target script touch=started await=go blocks=100 crash
        attach
        kill -STOP $recorder; touch go; wait $target; kill -CONT $recorder; await_recorder""")
    assert summary(outcome.recording(), "signal") == [("crash", 11)]


@pytest.mark.parametrize("scenario, status, counts", [
    # The second child waits, because the rings are paused while the crash's snapshot is copied.
    ("record -- sh -c 'script blocks=10 crash; script sleep=1500 blocks=20; yes | true; exit 3'", 3, [10, 20]),
    ("record --full-execution -- sh -c 'script blocks=10 crash; script blocks=20; exit 3'", 3, [10, 20]),
    ("""as_user 'pt-record --embed none -o trace.ptrec -- \\
        sh -c "script sleep=500 blocks=10 crash & exec script sleep=2500"'""", 0, [10]),
], ids=["snapshots", "full", "unreaped"])
def test_a_childs_crash_is_marked_and_the_recording_goes_on(guest, scenario, status, counts):
    recording = guest.run(scenario).recording(status)
    assert summary(recording, "signal") == [("crash", 11), ("exit", None)]
    assert blocks(recording) == counting(*counts)
    events = decode(recording)
    # Threads are not in order among themselves.
    _, first_writer = min((int(event["time_ns"]), event["pid"]) for event in events if event["kind"] == "ptwrite")
    assert [event["pid"] for event in events if details(event).get("cause") == "crash"] == [first_writer]


def test_a_fault_that_is_handled_is_no_crash(guest):
    outcome = guest.record("""-- sh -c 'trap "exit 4" SEGV; kill -SEGV $$; exit 1'""")
    assert summary(outcome.recording(status=4)) == [("exit",)]


def record_two(guest, options, words):
    """The first process exits early, and the second then acts on the words."""
    return guest.run(f"""
        start_target script touch=started await=go blocks=10
        first=$target
        cp /bin/script /tmp/other
        /tmp/other touch=also-started await=first-ended {words} &
        target=$!
        await also-started
        start_recorder -p "$first $target" {options}
        touch go; wait $first; touch first-ended; await_both""").recording()


def test_several_processes_are_traced_until_the_last_one_ends(guest):
    recording = record_two(guest, "--full-execution", "blocks=20 threads=30")
    assert sorted(blocks(recording)) == counting(10, 20, 30, 30, 30, 30)
    last = next(line.split("/")[0] for line in info(recording)["thread"] if line.endswith(" other"))
    assert summary(recording, "pid") == [("exit", int(last))]
    assert re.fullmatch(r"script .* & /tmp/other .*", info(recording)["command"][0])


@pytest.mark.parametrize("options, words, hit, counts", [
    ("--trigger marker", "blocks=20 hit=5 await=end", ("hit", 5), [10, 20]),
    ("--trigger timed --slower-than 800ms --per-thread", "slow=300 slow=1000 await=end", ("slow-call", 1000), [2]),
], ids=["hit", "slow-call"])
def test_a_trigger_fires_in_the_second_of_several_processes(guest, options, words, hit, counts):
    recording = record_two(guest, options, words)
    assert summary(recording, "arg0") == [hit]
    # A slow call's snapshot leaves out what other rings have from before its baseline.
    assert sorted(blocks(recording)) == counting(*counts)


def test_single_thread_leaves_the_others_alone(guest):
    outcome = guest.run("""
        start_target script background touch=started await=go blocks=50 touch=written await=end
        attach --single-thread
        touch go; await written; kill -TERM $recorder; await_both""")
    assert blocks(outcome.recording()) == counting(50)


def test_a_killed_target_gets_a_final_snapshot(guest):
    recording = guest.run("""
        start_target script touch=started await=go blocks=100 touch=written await=end
        attach
        touch go; await written; kill -KILL $target; await_both""").recording()
    assert blocks(recording) == counting(100)
    # The status is lost if the target's parent reaps it first.
    assert summary(recording, "signal") in ([("crash", 9)], [("exit", None)])


def test_a_killed_recorder_leaves_the_target_and_pt_unharmed(guest):
    outcome = guest.run("""
        start_target script touch=started await=go calls=50 hit=1 blocks=100 exit=5
        attach --trigger timed --slower-than 1s
        pt-record attach -p $target -o second.ptrec 2> second-messages
        kill -KILL $recorder; wait $recorder
        attach --trigger marker
        touch go; await_both""")
    assert "PT is in use" in outcome.text("second-messages")
    assert summary(outcome.recording(), "arg0") == [("hit", 1)]
    assert outcome.text("target-status") == "5\n"


def test_a_closed_output_detaches_and_says_so(guest):
    outcome = guest.run("""
        start_target script background touch=started await=end
        pt-record attach -p $target --full-execution --embed none 2> messages | head -c 100 > /dev/null
        touch end; wait $target; echo $? > target-status""")
    assert "went away" in outcome.messages
    assert outcome.text("target-status") == "0\n"


def test_a_stalled_reader_costs_trace_and_not_the_targets_time(guest):
    """There is more trace than the recorder will hold for a reader that begins only at the end."""
    outcome = guest.run("""
        start_target sh -c 'script touch=started await=go
            for _ in $(seq 50); do dd if=/bin/busybox of=/dev/stand_in_pt bs=64k 2> /dev/null; done'
        pt-record attach -p $target --full-execution --embed none --ready-fd 3 2> messages 3> ready |
            (await finished && pt-record verify > report) &
        until [ -s ready ]; do doze; done
        touch go; wait $target; echo $? > target-status
        touch finished; wait""")
    assert outcome.text("target-status") == "0\n"
    assert "trace was lost" in outcome.messages and ": ok;" in outcome.text("report")


def test_the_end_of_input_ends_the_recording(guest):
    outcome = guest.run("""
        start_target script background touch=started await=end
        sleep 1 | pt-record attach -p $target --stop-on-stdin-eof --embed none -o trace.ptrec 2> messages
        echo $? > status""")
    assert summary(outcome.recording()) == [("request",)]
