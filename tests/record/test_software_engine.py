"""The software engine runs real programs unchanged, and what it writes decodes without a gap."""

import os
import shutil
from collections import Counter

import pytest
from harness import build_program, decode, export, need, record, rows, run, shell, symbolized
from recordings import details, hits, info, items, plugin, script


def calls(recording):
    """Every call, after making sure that Intel's decoder finds no fault in the trace."""
    run("pt-decode", "--strict", "--engine", "libipt", recording)
    return rows(export(symbolized(recording, ["--strict"]), "--format", "tsv"))


def names(recording):
    return Counter(call["name"] for call in calls(recording))


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ["-O2"]), ("gcc", ["-O0", "-static"]), ("gcc", ["-O2", "-no-pie"]), ("clang", ["-O2", "-g"]),
])
def test_the_calls_of_a_known_program_are_exact(compiler, flags):
    counts = names(record(build_program("../demo/server.c", *flags, compiler=compiler), "30"))
    assert counts["handle_request"] == 30 and counts["main"] == 1


@pytest.mark.parametrize("resolution, has, lacks", [
    ("low", ["mtc"], ["cyc", "noretcomp"]), ("Normal", ["cyc"], ["noretcomp"]), ("HIGH", ["cyc", "noretcomp"], []),
])
def test_each_resolution_gives_the_same_calls(resolution, has, lacks):
    recording = record(script(), "calls=25", options=["--full-execution", "--timer-resolution", resolution])
    terms = info(recording)["pt terms"][0].split(",")
    assert set(has) <= set(terms) and not set(lacks) & set(terms)
    assert names(recording)["timed"] == 25


def test_odd_branches_and_faults_decode():
    program = build_program("record/branches.c", "-O1", "-D_GNU_SOURCE")
    counts = names(record(program))
    assert (counts["on_signal"], counts["leaf"]) == (4, 5)


def test_a_sleep_takes_real_time_off_the_cpu():
    (off_cpu,) = [call for call in calls(record(script(), "slow=40"))
                  if call["name"] == "[off-cpu]" and int(call["dur_ns"]) > 39e6]
    assert "modelled" in off_cpu["flags"]


def test_a_busy_thread_keeps_its_own_time_while_another_sleeps():
    def duration(*words):
        (call,) = [call for call in calls(record(script(), *words)) if call["name"] == "timed"]
        return int(call["dur_ns"])

    alone = duration("long=500000")
    assert duration("background", "long=500000") == pytest.approx(alone, rel=0.01)


def test_each_thread_has_its_name_and_its_calls():
    recording = record(script(), "threads=20")
    assert [line.split()[1] for line in info(recording)["thread"]] == ["script"] + ["worker"] * 4
    assert len({call["tid"] for call in calls(recording) if call["name"] == "write_in_turns"}) == 4


def test_single_thread_keeps_only_the_main_one():
    recording = record(script(), "threads=20", options=["--single-thread"])
    assert len({event["tid"] for event in decode(recording)}) == 1


def test_forks_and_execs_are_followed():
    recording = record("sh", "-c", f"{script()} fork=1 hit=1 exec={script()} hit=2 | cat")
    markers = [call for call in calls(recording) if call["name"] == "marker"]
    assert len(markers) == 2 and markers[0]["pid"] == markers[1]["pid"]
    assert sorted(line.split()[1] for line in info(recording)["thread"]) == ["cat", "script", "script", "sh"]


def test_a_library_that_replaces_another_has_its_own_names():
    recording = record(script(), "background", f"plugin={plugin('first_helper')}", f"plugin={plugin('other_helper')}")
    assert [call["name"] for call in calls(recording) if call["name"].endswith("_helper")] == \
        ["first_helper", "other_helper"]


