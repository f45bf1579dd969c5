"""Triggers and snapshots, through the software engine. The guest tests cover the hardware's."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import PROGRAMS, address_of, build_program, decode, export, need, rows, run, symbolized
from recordings import details, hits, plugin, script, snapshot_numbers


def trace(options, *words, program=None, status=0, **run_options):
    """Records into ./t, and returns the messages."""
    return run("pt-record", "--engine", "software", "-o", "t", *options.split(), "--", program or script(),
               *words, status=status, **run_options).stderr


def summary(*keys):
    return [tuple(hit.get(key) for key in ("cause", *keys)) for hit in hits("t")]


def calls(name):
    found = rows(export(symbolized("t", ["--strict"]), "--format", "tsv"))
    return [call for call in found if call["name"] == name]


def start(options, *words):
    """Returns once the program has done all but its last word, which waits."""
    recorder = subprocess.Popen(
        ["pt-record", "--engine", "software", "-o", "t", *options.split(), "--", script(), *words,
         "sleep=1", "touch=fifo", "await=end"], stdin=subprocess.PIPE, start_new_session=True,
        preexec_fn=lambda: os.mkfifo("fifo"))
    Path("fifo").read_text()
    return recorder


def test_the_first_hit_is_the_last_thing_in_the_only_snapshot():
    messages = trace("--trigger marker", "calls=2", "hit=41", "calls=5", "hit=50", "exit=3", status=3)
    assert summary("arg0", "arg1") == [("hit", 41, 42)]
    assert (len(calls("timed")), len(calls("marker"))) == (2, 1)
    assert "reached marker" in messages


@pytest.mark.parametrize("trigger, word, argument", [
    ("marker", "thread-hit=9", 9), ("symbol:marker", "hit=2", 2), (".", "indicate=5", 5),
    ("usleep", "sleep=3", 3000), ("plugin_entry", "plugin={}", 7),
])
def test_a_trigger_fires_on_any_thread_and_in_any_library(trigger, word, argument):
    trace(f"--trigger {trigger}", word.format(plugin()))
    assert summary("arg0") == [("hit", argument)]


def test_a_trigger_fires_in_a_program_that_a_script_starts():
    Path("wrapper").write_text(f"#!/bin/sh\n{script()} hit=4\n")
    os.chmod("wrapper", 0o755)
    assert "waiting for marker" in trace("--trigger marker", program="./wrapper")
    assert summary("arg0") == [("hit", 4)]


def test_an_address_is_the_executables_own_or_the_running_one():
    linked = address_of("W marker", script())
    trace(f"--trigger addr:{linked:016x}", "hit=1")
    running = hits("t")[0]["address"]
    assert running != linked
    trace(f"--trigger {running:#x}", "hit=2")
    assert summary("arg0", "address") == [("hit", 2, running)]


def test_the_name_of_nameless_code_is_a_trigger():
    run("strip", "-o", "bare", script())
    os.symlink("bare", "link")
    name = f"bare+{address_of('W timed', script()):#x}"
    trace("", "calls=3", program="./link")
    assert len(calls(name)) == 3
    trace(f"--trigger {name} --slower-than 100us", "calls=9", "long=1000000", program="./link")
    assert summary("arg1") == [("slow-call", 1000000)]
    assert export(symbolized("t"), "--explain", name, "--format", "tsv").count(name.encode())


@pytest.mark.parametrize("name", ["link", "./link", "{}"])
def test_an_offset_in_a_file_that_is_named_by_a_link_or_a_path(name):
    os.symlink(script(), "link")
    trace(f"--trigger {name.format(script())}+{address_of('W marker', script()):#x}", "hit=3", program="./link")
    assert summary("arg0") == [("hit", 3)]


def test_an_offset_in_a_library_that_is_loaded_later():
    trace(f"--trigger {plugin().name}+{address_of('T plugin_entry', plugin()):#x}", f"plugin={plugin()}")
    assert summary("arg0") == [("hit", 7)]


@pytest.mark.parametrize("trigger, expected", [
    ("server+0x10", "server has no code at 0x10"), ("0x10", "has no code at 0x10"),
    ("client+0x1000", "no file named client"), ("server+0xzz", "hexadecimal"),
])
def test_an_address_that_can_never_be_reached_is_refused(trigger, expected):
    assert expected in trace(f"--trigger {trigger}", program=build_program("../demo/server.c", "-O2"), status=2)


@pytest.mark.parametrize("flags", [["-g"], ["-g", "-gz", "-O2"]])
def test_a_source_line(flags):
    program = build_program("record/script.c", "-pthread", "-D_GNU_SOURCE", *flags)
    lines = (PROGRAMS / "record/script.c").read_text().splitlines()
    number = 1 + next(i for i, line in enumerate(lines) if "the marker's line" in line)
    trace(f"--trigger record/script.c:{number} --embed full", "calls=1", "hit=6", program=program)
    assert summary("arg0") == [("hit", 6)]
    events = rows(symbolized("t", symbolize_options=["--text", "--lines"]))
    assert [event["from_line"].rsplit("/")[-1] for event in events if event["kind"] == "interrupt"] == \
        [f"script.c:{number}"]


@pytest.mark.parametrize("name, count", [
    ("shop::Till::ring", 2), ("shop::Till::ring(double)", 1), ("_ZN4shop4Till4ringEi", 1),
])
def test_cpp_names_mangled_or_not(name, count):
    program = build_program("record/overloads.cpp", "-O1")
    assert f"reached {name}," in trace(f"--trigger {name} --multi-snapshot", program=program)
    assert summary() == [("hit",)] * count


def test_an_unknown_symbol_gets_close_matches_before_the_command_starts():
    server = build_program("../demo/server.c", "-O2")
    assert "did you mean handle_request?" in trace("--trigger handle_requets", program=server, status=2)
    assert "indirect function" in trace("--trigger strlen", program=server, status=2)
    assert "built with -g" in trace("--trigger server.c:50", program=server, status=2)
    stripped = build_program("../demo/server.c", "-O2", "-s")
    assert "it is stripped" in trace("--trigger handle_request", program=stripped, status=2)
    assert not Path("t").exists()


def test_a_question_mark_asks_fzf():
    need("fzf")
    trace("--trigger ?", "hit=8", env=os.environ | {"FZF_DEFAULT_OPTS": "--filter=^marker"})
    assert summary("arg0") == [("hit", 8)]
    assert "needs fzf" in run(Path(run("which", "pt-record").stdout.decode().strip()), "-o", "t", "--trigger", "?",
                              "--", script(), env={"PATH": "/nowhere"}, status=125).stderr


@pytest.mark.parametrize("options, expected", [
    ("--trigger marker", "marker was not reached"),
    ("--trigger timed --slower-than 100s", "the slowest of 4 calls of timed"),
    ("--trigger absent_everywhere", "no code that was loaded has"),
])
def test_a_silent_trigger_says_so_and_the_final_snapshot_is_taken(options, expected):
    assert f"never fired: {expected}" in trace(options, "calls=4")
    assert summary() == [("exit",)] and len(calls("timed")) == 4


def test_snapshots_that_overlap_show_each_call_once():
    trace("--trigger marker --multi-snapshot", *["calls=3", "hit=1"] * 3)
    assert snapshot_numbers("t") == [1, 2, 3] and len(calls("timed")) == 9


def test_a_crash_after_hits_still_gets_its_snapshot():
    trace("--trigger marker --multi-snapshot", "hit=1", "crash", status=139)
    assert summary("signal") == [("hit", None), ("crash", 11)]


@pytest.mark.parametrize("options", ["", "--full-execution"])
def test_a_childs_crash_is_marked_and_the_recording_goes_on(options):
    line = f"{script()} hit=1 crash; {script()} calls=2; sh -c 'kill -TERM $$'; exit 3"
    assert trace(options, "-c", line, program="sh", status=3).count("was ended by signal") == 1
    assert summary("signal") == [("crash", 11), ("exit", None)] and len(calls("timed")) == 2
    (mark,) = [event for event in decode("t") if details(event).get("cause") == "crash"]
    assert mark["pid"] == calls("marker")[0]["pid"] and int(mark["from"], 16) == hits("t")[0]["address"]


def test_children_that_keep_crashing_get_ten_snapshots():
    messages = trace("", "-c", "for i in $(seq 12); do sh -c 'kill -ABRT $$'; done", program="sh", status=134)
    assert "first 10 of 12 crashes" in messages
    assert summary("signal") == [("crash", 6)] * 10 + [("exit", None)]


@pytest.mark.parametrize("options, count", [("--multi-snapshot", 100), ("--max-snapshots 3", 3)])
def test_a_hot_trigger_stops_at_the_limit(options, count):
    assert f"stopped after {count} hits" in trace(f"--trigger marker --snapshot-size 4K {options}", "hot=5000")
    assert summary("arg0") == [("hit", i) for i in range(count)]


def test_a_full_trace_marks_every_hit_and_goes_on():
    trace("--trigger marker --full-execution", "hit=1", "hit=2", "calls=3")
    causes = [details(event)["cause"] for event in decode("t") if event["kind"] == "trigger"]
    assert causes == ["hit", "hit", "exit"] and len(calls("timed")) == 3


def test_the_demo_catches_its_slow_request():
    messages = trace("--trigger handle_request --slower-than 500us", program=build_program("../demo/server.c", "-O2"))
    assert summary("arg0") == [("slow-call", 1500)] and snapshot_numbers("t") == [0, 1]
    assert "holds the whole call" in messages
    slowest = max(int(call["dur_ns"]) for call in calls("handle_request"))
    assert slowest == pytest.approx(hits("t")[0]["dur_ns"], abs=100)


def test_the_ring_size_that_is_advised_holds_the_whole_call():
    options, words = "--trigger timed --slower-than 100us --snapshot-size", ["calls=9", "long=1000000"]
    advice = re.search(r"holds the last .* \(\d+%\); --snapshot-size (\w+) would", trace(f"{options} 16K", *words))
    assert [call["snapshot"] for call in calls("timed")].count("0") == 8
    assert "holds the whole call" in trace(f"{options} {advice[1]}", *words)


def test_a_recursion_is_one_span():
    trace("--trigger recursive --slower-than 2s --multi-snapshot", "recurse=2000")
    assert summary("arg0") == [("slow-call", 3)]


def test_tail_calls_back_into_the_function_are_one_call():
    trace("--trigger ping --slower-than 35ms --multi-snapshot", "tail=10")
    assert summary("arg0") == [("slow-call", 3)]


def test_a_call_that_is_left_by_longjmp_is_timed():
    messages = trace("--trigger timed --slower-than 9s", "abandon=1", "calls=2")
    assert "the slowest of 3 calls of timed took" in messages and "could not be timed" not in messages


def test_keep_slowest():
    sizes = [200000, 900000, 300000, 700000, 100000]
    trace("--trigger timed --slower-than 50us --keep-slowest 2", "calls=2", *[f"long={size}" for size in sizes])
    assert summary("arg1") == [("slow-call", 900000), ("slow-call", 700000)]
    assert snapshot_numbers("t") == [0, 1, 2]
    run("pt-decode", "--strict", "t")


def test_sigusr2_takes_a_snapshot_and_goes_on():
    trace("", "hit=1", f"signal-parent={signal.SIGUSR2:d}", "sleep=1000", "hit=2")
    assert summary() == [("request",), ("exit",)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_takes_the_snapshot_and_reaches_the_command(number):
    recorder = start("", "hit=1")
    recorder.send_signal(number)
    assert recorder.wait() == 128 + number
    assert summary() == [("request",)] and len(calls("marker")) == 1


@pytest.mark.parametrize("options, cause", [("--duration 1ms", "duration"), ("--stop-on-stdin-eof", "request")])
def test_the_output_is_closed_while_the_command_runs_on(options, cause):
    with subprocess.Popen(["pt-record", "--engine", "software", *options.split(), "--", script(), "await=end", "exit=4"],
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as recorder:
        Path("t").write_bytes(recorder.stdout.read())
        Path("end").touch()
    assert recorder.returncode == 4 and summary() == [(cause,)]


def test_the_command_outlives_a_killed_recorder():
    os.mkfifo("done")
    recorder = subprocess.Popen(["pt-record", "--engine", "software", "--full-execution", "-o", "t", "--", script(),
                                 "signal-parent=9", "spin=3000000", "fork=1", f"exec={script()}", "touch=done"])
    assert recorder.wait() == -9
    assert Path("done").read_text() == ""
    assert run("pt-record", "verify", "t", status=None).returncode in (1, 3)


def test_a_reader_that_never_reads_does_not_stall_the_program():
    os.mkfifo("done")
    with subprocess.Popen(["pt-record", "--engine", "software", "--trigger", "marker", "--multi-snapshot", "--",
                           script(), *["spin=3000000", "hit=1"] * 5, "touch=done"], stdout=subprocess.PIPE) as recorder:
        Path("done").read_text()
        Path("t").write_bytes(recorder.stdout.read())
    assert snapshot_numbers("t") == [1, 2, 3, 4, 5]
