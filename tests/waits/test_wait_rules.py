"""How waits are joined to wake-ups, and inferred without them, on streams written by hand."""

import pytest
from export.streams import OFF_CPU, ON_CPU, PREEMPTED, RESUME, SYSCALL, Stream
from harness import export, rows, run

WAKEUP, PREEMPTION = 24, 25
HAS_WAKEUPS = 64
THREAD, TIMER, DISK, NETWORK, INTERRUPT, TAKEN_OVER, THROTTLED = range(1, 8)
NOBODY = 0xFFFFFFFF
READ, NANOSLEEP, FUTEX = 0, 35, 202
MS = 1_000_000


def until(thread, time):
    return thread.work(time - thread.time)


def block(thread, end, *news, syscall=FUTEX, flags=0):
    """Off the CPU until `end`. Each of `news` is (time, kind, cause, the other thread's pid and tid)."""
    here = thread.place[0]
    thread.event(SYSCALL, (here, 1), detail=syscall + 1, size=2).event(OFF_CPU, flags=flags)
    for time, kind, cause, *other in news:
        until(thread, time).event(kind, detail=cause, values=other)
    return until(thread, end).event(ON_CPU).event(RESUME, None, (here, 3))


def handler(stream):
    """Has made ordinary calls, and is in the slow one."""
    thread = stream.thread(11, name="handler").start("main")
    for _ in range(8):
        thread.leaf("handle", 100)
    return thread.call("handle")


def waits(stream, *options):
    return [row for row in rows(export(stream.bytes(), "--waits", *options)) if row["tid"] == "11"]


def story(stream, *options):
    return " ".join(export(stream.bytes(), "--explain", "handle", *options).decode().split())


def contended(flags=0, wakes_at=(40 * MS - 50_000,), news=()):
    stream = Stream(flags=flags)
    block(handler(stream).call("pthread_mutex_lock"), 40 * MS, *news).ret(2)
    holder = stream.thread(12, name="holder").start("hold").call("sort_keys")
    for time in wakes_at:
        until(holder, time).call("pthread_mutex_unlock").syscall(FUTEX, 1000).ret()
    until(holder, 41 * MS).ret()
    return stream


@pytest.mark.parametrize("cause, word, phrase", [
    (TIMER, "timer", "a timer"), (DISK, "disk", "a disk"), (NETWORK, "network", "the network"),
    (INTERRUPT, "interrupt", "an interrupt"),
])
def test_an_interrupt_is_called_by_its_source_whatever_other_threads_did(cause, word, phrase):
    stream = contended(HAS_WAKEUPS, news=[(40 * MS - 100, WAKEUP, cause, NOBODY, NOBODY)])
    assert [(row["cause"], row["waker_tid"], row["runnable_ns"]) for row in waits(stream)] == [(word, "-", "100")]
    assert f"woken by {phrase}" in story(stream) and "holder" not in story(stream)


def test_a_waker_outside_the_recording():
    stream = contended(HAS_WAKEUPS, news=[(40 * MS, WAKEUP, THREAD, 77, 78)])
    assert [(row["waker_pid"], row["waker_tid"], row["flags"]) for row in waits(stream)] == [("77", "78", "outside")]
    assert "woken by thread 78 of process 77, outside the recording" in story(stream)


def test_blocked_time_is_apart_from_runnable_time_and_from_who_ran_then():
    stream = contended(HAS_WAKEUPS, news=[(30 * MS, WAKEUP, THREAD, 10, 12), (30 * MS + 10, PREEMPTION, TAKEN_OVER, 5, 5)])
    assert waits(stream)[0]["runnable_ns"] == str(10 * MS)
    assert ('30.0 ms: woken by thread 12 "holder", which meanwhile was in 30.0 ms 75% hold > sort_keys 10.0 ms runnable '
            "after the wake-up, waiting for a CPU process 5 ran instead") in story(stream)


def test_throttling_is_named():
    stream = Stream(flags=HAS_WAKEUPS)
    thread = handler(stream)
    block(thread, 40 * MS, (thread.time + 30, PREEMPTION, THROTTLED, NOBODY, NOBODY), flags=PREEMPTED).ret()
    assert waits(stream)[0]["kind"] == "throttled" and "throttled by its cgroup's CPU quota" in story(stream)


