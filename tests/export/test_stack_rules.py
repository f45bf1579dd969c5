"""The stack rules on hand-made streams: the kernel, lost trace, snapshots and transactions."""

import random

import pytest
from export import streams
from export.streams import (CALL, EXEC, GAP, INDIRECT, INTERRUPT, JUMP, NO_KERNEL_TEXT, OFF_CPU, ON_CPU, PREEMPTED,
                            RESUME, RETURN, START, SWITCHES_STACKS, SYSCALL, TRANSACTION, UNTRACED, Stream,
                            outline)
from harness import run
from sampling.sampled_streams import TIMED_CALL


def started(**options):
    stream = Stream(**options)
    return stream, stream.thread().start("main")


def test_times_of_calls():
    stream, thread = started()
    thread.call("a").work(100).leaf("b", 1000).ret().work(5 << 32).leaf("c")
    assert [(row["path"], row["start_ns"], row["dur_ns"], row["self_ns"]) for row in stream.calls()] == [
        ("main", 1000, (5 << 32) + 1160, (5 << 32) + 20),
        ("main;a", 1010, 1130, 120),
        ("main;a;b", 1120, 1010, 1010),
        ("main;c", (5 << 32) + 2150, 10, 10),
    ]


def test_time_that_falls_is_held():
    stream, thread = started()
    thread.call("a").work(-500).leaf("b").work(1000).ret()
    assert [(row["start_ns"], row["dur_ns"]) for row in stream.calls()[1:]] == [(1010, 530), (1010, 0)]


def test_tail_calls_nest_or_are_siblings():
    stream, thread = started()
    thread.call("a").jump("b").jump("c").jump("b").jump("c").ret().leaf("d")
    assert outline(stream.calls())[1:] == ["main;a", "main;a;b tail-call", "main;a;b;c tail-call",
                                           "main;a;b tail-call", "main;a;b;c tail-call", "main;d"]
    assert [row["path"] for row in stream.calls("--tail-calls", "sibling")][1:] == [
        f"main;{name}" for name in "abcbcd"]


def test_frames_before_the_trace_are_inferred():
    stream = Stream()
    thread = stream.thread()
    with thread.unrecorded():
        thread.start("main").call("a", "b", "c")
    thread.start().leaf("d").ret(2).leaf("e").call("f")
    assert outline(stream.calls()) == ["a inferred unfinished", "a;b inferred", "a;b;c", "a;b;c;d", "a;e",
                                       "a;f unfinished"]


def test_snapshots_do_not_make_a_staircase():
    stream = Stream()
    thread = stream.thread()
    with thread.unrecorded():
        thread.start("main").call("loop")
    for snapshot, depth in enumerate([3, 7, 1], 1):
        thread.snapshot = snapshot
        with thread.unrecorded():
            thread.work(10**6).call(*["deep"] * depth).leaf("x")
        thread.start().ret(depth).leaf("trigger")
    thread.snapshot = 4  # overlaps the third
    thread.leaf("trigger")
    found = stream.calls()
    assert [(row["path"], row["snapshot"]) for row in found if row["name"] == "trigger"] == [
        ("loop;trigger", snapshot) for snapshot in (1, 2, 3, 4)]
    assert [row["dur_ns"] for row in found if row["name"] == "loop"] == [50, 90, 50]


def test_longjmp_out_of_a_snapshot_finds_an_outer_frame():
    stream = Stream()
    thread = stream.thread()
    thread.event(RESUME, None, ("inner", 50), START).call("longjmp").jump("outer", 70, INDIRECT).leaf("next")
    assert outline(stream.calls()) == ["outer inferred unfinished", "outer;inner inferred unwound",
                                       "outer;inner;longjmp unwound", "outer;next"]


@pytest.mark.parametrize("names", [["deep"], ["even", "odd"]])
@pytest.mark.parametrize("lost_calls", [-6, 0, 6])
def test_overflow_at_depth_50(names, lost_calls):
    stream, thread = started()
    descent = (names * 60)[:56]
    thread.call(*descent[:50])
    with thread.overflow():
        thread.ret(max(-lost_calls, 0)).call(*descent[50:50 + lost_calls])
    thread.leaf("bottom").ret(50 + lost_calls).leaf("after")
    found = stream.calls()
    paths = {row["name"]: row["path"] for row in found}
    assert paths["bottom"] == ";".join(["main", *descent[:50 + lost_calls], "bottom"])
    assert paths["after"] == "main;after"
    kept = min(50, 50 + lost_calls)
    assert [row["flags"] for row in found if row["name"] in names] == (
        [{"gap"}] * kept + [{"unfinished"}] * (50 - kept) + [{"inferred"}] * max(lost_calls, 0))
    assert [(row["depth"], row["flags"]) for row in found if row["name"] == "[gap]"] == [
        (kept + 1, {"gap", "cause=overflow"})]


