"""Wrong inputs get a message that says what to do, and ordinary variations just work."""

import gzip
import os
import shutil
import stat
from pathlib import Path

import pytest
import streams
from harness import need, record, run
from robustness.stages import READERS, run_capped, worker

COMMANDS = [[tool] for tool in READERS] + [["pt-record", "info"], ["pt-record", "verify"]]
each_command = pytest.mark.parametrize("command", COMMANDS, ids=" ".join)


def input_for(sample, command):
    return sample.input_of.get(command[0], sample.recording)


def refusal(command, contents):
    Path("given").write_bytes(contents)
    done = run(*command, "given", status=1)
    assert "given" in done.stderr and (not done.stdout or "info" in command)
    return done.stderr


@each_command
def test_wrong_files(sample, command):
    assert "empty" in refusal(command, b"")
    assert "it is text" in refusal(command, b"hello\n")
    assert "it is a program" in refusal(command, worker().read_bytes())
    assert "--text" in refusal(command, run("pt-decode", "--text", input=sample.recording).stdout)
    assert "Perfetto" in refusal(command, run("pt-export", input=sample.named).stdout)
    assert "absent: No such file" in run(*command, "absent", status=1).stderr
    os.mkdir("hollow")
    assert "hollow" in run(*command, "hollow", status=1).stderr


@each_command
def test_input_of_another_stage(sample, command):
    if command[0] in ("pt-decode", "pt-record"):
        assert "pt-symbolize" in refusal(command, sample.events)
    else:
        assert "pt-decode" in refusal(command, sample.recording)
        assert "it is a perf.data" in refusal(command, b"PERFILE2" + bytes(200))


@each_command
def test_later_formats(sample, command):
    data = input_for(sample, command)
    assert "too new" in refusal(command, streams.file_header(data[:8], 2) + data[16:])
    at = next(streams.chunks(data)).end
    Path("given").write_bytes(data[:at] + streams.chunk(b"XTRA", b"new", required=False) + data[at:])
    run(*command, "given")
    Path("given").write_bytes(data[:at] + streams.chunk(b"XTRA", b"new") + data[at:])
    message = run(*command, "given", status=1).stderr
    assert "XTRA" in message and "upgrade" in message


@pytest.mark.parametrize("tool", READERS)
@pytest.mark.parametrize("packer", ["gzip", "zstd"])
def test_compressed_input(sample, tool, packer):
    need(packer)
    data = sample.input_of[tool]
    wanted = run(tool, input=data).stdout
    halves = [run(packer, input=half).stdout for half in (data[:1000], data[1000:])]
    for packed in (run(packer, input=data).stdout, b"".join(halves)):
        assert run(tool, input=packed).stdout == wanted
        assert run(tool, input=packed[:-2], status=3).stderr.count(packer) == 1
    assert "cut short" in run(tool, input=halves[0] + halves[1][:100], status=3).stderr


def test_compressed_file_by_name(sample):
    Path("trace.ptrec.gz").write_bytes(gzip.compress(sample.recording))
    run("pt-record", "verify", "trace.ptrec.gz")
    run("pt-record", "unpack", "trace.ptrec.gz", "unpacked")
    assert b"\tcall\t" in run("pt-decode", "--text", "trace.ptrec.gz").stdout


def test_paths_with_spaces_and_accents():
    folder = Path("données d'été").resolve()
    folder.mkdir()
    program = shutil.copy(worker(), folder / "mon 程序")
    recording = record(program, "10", output=folder / "a b.ptrec")
    assert stat.S_IMODE(recording.stat().st_mode) == 0o600
    assert "mon 程序" in run("pt-record", "info", recording).stdout.decode()
    run("pt-decode", recording, "-o", folder / "ü.ptev")
    run("pt-symbolize", "--lines", folder / "ü.ptev", "-o", folder / "ö ö.ptev")
    run("pt-export", "--format", "folded", folder / "ö ö.ptev", "-o", folder / "ä.txt")
    assert ";main;step " in (folder / "ä.txt").read_text()
    assert any(each.line[0].endswith("worker.c")
               for each in streams.locations((folder / "ö ö.ptev").read_bytes()))
    run("pt-record", "unpack", recording, folder / "déballé")
    assert (folder / "déballé/symfs" / str(program).lstrip("/")).is_file()


@pytest.mark.parametrize("embed", ["none", "code"])
@pytest.mark.parametrize("stand_in", ["fifo", "device"])
def test_a_recorded_path_that_is_now_a_special_file(embed, stand_in):
    program = Path(shutil.copy(worker(), ".")).resolve()
    recording = record(program, "10", options=("--full-execution", "--embed", embed))
    program.unlink()
    if stand_in == "fifo":
        os.mkfifo(program)
    else:
        program.symlink_to("/dev/zero")
    decoded = run_capped("pt-decode", recording)
    named = run_capped("pt-symbolize", "--lines", "--text", input=decoded.stdout)
    assert str(program) in decoded.stderr + named.stderr
    assert (b"\tmain\t" in named.stdout) == (embed == "code")
    run_capped("pt-record", "unpack", recording, "unpacked")
