"""A full disk, a closed pipe or a signal never costs an earlier output, and never leaves a part of
a file that passes for whole."""

import contextlib
import fcntl
import os
import random
import signal
import subprocess
import termios
from pathlib import Path

import pytest
from harness import await_condition, rows, run
from robustness.stages import READERS, worker

each_reader = pytest.mark.parametrize("tool", READERS)
RECORD = ["pt-record", "run", "--engine", "software"]


@contextlib.contextmanager
def started(*command, **options):
    """In a process group of its own, which ends with the block."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    with subprocess.Popen(["env", "--default-signal", *map(str, command)], start_new_session=True,
                          **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def feed(process, data):
    """Returns once the process has read it all."""
    process.stdin.write(data)
    process.stdin.flush()
    await_condition(lambda: fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4)) == bytes(4), process)


def folder_contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@each_reader
def test_full_disk(sample, tool):
    data = sample.input_of[tool]
    assert "No space left" in run(tool, "-o", "/dev/full", input=data, status=1).stderr
    size = len(run(tool, input=data).stdout)
    Path("out").write_bytes(b"earlier")
    for room in (0, size // 2, size - 1):
        done = run("prlimit", f"--fsize={room}", tool, "-o", "out", input=data, status=1)
        assert "make room" in done.stderr or "TMPDIR" in done.stderr
        assert folder_contents() == {"out": b"earlier"}


@each_reader
def test_failure_leaves_the_earlier_output(tool):
    Path("out").write_bytes(b"earlier")
    run(tool, "-o", "out", input=b"not a trace\n", status=1)
    assert folder_contents() == {"out": b"earlier"}


@pytest.mark.parametrize("tool", ["pt-decode", "pt-export"])
def test_output_does_not_replace_the_input(sample, tool):
    Path("both").write_bytes(sample.input_of[tool])
    assert "would replace" in run(tool, "both", "-o", "./both", status=2).stderr
    with open("both", "rb") as source:
        run(tool, "-o", "both", stdin=source, status=2)
    assert Path("both").read_bytes() == sample.input_of[tool]


def test_stream_may_be_named_in_place(sample):
    Path("both").write_bytes(sample.events)
    run("pt-symbolize", "both", "-o", "both")
    assert Path("both").read_bytes() == sample.named


@each_reader
def test_closed_pipe_ends_quietly(sample, tool):
    read_end, write_end = os.pipe()
    os.close(read_end)
    done = run(tool, input=sample.input_of[tool], stdout=write_end)
    os.close(write_end)
    assert [line for line in done.stderr.splitlines() if "modelled" not in line] == []


@each_reader
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_signal_at_any_moment(sample, tool, number):
    data, generator = sample.input_of[tool], random.Random(number)
    Path("out").write_bytes(b"earlier")
    for size in (0, generator.randrange(len(data)), generator.randrange(len(data)), len(data) - 1):
        with started(tool, "-o", "out") as process:
            feed(process, data[:size])
            process.send_signal(number)
            assert process.wait() == -number
        assert folder_contents() == {"out": b"earlier"}


@each_reader
def test_first_interrupt_is_outlived(sample, tool):
    data = sample.input_of[tool]
    with started(tool, "-o", "out") as process:
        feed(process, data[:1000])
        process.send_signal(signal.SIGINT)
        process.communicate(data[1000:])
    assert process.returncode == 0
    assert Path("out").read_bytes() == run(tool, input=data).stdout


@each_reader
def test_second_interrupt_ends_it(sample, tool):
    data = sample.input_of[tool]
    Path("out").write_bytes(b"earlier")
    with started(tool, "-o", "out") as process:
        feed(process, data[:1000])
        process.send_signal(signal.SIGINT)
        feed(process, data[1000:2000])
        feed(process, data[2000:3000])
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == -signal.SIGINT
    assert folder_contents() == {"out": b"earlier"}


def wait_for_line(stream, wanted):
    assert any(line == wanted for line in iter(stream.readline, b""))


def catching_interrupts(group):
    """The names of the group's processes that have a handler for SIGINT."""
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            name, fields = path.read_text(errors="replace").split("(", 1)[1].rsplit(")", 1)
            if int(fields.split()[2]) == group and int(fields.split()[31]) >> signal.SIGINT - 1 & 1:
                yield name


@pytest.mark.parametrize("mode", ["", "--full-execution"], ids=["snapshot", "full"])
def test_ctrl_c_on_a_pipeline_gives_a_whole_result(mode):
    script = (f"trap : INT; {' '.join(RECORD)} {mode} -- '{worker()}' 500 stay | pt-decode"
              " | pt-symbolize | pt-export --format report -o report; echo ${PIPESTATUS[@]:1}")
    with started("bash", "-c", script) as shell:
        wait_for_line(shell.stderr, b"done\n")
        # The target may be done before the readers have started.
        await_condition(lambda: set(READERS) <= set(catching_interrupts(shell.pid)))
        os.killpg(shell.pid, signal.SIGINT)
        statuses, messages = shell.communicate(timeout=120)
    assert statuses == b"0 0 0\n", messages
    (step,) = (row for row in rows(Path("report").read_bytes()) if row["name"] == "step")
    assert int(step["calls"]) >= 500


def test_killed_recorder_leaves_no_whole_looking_file():
    Path("t.ptrec").write_bytes(b"earlier")
    with started(*RECORD, "--full-execution", "-o", "t.ptrec", "--", worker(), 500, "stay") as process:
        wait_for_line(process.stdout, b"done\n")
        process.kill()
        process.wait()
    assert Path("t.ptrec").read_bytes() == b"earlier"
    run("pt-record", "verify", "t.ptrec.partial", status=3)


def test_recorder_on_a_full_disk():
    assert "No space left" in run(*RECORD, "-o", "/dev/full", "--", worker(), 5, status=125).stderr
    Path("t.ptrec").write_bytes(b"earlier")
    done = run("prlimit", "--fsize=100000", *RECORD, "--full-execution", "-o", "t.ptrec", "--",
               worker(), 5, status=125)
    assert "t.ptrec.partial" in done.stderr
    assert Path("t.ptrec").read_bytes() == b"earlier"
    run("pt-record", "verify", "t.ptrec.partial", status=3)


def test_recorder_that_cannot_start_keeps_the_earlier_recordings():
    Path("t.ptrec").write_bytes(b"earlier")
    Path("t.ptrec.old").write_bytes(b"earliest")
    assert run(*RECORD, "-o", "t.ptrec", "--", "./no-such-program", status=None).returncode >= 125
    assert folder_contents() == {"t.ptrec": b"earlier", "t.ptrec.old": b"earliest"}


def test_failed_recorder_fails_every_later_stage():
    script = (f"{' '.join(RECORD)} -- ./no-such-program | pt-decode | pt-symbolize | pt-export -o out;"
              " echo ${PIPESTATUS[@]}")
    assert b"0" not in run("bash", "-c", script).stdout.split()
    assert not Path("out").exists()
