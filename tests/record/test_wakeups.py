"""Who woke a thread, and what ran in its place: from this kernel's scheduler, with planted causes."""

import os
from collections import Counter
from pathlib import Path
from subprocess import PIPE

import pytest

from harness import await_condition, build_program, decode, need, run
from live import attached, need_check, started
from recordings import details, info


@pytest.fixture(autouse=True)
def tracepoints():
    need_check("wake-ups")


def wakers():
    return build_program("record/wakers.c", "-O2", "-pthread")


def wait_until_blocked(pid):
    await_condition(lambda: Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "S")


def record(cause, *options, prefix=()):
    """The decoded events, and the program's thread ids by role."""
    with started(*prefix, wakers(), cause, stdin=PIPE, stdout=PIPE) as program:
        lines = [program.stdout.readline()]
        with attached(program.pid, "--engine", "sample", *options) as recorder:
            wait_until_blocked(program.pid)
            lines += program.communicate("\n")[0].splitlines()
            recording = recorder.wait()
    Path("messages").write_text(recorder.messages)
    return decode(recording), dict(line.split() for line in lines)


def causes(events, tid, kind="wakeup"):
    """How often each pair of a cause and a thread comes."""
    found = [details(event) for event in events if event["kind"] == kind and event["tid"] == tid]
    return Counter((each["cause"], each.get("by_tid")) for each in found)


@pytest.mark.parametrize("mode", [[], ["--full-execution"]])
def test_a_timer_is_not_charged_to_the_thread_that_it_interrupted(mode):
    events, tids = record("timer", *mode)
    found = causes(events, tids["waiter"])
    assert found["timer", None] and not found["thread", tids["innocent"]]
    assert not found["interrupt", None]


@pytest.mark.parametrize("channel", ["pipe", "tcp"])
def test_the_sender_wakes_a_thread_that_started_after_the_attach(channel):
    events, tids = record(channel)
    found = causes(events, tids["waiter"])
    assert found["thread", tids["main"]] and not found["thread", tids["innocent"]]


def test_a_disk_is_called_so():
    with open("blocks", "wb") as file:
        file.write(os.urandom(4096))
        file.flush()
        os.fsync(file.fileno())
    if not os.major(os.stat("blocks").st_dev):
        pytest.skip("the scratch folder is not on a disk")
    events, tids = record("disk")
    found = causes(events, tids["waiter"])
    # A virtual disk may answer before the thread has blocked.
    assert {cause for cause, _ in found} <= {"disk", "thread"} and not found["thread", tids["innocent"]]
    if not found["disk", None]:
        pytest.skip("the scratch folder is not on a disk that makes a reader wait")


def test_a_waker_outside_the_recording_has_a_name_and_a_pid():
    events, tids = record("timer")
    first = next(event for event in events if event["kind"] == "wakeup" and event["tid"] == tids["main"])
    assert details(first)["by_pid"] == str(os.getpid())
    assert Path("/proc/self/comm").read_text().strip() in first.values()


def test_a_preempted_thread_names_what_ran_instead():
    events, tids = record("compute")
    assert causes(events, tids["waiter"], "preemption")["preempted", tids["innocent"]]
    assert not any(cause == "throttled" for cause, _ in causes(events, tids["waiter"], "preemption"))


@pytest.fixture
def quota():
    """The file that puts a process in a cgroup with a quarter of a CPU, under this process's own."""
    own = next(line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()
               if line.split(":")[1].split(",")[0] in ("cpu", ""))
    group = Path(f"/sys/fs/cgroup/{own[1]}{own[2]}/pt-tools-test-{os.getpid()}")
    limits = {"cpu.cfs_period_us": "8000", "cpu.cfs_quota_us": "2000"} if own[1] else {"cpu.max": "2000 8000"}
    try:
        try:
            group.mkdir()
            for name, value in limits.items():
                (group / name).write_text(value)
        except OSError as error:
            pytest.skip(f"no cgroup with a CPU quota can be made: {error}")
        yield group / "cgroup.procs"
    finally:
        if group.exists():
            group.rmdir()


def test_throttling_is_reported(quota):
    record("pipe", prefix=["sh", "-c", f'echo $$ > {quota} && exec "$@"', "sh"])
    assert "CPU quota of the target's cgroup throttled it" in Path("messages").read_text()


def test_no_wakeups_leaves_them_out():
    events, _ = record("pipe", "--no-wakeups")
    assert {event["kind"] for event in events} & {"sample", "wakeup", "preemption"} == {"sample"}
    assert not info("live.ptrec")["wake-ups"]


@pytest.mark.parametrize("form", ["perf.data", "-"])
def test_a_perf_data_gives_the_same(form):
    need("perf", "unshare")
    with open("piped.data", "wb") as piped:
        run("unshare", "--mount", "sh", "-c", 'mount -t tracefs none /sys/kernel/tracing; exec "$@"', "sh",
            "perf", "record", "-g", "--no-buildid-cache", "-e", "task-clock", "-e", "sched:sched_waking", "--switch-events",
            "-o", form, "--", "sh", "-c", f"exec {wakers()} pipe > tids", input=b"\n", stdout=piped)
    tids = dict(line.split() for line in Path("tids").read_text().splitlines())
    events = decode("piped.data" if form == "-" else form)
    assert causes(events, tids["waiter"])["thread", tids["main"]]
    # perf charges the timer that ends main's sleeps to the thread that was running.
    found = causes(events, tids["main"])
    assert found["thread", tids["innocent"]] <= 1  # its exit ends a pthread_join
    assert found["timer", None] + found["interrupt", None]