def test_two_overflows_running_keep_the_outer_frames():
    stream, thread = started()
    thread.call("a").jump("b")
    with thread.overflow():
        thread.call("c")
    thread.leaf("d")
    with thread.overflow():
        thread.ret()
    thread.ret().leaf("e")
    assert [line.replace(" cause=overflow", "") for line in outline(stream.calls())] == [
        "main gap unfinished", "main;a gap", "main;a;b gap tail-call", "main;a;b;[gap] gap",
        "main;a;b;c inferred unfinished", "main;a;b;c;d", "main;a;b;[gap] gap", "main;e"]


def test_frames_that_no_return_bears_out_end_at_the_gap():
    stream, thread = started()
    thread.call("a")
    with thread.overflow():
        thread.ret().call("b")
    thread.leaf("c")
    assert outline(stream.calls()) == ["main unfinished", "main;a unfinished", "[gap] cause=overflow gap",
                                       "b inferred unfinished", "b;c"]


@pytest.mark.parametrize("timed, entry, expected", [
    ("handle", 500, ["main;serve;handle unfinished", "main;serve;handle inferred"]),
    ("handle", -10, ["main;serve;handle gap"]),
    ("other", 500, ["main;serve;handle gap"]),
], ids=["a-later-call", "the-same-call-told-late", "another-function"])
def test_a_timed_call_that_begins_in_a_gap_ends_the_one_before(timed, entry, expected):
    stream, thread = started()
    start = thread.call("serve", "handle").time
    thread.event(GAP, thread.place, detail=2, values=[500]).work(490)
    thread.event(TIMED_CALL, (timed, 0), values=[1020 - entry, start + entry]).work(-10)
    thread.event(GAP, None, ("handle", 3), detail=2, values=[500]).work(510).ret(2).leaf("next")
    found = [row | {"flags": row["flags"] & {"gap", "inferred", "unfinished"}} for row in stream.calls()]
    assert outline(row for row in found if row["name"] == "handle") == expected
    assert [row["flags"] for row in found if row["name"] == "serve"] == [{"gap"}]


def test_gap_in_a_snapshot_then_frames_older_than_both():
    stream = Stream()
    thread = stream.thread()
    with thread.unrecorded():
        thread.start("main").call("a", "b").leaf("x")
    thread.start().call("c")
    with thread.overflow():
        thread.leaf("lost")
    thread.ret(3).leaf("d")
    assert [row["path"] for row in stream.calls()] == ["main", "main;a", "main;a;b", "main;a;b;c",
                                                       "main;a;b;c;[gap]", "main;d"]


def test_time_outside_the_trace():
    stream, thread = started()
    thread.call("a").syscall(0, 500, off_cpu=0)
    thread.event(INTERRUPT, ("a", 4)).event(OFF_CPU, flags=PREEMPTED).event(ON_CPU).event(RESUME, None, ("a", 4))
    thread.event(SYSCALL, ("a", 1), flags=NO_KERNEL_TEXT, size=2).event(RESUME, None, ("a", 3)).ret()
    assert outline(stream.calls())[2:] == [
        "main;a;[syscall] syscall=read", "main;a;[syscall];[off-cpu] blocked", "main;a;[interrupt]",
        "main;a;[interrupt];[off-cpu] preempted", "main;a;[kernel]"]


def test_a_page_fault_on_a_call_target_is_no_signal():
    stream, thread = started()
    thread.call("a").event(INTERRUPT, ("a", 0)).event(RESUME, None, ("a", 0)).event(RESUME, None, ("a", 0))
    thread.ret().leaf("b")
    assert outline(stream.calls())[1:] == ["main;a", "main;a;[interrupt]", "main;b"]


