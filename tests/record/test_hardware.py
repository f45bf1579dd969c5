"""The whole pipeline on a CPU with Intel PT: `make test-hardware`."""

import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import build_program, decode, export, rows, run, symbolized
from recordings import hits, script, snapshot_numbers

pytestmark = pytest.mark.hardware


@pytest.fixture(autouse=True)
def usable_pt():
    check = run("pt-record", "check", status=None)
    if check.returncode and b"test trace" not in check.stdout:
        reasons = [line for line in check.stdout.decode().splitlines() if " no: " in line]
        pytest.skip(" ".join(reasons[0].split()))


def trace(options, *command, status=0):
    run("pt-record", "--engine", "pt", "-o", "t", *options.split(), "--", *command, status=status)


def calls():
    return Counter(call["name"] for call in rows(export(symbolized("t"), "--format", "tsv")))


def test_check_traces_its_known_calls():
    assert b"three known calls were traced" in run("pt-record", "check").stdout


@pytest.mark.parametrize("options", [
    "", "--full-execution", "--per-thread", "--timer-resolution low", "--timer-resolution high",
])
def test_known_calls_come_out_of_both_decoding_engines(options):
    trace(options, script(), "calls=100", "sleep=5", "hit=1")
    assert (calls()["timed"], calls()["marker"]) == (100, 1)
    assert decode("--engine", "libipt", "t") == decode("--engine", "fast", "t")


def test_threads_and_children_keep_their_own_calls():
    trace("--full-execution", script(), "threads=100", "fork=1", f"exec={script()}", "hit=1")
    assert (calls()["write_in_turns"], calls()["marker"]) == (4, 1)


def test_a_crash():
    trace("", script(), "hit=1", "crash", status=139)
    assert calls()["marker"] == 1 and hits("t")[0]["signal"] == 11


def test_per_thread_rings_stop_at_the_hit():
    trace("--per-thread --trigger marker", script(), "calls=3", "hit=1", "calls=100000")
    assert calls()["timed"] == 3


def test_an_address_filter_leaves_the_rest_out():
    trace("--address-filter timed", script(), "calls=10", "hit=1")
    assert calls()["timed"] == 10 and "marker" not in calls()


def test_the_demo_catches_its_slow_request():
    trace("--trigger handle_request --slower-than 200us --keep-slowest 5", build_program("../demo/server.c", "-O2"))
    assert 1500 in [hit["arg0"] for hit in hits("t")] and snapshot_numbers("t")[0] == 0


def test_attach():
    with subprocess.Popen([script(), "await=go", "calls=7", "hit=5", "await=end"]) as target:
        with subprocess.Popen(["pt-record", "attach", "-p", str(target.pid), "--trigger", "marker", "-o", "t",
                               "--ready-fd", "1"], stdout=subprocess.PIPE) as recorder:
            recorder.stdout.readline()
            Path("go").touch()
        Path("end").touch()
    assert (recorder.returncode, target.returncode, calls()["timed"]) == (0, 0, 7)


def test_the_kernel():
    if Path("/proc/self").stat().st_uid != 0:
        pytest.skip("the kernel's code can be read only by root")
    trace("--trace-include-kernel --full-execution", script(), "sleep=5")
    assert any("nanosleep" in name and "sys_" in name for name in calls())
