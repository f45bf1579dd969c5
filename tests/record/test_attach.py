"""The list of processes that a bare `attach` offers, and the command lines that are shown of them."""

import os
import pty
import subprocess
import termios
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import BUILD, ROOT, await_condition, export, need, rows, run, symbolized
from live import attached, need_check, ordinary_user, redis, started
from perfetto import query
from recordings import info
from streams import rewrite

SAMPLE = ROOT / "tests/samples/recording-v1.ptrec"


@contextmanager
def waiting(*arguments, **options):
    """A process with these arguments, which does nothing."""
    with started("sh", "-c", "echo; read x", *arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                 **options) as process:
        process.stdout.readline()
        yield process


class Terminal:
    def __init__(self, fd, process):
        self.fd, self.process, self.shown = fd, process, ""

    def shows(self, text):
        try:
            self.shown += os.read(self.fd, 1 << 16).decode(errors="replace")
        except BlockingIOError:
            pass
        return text in self.shown

    def finish(self, keys=b""):
        os.write(self.fd, keys)
        await_condition(lambda: self.shows("") and self.process.poll() is not None)
        self.shows("")
        return self.process.returncode


@contextmanager
def on_terminal(script, variables=(), **options):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 200))
    os.set_blocking(ours, False)
    with (open(ours), open(theirs),
          started("setsid", "--ctty", "bash", "-o", "pipefail", "-c", script, stdin=theirs, stdout=theirs,
                  stderr=theirs, env=os.environ | {"TERM": "xterm"} | dict(variables), **options) as process):
        yield Terminal(ours, process)


@contextmanager
def picking(script):
    """The list is open, and narrowed to one process of the test's own."""
    need("fzf")
    name = uuid.uuid4().hex
    options = f"--exact --query={name} --print-query --multi"
    with waiting(name) as target, on_terminal(script, {"FZF_DEFAULT_OPTS": options}) as terminal:
        await_condition(lambda: terminal.shows("read x"))
        yield target, terminal


def test_the_picked_process_is_recorded_into_a_pipe():
    need_check("breakpoints")
    with picking("pt-record attach --engine sample --duration 50ms | tee t | pt-decode --text > events") as (
            target, terminal):
        assert terminal.finish(b"\r") == 0, terminal.shown
    assert info("t")["thread"] == [f"{target.pid}/{target.pid} sh"]
    assert str(target.pid) in {event["pid"] for event in rows(Path("events").read_bytes())}


def test_leaving_the_list_records_nothing():
    with picking("pt-record attach --slower-than 1s") as (_, terminal):
        assert terminal.finish(b"\x03") == 1 and "no process was chosen" in terminal.shown
    assert not os.listdir()


def test_a_process_that_ends_while_the_list_is_open_is_refused():
    with picking("pt-record attach") as (target, terminal):
        target.kill()
        target.wait()
        assert terminal.finish(b"\r") == 1 and f"process {target.pid} has exited" in terminal.shown


def offered(folder, **identity):
    """The labels by pid that a stand-in for fzf is given, and the recorder's pid."""
    (folder / "fzf").write_text("#!/bin/sh\ncat > rows\n")
    (folder / "fzf").chmod(0o755)
    with on_terminal("exec pt-record attach", {"PATH": f"{folder}:{os.environ['PATH']}"}, **identity) as terminal:
        assert terminal.finish() == 1, terminal.shown
    lines = (folder / "rows").read_text().removesuffix("\n").split("\n")
    return {int(pid): label for pid, label in (line.split("\t") for line in lines)}, terminal.process.pid


def test_the_list_is_plain_text_without_the_recorder_or_what_runs_no_program():
    with waiting("a\n1\tforged", "\x1b[2J\u202e") as target, started("true") as zombie:
        os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
        labels, recorder = offered(Path.cwd())
    assert labels[target.pid].endswith(r" sh -c 'echo; read x' 'a\n1\tforged' '\x1b[2J\xe2\x80\xae'")
    assert all(label.isprintable() for label in labels.values())
    assert not {recorder, zombie.pid} & labels.keys()


def test_an_ordinary_user_is_offered_only_their_own_processes():
    with ordinary_user() as (folder, identity), waiting(**identity) as own:
        folder.chmod(0o777)
        labels, _ = offered(folder, **identity)
        owner = Path(f"/proc/{own.pid}").owner()
    assert own.pid in labels and {label.split()[1] for label in labels.values()} == {owner}


def test_without_fzf_the_remedy_is_named():
    with on_terminal(f"PATH=/nowhere {BUILD}/bin/pt-record attach") as terminal:
        assert terminal.finish() == 2 and "install fzf" in terminal.shown and "attach -p PID" in terminal.shown


@pytest.mark.parametrize("script, expected", [
    ("pt-record attach < /dev/null", "needs a process"),
    ("pt-record attach 2>&1 | cat", "needs a process"),
    ("set -m; pt-record attach & wait $!", "needs a process"),
    ("pt-record attach --max-snapshots 0", "more than 0"),
], ids=["input", "errors", "background", "wrong option"])
def test_no_list_is_shown_to_a_script_or_before_wrong_usage(script, expected):
    with on_terminal(script) as terminal:
        assert terminal.finish() == 2 and expected in terminal.shown


def test_a_title_is_recorded_without_its_padding_and_empty_arguments_stay():
    need_check("breakpoints")
    with redis() as server, waiting("a", "", "", "b", "") as other:
        assert Path(f"/proc/{server.pid}/cmdline").read_bytes().endswith(b"\0\0\0")
        with attached(f"{server.pid},{other.pid}", "--engine", "sample") as recorder:
            recording = recorder.stop()
    expected = f"'redis-server 127.0.0.1:{server.port}' & sh -c 'echo; read x' a '' '' b ''"
    assert info(recording)["command"] == [expected] and f"{expected}\0".encode() in recording.read_bytes()


def test_a_command_that_is_run_keeps_its_last_empty_arguments():
    run("pt-record", "--engine", "software", "-o", "t", "--", "true", "", "")
    assert info("t")["command"] == ["true '' \"\""]


def with_command(file, kind, command):
    old = f"{info(SAMPLE)['command'][0]}\0".encode()
    return rewrite(file, lambda chunk: chunk.payload.replace(old, f"{command}\0".encode(), chunk.type == kind))


@pytest.mark.parametrize("stored, shown", [
    ("'nginx: worker process'" + " ''" * 500, "'nginx: worker process'"),
    ("'postgres: walwriter ' '' & node '' '' & grep ''", "'postgres: walwriter ' & node & grep ''"),
    ("a '' '' b '' ''", "a '' '' b"),
    ("""sh -c 'x '"'"''"'"' & y' ''""", None),
    ("unclosed ' ''", None),
], ids=["title", "several", "middle", "quoted", "unclosed"])
def test_padding_in_an_earlier_recording_is_not_shown(stored, shown):
    Path("t").write_bytes(with_command(SAMPLE.read_bytes(), b"INFO", stored))
    assert info("t")["command"] == [shown or stored]


def test_padding_in_an_earlier_event_stream_is_not_shown():
    Path("t").write_bytes(export(with_command(symbolized(SAMPLE), b"STRS", "'a title' '' ''"), "--format", "perfetto"))
    assert query("t", "select distinct string_value from args where key = 'debug.command'") == [[["'a title'"]]]
