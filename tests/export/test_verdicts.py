"""The verdict of --explain and the groups of --outliers, on streams whose truth is written by hand."""

import re
import shlex

import pytest
from export.reading import text_of, verdict_of, words_of
from export.streams import PREEMPTED, TRIGGER, Stream, calls
from export.test_goroutine_waits import HAS_SPANS, StreamWithKernel
from harness import build_program, export, record, rows, run, symbolized
from sampling.sampled_streams import PARKED, PERIOD, SAMPLE, SampledStream
from waits.test_wait_rules import (HAS_WAKEUPS, MS, NANOSLEEP, NOBODY, PREEMPTION, READ, TAKEN_OVER, THREAD, TIMER, WAKEUP,
                                   block, handler, until)

RELEASE, WAIT_OBJECT = 28, 30


def groups(stream, *options):
    return rows(export(stream, "--outliers", *options, "--format", "tsv"))


def by_timer(time):
    return time, WAKEUP, TIMER, NOBODY, NOBODY


def by_thread(time, tid):
    return time, WAKEUP, THREAD, 10, tid


def with_holder(stream, *path, tid=12, name="holder"):
    until(stream.thread(tid, name=name).start("hold").call(*path), 50 * MS).ret(len(path))
    return stream


@pytest.mark.parametrize("frames, phrase, word", [
    (["take_gil", "pthread_cond_timedwait"], "waiting for the GIL", "gil"),
    (["ObjectMonitor::enter(JavaThread*)", "pthread_cond_wait"], "waiting for a Java monitor", "monitor"),
    (["XactLockTableWait", "ProcSleep", "WaitEventSetWait"], "waiting for a database lock", "db-lock"),
    (["SafepointSynchronize::block(JavaThread*)"], "at a safepoint", "safepoint"),
    (["runtime.gcAssistAlloc", "runtime.futex"], "of garbage collection", "gc"),
    (["__GI___pthread_mutex_timedlock"], "waiting for a lock", "lock"),
])
def test_a_wait_has_the_users_word_and_the_users_function(frames, phrase, word):
    stream = Stream(flags=HAS_WAKEUPS)
    block(handler(stream).call("look_up", *frames), 40 * MS, by_thread(40 * MS, 12)).ret(len(frames) + 2)
    stream = with_holder(stream, "sort_keys").bytes()
    assert verdict_of(stream, "handle").endswith(
        f'{phrase} in handle > look_up > {frames[0]} Held up by thread 12 "holder", in hold > sort_keys')
    assert [(row["name"], row["phrase"], row["holder_path"]) for row in groups(stream, "handle")] == [
        ("look_up", word, "hold;sort_keys")]
    assert {row["kind"] for row in rows(export(stream, "--waits"))} == {word}


def test_a_safepoint_at_the_end_of_a_sleep_is_no_sleep():
    stream = Stream(flags=HAS_WAKEUPS)
    thread = block(handler(stream).call("JVM_Sleep"), 10 * MS, by_timer(10 * MS)).call("SafepointSynchronize::block")
    block(thread, 40 * MS, by_thread(40 * MS, 12)).ret(3)
    assert "30.0 ms at a safepoint in handle" in verdict_of(with_holder(stream, "VM_ThreadDump::doit").bytes(), "handle")


def test_a_safepoint_for_a_collection_is_called_one():
    stream = Stream(flags=HAS_WAKEUPS)
    block(handler(stream).call("SafepointSynchronize::block"), 40 * MS, by_thread(40 * MS, 12)).ret(2)
    assert "of garbage collection in handle" in verdict_of(with_holder(stream, "VM_G1CollectFull::doit").bytes(), "handle")


def retried(last, lock="pthread_mutex_timedlock", work=0):
    stream = Stream(flags=HAS_WAKEUPS)
    thread = handler(stream).call(lock)
    for end in range(5 * MS, 40 * MS, 5 * MS):
        block(thread, end, by_timer(end)).work(work)
    block(thread, 40 * MS, last).ret(2)
    return with_holder(stream, "sort_keys")


def test_retried_waits_are_one_wait_that_the_last_waker_ended():
    stream = retried(by_thread(40 * MS, 12)).bytes()
    text = words_of(stream, "--explain", "handle")
    assert 'Held up by thread 12 "holder", in hold > sort_keys' in text and "timer" not in text
    assert re.search(r"with retries, .* 40.0 ms 100% hold > sort_keys", text)
    assert ["retried" in row["flags"] for row in rows(export(stream, "--waits"))] == [True] * 7 + [False]


