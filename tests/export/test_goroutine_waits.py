"""Who and what a goroutine waited for, on streams whose truth is written by hand."""

import struct

import pytest
from export.reading import verdict_of, words_of
from export.streams import FUNCTION_SIZE, MODELLED, TRIGGER, Table
from export.test_parked_calls import Fibers
from harness import export, rows
from sampling.sampled_streams import NO_TRACE, PARKED, SAMPLE, SWITCH, TIMED_CALL, SampledStream
from waits.test_wait_rules import (HAS_WAKEUPS, MS, NETWORK, NOBODY, PREEMPTION, READ, TAKEN_OVER, THREAD, TIMER, WAKEUP,
                                   block)

RELEASE, RELEASING, RUNNING, STOPPED = 28, 5, 1, 9
VICTIM, INNOCENT, HOLDER, RIVAL = 0xa00, 0xb00, 0xc00, 0xd00
SELECT, LOCK, SLEEP = "get;runtime.selectgo", "get;sync.(*Mutex).lockSlow", "nap;time.Sleep"
START, END = 10 * MS, 40 * MS
HAS_SPANS = 256
KERNEL = ("do_signal_stop", "bpf_trace_run4")


class StreamWithKernel(SampledStream):
    def chunks(self):
        kernel = struct.pack("<IIQ32x", 3, self.strings.text("[kernel]"), 0)
        for each in super().chunks():
            yield Table({self.image: 1, kernel: 2}).chunk(b"IMGS", 48) if each[4:8] == b"IMGS" else each

    def address(self, place):
        return super().address(place) + 0xFFFFFFFF00000000 * (place[0] in KERNEL)

    def location(self, place):
        """A kernel frame is kept only if it has a symbol."""
        if not place or place[0] not in KERNEL:
            return super().location(place)
        image = 2
        function = self.functions.id(struct.pack("<QQ4I", self.address((place[0], 0)), FUNCTION_SIZE, image, 0,
                                                 self.strings.text(place[0]), 0))
        found = self.locations.id(struct.pack("<QQII", self.address(place), self.address(place), image, function))
        if found > len(self.places):
            self.places.append(struct.pack("<II24x", 0, self.names.text(place[0])))
        return found


