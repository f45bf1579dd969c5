"""pt-record's options, outputs, refusals and exit statuses."""

import os
import pty
import re
import resource
import stat
from pathlib import Path

import pytest
from harness import record, run, shell
from recordings import info, script

HAS_PT = Path("/sys/bus/event_source/devices/intel_pt").exists()
SOFTWARE = ["pt-record", "--engine", "software"]
without_pt = pytest.mark.skipif(HAS_PT, reason="this machine has Intel PT")


@pytest.mark.parametrize("arguments, expected", [
    ("", "name a command"),
    ("atach", "did you mean attach"),
    ("attach", "needs a process"),
    ("attach -p 1,x", "process ids"),
    ("attach -p 1,1", "names 1 twice"),
    ("attach -p 1,", "process ids"),
    ("--trace-kernel-only --address-filter f -- true", "names user code"),
    ("attach -p 1 --engine software", "cannot attach"),
    ("-p 1 -- true", "belongs to attach"),
    ("--engine software --slower-than 1ms -- true", "name a function with --trigger"),
    ("--trigger @reqest --slower-than 1s -- true", "@request"),
    ("--trigger @request -- true", "--slower-than"),
    ("--trigger @busy --until f --slower-than 1s -- true", "--until"),
    ("--trigger @busy --port 80 --slower-than 1s -- true", "--port"),
    ("--port 65536 --slower-than 1s -- true", "65535"),
    ("--trigger f --key 0 --slower-than 1s -- true", "--until"),
    ("--trigger f --until g --key 0,6 --slower-than 1s -- true", "to 5"),
    ("--trigger f --slower-than 5 -- true", "--slower-than"),
    ("--trigger f --keep-slowest 2 -- true", "--slower-than TIME"),
    ("--trigger a.c:1 --slower-than 1s -- true", "has no return to wait for"),
    ("--trigger 0xzz -- true", "hexadecimal"),
    ("--max-snapshots 0 -- true", "more than 0"),
    ("--snapshot-size 0 -- true", "between 4K and 1G"),
    ("--timer-resolution fine -- true", "low|normal|high"),
    ("--single-thread --multi-thread -- true", "exclude each other"),
    ("--engine software --trace-kernel-only -- true", "needs Intel PT hardware"),
    ("--ready-fd 77 -- true", "not open for writing"),
])
def test_wrong_usage(arguments, expected):
    assert expected in run("pt-record", *arguments.split(), status=2).stderr
    assert not os.listdir()


def test_a_command_that_cannot_run_leaves_the_earlier_output_alone():
    Path("t").write_text("earlier")
    assert "absent" in run(*SOFTWARE, "-o", "t", "--", "absent", status=127).stderr
    assert "Permission denied" in run(*SOFTWARE, "-o", "t", "--", "./t", status=126).stderr
    assert os.listdir() == ["t"] and Path("t").read_text() == "earlier"


def test_an_output_that_cannot_be_made_keeps_the_command_from_starting():
    assert "no/t" in run(*SOFTWARE, "-o", "no/t", "--", script(), "touch=ran", status=125).stderr
    assert not os.listdir()


def test_the_output_is_private_and_an_earlier_one_is_kept():
    Path("t").write_text("earlier")
    run("pt-record", "run", "-engine", "software", "-output", "t", script(), "exit=6", status=6)
    assert Path("t.old").read_text() == "earlier" and stat.S_IMODE(os.stat("t").st_mode) == 0o600


def test_on_a_pipe_the_commands_output_goes_to_standard_error():
    done = run(*SOFTWARE, "--", "echo", "it's here")
    assert done.stderr == "it's here\n"
    Path("t").write_bytes(done.stdout)
    assert info("t")["command"] == ["""echo 'it'"'"'s here'"""]


def test_a_terminal_or_dev_null_gets_no_binary():
    _, terminal = pty.openpty()
    run(*SOFTWARE, "--", "true", stdout=terminal)
    assert "terminal" in run(*SOFTWARE, "-o", "-", "--", "true", stdout=terminal, status=2).stderr
    shell("pt-record --engine software -- true > /dev/null")
    run("pt-record", "verify", "trace.ptrec", "trace.ptrec.old")


def test_a_full_disk_is_an_error_and_the_command_runs_to_its_end():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    done = run(*SOFTWARE, "--full-execution", "-o", "t", "--", script(), "spin=99999", "touch=ran",
               preexec_fn=limit, status=125)
    assert "cannot write t" in done.stderr and Path("ran").exists()
    run("pt-record", "verify", "t", status=3)


def test_a_closed_pipe_is_an_error_and_the_command_runs_to_its_end():
    done = shell(f"pt-record --engine software --full-execution -- {script()} spin=999999 touch=ran | true", status=125)
    assert "went away before it had the whole recording" in done.stderr and Path("ran").exists()


def test_ready_fd_gets_a_line_and_is_closed():
    shell(f"pt-record --engine software -o t --ready-fd 3 -- {script()} await=end 3>&1 >/dev/null"
          " | { cat > ready; touch end; }", timeout=120)
    assert Path("ready").read_text() == "ready\n"


def test_verify_finds_damage_that_info_reads_past():
    recording = record(script(), "spin=99999")
    assert b": ok;" in run("pt-record", "verify", input=recording.read_bytes()).stdout
    damaged = bytearray(recording.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    recording.write_bytes(damaged)
    assert b": damaged;" in run("pt-record", "verify", recording, status=3).stdout
    assert b"event:       exit" in run("pt-record", "info", recording, status=3).stdout
    assert "would replace" in run("pt-record", "info", recording, "-o", recording, status=2).stderr
    assert "/bin/sh" in run("pt-record", "info", "/bin/sh", status=1).stderr


def test_no_such_process():
    assert "there is no process 2147483647" in run("pt-record", "attach", "-p", 2**31 - 1, status=1).stderr


@without_pt
def test_without_pt_run_falls_back_unless_pt_is_asked_for():
    assert "software engine is used" in run("pt-record", "-o", "t", "--", "true").stderr
    assert "modelled" in info("t")["engine"][0]
    os.unlink("t")
    for arguments, status in ((["--engine", "pt", script(), "touch=ran"], 125), (["attach", "--engine", "pt", "-p", os.getpid()], 1)):
        assert re.search("no Intel PT: .*--engine software", run("pt-record", *arguments, status=status).stderr)
    assert "and without --ptwrite" in run("pt-record", "--ptwrite", "--", "true", status=125).stderr
    assert not os.listdir()


@without_pt
def test_check_says_why_there_is_no_pt():
    report = run("pt-record", "check", status=1).stdout.decode()
    assert re.search(r"^Intel PT +no: ", report) and re.search(r"^software engine +yes", report, re.M)
