"""--crash, and the crash in the other views."""

import re
import signal

import pytest
from export.reading import text_of, words_of
from export.streams import EXIT, TRIGGER, Stream
from harness import CANCELLATION_FRAMES, PROGRAMS, build_program, export, record, rows, run, symbolized
from hooked import hooked
from live import need_check
from sampling.sampled_streams import SampledStream

CRASH = 6


def line_of(comment):
    lines = (PROGRAMS / "spikes/crash.c").read_text().splitlines()
    return next(str(number) for number, line in enumerate(lines, 1) if f"/* {comment} */" in line)


@pytest.mark.parametrize("arguments, number, place", [([], signal.SIGSEGV, "the fault"), (["abort"], signal.SIGABRT, "the abort")])
def test_planted_crash(arguments, number, place):
    program = build_program("spikes/crash.c", "-O1", "-g", "-pthread", name="server")
    stream = symbolized(record(program, *arguments, options=(), status=None), symbolize_options=["--lines"])
    found = rows(export(stream, "--crash", "--format", "tsv"))
    assert [row["name"] for row in found if row["kind"] == "signal"] == [number.name]
    assert [(row["name"], row["line"]) for row in found if row["kind"] == "frame" and row["file"].endswith("crash.c")] == [
        ("use_entry", line_of(place)), ("handle", line_of("the call in handle")), ("main", line_of("the call in main"))]
    assert "handle drop_entry free use_entry" in " ".join(row["name"] for row in found if row["kind"] == "call")
    other, = (row for row in found if row["kind"] == "thread")
    assert re.search(f"idle;pause{CANCELLATION_FRAMES}$", other["name"]) and other["detail"] == "waiting"

    text = text_of(stream, "--crash")
    assert number.name in text and f"use_entry at crash.c:{line_of(place)}" in text and "idle > pause" in text
    assert "--crash" in text_of(stream, "--explain", "handle")
    assert "--crash" in text_of(stream, "--explain")
    assert re.search(rf"use_entry at crash.c:{line_of('the call in handle')} .*unfinished.*<- crash: {number.name}",
                     export(stream, "--format", "tree").decode(), re.S)
    hidden = rows(export(stream, "--crash", "--hide", "handle", "--format", "tsv"))
    assert [row["line"] for row in hidden if (row["kind"], row["name"]) == ("frame", "main")] == [line_of("the call in main")]


@pytest.mark.parametrize("engine", ["sample", "instrument", "software"])
@pytest.mark.parametrize("arguments, stack", [
    ("null", "(0x0 )?call dispatch main"), ("heap thread", r"(0x\w+ )?call dispatch start_thread"),
    ("jump", "(0x0 )?(jump )?dispatch main"), ("unmapped handler", r"(.* handler )?(0x\w+ )?call dispatch main"),
    ("late-null", "(0x0 )?linger dispatch main"), ("late-library", r"\S*(strlen|libc)\S* linger dispatch main"),
    ("late-library handler", r"(.* handler )?\S*(strlen|libc)\S* linger dispatch main"),
    ("overflow thread", "(pong )?(ping pong ){3}"), ("overflow thread handler", "(.*handler )?(pong )?(ping pong ){3}")])
def test_a_crash_at_a_wild_address_or_stack_pointer(engine, arguments, stack):
    """The stacks are gdb's, with the tail call where the engine sees it."""
    assert re.match(stack, wild_stack(engine, arguments))


def test_a_return_to_a_wild_address_has_no_caller_made_up():
    assert wild_stack("sample", "smash") == "0x0 [truncated]"


def test_frame_pointers_lead_on_from_a_wild_call():
    assert wild_stack("sample", "roomy", "-fno-omit-frame-pointer").startswith("0x0 call roomy dispatch main")


def test_a_sampled_crash_has_the_lines_of_its_callers():
    need_check("BPF")
    program = build_program("spikes/crash.c", "-O1", "-g", "-pthread", name="server")
    run("pt-record", "run", "--engine", "sample", "-o", "t.ptrec", "--", program, status=None)
    found = rows(export(symbolized("t.ptrec", symbolize_options=["--lines"]), "--crash", "--format", "tsv"))
    assert [(row["name"], row["line"]) for row in found if row["kind"] == "frame" and row["file"].endswith("crash.c")] == [
        ("use_entry", line_of("the fault")), ("handle", line_of("the call in handle")), ("main", line_of("the call in main"))]


def wild_stack(engine, arguments, *flags):
    if engine != "software":
        need_check("BPF")
    program = (hooked if engine == "instrument" else build_program)("samples/wild.c", "-O2", "-pthread", *flags)
    run("pt-record", "run", "--engine", engine, "-o", "wild.ptrec", "--", program, *arguments.split(), status=None)
    frames = [row for row in rows(export(symbolized("wild.ptrec"), "--crash", "-f", "tsv")) if row["kind"] == "frame"]
    assert {row["detail"] for row in frames} == {"-"}
    return " ".join(row["name"] for row in frames)


def test_a_deep_stack_is_shortened():
    stream = Stream()
    thread = stream.thread().start("main").call(*["recurse"] * 500)
    thread.event(TRIGGER, thread.place, detail=CRASH | 11 << 8, values=[0] * 4)
    assert "... 471 more" in text_of(stream.bytes(), "--crash")
    assert len([row for row in rows(export(stream.bytes(), "--crash", "-f", "tsv")) if row["kind"] == "frame"]) == 501


def test_an_earlier_stack_is_not_passed_off_as_that_of_the_crash():
    traced = Stream()
    traced.thread().start("main").call("work").event(EXIT).work(10**6).event(TRIGGER, detail=CRASH | 11 << 8, values=[0] * 4)
    assert "not known. Where its trace ends, 1.00 ms before, it was: #0 work" in words_of(traced.bytes(), "--crash")
    sampled = SampledStream()
    sampled.thread().samples(10_000, 3, "main;work").at(12_400, TRIGGER, detail=CRASH | 11 << 8, values=[0] * 4)
    assert "not known. At its last sample, 400 ns before, it was: #0 work" in words_of(sampled.bytes(), "--crash")


def test_no_crash():
    assert "holds no crash" in run("pt-export", "--crash", input=Stream().bytes(), status=1).stderr