def test_a_rebuilt_file_is_embedded_again():
    first, other = plugin("first_helper"), plugin("other_helper")
    recording = record("sh", "-c", f"cp {first} p.so; {script()} plugin=./p.so sleep=300; "
                                   f"cat {other} > p.so; {script()} plugin=./p.so")
    counts = names(recording)
    assert (counts["first_helper"], counts["other_helper"]) == (1, 1)


def test_generated_code_is_saved_each_time_it_changes():
    recording = record(script(), "generate=3", "generate=9")
    os.unlink(f"/tmp/perf-{hits(recording)[0]['pid']}.map")
    assert [call["name"] for call in calls(recording) if call["name"].startswith("generated")] == \
        ["generated_3", "generated_9"]


@pytest.mark.parametrize("options", [[], ["--full-execution"]])
def test_a_crash_keeps_its_history_and_is_marked(options):
    done = run("pt-record", "--engine", "software", *options, "-o", "t", "--", script(), "hit=1", "crash", status=139)
    assert done.stderr.count("\n") == 1 and "signal 11" in done.stderr
    assert names("t")["marker"] == 1
    (event,) = [event for event in decode("t") if event["kind"] == "trigger"]
    assert (details(event)["cause"], details(event)["signal"]) == ("crash", "11")


def test_a_ring_keeps_the_end_of_the_run():
    recording = record(script(), "hit=1", "spin=2000000", "calls=3", options=["--snapshot-size", "16K"])
    counts = names(recording)
    assert (counts["marker"], counts["timed"]) == (0, 3)
    assert 12 << 10 < sum(len(piece["bytes"]) for piece in items(recording, "trace")) <= 16 << 10


def test_the_program_sees_its_own_environment_arguments_and_descriptors():
    command = ["sh", "-c", 'echo "$0" "$@"; env; cat; [ -e /proc/self/fd/3 ] || echo closed', "a b", ""]
    for environment in ({"PATH": os.environ["PATH"]}, {"PATH": os.environ["PATH"], "LD_PRELOAD": "libm.so.6"}):
        if "asan" in run("ldd", shutil.which("pt-record"), status=None).stdout.decode():
            environment["ASAN_OPTIONS"] = "verify_asan_link_order=0"
        traced = run("pt-record", "--engine", "software", "-o", "t", "--", *command, env=environment, input=b"in\n")
        assert traced.stdout == run(*command, env=environment, input=b"in\n").stdout


def test_a_set_id_child_runs_untraced():
    shutil.copy(script(), "set-id")
    os.chmod("set-id", 0o4755)
    assert "marker" not in names(record("sh", "-c", "./set-id hit=1 exit=9", status=9))


@pytest.mark.parametrize("mode, kinds", [("none", set()), ("code", {1, 2}), ("full", {1, 2, 4})])
def test_embed_chooses_the_parts(mode, kinds):
    recording = record(script(), options=["--embed", mode])
    assert {part["kind"] for part in items(recording, "part") if part["image"] == 1} == kinds
    assert not info(recording)["image"][0].startswith("-")


def test_a_recording_has_its_names_after_the_program_is_deleted():
    shutil.copy(script(), "a prögram")
    recording = record("./a prögram", "hit=1")
    os.unlink("a prögram")
    assert names(recording)["marker"] == 1


def test_a_full_trace_reaches_the_pipe_while_the_program_waits():
    shell(f"pt-record --engine software --full-execution -- {script()} hit=1 sleep=1 await=seen"
          " | pt-decode | pt-symbolize --text | { grep -qw marker; touch seen; cat > /dev/null; }", timeout=120)


def test_python_with_threads_and_extension_modules():
    need("/usr/bin/python3")
    recording = record("/usr/bin/python3", "-S", "-c",
                       "import _thread, _bz2, time; _thread.start_new_thread(sum, (range(999),)); time.sleep(.2)")
    run("pt-decode", "--strict", "--engine", "libipt", recording, "-o", "/dev/null")
    assert len(info(recording)["thread"]) == 2 and any("_bz2" in image for image in info(recording)["image"])
