"""Requests that one incident held up are one group, whichever thread took each of them."""

import pytest
from export.reading import words_of
from export.test_verdicts import groups
from sampling.sampled_streams import PERIOD, SERVED, SOCKET, TIMES_SPANS, SampledStream
from waits.test_wait_rules import HAS_WAKEUPS, THREAD, TIMER, WAKEUP

START, END = 200 * PERIOD, 260 * PERIOD
STALLED, IDLE, OTHER, COLLECTOR = 11, 12, 13, 14
PARK = "tokio::runtime::park;pthread_cond_wait"


class Server:
    def __init__(self):
        self.stream = SampledStream(trigger="@request", flags=TIMES_SPANS | HAS_WAKEUPS)
        self.threads = {tid: self.stream.thread(tid) for tid in (STALLED, IDLE, OTHER, COLLECTOR)}
        for start in range(10 * PERIOD, 130 * PERIOD, 3 * PERIOD):
            self.threads[STALLED].request(start, (SOCKET, start + 100, STALLED), (SERVED, start + PERIOD, STALLED))
            self.threads[STALLED].sample(start + PERIOD // 2, "serve;handle")

    def waits(self, tid, path, waker=None, requests=1, shift=0):
        """The thread waits at `path` while its requests lie in the socket. A timer wakes it, unless a thread does."""
        thread, end = self.threads[tid], END + shift + 10 * (waker is not None) + 10 * (waker == OTHER)
        thread.off(START + shift - 100, path)
        for number in range(requests):
            thread.request(START + shift + tid + 20 * number, (SOCKET, end + 100, tid), (SERVED, end + 200, tid))
        thread.at(end, WAKEUP, detail=THREAD if waker else TIMER, values=[10, waker] if waker else [0, 0]).on(end + 1)
        thread.sample(end + PERIOD, "serve;handle")
        return self

    def collects(self, shift=0, collector="VM_G1CollectFull::doit"):
        self.threads[COLLECTOR].samples(START + shift - PERIOD // 2, 62, f"VMThread::run;{collector}")
        return self

    def groups(self):
        return sorted((row["name"], row["phrase"], int(row["calls"]), row["holder_path"]) for row in groups(self.stream.bytes()))


def test_requests_that_an_idle_thread_took_stood_behind_the_stalled_one():
    server = Server().waits(STALLED, "serve;load_settings;std::thread::sleep").waits(IDLE, PARK, STALLED, requests=3)
    assert server.groups() == [("load_settings", "blocked", 4, "-")]


def test_a_wait_for_the_stalled_threads_lock_is_a_group_of_its_own():
    server = Server().waits(STALLED, "serve;load_settings;std::thread::sleep").waits(IDLE, "serve;look_up;pthread_mutex_lock", STALLED)
    assert server.groups() == [("load_settings", "blocked", 1, "-"), ("look_up", "lock", 1, "serve;load_settings;std::thread::sleep")]


def test_a_group_with_no_function_of_the_program_is_named_by_its_holder():
    server = Server().waits(STALLED, "serve;load_settings;std::thread::sleep", requests=0).waits(IDLE, PARK, STALLED, requests=3)
    assert server.groups() == [("load_settings", "condition", 3, "serve;load_settings;std::thread::sleep")]
    assert "3 waiting for a condition behind load_settings, while waiting in the socket" in words_of(server.stream.bytes(), "--outliers")


@pytest.mark.parametrize("collections", [1, 2])
def test_requests_behind_a_collection_are_one_group_whoever_released_their_threads(collections):
    server = Server()
    for shift in range(0, 100 * PERIOD * collections, 100 * PERIOD):
        server.collects(shift).waits(OTHER, "admin;JVM_GC;pthread_cond_wait", COLLECTOR, requests=0, shift=shift)
        server.waits(STALLED, "serve;allocate;pthread_mutex_lock", OTHER, shift=shift)
        server.waits(IDLE, "serve;take;SafepointSynchronize::block", COLLECTOR, shift=shift)
    assert [group[1:3] for group in server.groups()] == [("gc", 2 * collections)]


def test_collections_at_different_times_keep_their_own_holders():
    server = Server()
    for shift, collector in (0, "VM_G1CollectFull::doit"), (100 * PERIOD, "VM_G1CollectForAllocation::doit"):
        server.collects(shift, collector).waits(IDLE, "serve;take;SafepointSynchronize::block", COLLECTOR, shift=shift)
    assert [group[3] for group in server.groups()] == ["VMThread::run;VM_G1CollectForAllocation::doit",
                                                       "VMThread::run;VM_G1CollectFull::doit"]


def test_waits_for_collections_are_one_group_wherever_they_were_and_no_timer_is_blamed():
    server = Server().waits(STALLED, "serve;parse;runtime.gcStart").waits(IDLE, "serve;reply;runtime.gcStart", shift=100 * PERIOD)
    assert server.groups() == [("serve", "gc", 2, "-")]
    assert groups(server.stream.bytes())[0]["woken_by"] == "-"