def test_traced_kernel_nests_under_the_user_stack():
    stream, thread = started()
    thread.call("a").event(SYSCALL, ("a", 1), ("k_entry", 0), detail=2, size=2).call("k_write")
    thread.event(INTERRUPT, ("k_write", 4), ("k_timer", 0)).leaf("k_tick").jump("k_exit", 7)
    thread.event(RESUME, ("k_exit", 20), ("k_write", 4), size=2).ret()
    thread.event(RESUME, ("k_entry", 40), ("a", 3), size=3).ret().leaf("b")
    inside = "main;a;[syscall];k_entry;k_write"
    assert [row["path"] for row in stream.calls()][4:] == [
        inside, f"{inside};[interrupt]", f"{inside};[interrupt];k_timer", f"{inside};[interrupt];k_timer;k_tick",
        f"{inside};[interrupt];k_timer;k_exit", "main;b"]


def test_snapshot_that_begins_in_an_interrupt_within_a_system_call():
    stream = Stream()
    thread = stream.thread().event(RESUME, None, ("k_timer", 5), START)
    thread.event(RESUME, ("k_timer", 20), ("k_write", 4), size=2).event(RETURN, ("k_write", 9), ("k_entry", 21))
    thread.event(RESUME, ("k_entry", 40), ("a", 3), size=3).event(RETURN, ("a", 9), ("main", 21)).leaf("b")
    assert [row["path"] for row in stream.calls()][-2:] == [
        "main;a;[syscall];k_entry;k_write;[interrupt];k_timer", "main;b"]


def test_snapshot_that_begins_in_a_signal_handler():
    stream = Stream()
    thread = stream.thread().event(RESUME, None, ("handler", 5), START)
    thread.event(RETURN, ("handler", 9), ("restore", 1)).event(SYSCALL, ("restore", 8), detail=16, size=2)
    thread.event(RESUME, None, ("a", 30)).event(RETURN, ("a", 9), ("main", 21))
    assert [row["path"] for row in stream.calls()] == ["main", "main;a", "main;a;handler", "main;a;[syscall]"]


def test_address_filter():
    stream, thread = started()
    thread.call("a", "qsort").event(UNTRACED)
    for _ in range(2):
        thread.event(RESUME, None, ("compare", 0)).event(RETURN, ("compare", 9), ("merge", 30)).event(UNTRACED)
    thread.event(RESUME, None, thread.returns.pop()).ret().leaf("b")
    assert [row["path"] for row in stream.calls() if row["name"] != "[untraced]"] == [
        "main", "main;a", "main;a;qsort", "main;a;qsort;compare", "main;a;qsort;compare", "main;b"]


def test_return_probe_leaves_the_stack_alone():
    stream, thread = started()
    thread.call("a", "b")
    thread.event(RETURN, ("b", 9)).event(INTERRUPT).event(RESUME, None, thread.returns.pop()).leaf("c")
    assert [row["path"] for row in stream.calls()][2:] == ["main;a;b", "main;a;b;[interrupt]", "main;a;c"]


def test_aborted_transaction_restores_the_stack():
    stream, thread = started()
    thread.call("a", "lock").event(TRANSACTION, ("lock", 2))
    at_begin = list(thread.returns)
    thread.ret().call("b", "c").event(TRANSACTION, ("c", 2), ("lock", 30), detail=2)
    thread.returns = at_begin
    thread.leaf("wait").ret(2).leaf("d")
    assert outline(stream.calls())[2:] == ["main;a;lock", "main;a;b aborted", "main;a;b;c aborted",
                                           "main;a;lock resumed", "main;a;lock;wait", "main;d"]


def test_exec_ends_the_stack():
    stream, thread = started()
    thread.call("execve").event(SYSCALL, ("execve", 1), size=2).event(EXEC).event(RESUME, None, ("start", 0)).leaf("a")
    assert [row["path"] for row in stream.calls()][-2:] == ["start", "start;a"]


@pytest.mark.parametrize("known_switch", [True, False])
def test_fibers_resumed_out_of_order(known_switch):
    stream, thread = started(functions={"switch": SWITCHES_STACKS} if known_switch else {})
    parked, running = {}, "main"
    for fiber in ["a", "b", "c", "b", "a", "c", "c2", "a", "b", "main"]:
        thread.call("yield", "switch")
        parked[running], running = thread.returns, fiber
        if fiber in parked:
            thread.returns = parked[fiber]
            thread.ret(2)
        else:
            thread.returns = []
            thread.event(RETURN, ("switch", 9), (fiber, 0)).call(f"{fiber}_loop")
        thread.leaf(f"{fiber}_work")
    assert {row["path"] for row in stream.calls() if row["name"].endswith("_work")} == {
        "main;main_work", *(f"{fiber};{fiber}_loop;{fiber}_work" for fiber in ["a", "b", "c", "c2"])}


