"""A wait with a planted cause is traced to that cause, and never to the innocent thread beside it."""

import re

import pytest
from harness import build_program, export, rows, run, symbolized
from live import need_check
from perfetto import query

ENGINES = ["software", "sample"]
# About 30 ms of work.
STEPS = 1_000_000


def planted():
    return build_program("waits/waits.c", "-O2", "-D_GNU_SOURCE", "-pthread")


def capture(engine, *command, options=("--slower-than", "10ms"), status=0):
    if engine == "sample":
        need_check("wake-ups")
        # On a busy machine an ordinary call can be preempted for longer than the threshold.
        options = [*options, "--keep-slowest", "2"] if "--slower-than" in options else options
    run("pt-record", "run", "--engine", engine, "--trigger", "handle", *options, "-o", "t.ptrec", "--", *command,
        status=status)
    return symbolized("t.ptrec", symbolize_options=["--short-names"])


def wait_in(stream, function):
    """The longest time that a thread was blocked below `function`."""
    waits = [row for row in rows(export(stream, "--waits"))
             if function in row["path"].replace("::", ";").split(";") and row["kind"] != "preempted"]
    return max(waits, key=lambda row: int(row["dur_ns"]))


def explained(stream):
    """What --explain says of waits, on one line. Lines about who took the CPU are left out, since
    the innocent thread does take it."""
    text = export(stream, "--explain").decode()
    kept, skipped_indent = [], None
    for line in text[re.search(r"^[\d.]+ m?s (waiting|sleeping)", text, re.M).start():].splitlines():
        indent = len(line) - len(line.lstrip())
        if skipped_indent is not None and indent > skipped_indent:
            continue
        skipped_indent = indent if re.search(r"preempted|runnable after", line) else None
        if skipped_indent is None:
            kept.append(line)
    assert max(map(len, kept)) <= 80
    return " ".join(" ".join(kept).split())


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("cause, function, kind, waker, story", [
    ("mutex", "look_up", "lock", "compactor",
     r'waiting for a lock in handle > look_up > pthread_mutex_lock woken by thread \d+ "compactor", '
     r"which meanwhile was in .*compact_index > sort_keys"),
    ("condition", "await_cache", "condition", "filler",
     r'waiting for a condition in handle > await_cache > pthread_cond_wait woken by thread \d+ "filler".* sort_keys'),
    ("chain", "look_up", "lock", "middleman",
     r'"middleman", which meanwhile was in .*waiting for a lock in .*middleman > pthread_mutex_lock '
     r'woken by thread \d+ "logger".* flush_log'),
    ("hands", "look_up", "lock", "successor", r'"successor"(?=.* flush_log)(?=.*"compactor".* sort_keys)'),
    ("pipe", "ask_backend", "io", "backend",
     r'waiting for I/O in handle > ask_backend > read woken by process \d+ "backend".* sort_keys'),
    ("timer", "back_off", "poll", "-", r"in handle > back_off > poll (\S+ ms: )?woken by a timer"),
], ids=lambda value: value if value in ("mutex", "condition", "chain", "hands", "pipe", "timer") else "")
def test_the_cause_is_named(engine, cause, function, kind, waker, story):
    stream = capture(engine, planted(), cause, STEPS)
    wait = wait_in(stream, function)
    assert (wait["kind"], wait["waker_name"]) == (kind, waker)
    assert wait["cause"] == ("timer" if cause == "timer" else "thread") and "inferred" not in wait["flags"]
    assert 0 <= int(wait["runnable_ns"]) < int(wait["dur_ns"])
    assert (wait["waker_pid"] == wait["pid"]) == (cause not in ("pipe", "timer"))
    text = re.sub(r"(?<=[a-z] )\S+ m?s: (?=woken by [tp])", "", explained(stream))
    assert re.search(story, text) and "innocent" not in text, text


@pytest.mark.parametrize("engine", ENGINES)
def test_a_rust_mutex(engine):
    stream = capture(engine, build_program("waits/mutex.rs", "-O", compiler="rustc"), STEPS)
    assert [wait_in(stream, "handle")[column] for column in ("kind", "waker_name")] == ["lock", "compactor"]
    text = explained(stream)
    assert re.search(r'waiting for a lock .*"compactor".*mutex::sort_keys', text) and "innocent" not in text


def test_each_holder_of_a_lock_has_its_share():
    text = explained(capture("software", planted(), "hands", STEPS))
    shares = [int(re.search(rf"(\d+)% [^%]*{function}", text)[1]) for function in ("flush_log", "sort_keys")]
    assert shares == pytest.approx([50, 50], abs=1)


def test_a_cpu_hog_is_named():
    text = " ".join(export(capture("sample", planted(), "hog", 3 * STEPS), "--explain").decode().split())
    assert re.search(r'preempted.* in handle > flush_log.*"hog"( and others)? ran instead, in .*sort_keys', text)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_deadlock_can_be_read_off(engine):
    # The program ends itself after three real seconds, which on a busy machine hold little modelled time.
    limit = "20ms" if engine == "software" else "200ms"
    stream = capture(engine, planted(), "deadlock", 1, options=["--stuck-after", limit], status=None)
    text = " ".join(export(stream, "--explain").decode().partition("Where every thread was")[2].split())
    assert re.search(r'"waits" \(the stuck call\), for \S+ m?s waiting for a lock in [^"]*look_up > pthread_mutex_lock', text)
    assert re.search(r'"deadlocker", for \S+ m?s waiting for a lock in deadlocker > pthread_mutex_lock', text)


def test_perfetto_joins_the_waker_to_the_thread_that_it_woke():
    stream = capture("software", planted(), "mutex", STEPS)
    wait = wait_in(stream, "look_up")
    start, length, runnable = (int(wait[column]) for column in ("start_ns", "dur_ns", "runnable_ns"))
    export(stream, "-o", "t.pftrace")
    thread_of = "(select tid from thread_track join thread using (utid) where thread_track.id = {}.track_id)"
    flows, states = query(
        "t.pftrace",
        f"""select {thread_of.format('source')}, {thread_of.format('target')}, target.name from flow
            join slice source on source.id = slice_out join slice target on target.id = slice_in
            where source.ts = {start + length - runnable}""",
        f"""select name, dur from slice where {thread_of.format('slice')} = {wait['tid']}
            and category = 'state' and ts between {start} and {start + length} order by ts""")
    assert flows == [[int(wait["waker_tid"]), int(wait["tid"]), "Runnable"]]
    assert states[:2] == [["Blocked", length - runnable], ["Runnable", runnable]] and states[2][0] == "Running"


def test_a_perf_data_with_the_schedulers_tracepoints():
    need_check("wake-ups")
    # perf needs tracefs, which is mounted for it alone.
    script = ('mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing; exec perf record -q -N '
              '--call-graph dwarf --switch-events -e task-clock/period=1000000/ -e context-switches/period=1/ '
              '-e sched:sched_waking -o perf.data "$@"')
    run("unshare", "--mount", "sh", "-c", script, "sh", planted(), "mutex", STEPS)
    wait = wait_in(symbolized("perf.data"), "look_up")
    assert (wait["kind"], wait["cause"], wait["waker_name"]) == ("lock", "thread", "compactor")
