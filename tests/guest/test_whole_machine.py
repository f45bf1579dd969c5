"""--all, --cpu and --cgroup. They are tested only here, where every process is the test's own."""

import re
from pathlib import Path

import perfetto
import pytest
from guest.reading import blocks_by_thread, summary
from harness import decode, export, rows, symbolized
from recordings import files_with_code, hits, info

# `old` exists before the recording and `brief` comes and goes in it. `asleep` never runs.
NEIGHBOURS = """
    for name in old brief asleep; do cp /bin/visitor /tmp/$name; done
    taskset 2 /tmp/old touch=old-started await=go visit spin=100 touch=old-done await=end &
    await old-started
    /tmp/asleep touch=asleep-started sleep=1000000 &
    await asleep-started; sleep 0.2
"""
COME_AND_GO = "touch go; await old-done; taskset 2 /tmp/brief visit spin=100; rm /tmp/brief"


def named(recording):
    return rows(symbolized(recording, ["--insns"], ["--text"]))


def thread_names(recording):
    return {line.split("/")[0]: line.split(" ", 1)[1] for line in info(recording)["thread"]}


def record_neighbours(guest, options):
    return guest.run(f"""{NEIGHBOURS}
        start_recorder --embed code {options}
        {COME_AND_GO}; kill -INT $recorder; await_recorder""")


@pytest.mark.parametrize("mode", ["", "--full-execution"])
def test_old_and_passing_processes_get_their_code_and_names(guest, mode):
    recording = record_neighbours(guest, f"-C 1 {mode}").recording()
    names = thread_names(recording)
    visitors = {names[event["pid"]] for event in named(recording) if event["from_name"] == "landmark"}
    assert visitors == {"old", "brief"}
    stored = files_with_code(recording)
    assert {"/tmp/old", "/tmp/brief"} <= stored and "/tmp/asleep" not in stored
    assert {event["cpu"] for event in decode(recording) if event["kind"] == "on-cpu"} == {"1"}


def test_the_sample_engine_sees_every_process_and_the_timeline_has_each_cpu(guest):
    recording = record_neighbours(guest, "-a --engine sample --sample-rate 200").recording()
    names = thread_names(recording)
    spinners = {names[call["pid"]] for call in rows(export(symbolized(recording), "--format", "tsv"))
                if call["name"] == "spin"}
    assert spinners == {"old", "brief"} and "/tmp/asleep" not in files_with_code(recording)
    Path("trace").write_bytes(export(symbolized(recording), "--format", "perfetto"))
    (turns,) = perfetto.query("trace", "select t.name, s.name, sum(dur) from slice s join track t on track_id = t.id "
                                       "where t.name like 'CPU %' group by 1, 2")
    time_on = {(cpu, thread): time for cpu, thread, time in turns}
    assert time_on["CPU 1", "old"] >= 100e6 and ("CPU 0", "swapper/0") in time_on
    assert ("CPU 0", "swapper/1") not in time_on and ("CPU 0", "old") not in time_on


@pytest.mark.parametrize("start", [
    "start_target script pin=0 touch=started await=go blocks=5 await=written hit=3 await=end; attach {}",
    "pt-record run --embed none -o trace.ptrec --ready-fd 3 {} -- "
    "script pin=0 await=go blocks=5 await=written hit=3 2> messages 3> ready & recorder=$!; "
    "until [ -s ready ]; do doze; done",
], ids=["attach", "run"])
def test_a_process_beside_them_supplies_the_trigger(guest, start):
    """The neighbour is the same program, and reaches the trigger function first."""
    outcome = guest.run(f"""
        script pin=1 touch=waiting await=go blocks=20 hit=1 touch=written await=end & echo $! > neighbour
        await waiting
        {start.format("--cpu 1 --trigger marker")}
        touch go; await_recorder""")
    assert summary(outcome.recording(), "arg0") == [("hit", 3)]
    assert blocks_by_thread(outcome.recording()) == {int(outcome.text("neighbour")): list(range(20))}


def test_the_recording_ends_with_the_process_beside_them(guest):
    outcome = guest.record("--all -- script blocks=10 exit=3")
    assert summary(outcome.recording(status=3)) == [("exit",)]
    assert blocks_by_thread(outcome.recording(status=3)) == {hits(outcome.recording(status=3))[0]["pid"]: list(range(10))}


def test_a_cgroup_is_traced_with_the_processes_that_join_it(guest):
    outcome = guest.run("""
        mkdir /sys/fs/cgroup/box
        script touch=started await=go blocks=7 touch=outside await=end &
        await started
        start_recorder --cgroup box
        sh -c 'echo $$ > /sys/fs/cgroup/box/cgroup.procs; echo $$ > inside; exec script blocks=30'
        touch go; await outside; kill -INT $recorder; await_recorder; rmdir /sys/fs/cgroup/box""")
    assert blocks_by_thread(outcome.recording()) == {int(outcome.text("inside")): list(range(30))}


@pytest.mark.parametrize("scenario, status, message", [
    ("as_user pt-record attach --all -o trace.ptrec", 1, "whole CPUs.*root.*perf_event_paranoid=0"),
    ("record --cpu 1,7 -- script touch=ran", 2, "CPU 7 is not online"),
    ("record --cgroup nowhere -- script touch=ran", 125, "no cgroup 'nowhere'"),
], ids=["permission", "cpu", "cgroup"])
def test_refusals(guest, scenario, status, message):
    assert re.search(message, guest.run(scenario).refusal(status))