@pytest.mark.parametrize("latch", [["LockTuple", "LWLockAcquire"], ["log", "pthread_mutex_lock"]])
def test_a_brief_wait_for_something_else_between_two_tries_is_not_their_end(latch):
    stream = Stream(flags=HAS_WAKEUPS)
    thread = block(handler(stream).call("LockTuple", "ProcSleep"), 30 * MS, by_timer(30 * MS)).ret(2)
    block(thread.call(*latch), 30 * MS + 100000, by_thread(30 * MS + 100000, 13)).ret(2)
    block(thread.call("LockTuple", "ProcSleep"), 40 * MS, by_thread(40 * MS, 12)).ret(3)
    assert 'Held up by thread 12 "holder", in hold > sort_keys' in verdict_of(with_holder(stream, "sort_keys").bytes(), "handle")


def test_a_try_that_got_its_lock_is_not_joined_to_the_next_wait_there():
    stream = Stream(flags=HAS_WAKEUPS)
    thread = block(handler(stream).call("pthread_mutex_timedlock"), 38 * MS, by_timer(38 * MS))
    block(block(thread, 39 * MS, by_thread(39 * MS, 12)), 40 * MS, by_thread(40 * MS, 13)).ret(2)
    assert 'Held up by thread 12 "holder"' in verdict_of(with_holder(stream, "sort_keys").bytes(), "handle")


def test_waits_with_work_between_them_are_no_retries():
    assert "Held up by" not in verdict_of(retried(by_thread(40 * MS, 12), work=2 * MS).bytes(), "handle")


def test_a_timer_is_never_why_a_lock_could_not_be_had():
    assert verdict_of(retried(by_timer(40 * MS)).bytes(), "handle").endswith("in handle > pthread_mutex_timedlock")


