"""Many threads on many CPUs."""

import re
from collections import Counter

import pytest
from guest.conftest import MANY_CPUS
from guest.reading import blocks_by_thread, summary
from recordings import info, items

STRACE = "wrapper='strace -o calls -e trace=perf_event_open,ioctl,ppoll,epoll_wait,read'"


def opened_events(outcome):
    """The type, the pid and the CPU of each event that is open when the trace begins, by descriptor."""
    calls = outcome.text("calls").partition("\nppoll")[0]
    found = re.findall(r"perf_event_open\(\{type=(\w+).*\}, (-?\d+), (-?\d+), -?\d+, \S+\) = (\d+)", calls)
    return {fd: (kind, int(pid), int(cpu)) for kind, pid, cpu, fd in found}


def calls_until_stop(outcome, is_hits_event):
    """How many system calls lie between the wake-up for the hit and the stop of its ring."""
    events, count = opened_events(outcome), 0
    for line in outcome.text("calls").splitlines():
        count = 0 if line.startswith("ppoll") else count + 1
        stopped = re.match(r"ioctl\((\d+), PERF_EVENT_IOC_DISABLE", line)
        if stopped and events[stopped[1]][0].startswith("0x") and is_hits_event(*events[stopped[1]][1:]):
            return count
    pytest.fail("the hit's ring was never stopped")


def crowd(guest, threads, options, cgroup="service", first="", then=""):
    """The neighbour shares the target's CPU and its code's addresses, and hits first."""
    return guest.run(f"""
        echo 0 > /proc/sys/kernel/randomize_va_space
        script pin=13 touch=waiting await=go blocks=20 hit=1 slow=1200 touch=written await=end &
        neighbour=$!
        start_target script sleepers={threads} pin=13 touch=started await=go {first} blocks=10 await=written \\
            fork=5 blocks=10 hit=2 slow=1000 await=end
        echo 2 > /proc/sys/kernel/randomize_va_space
        await waiting
        mkdir -p /sys/fs/cgroup/{cgroup}; echo $target > /sys/fs/cgroup/{cgroup}/cgroup.procs
        {STRACE}; attach --snapshot-size 64K {options}
        {then}
        touch go; await_both""")


def blocks_in_raw_trace(outcome):
    trace = b"".join(piece["bytes"] for piece in items(outcome.recording(), "trace"))
    return len(re.findall(rb"\x02\x32.{8}\x00{15}", trace, re.DOTALL))


def test_as_root_the_events_do_not_grow_with_the_threads(large_guest):
    few, many = (crowd(large_guest, threads, "--trigger marker") for threads in (100, 1000))
    assert len(opened_events(few)) == len(opened_events(many)) and len(opened_events(many)) <= 10 * MANY_CPUS
    target = int(many.text("pid"))
    assert not any(pid >= target for _, pid, _ in opened_events(many).values()), "threads carry no events"
    assert calls_until_stop(many, lambda pid, cpu: cpu == 13) <= 4
    print("events:", Counter(kind for kind, _, _ in opened_events(many).values()),
          "calls:", calls_until_stop(many, lambda pid, cpu: cpu == 13))

    recording = many.recording()
    assert summary(recording, "arg0", "pid") == [("hit", 2, target)]
    blocks = blocks_by_thread(recording)
    assert blocks.pop(target) == list(range(20)) and list(blocks.values()) == [list(range(5))]
    assert {line.split("/")[0] for line in info(recording)["thread"]} == {str(target), *map(str, blocks)}
    assert "/bin/busybox" not in {image["path"] for image in items(recording, "image")}


@pytest.mark.parametrize("threads, cgroup", [(100, "service"), (40, ".")], ids=["own-cgroup", "shared-cgroup"])
def test_as_root_a_neighbour_is_not_even_in_the_raw_trace(large_guest, threads, cgroup):
    outcome = crowd(large_guest, threads, "--trigger marker", cgroup=cgroup)
    assert blocks_by_thread(outcome.recording())[int(outcome.text("pid"))] == list(range(20))
    assert blocks_in_raw_trace(outcome) == 25


def test_the_trace_of_a_process_that_joins_the_cgroup_is_left_out(large_guest):
    outcome = crowd(large_guest, 100, "--trigger marker", then="echo $neighbour > /sys/fs/cgroup/service/cgroup.procs")
    assert "has joined its cgroup" in outcome.messages and blocks_in_raw_trace(outcome) <= 15
    assert summary(outcome.recording(), "arg0") == [("hit", 2)]


@pytest.mark.parametrize("engine", ["pt", "sample"])
def test_as_root_a_slow_call_is_caught_among_many_threads(large_guest, engine):
    """An early call has the return breakpoint placed, for which 16 emulated CPUs may take a second.
    Without ASLR, the kernel also shortens the copy of the stack at the return."""
    outcome = crowd(large_guest, 100, f"--engine {engine} --trigger timed --slower-than 800ms --sample-rate 20",
                    first="calls=1")
    assert summary(outcome.recording(), "arg0") == [("slow-call", 1000)]
    assert len(opened_events(outcome)) <= 15 * MANY_CPUS


def as_user(guest, affinity, limits, words="pin=9 blocks=10 hit=2"):
    return guest.run(f"""
        su user -c 'exec taskset {affinity} script sleepers=20 touch=started await=go {words} await=end' &
        target=$!; echo $target > pid; await started
        (while [ ! -s ready ] && [ ! -e status ]; do doze; done; touch go) &
        {STRACE}
        as_user "{limits}; $wrapper pt-record attach -p $target --trigger marker --embed none -o trace.ptrec \\
            --ready-fd 3 3> ready" """)


def test_an_ordinary_user_opens_only_what_the_affinity_needs(large_guest):
    outcome = as_user(large_guest, "0x300", "ulimit -l 64")
    target = int(outcome.text("pid"))
    of_target = [event for event in opened_events(outcome).values() if event[1] >= target]
    assert {cpu for _, _, cpu in of_target} == {8, 9} and len(of_target) == 21 * 2 * 4
    assert info(outcome.recording())["ring size"] == ["2.0 MiB"]
    assert calls_until_stop(outcome, lambda pid, cpu: (pid, cpu) == (target, 9)) <= 4
    assert blocks_by_thread(outcome.recording()) == {target: list(range(10))}


def test_an_ordinary_user_is_told_when_a_thread_leaves_the_traced_cpus(large_guest):
    outcome = as_user(large_guest, "0x300", "true", "pin=3 sleep=2500 pin=9 hit=2")
    assert "may now run on CPU 3" in outcome.messages


def test_an_ordinary_user_keeps_most_of_the_locked_memory_for_trace(large_guest):
    outcome = as_user(large_guest, "0xffff", "ulimit -l 0")
    assert info(outcome.recording())["ring size"] == ["256.0 KiB"]


def test_too_few_descriptors_are_refused_before_any_is_opened(large_guest):
    outcome = as_user(large_guest, "0xffff", "ulimit -n 1024")
    assert re.search(r"21 threads on 16 CPUs need \d+ descriptors.*ulimit -Hn", outcome.refusal(1))
    assert not any(pid > 0 for _, pid, _ in opened_events(outcome).values())


def test_root_is_refused_early_too_for_a_target_that_shares_its_cgroup(large_guest):
    outcome = large_guest.run("""
        start_target script sleepers=40 touch=started await=end
        ulimit -n 600
        attach --trigger marker; await_recorder""")
    assert re.search("41 threads on 16 CPUs need .*a cgroup of its own", outcome.refusal(1))
