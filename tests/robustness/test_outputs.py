"""No command costs a user a file, and one that exits with 0 has delivered its recording."""

import fcntl
import gzip
import os
import signal
import struct
import subprocess
import termios
import time
from pathlib import Path

import pytest
import streams
from harness import ROOT, await_condition, decode, run
from live import need_check, started
from recordings import script

RECORDING = (ROOT / "tests/samples/recording-v1.ptrec").read_bytes()
EVENTS = (ROOT / "tests/samples/events-v1.ptev").read_bytes()
ATTACH = ["pt-record", "attach", "--engine", "sample", "-p"]


def folder():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def target():
    need_check("sample engine")
    with started(script(), "busy=600000") as process:
        yield process.pid


@pytest.mark.parametrize("command, data", [
    (["pt-decode"], RECORDING), (["pt-decode", "--text"], RECORDING), (["pt-symbolize"], EVENTS), (["pt-export"], EVENTS),
    (["pt-record", "info"], RECORDING), (["pt-record", "verify"], RECORDING),
], ids=lambda value: " ".join(value) if isinstance(value, list) else "")
@pytest.mark.parametrize("victim", [RECORDING, RECORDING[:200], b"\0" + RECORDING[1:], gzip.compress(RECORDING),
                                    b"PERFILE2" + bytes(200)], ids=["whole", "cut", "damaged", "gzip", "perf"])
def test_a_recording_gives_way_to_no_other_kind_of_file(command, data, victim):
    Path("a").write_bytes(victim)
    Path("b").write_bytes(data)
    Path("link").symlink_to("a")
    before = folder()
    for output in ("a", "link"):
        assert "would replace a" in run(*command, "-o", output, "b", status=2).stderr
    assert folder() == before


def test_nor_to_one_that_is_kept_as_old():
    Path("t").write_text("notes")
    Path("t.old").write_bytes(RECORDING)
    before = folder()
    assert "t.old" in run("pt-record", "pack", "--self-contained", "-o", "t", input=RECORDING, status=2).stderr
    run("pt-record", "run", "--engine", "software", "-o", "t", "--", "touch", "ran", status=2)
    assert folder() == before


def test_pack_in_place_changes_nothing_until_it_succeeds():
    Path("x").write_bytes(run("pt-record", "pack", "--store", "code", input=RECORDING).stdout)
    Path("x.old").write_bytes(RECORDING + RECORDING)
    Path("cut").write_bytes(RECORDING[:-100])
    before = folder()
    run("pt-record", "pack", "--store", "typo", "--self-contained", "x", "-o", "x", status=1)
    run("prlimit", "--fsize=500", "pt-record", "pack", "--store", "code", "--self-contained", "x", "-o", "x", status=1)
    assert "left as it is" in run("pt-record", "pack", "--self-contained", "cut", "-o", "cut", status=3).stderr
    assert folder() == before
    run("pt-record", "pack", "--store", "code", "--self-contained", "x", "-o", "x")
    assert folder() == before | {"x": RECORDING, "x.old": before["x"]}


def test_a_repeated_pack_keeps_what_the_first_one_replaced():
    Path("a").write_bytes(RECORDING + RECORDING)
    Path("b").write_bytes(RECORDING)
    for _ in range(2):
        run("pt-record", "pack", "--store", "code", "-o", "a", "b")
        assert Path("a.old").read_bytes() == RECORDING + RECORDING


def test_pack_does_not_pass_off_what_verify_refuses():
    odd = streams.rewrite(RECORDING, lambda chunk: chunk.payload[:4] if chunk.type == b"SIDE" else chunk.payload)
    run("pt-record", "verify", input=odd, status=3)
    run("pt-record", "pack", "--self-contained", input=odd, status=3)