def test_fiber_moves_to_a_thread_whose_events_come_first():
    stream = Stream(functions={"switch": SWITCHES_STACKS})
    late, early = stream.thread(1, time=5000).start("idle"), stream.thread(2).start("idle")
    early.call("switch").event(RETURN, ("switch", 9), ("fiber", 0)).call("outer", "wait", "switch")
    late.call("switch").event(RETURN, ("switch", 9), early.returns[-1]).leaf("work")
    early.event(RETURN, ("switch", 9), early.returns[0])
    stream.batches.sort(key=lambda batch: batch[0])
    assert [row["path"] for row in stream.calls() if row["name"] == "work"] == ["fiber;outer;wait;work"]


def test_interrupts_and_signals_anywhere_leave_the_paths_alone():
    chance = random.Random(1)
    stream, thread = started()
    stack, expected = [["main"]], []
    for _ in range(5000):
        step, name = chance.random(), chance.choice("abcdef")
        if step < 0.3 and len(stack) < 12:
            thread.call(name)
            stack.append([name])
        elif step < 0.4 and len(stack) > 1 and name not in stack[-1]:
            thread.jump(name)
            stack[-1].append(name)
        elif step < 0.7 and len(stack) > 1:
            thread.ret()
            stack.pop()
        else:
            here = thread.place
            thread.event(INTERRUPT, here)
            if step > 0.9:
                thread.event(RESUME, None, ("handler", 0)).event(RETURN, ("handler", 9), ("restore", 0))
                thread.event(SYSCALL, ("restore", 7), size=2)
                expected.append(";".join([*sum(stack, []), "handler"]))
            thread.event(RESUME, None, here).leaf("probe")
            expected.append(";".join([*sum(stack, []), "probe"]))
    assert [row["path"] for row in stream.calls() if row["name"] in ("probe", "handler")] == expected


def random_stream(seed, flags):
    chance = random.Random(seed)
    names = ["a", "b", "c", "k_a", "k_b", "stub", "lazy", "cold", "vague", "switch"]
    stream = Stream(functions={"stub": streams.STUB, "lazy": streams.LAZY_STUB, "cold": streams.COLD,
                               "vague": streams.UNBOUNDED, "switch": SWITCHES_STACKS},
                    flags=flags)
    threads = [stream.thread(tid) for tid in (1, 2)]
    kinds = [CALL, RETURN, JUMP] * chance.choice([1, 5, 20]) + list(range(20))

    def place():
        return (chance.choice(names), chance.choice([0, 5, 10])) if chance.random() < 0.95 else None

    for _ in range(4000):
        chance.choice(threads).event(
            chance.choice(kinds), place(), place(), chance.choice([0, 0, 0, INDIRECT, 1 << chance.randrange(10)]),
            chance.randrange(3), [chance.randrange(30)] * chance.randrange(2), 5, place())
    return stream


@pytest.mark.parametrize("seed", range(30))
def test_any_sequence_of_events_gives_slices_that_nest(seed):
    stream = random_stream(seed, streams.COUNTS * (seed % 2))
    for options in ([], ["--tail-calls", "sibling"], ["--min-duration", "50ns", "--time", "+1us..-1us"]):
        open_calls = []
        for row in stream.calls(*options):
            del open_calls[row["depth"]:]
            row["end"] = row["start_ns"] + row["dur_ns"]
            assert row["tid"] in "12" and 0 <= row["self_ns"] <= row["dur_ns"]
            if open_calls:
                assert open_calls[-1]["start_ns"] <= row["start_ns"] <= row["end"] <= open_calls[-1]["end"]
            open_calls.append(row)
    run("pt-export", "-o", "/dev/null", input=stream.bytes())


@pytest.mark.parametrize("seed", range(20))
def test_fast_path_equals_the_general_one(seed):
    """A stream with counts takes the general path throughout."""
    fast, general = ([(row["path"], row["start_ns"], row["dur_ns"], row["flags"])
                      for row in random_stream(seed, flags).calls()] for flags in (0, streams.COUNTS))
    assert fast == general


def test_a_base_is_named_by_its_first_call_that_has_a_source():
    """A hook need not know who called it. The first thread makes the edges known to the fast path."""
    stream = Stream()
    for tid in (11, 12):
        thread = stream.thread(tid).event(CALL, None, ("first", 0)).event(RETURN, ("first", 9))
        thread.place = ("main", 0)
        thread.leaf("second")
    assert [row["path"] for row in stream.calls()] == ["main", "main;first", "main;second"] * 2