@pytest.mark.parametrize("woken", [38 * MS, 40 * MS + MS // 10])
def test_a_fellow_waiter_tells_the_holder_of_a_lock_whose_last_try_timed_out(woken):
    stream = retried(by_timer(40 * MS))
    fellow = until(stream.thread(13).start("main"), MS).call("handle", "pthread_mutex_timedlock")
    block(fellow, woken, by_thread(woken, 12)).ret(2)
    assert verdict_of(stream.bytes(), "handle").endswith('Held up by thread 12 "holder" (inferred), in hold > sort_keys')


def test_a_fellow_waiter_with_other_callers_is_not_the_holder():
    """The holder woke nobody. The fellow's try timed out, got the lock, and passed it on at once."""
    stream = retried(by_thread(40 * MS, 13))
    fellow = until(stream.thread(13, name="fellow").start("main"), MS).call("flush", "pthread_mutex_timedlock")
    until(block(fellow, 39 * MS, by_timer(39 * MS)).ret(), 41 * MS).ret()
    assert verdict_of(stream.bytes(), "handle").endswith("in handle > pthread_mutex_timedlock")
    assert [row["holder_path"] for row in groups(stream.bytes(), "handle")] == ["-"]


def test_what_a_waker_did_before_it_joined_the_queue_is_not_blamed():
    stream = Stream(flags=HAS_WAKEUPS)
    block(handler(stream).call("pthread_mutex_lock"), 40 * MS, by_thread(40 * MS, 13)).ret(2)
    late = stream.thread(13, name="late").start("main").leaf("innocent", 35 * MS).call("handle", "pthread_mutex_lock")
    block(late, 39 * MS, by_thread(39 * MS, 12)).ret().leaf("rest", 2 * MS).ret()
    text = words_of(with_holder(stream, "sort_keys").bytes(), "--explain", "handle")
    assert 'Held up by thread 12 "holder", in hold > sort_keys' in text and "innocent" not in text


@pytest.mark.parametrize("frames, holder", [
    (("handle", "look_up", "latch"), 'thread 12 "holder", in hold > sort_keys'),
    (("flush", "look_up", "latch"), 'thread 13 "late", in main > prepare'),
])
def test_a_queue_is_known_by_three_of_the_programs_frames_whoever_called_them(frames, holder):
    """Two frames may be only the wrappers of every lock."""
    stream = Stream(flags=HAS_WAKEUPS)
    block(handler(stream).call("look_up", "latch", "pthread_mutex_lock"), 40 * MS, by_thread(40 * MS, 13)).ret(4)
    late = stream.thread(13, name="late").start("main").leaf("prepare", 35 * MS).call("pool", *frames, "pthread_mutex_lock")
    block(late, 39 * MS, by_thread(39 * MS, 12)).ret().leaf("rest", 2 * MS).ret(4)
    assert verdict_of(with_holder(stream, "sort_keys").bytes(), "handle").endswith("Held up by " + holder)


@pytest.mark.parametrize("preempted, words", [(36 * MS, "preempted in"), (24 * MS, "in")])
def test_a_holder_that_hardly_ran_is_said_to_be_preempted(preempted, words):
    stream = Stream(flags=HAS_WAKEUPS)
    block(handler(stream).call("pthread_mutex_lock"), 40 * MS, by_thread(40 * MS, 12)).ret(2)
    holder = until(stream.thread(12, name="holder").start("hold").call("scan"), MS).syscall(1, preempted, off_cpu=PREEMPTED)
    until(holder, 50 * MS).ret()
    assert verdict_of(stream.bytes(), "handle").endswith(f'Held up by thread 12 "holder", {words} hold > scan')


def test_two_holders_of_about_equal_turns_are_not_one():
    stream = Stream(flags=HAS_WAKEUPS)
    thread = handler(stream).call("pthread_mutex_lock")
    block(block(thread, 22 * MS, by_thread(22 * MS, 12)), 40 * MS, by_thread(40 * MS, 13)).ret(2)
    assert "Held up by several in turn" in verdict_of(with_holder(with_holder(stream, "sort"), "sort", tid=13).bytes(), "handle")


def test_the_largest_cause_is_no_smaller_than_a_path_beside_it():
    """Typical calls take every path, so the blame goes down to the leaves."""
    stream = SampledStream(trigger="handle")
    thread, time = stream.thread().on(9000), 10_000
    parts = {"read;seek;compare": 14, "read;seek;load": 12, "read;parse": 14, "read;copy": 14, "sort": 42}
    for path in parts:
        for _ in range(2):
            thread.timed(time, time + PERIOD).sample(time + PERIOD // 2, f"main;handle;{path}")
            time += PERIOD
    thread.timed(time, time + sum(parts.values()) * PERIOD)
    for path, count in parts.items():
        thread.samples(time + PERIOD // 2, count, f"main;handle;{path}")
        time += count * PERIOD
    assert verdict_of(stream.bytes()).endswith("(54 samples) in handle > read")


def test_a_wait_is_not_the_recorders_because_its_stack_has_the_probe_that_took_it():
    stream = StreamWithKernel(trigger="handle")
    stream.thread().on(9000).timed(10_000, 90_000).off(11_000, "main;handle;pthread_cond_wait;bpf_trace_run4").on(89_000)
    assert verdict_of(stream.bytes()).endswith("waiting for a condition in handle > pthread_cond_wait")


def test_the_only_thread_that_is_awake_has_the_gil():
    stream = retried(by_timer(40 * MS), "take_gil")
    assert verdict_of(stream.bytes(), "handle").endswith('Held up by thread 12 "holder" (inferred), in hold > sort_keys')
    assert "Held up" not in verdict_of(with_holder(stream, "compress", tid=13).bytes(), "handle")


def test_the_verdict_names_the_far_end_of_a_chain():
    stream = Stream(flags=HAS_WAKEUPS)
    block(handler(stream).call("pthread_mutex_lock"), 40 * MS, by_thread(40 * MS, 13)).ret(2)
    block(stream.thread(13, name="middle").start("relay"), 39 * MS, by_thread(39 * MS, 12), syscall=READ).leaf("rest", 2 * MS)
    assert verdict_of(with_holder(stream, "sort_keys").bytes(), "handle").endswith(
        'Held up by thread 12 "holder", through thread 13 "middle", in hold > sort_keys')


def test_a_short_sleep_that_then_lacks_a_cpu_is_a_preemption():
    stream = Stream(flags=HAS_WAKEUPS)
    block(handler(stream).call("nap"), 40 * MS, by_timer(10_000), (10_010, PREEMPTION, TAKEN_OVER, 5, 5),
          syscall=NANOSLEEP).ret(2)
    assert verdict_of(stream.bytes(), "handle").endswith("preempted in handle > nap Ran instead: process 5")


def test_preemptions_that_scatter_are_not_blamed_on_the_caller_of_their_places():
    stream = Stream()
    thread = handler(stream).call("walk")
    for number in range(20):
        thread.call(f"step{number}").syscall(1, MS, off_cpu=PREEMPTED).ret()
    thread.ret(2)
    assert verdict_of(stream.bytes(), "handle").endswith("20.0 ms preempted in handle > walk")


def test_no_share_leaves_0_to_100():
    """The slow call skips what typical calls spend most on, so its cause is more than its extra time."""
    stream = Stream()
    thread = stream.thread().start("main")
    for _ in range(9):
        thread.call("handle").syscall(READ, 5000, off_cpu=0).ret()
    thread.call("handle").leaf("rebuild", 8000).ret()
    text = text_of(stream.bytes(), "--explain", "handle")
    shares = [int(share) for share in re.findall(r"(-?\d+)%", text)]
    assert "in handle > rebuild" in text and shares and all(0 <= share <= 100 for share in shares)


def queue(places):
    """Each victim is woken by the one before it, and the first by the holder."""
    stream = Stream(flags=HAS_WAKEUPS, trigger="handle")
    for number, place in enumerate(places):
        thread, end = stream.thread(20 + number, name="victim").start("main"), 40 * MS + 1000 * number
        for _ in range(12):
            thread.leaf("handle", 100)
        entry = thread.time
        block(thread.call("handle", place, "pthread_mutex_lock"), end, by_thread(end, 19 + number if number else 12)).ret(3)
        thread.event(TRIGGER, ("handle", 0), detail=2, values=[0, 0, entry, thread.time - entry], text=f"query {number}")
        until(thread, 50 * MS).leaf("idle")
    return with_holder(stream, "sort_keys").bytes()


@pytest.mark.parametrize("places, name", [(["look_up"] * 30, "look_up"), (["read_row", "write_row"] * 5, "handle")])
def test_calls_behind_one_holder_are_one_group_with_their_own_arguments(places, name):
    stream = queue(places)
    group, = groups(stream)
    assert (group["name"], group["calls"], group["holder_path"]) == (name, str(len(places)), "hold;sort_keys")
    assert sorted([group["arguments"], *group["other_arguments"].split(";")]) == sorted(
        f"query {number}" for number in range(len(places)))
    assert len(set(re.findall(r"its arguments: (query \d+)", words_of(stream, "--outliers")))) == min(len(places), 16)


def test_victims_of_one_holder_are_one_group_whatever_they_waited_in():
    stream = Stream(flags=HAS_WAKEUPS)
    block(handler(stream).call("pthread_mutex_lock"), 40 * MS, by_thread(40 * MS, 12)).ret(2)
    block(stream.thread(13).start("main").call("handle"), 39 * MS, by_thread(39 * MS, 12), syscall=READ).ret()
    assert [row["calls"] for row in groups(with_holder(stream, "sort_keys").bytes(), "handle")] == ["2"]


def test_the_options_for_a_call_keep_its_comparison():
    stream = queue(["look_up"] * 3)
    text = words_of(stream, "--explain", *shlex.split(groups(stream)[0]["command"])[1:])
    assert "Largest cause" in text and "Against the mean of 36 typical calls" in text and "Its arguments: query 2" in text


# ---- Samples


def ordinary(stream, count=30):
    thread = stream.thread()
    for number in range(count):
        thread.timed(1000 + 100 * number, 1010 + 100 * number)
    return thread


def test_a_call_under_the_threshold_gets_no_cause():
    """A released stream does not say how it came out, but it has its threshold."""
    stream = SampledStream(trigger="handle", slower_than=100 * PERIOD)
    ordinary(stream).timed(10_000, 18_000).samples(10_500, 8, "main;handle;harmless")
    verdict = verdict_of(stream.bytes())
    assert "the threshold of 100 us, so the trigger never fired" in verdict and "harmless" not in verdict
    assert "never fired" in words_of(stream.bytes(), "--outliers")
    assert "never fired" in run("pt-export", "--explain", "-f", "tsv", input=stream.bytes()).stderr


def test_a_stream_that_is_cut_short_does_not_say_that_the_trigger_never_fired():
    stream = SampledStream(trigger="handle", slower_than=100 * PERIOD)
    ordinary(stream).timed(10_000, 18_000).samples(10_500, 8, "main;handle;harmless")
    idle = build_program("decode/large_server.c", "-O2", "-pthread", "-lsqlite3")
    no_calls = symbolized(record(idle, 0, 0, 1, options=["--trigger", "handle"]))
    cases = [(stream.bytes(), view, 3) for view in (["--explain"], ["--explain", "-f", "tsv"], ["--outliers"])]
    for source, view, status in [*cases, (no_calls, ["--explain"], 1)]:
        done = run("pt-export", *view, input=source[:-10], status=status)
        words = " ".join((done.stdout.decode() + done.stderr).split())
        assert "may have fired in the part that is missing" in words and "never fired" not in words and "Largest cause" not in words


def test_time_between_waits_goes_to_the_samples_that_the_call_has():
    stream = SampledStream(trigger="handle")
    thread = ordinary(stream).timed(10_000, 30_000)
    for number, time in enumerate(range(10_000, 30_000, 500)):
        if number % 3 == 0:
            thread.sample(time + 200, "main;handle;pack")
        thread.off(time + 400, "main;handle;send").on(time + 500)
    table = {row["path"]: int(row["slow_ns"]) for row in rows(export(stream.bytes(), "--explain", "-f", "tsv"))}
    assert (table["handle;pack"], table["handle;send;[off-cpu]"], sum(table.values())) == (16_000, 4000, 20_000)


def test_a_few_samples_do_not_answer_for_time_that_has_none():
    stream = SampledStream(trigger="handle")
    ordinary(stream).timed(10_000, 110_000).samples(100_500, 9, "main;handle;tail").off(120_000, "main;idle")
    assert re.search(r"Cause unknown: no sample covers 8\d.\d us in handle", verdict_of(stream.bytes()))


def moved_goroutine(between):
    stream = SampledStream(trigger="handle")
    first, second = stream.thread(tid=11), stream.thread(tid=12)
    first.timed_on(0xa00, 10_000, 40_000, 12).sample_of(0xa00, 10_500, "serve;handle")
    for time in range(11_500, 39_000, PERIOD):
        between(first, time)
    second.sample_of(0xa00, 39_500, "serve;handle")
    return stream.bytes()


def test_time_is_parked_only_on_evidence():
    assert "parked in handle" in verdict_of(moved_goroutine(lambda thread, time: thread.sample_of(0xb00, time, "serve;other")))
    text = words_of(moved_goroutine(lambda thread, time: thread.sample_of(0, time, "?;runtime.systemstack")), "--explain")
    assert "Cause unknown" in text and "parked" not in text


def test_a_span_lasts_to_its_end_though_its_threads_samples_do_not():
    stream = SampledStream(trigger="begin", flags=HAS_SPANS, slower_than=10_000)
    thread = stream.thread().off(500).on(1000)
    for start in range(2000, 8000, 500):
        thread.timed(start, start + 200, "begin")
    thread.timed(10_000, 40_000, "begin").sample(10_500, "main;touch")
    thread.trigger(40_000, 10_000, function="begin")
    assert [row["dur_ns"] for row in groups(stream.bytes())] == ["30000"]
    assert "Cause unknown: no sample covers" in verdict_of(stream.bytes())


def test_a_goroutine_that_moved_may_have_run_without_samples():
    stream = SampledStream(trigger="handle")
    stream.thread().on(9000).timed_on(0xa00, 10_000, 40_000, 12).sample_of(0xa00, 10_500, "serve;handle").off(11_000)
    stream.thread(tid=12).on(11_500).off(40_100)
    text = words_of(stream.bytes(), "--explain")
    assert "Cause unknown" in text and "parked" not in text


def test_a_thread_that_runs_without_samples_is_no_evidence_of_a_park():
    """An ordinary user has no samples of the kernel. Another call borrows the thread just before the end."""
    stream = SampledStream(trigger="handle")
    thread = stream.thread().on(9000).timed_on(0xa00, 10_000, 40_000, 11).sample_of(0xa00, 12_000, "serve;handle;touch")
    thread.off(39_000, preempted=True).on(39_100).timed_on(0xb00, 39_200, 39_400, 11)
    text = words_of(stream.bytes(), "--explain")
    assert "Cause unknown" in text and "parked" not in text


def test_time_without_samples_does_not_make_a_preempted_call_slow_by_itself():
    stream = SampledStream(trigger="handle", slower_than=8000)
    thread = stream.thread().on(9000).timed(10_000, 33_000).samples(10_500, 5, "main;handle;innocent")
    thread.off(19_000, "main;handle;innocent", preempted=True).on(32_900).trigger(33_000, 10_000)
    assert "preempted in handle > innocent" in verdict_of(stream.bytes())


def test_a_cause_that_also_waited_says_how_much():
    stream = Stream(flags=HAS_WAKEUPS)
    thread = until(handler(stream).call("save"), 24 * MS)
    block(thread, 40 * MS, by_timer(40 * MS), syscall=NANOSLEEP).ret(2)
    assert verdict_of(stream.bytes(), "handle").endswith("40.0 ms in handle > save For 16.0 ms of that time it was sleeping.")


def test_a_wait_keeps_its_file_though_it_then_lacked_a_cpu_for_longer():
    stream = Stream(flags=HAS_WAKEUPS)
    thread = handler(stream).call("load").event(WAIT_OBJECT, text="/var/lib/table")
    block(thread, 40 * MS, by_timer(10 * MS), syscall=READ).ret(2)
    assert "/var/lib/table" in text_of(stream.bytes(), "--explain", "handle")


def test_a_cause_that_drew_preemption_says_how_much():
    stream = SampledStream(trigger="handle", slower_than=8000)
    thread = stream.thread().on(9000).timed(10_000, 40_000).samples(10_500, 20, "main;handle;sort")
    thread.off(30_000, "main;handle;sort", preempted=True).on(39_900).trigger(40_000, 10_000)
    assert verdict_of(stream.bytes()).endswith("in handle > sort For 9.90 us of that time it waited for a CPU.")


def released(last_stack):
    """A goroutine is parked, and another that computes on a second thread releases it."""
    stream = SampledStream(trigger="handle")
    own, other = stream.thread(tid=11), stream.thread(tid=12)
    own.timed_on(0xa00, 10_000, 40_000, 11)
    for time in range(10_500, 39_000, PERIOD):
        own.sample_of(0xb00, time, "serve;innocent").sample_of(0xa00, time + 1, "serve;handle;get;runtime.chanrecv1", PARKED)
        other.sample_of(0xc00, time, "serve;rebuild")
    other.at(39_900, SAMPLE, detail=stream.stack(last_stack), values=[PARKED, 0, 0xa00, 0xa00])
    other.at(39_900, RELEASE, detail=THREAD, values=[0xa00, 0xc00])
    return stream.bytes()


def test_a_goroutines_wait_leads_to_the_one_that_released_it():
    stream = released("serve;handle;get;runtime.chanrecv1")
    assert verdict_of(stream).endswith(
        "waiting for a channel in handle > get > runtime.chanrecv1 Held up by a goroutine, in serve > rebuild")
    assert "innocent" not in words_of(stream, "--explain")


def test_the_release_of_a_later_wait_is_not_taken_for_an_earlier_ones():
    assert "rebuild" not in words_of(released("serve;handle;log;sync.(*Mutex).lockSlow"), "--explain")


# ---- The stop indicator


def indicated(entry, last=80_000):
    stream = Stream(trigger="magic_trace_stop_indicator")
    thread = stream.thread().start("main")
    for number in range(20):
        thread.syscall(NANOSLEEP, 50_000, off_cpu=0)
        start = thread.time
        thread.call("handle").leaf("work", 1000).leaf("rebuild" if number == 19 else "work", last if number == 19 else 10).ret()
    values = [0, 0, start, thread.time - start] if entry else [0, 0, 0, 0]
    thread.event(TRIGGER, ("magic_trace_stop_indicator", 0), detail=2 if entry else 1, values=values)
    thread.leaf("magic_trace_stop_indicator")
    return stream.bytes()


@pytest.mark.parametrize("entry, name", [(True, "[span]"), (False, "[busy]")])
def test_the_work_before_a_stop_indicator_is_explained(entry, name):
    stream = indicated(entry)
    assert verdict_of(stream).startswith(name) and verdict_of(stream).endswith(f"in {name} > main > handle > rebuild")
    assert verdict_of(stream, name) == verdict_of(stream)
    longest, = calls(stream, "--slowest", "1", name, "--depth", "1")
    assert 81_000 <= longest["dur_ns"] < 82_000


def test_an_indicator_after_no_unusual_work_is_not_cleared():
    assert "Cause unknown: the thread had only just left its idle wait" in verdict_of(indicated(False, last=10))
    assert groups(indicated(False, last=10)) == []


def test_a_call_as_long_as_a_timeline_can_hold_is_explained():
    stream = Stream(flags=HAS_WAKEUPS)
    thread = handler(stream).call("rebuild")
    thread.time = (1 << 62) - (1 << 33)
    thread.ret(2)
    assert verdict_of(stream.bytes(), "handle").endswith("in handle > rebuild")