def test_unpack_keeps_every_earlier_perf_data_and_symfs():
    Path("out/symfs").mkdir(parents=True)
    Path("out/symfs/mine").write_text("my program")
    Path("out/perf.data").write_text("my profile")
    before = folder()
    run("pt-record", "unpack", "-", "out", input=RECORDING * 2, status=1)
    assert folder() == before and sorted(os.listdir("out")) == ["perf.data", "symfs"]
    for suffix in (".old", ".old.2"):
        assert f"kept as perf.data{suffix}\n" in run("pt-record", "unpack", "-", "out", input=RECORDING).stderr
    after = folder()
    assert (after["out/perf.data.old"], after["out/symfs.old/mine"]) == (b"my profile", b"my program")
    assert after["out/perf.data"] == after["out/perf.data.old.2"] and after["out/perf.data"].startswith(b"PERFILE2")


def test_each_killed_recorder_leaves_a_readable_file_and_the_earlier_ones(target):
    def has_samples(name):
        return b"\nsamples:" in run("pt-record", "info", name, status=None).stdout

    for name in ("t", "t.partial", "t.partial.2"):
        before = folder()
        with started(*ATTACH, target, "--full-execution", "-o", "t", stderr=subprocess.DEVNULL):
            await_condition(lambda: has_samples(name))
        assert "sample" in {event["kind"] for event in decode(name, status=3)}
        assert folder() == before | {name: Path(name).read_bytes()}


def test_a_recorder_that_is_killed_while_it_waits_leaves_a_recording(target):
    with started(*ATTACH, target, "-o", "t", stderr=subprocess.DEVNULL):
        await_condition(lambda: Path("t").exists() and Path("t").stat().st_size)
    assert b"busy=600000" in run("pt-record", "info", "t", status=3).stdout


def test_a_command_that_fails_to_start_leaves_no_file():
    need_check("sample engine")
    Path("bad").write_text("#!/no/such/shell\n")
    Path("bad").chmod(0o755)
    Path("t").write_bytes(RECORDING)
    before = folder()
    for output in ("t", "new"):
        assert run("pt-record", "run", "--engine", "sample", "-o", output, "./bad", status=None).returncode >= 125
    assert folder() == before


def unread(pipe):
    return struct.unpack("i", fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))[0]


@pytest.mark.parametrize("options", [[], ["--duration", "100ms", "--embed", "none"]], ids=["waiting", "written"])
def test_a_reader_that_leaves_without_the_recording_is_a_failure(target, options):
    with started(*ATTACH, target, *options, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as recorder:
        await_condition(lambda: not options or unread(recorder.stdout) > 1000)
        time.sleep(0.3)
        recorder.stdout.close()
        assert recorder.wait() == 1 and "went away" in recorder.stderr.read()


def test_so_it_is_for_pack():
    read_end, write_end = os.pipe()
    os.close(read_end)
    assert "went away" in run("pt-record", "pack", "--self-contained", input=RECORDING, stdout=write_end, status=1).stderr
    os.close(write_end)


@pytest.mark.parametrize("pause", [0.3, 1.2])
@pytest.mark.parametrize("mode", [[], ["--full-execution"]], ids=["snapshot", "full"])
def test_a_second_signal_ends_a_recorder_whose_reader_has_stalled(target, mode, pause):
    with started(*ATTACH, target, *mode, "--ready-fd", 2, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as recorder:
        assert "ready\n" in iter(recorder.stderr.readline, "")
        recorder.terminate()
        await_condition(lambda: unread(recorder.stdout) > 1000)
        time.sleep(pause)
        assert recorder.poll() is None
        recorder.terminate()
        assert recorder.wait(timeout=60) == -signal.SIGTERM and "second signal" in recorder.stderr.read()


def test_a_signal_ends_the_wait_for_the_reader_of_a_fifo(target):
    os.mkfifo("fifo")
    with started(*ATTACH, target, "-o", "fifo") as recorder:
        time.sleep(0.5)
        recorder.terminate()
        assert recorder.wait(timeout=60) == -signal.SIGTERM
