"""The software engine's clock: the host's load does not show in it, and a wait ends when, and by
whom, it would outside Valgrind."""

import os
import socket
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest
from harness import build_program, decode, export, record, rows, run, symbolized
from recordings import details

BY_THREAD = ["mutex", "condition", "join", "eventfd", "poll"]
BY_PROCESS = ["exit", "semaphore", "sysv", "flock", "signal", "signalfd", "pipe", "hangup", "unix", "select", "tcp"]
BY_TIMER = ["timeout", "sleep"]
TIMER_SLACK = 50_000


def program(name):
    return build_program(f"record/{name}.c", "-O1", "-pthread", "-D_GNU_SOURCE")


def calls(recording, *names):
    found = rows(export(symbolized(recording, ["--strict"]), "--format", "tsv"))
    for call in found:
        call["start"], call["end"] = int(call["start_ns"]), int(call["start_ns"]) + int(call["dur_ns"])
    found.sort(key=lambda call: call["start"])
    return [[call for call in found if call["name"] == name] for name in names]


def wakeups_within(events, call):
    return [event | details(event) for event in events if event["kind"] == "wakeup"
            and event["tid"] == call["tid"] and call["start"] < int(event["time_ns"]) < call["end"]]


@contextmanager
def sharing_a_cpu_with_a_hog():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(allowed)])
    try:
        with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as hog:
            try:
                yield
            finally:
                hog.kill()
    finally:
        os.sched_setaffinity(0, allowed)


def test_a_wait_ends_at_its_wakers_time_and_names_it():
    all_means = BY_THREAD + BY_PROCESS + BY_TIMER
    with sharing_a_cpu_with_a_hog():
        recording = record(program("handovers"), *all_means)
    events = decode(recording)
    for means, wait, waker in zip(all_means, *calls(recording, "wait_for", "wake_up"), strict=True):
        assert len(wakeups_within(events, wait)) == 1, means
        (wakeup,) = wakeups_within(events, wait)
        if means in BY_TIMER:
            assert wakeup["cause"] == "timer", means
            assert int(wait["dur_ns"]) == pytest.approx(2_000_000 + TIMER_SLACK, abs=5_000), means
            continue
        assert (wakeup["cause"], wakeup["by_pid"], wakeup["by_tid"]) == ("thread", waker["pid"], waker["tid"]), means
        assert (waker["pid"] == wait["pid"]) == (means in BY_THREAD)
        assert waker["start"] < wait["start"], means
        assert int(wakeup["time_ns"]) == pytest.approx(waker["end"], abs=5_000), means
        assert wait["end"] - int(wakeup["time_ns"]) < 5_000, means


def test_the_hosts_load_does_not_show_in_a_call_that_wakes_a_thread():
    with sharing_a_cpu_with_a_hog():
        recording = record(program("contention"), "signal")
    (handled,) = calls(recording, "handle")
    assert len(handled) == 200 and max(int(call["dur_ns"]) for call in handled) < 5_000


def test_a_request_waits_only_while_the_lock_is_held():
    handled, (hold,) = calls(record(program("contention"), "lock"), "handle", "hold")
    slowest = max(handled, key=lambda call: int(call["dur_ns"]))
    assert hold["start"] < slowest["start"] < hold["start"] + 260_000
    assert slowest["end"] == pytest.approx(hold["end"], abs=5_000)


def test_each_waiter_of_a_crowd_is_woken_by_the_holder_before_it():
    recording = record(program("contention"), "crowd")
    events = decode(recording)
    holds, queued = calls(recording, "hold", "queue_up")
    assert len(holds) == 6
    for before, hold in zip(holds, holds[1:]):
        (call,) = [call for call in queued if call["tid"] == hold["tid"]]
        assert wakeups_within(events, call)[-1]["by_tid"] == before["tid"]
        assert 0 < hold["start"] - before["end"] < 5_000


def test_a_wait_for_an_untraced_server_is_real_even_beside_a_busy_thread():
    def answer_late():
        with listener.accept()[0] as connection:
            connection.recv(1)
            time.sleep(0.03)
            connection.send(b"!")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(120)
        server = threading.Thread(target=answer_late)
        server.start()
        recording = record(program("contention"), "ask", listener.getsockname()[1])
        server.join()
    ((asked,),) = calls(recording, "ask")
    assert [wakeup["cause"] for wakeup in wakeups_within(decode(recording), asked)] == ["network"]
    assert 15e6 < int(asked["dur_ns"])


def record_blocking(means):
    """The recording, and the time that the program printed."""
    done = run("pt-record", "run", "--engine", "software", "--full-execution", "-o", "trace.ptrec", "--",
               program("blocking"), means, status=None, timeout=120)
    if done.returncode == 77:
        pytest.skip("io_uring is switched off in this kernel")
    assert done.returncode == 0, done.stderr
    return "trace.ptrec", int(done.stdout)


@pytest.mark.parametrize("means", ["ring-timer", "ring-signal", "close", "dup2"])
def test_a_wait_is_real_in_a_call_that_valgrind_takes_to_be_quick(means):
    recording, own_time = record_blocking(means)
    (wait,), off_cpu = calls(recording, "wait_for", "[off-cpu]")
    # The program's own clock also counts Valgrind's work, and waiting for a CPU.
    assert (950e6 if means in ("close", "dup2") else 100e6) < int(wait["dur_ns"]) <= own_time
    assert max(int(part["dur_ns"]) for part in off_cpu) > 0.99 * int(wait["dur_ns"])


@pytest.mark.parametrize("means", ["ring-read", "ring-write", "lock"])
def test_such_a_call_lets_the_thread_run_that_ends_it(means):
    recording, hand_over = record_blocking(means)
    (wait,), (waker,) = calls(recording, "wait_for", "wake_up")
    assert int(waker["dur_ns"]) > 4e6
    # Through a ring, the kernel's real time for the hand-over is added.
    assert -5_000 < wait["end"] - waker["end"] < 5_000 + (0 if means == "lock" else hand_over)
    wakers = [wakeup["by_tid"] for wakeup in wakeups_within(decode(recording), wait)]
    assert wakers == ([waker["tid"]] if means == "lock" else [])


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_a_process_that_is_killed_or_stopped_does_not_hold_the_others_back(signal):
    (slept,) = calls(record(program("contention"), signal), "sleep_after")[0]
    assert int(slept["dur_ns"]) == pytest.approx(5_000_000 + TIMER_SLACK, abs=5_000)