def test_filters_choose_the_waits_but_do_not_hide_the_waker():
    stream = contended(HAS_WAKEUPS, news=[(40 * MS - 49_500, WAKEUP, THREAD, 10, 12)])
    assert waits(stream, "--thread", "11") == waits(stream, "--time", "+10ms..+11ms") == waits(stream)
    assert waits(stream)[0]["waker_path"] == "hold;sort_keys;pthread_mutex_unlock"
    assert waits(stream, "--thread", "12") == [] and "hold > sort_keys" in story(stream, "--thread", "11")


def test_one_futex_call_just_before_the_end_is_evidence():
    stream = contended()
    assert [(row["waker_name"], row["flags"]) for row in waits(stream)] == [("holder", "inferred")]
    assert 'woken by thread 12 "holder" (inferred)' in story(stream)


@pytest.mark.parametrize("stream", [
    contended(wakes_at=[20 * MS]),
    contended(wakes_at=[*range(MS, 40 * MS, MS), 40 * MS - 50_000]),
    contended(wakes_at=[40 * MS - 90_000, 40 * MS - 50_000]),
], ids=["too-early", "always-waking", "two-calls"])
def test_weak_evidence_names_nobody_and_says_what_root_would_add(stream):
    assert [(row["cause"], row["waker_tid"], row["runnable_ns"]) for row in waits(stream)] == [("-", "-", "-")]
    assert "what woke it is not known" in story(stream) and "as root" in story(stream)
    assert "as root" in run("pt-export", "--waits", input=stream.bytes()).stderr


def test_nothing_is_inferred_where_wake_ups_were_recorded():
    assert waits(contended(HAS_WAKEUPS))[0]["cause"] == "-"


def test_a_sleep_is_the_timers():
    stream = Stream()
    block(handler(stream), 40 * MS, syscall=NANOSLEEP).ret()
    assert [(row["kind"], row["cause"], row["flags"]) for row in waits(stream)] == [("sleep", "timer", "inferred")]


def test_many_short_waits_are_summed():
    stream = Stream(flags=HAS_WAKEUPS)
    thread, backend = handler(stream).call("fetch"), stream.thread(12, name="backend").start("serve")
    for turn in range(1, 201):
        block(thread, turn * MS // 10, (turn * MS // 10, WAKEUP, THREAD, 10, 12), syscall=READ)
        until(backend.call("answer"), turn * MS // 10).ret()
    thread.ret(2)
    assert ('waiting for I/O, 200 times, in handle > fetch woken by thread 12 "backend", which meanwhile was in '
            "20.0 ms 100% serve > answer") in story(stream)


def test_names_stay_text():
    stream = Stream(flags=HAS_WAKEUPS)
    block(handler(stream).call("a;b"), 40 * MS, (40 * MS, WAKEUP, THREAD, 10, 12)).ret(2)
    until(stream.thread(12, name="=x\t\x1b[2J").start("c\nd"), 41 * MS).leaf("e")
    assert [waits(stream)[0][column] for column in ("path", "waker_name", "waker_path")] == [
        r"main;handle;a\x3bb", r"\x3dx\t\x1b[2J", r"c\nd"]
    assert r'"=x\t\x1b[2J"' in story(stream)


@pytest.mark.parametrize("afterwards, waker", [("dies", "21"), ("works", "22"), ("sleeps", "22")])
def test_an_exit_is_put_down_to_the_thread_that_killed_the_last_one(afterwards, waker):
    stream = Stream(flags=HAS_WAKEUPS)
    block(handler(stream), 40 * MS, (40 * MS - 100, WAKEUP, THREAD, 21, 22), syscall=READ).ret()
    woken = 39 * MS if afterwards == "dies" else 30 * MS
    until(stream.thread(21, pid=21).start("main").call("crunch"), woken + 100).ret()
    last = block(stream.thread(22, pid=21).start("idle"), woken + 200, (woken, WAKEUP, THREAD, 21, 21))
    if afterwards == "works":
        until(last, 39 * MS)
    elif afterwards == "sleeps":
        block(last, 39 * MS, (39 * MS, WAKEUP, TIMER, NOBODY, NOBODY), syscall=NANOSLEEP)
    last.leaf("die")
    assert [row["waker_tid"] for row in rows(export(stream.bytes(), "--waits")) if row["tid"] == "11"] == [waker]