class Service:
    """VICTIM's call of handle lasts from START to END. Events may be given in any order."""

    def __init__(self, stream=None, ends_on=11):
        self.stream, self.events = stream or StreamWithKernel(trigger="handle", flags=HAS_WAKEUPS), []
        if not stream:
            self.add(START, 11, TIMED_CALL, source=("handle", 0), detail=1, values=[END - START, START, VICTIM, ends_on])

    def add(self, time, tid, kind, **fields):
        self.events.append((time, len(self.events), tid, kind, fields))
        return self

    def sample(self, time, tid, goroutine, path, cause=RUNNING, period=0):
        return self.add(time, tid, SAMPLE, detail=self.stream.stack(path), values=[cause, period, goroutine, goroutine])

    def runs(self, tid, goroutine, path, start=START, end=END):
        for time in range(start + MS // 2, end, MS):
            self.sample(time, tid, goroutine, path, period=MS)
        return self

    def parks(self, path):
        for time in range(START + MS // 4, END - MS // 2, MS):
            self.sample(time, 11, VICTIM, f"serve;handle;{path}", PARKED, MS)
        return self

    def release(self, time, goroutine, path, cause=THREAD, by=0, tid=12):
        return self.sample(time, tid, goroutine, path, PARKED).add(time, tid, RELEASE, detail=cause, values=[goroutine, by])

    def waits(self, tid, start, end, path, goroutine=0, woken=None, by=None, preempted=False):
        """`by` is the waker's tid, or None for a timer."""
        self.sample(start - 1, tid, goroutine, path, SWITCH).add(start, tid, "off", preempted=preempted)
        if woken:
            self.add(woken, tid, WAKEUP, flags=NO_TRACE, detail=THREAD if by else TIMER, values=[10, by] if by else [NOBODY] * 2)
        return self.add(end, tid, "on")

    def bytes(self):
        threads = {}
        for time, _, tid, kind, fields in sorted(self.events):
            thread = threads.setdefault(tid, self.stream.thread(tid=tid))
            if isinstance(kind, str):
                getattr(thread, kind)(time, **fields)
            else:
                thread.at(time, kind, **fields)
        return self.stream.bytes()

    def verdict(self):
        return verdict_of(self.bytes())


def retried(last, by=0):
    service = Service().parks(SELECT).runs(12, HOLDER, "serve;rebuild")
    for time in range(START + 3 * MS, END - MS, 3 * MS):
        service.release(time, VICTIM, f"serve;handle;{SELECT}", TIMER, tid=13)
    return service.release(END - MS // 10, VICTIM, f"serve;handle;{SELECT}", last, by)


def test_a_retried_select_is_ended_by_whoever_ended_the_last_try():
    assert retried(THREAD, HOLDER).verdict().endswith("runtime.selectgo Held up by a goroutine, in serve > rebuild")
    assert "with retries" in words_of(retried(THREAD, HOLDER).bytes(), "--explain")


def test_a_timer_is_not_why_every_try_failed():
    assert retried(TIMER).verdict().endswith("runtime.selectgo")


def test_a_select_that_timed_out_once_was_ended_by_its_timer():
    service = Service().parks(SELECT).release(END - MS // 2, VICTIM, f"serve;handle;{SELECT}", TIMER)
    service.release(END - MS // 10, VICTIM, f"serve;handle;{LOCK}", by=HOLDER)
    assert service.verdict().endswith("runtime.selectgo Ended by a timer")


def test_a_holder_that_slept_is_named_for_every_try():
    service = Service().parks(SELECT).release(END - MS // 5, HOLDER, f"serve;{SLEEP}", TIMER)
    for time in range(START + 3 * MS, END - MS, 3 * MS):
        service.release(time, VICTIM, f"serve;handle;{SELECT}", TIMER, tid=13)
    service.release(END - MS // 10, VICTIM, f"serve;handle;{SELECT}", by=HOLDER)
    assert service.verdict().endswith("Held up by a goroutine, sleeping in serve > nap > time.Sleep")


def test_a_holder_keeps_its_time_between_preemptions():
    service = Service().parks(LOCK).runs(12, HOLDER, "serve;rebuild")
    for time in range(START + MS // 4, END - MS, MS):
        service.waits(12, time, time + MS // 5, "serve;rebuild", HOLDER, preempted=True)
    service.release(END - MS // 10, VICTIM, f"serve;handle;{LOCK}", by=HOLDER)
    assert service.verdict().endswith("Held up by a goroutine, in serve > rebuild")


def test_a_goroutine_that_stood_ahead_in_the_queue_is_not_the_holder():
    service = Service().parks(LOCK).runs(12, HOLDER, "serve;rebuild").runs(13, RIVAL, "other;innocent", end=END - 2 * MS)
    service.release(END - MS // 5, RIVAL, f"other;{LOCK}", by=HOLDER)
    service.release(END - MS // 10, VICTIM, f"serve;handle;{LOCK}", by=RIVAL, tid=13)
    assert service.verdict().endswith("Held up by a goroutine, in serve > rebuild")


def with_writer(service, has_stack=True):
    """Thread 12 runs another goroutine while the writer sleeps, and wakes someone at END - MS // 5."""
    service.runs(12, INNOCENT, "serve;innocent", end=END - MS).release(END - MS // 4, HOLDER, f"serve;{SLEEP}", TIMER)
    return service.sample(END - MS // 5, 12, HOLDER, "serve;syscall.Write", RELEASING) if has_stack else service


@pytest.mark.parametrize("has_stack, ending", [
    (True, "Held up by a goroutine, sleeping in serve > nap > time.Sleep"), (False, 'Held up by thread 12 "worker"')])
def test_a_thread_is_woken_by_a_goroutine_and_not_by_all_that_its_thread_ran(has_stack, ending):
    service = Service().waits(11, START + 10, END - 10, "serve;handle;syscall.Read", VICTIM, END - MS // 5, by=12)
    assert with_writer(service, has_stack).verdict().endswith(ending)
    assert ("for a goroutine that is not known" in words_of(service.bytes(), "--explain")) != has_stack


@pytest.mark.parametrize("read, wakes_poller, ending", [
    ("os.(*File).Read", True, "Held up by a goroutine, sleeping in serve > nap > time.Sleep"),
    ("os.(*File).Read", False, "os.(*File).Read"), ("net.(*conn).Read", False, "Ended by the network")])
def test_the_poller_passes_on_who_woke_it(read, wakes_poller, ending):
    path = f"{read};internal/poll.(*FD).Read"
    service = with_writer(Service().parks(path)).release(END - MS // 10, VICTIM, f"serve;handle;{path}", NETWORK, tid=13)
    if wakes_poller:
        service.waits(13, START, END - MS // 8, "runtime.netpoll;runtime.epollwait", woken=END - MS // 5, by=12)
    assert service.verdict().endswith(ending)


def napping():
    return Service().parks(SLEEP).release(END - MS // 10, VICTIM, f"serve;handle;{SLEEP}", TIMER)


def test_a_sleep_is_not_blamed_for_a_stop_of_its_process():
    assert "sleeping in handle > nap" in napping().waits(12, START + MS, END - MS // 5, "runtime.futex").verdict()
    verdict = napping().waits(12, START + MS, END - MS // 5, "runtime.futex;do_signal_stop").verdict()
    assert verdict.endswith("stopped by a signal in handle > nap > time.Sleep")


def test_a_stop_is_known_without_the_kernels_frames_if_the_recorder_found_it():
    service = napping().waits(12, START + MS, END - MS // 5, "runtime.futex")
    service.add(20 * MS, 12, PREEMPTION, flags=NO_TRACE, detail=STOPPED, values=[NOBODY, NOBODY])
    assert service.verdict().endswith("stopped by a signal in handle > nap > time.Sleep")


def test_a_sleep_is_not_blamed_while_its_timers_thread_lacks_a_cpu():
    service = napping().waits(12, START, END - MS // 5, "runtime.futex", woken=START + MS)
    service.add(START + MS + 1, 12, PREEMPTION, flags=NO_TRACE, detail=TAKEN_OVER, values=[5, 5])
    assert "preempted in handle > nap > time.Sleep Ran instead: process 5" in service.verdict()


@pytest.mark.parametrize("released, phrase", [(START + MS, "preempted"), (END - MS // 10, "waiting for a lock")])
def test_only_a_preemption_after_the_release_delays_a_goroutine(released, phrase):
    service = Service(ends_on=13).parks(LOCK).release(released, VICTIM, f"serve;handle;{LOCK}", by=HOLDER)
    assert f"{phrase} in handle" in service.waits(13, START, END - 10, "runtime.schedule", preempted=True).verdict()


@pytest.mark.parametrize("path, phrase", [("main.spin", "yielding to others"), ("main.spin;runtime.gopark", "parked")])
def test_a_park_without_the_runtimes_frames_is_a_yield(path, phrase):
    assert f"{phrase} in handle > main.spin" in Service().parks(path).verdict()


@pytest.mark.parametrize("flags, released", [(0, END - MS // 10), (MODELLED, END + 300)])
def test_a_traced_call_finds_its_goroutine_by_its_span(flags, released):
    fibers = Fibers()
    fibers.stream = SampledStream(functions=fibers.stream.function_flags, trigger="handle", flags=flags)
    thread = fibers.thread(11, START - 100)
    fibers.run(thread, 1).at(START, TIMED_CALL, ("handle", 0), detail=1, values=[END - START, START, VICTIM, 11])
    fibers.park(thread.call("handle", "runtime.chanrecv1"), 1)
    fibers.park(fibers.run(thread, 2).leaf("innocent", 20 * MS), 2)
    fibers.run(thread, 1, END).ret(2)
    service = Service(fibers.stream).runs(12, HOLDER, "serve;rebuild")
    stream = service.release(released, VICTIM, "fiber;handle;runtime.chanrecv1", by=HOLDER).bytes()
    assert verdict_of(stream).endswith("Held up by a goroutine, in serve > rebuild")
    assert "on which it parked" not in words_of(stream, "--explain")


def test_a_traced_span_that_moved_has_the_waits_of_the_thread_that_it_moved_to():
    fibers = Fibers()
    fibers.stream = SampledStream(functions=fibers.stream.function_flags, trigger="begin", flags=HAS_WAKEUPS | HAS_SPANS)
    first, second = fibers.thread(11, START - 100), fibers.thread(12)
    fibers.run(first, 1).at(START, TIMED_CALL, ("begin", 0), detail=1, values=[END - START, START, VICTIM, 12])
    fibers.park(first.call("serve"), 1)
    block(first.call("idle"), END, (END, WAKEUP, TIMER, NOBODY, NOBODY), syscall=READ).ret()
    fibers.run(second, 1, START + MS).call("fetch")
    block(second, END - MS, (END - MS, WAKEUP, NETWORK, NOBODY, NOBODY), syscall=READ).ret().leaf("rest", 2 * MS)
    assert verdict_of(fibers.stream.bytes()).endswith("serve > fetch Ended by the network")


def test_a_goroutine_that_may_have_run_unsampled_on_two_threads_is_not_parked():
    service = Service(ends_on=12).runs(13, INNOCENT, "serve;other")
    service.add(START - 1, 11, "on").add(START + 12 * MS, 11, "off").add(START + 12 * MS, 12, "on").add(START + 24 * MS, 12, "off")
    service.add(END - MS, 12, "on").runs(12, VICTIM, "serve;handle;touch", start=END - MS)
    assert "parked" not in service.verdict() and "[unsampled]" in words_of(service.bytes(), "--explain")


def test_a_goroutine_just_under_the_threshold_does_not_take_its_neighbours_hit():
    length = END - START
    service = Service(StreamWithKernel(trigger="handle", flags=HAS_WAKEUPS, slower_than=length))
    for start in range(MS, START, MS):
        service.add(start, 11, TIMED_CALL, source=("handle", 0), detail=1, values=[1000, start, INNOCENT, 11])
    service.add(START, 11, TIMED_CALL, source=("handle", 0), detail=1, values=[length, START, VICTIM, 11])
    service.add(END, 11, TRIGGER, source=("handle", 0), detail=2, values=[0, 0, START, length])
    service.add(START + 1000, 11, TIMED_CALL, source=("handle", 0), detail=1, values=[length - MS // 2, START + 1000, HOLDER, 11])
    for time in range(START + MS // 4, END - MS, MS):
        for goroutine in VICTIM, HOLDER:
            service.sample(time, 11, goroutine, f"serve;handle;{LOCK}", PARKED, MS)
    assert [row["calls"] for row in rows(export(service.bytes(), "--outliers", "-f", "tsv"))] == ["1"]


def test_goroutines_that_queue_on_one_thread_keep_their_own_hits():
    service = Service(StreamWithKernel(trigger="handle", flags=HAS_WAKEUPS))
    for number in range(3):
        start, duration, goroutine = START + 1000 * number, END - START + 100000 * number, VICTIM + 0x1000 * number
        service.add(start, 11, TIMED_CALL, source=("handle", 0), detail=1, values=[duration, start, goroutine, 11])
        service.add(start + duration, 11, TRIGGER, source=("handle", 0), detail=2, values=[0, 0, start, duration],
                    text=f"query {number}")
        for time in range(START + MS // 4, END - MS // 2, MS):
            service.sample(time, 11, goroutine, f"serve;handle;{LOCK}", PARKED, MS)
    assert "Its arguments: query 2" in words_of(service.bytes(), "--explain")
    group, = rows(export(service.bytes(), "--outliers", "-f", "tsv"))
    assert sorted([group["arguments"], *group["other_arguments"].split(";")]) == ["query 0", "query 1", "query 2"]
