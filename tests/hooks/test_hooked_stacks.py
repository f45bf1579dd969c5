"""The instrument engine's stacks, against those that programs print and against the software engine's calls."""

import re
from collections import Counter

import pytest
from export.streams import calls
from export.test_stack_programs import STACKS, spelled_out
from export.test_stack_toolchains import need_header
from harness import build_program, decode, export, need, record, rows, run, symbolized
from hooked import hooked
from hooks.scenes import EVERY_CALL, instrument, library, scenes, serving, traced
from live import attached
from sampling.profiles import samples, stacks_through

COMPILERS = ["gcc", "clang"]


def check_stacks(source, compiler, *flags):
    """Returns the program's own calls. A frame of a library shows only where a sample falls in it."""
    program = hooked(f"stacks/{source}", *flags, compiler=compiler)
    own = set(re.findall(r"(?:void|int|long) (\w+)\(.*\n{", (STACKS / source).read_text())) | {"probe"}
    printed = instrument(program).stdout.decode().splitlines()
    found = [row for row in traced() if row["name"] in own]
    stacks = [[name for name in row["path"].split(";")[:-1] if name in own] for row in found if row["name"] == "probe"]
    assert stacks == [[name for name in spelled_out(stack).split(";") if name != "*"] for stack in printed]
    return program, own, found


def sequence(found, own):
    return [(row["name"], *sorted(row["flags"] & {"tail-call", "signal"})) for row in found
            if row["name"] in own and not row["flags"] & {"resumed", "sampled"}]


@pytest.mark.parametrize("flags", ["-O0 -fPIE -pie", "-O2 -fPIE -pie", "-O2 -fno-pie -no-pie"])
@pytest.mark.parametrize("source, compiler", [
    ("calls.c", "gcc"), ("calls.c", "clang"), ("jumps.c", "gcc"), ("jumps.c", "clang"), ("wrapped_setjmp.c", "gcc"),
    ("wrapped_setjmp.c", "clang"), ("exceptions.cpp", "g++"), ("exceptions.cpp", "clang++")])
def test_known_stacks(source, compiler, flags):
    program, own, found = check_stacks(source, compiler, *flags.split())
    witness = [row | {"name": row["name"].split("(")[0]} for row in calls(symbolized(record(program, output="witness.ptrec")))]
    # An ifunc's resolver runs before the hooks can be on.
    assert sequence(found, own) == sequence(witness, own - {"resolve"})
    unwound = [Counter(row["name"] for row in each if "unwound" in row["flags"] and row["name"] in own) for each in (found, witness)]
    assert unwound[0] == unwound[1]


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-fcf-protection"), ("gcc", "-fno-plt"), ("gcc", "-static"), ("gcc", "-flto -pipe"), ("gcc", "-masm=intel"),
    ("gcc", "-fuse-ld=mold"), ("gcc", "-ffunction-sections -Wl,--gc-sections"), ("gcc", "-mindirect-branch=thunk"),
    ("clang", "-fcf-protection"), ("clang", "-static"), ("clang", "-flto -fuse-ld=lld"),
    ("clang", "-ffunction-sections -fuse-ld=lld -Wl,--gc-sections")])
def test_ways_to_build(compiler, flags):
    need("mold", "ld.lld")
    _, _, found = check_stacks("calls.c", compiler, "-O2", "-Werror", *flags.split())
    assert not any(row["flags"] & {"unwound", "parked"} for row in found)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_stripped_program_has_the_same_calls(compiler):
    program = hooked("stacks/calls.c", "-O2", compiler=compiler)
    run("strip", "-o", "stripped", program)
    shapes = []
    for each in (program, "./stripped"):
        instrument(each)
        shapes.append([event["kind"] for event in decode("trace.ptrec") if event["kind"] in ("call", "return", "jump")])
    assert shapes[0] == shapes[1] and len(shapes[0]) > 4000


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_boost_fibers(compiler):
    need_header("boost/context/fiber.hpp")
    check_stacks("boost_fibers.cpp", compiler, "-O2", "-Wl,--no-as-needed", "-lboost_context")


def test_every_entry_of_a_tail_calling_interpreter_counts():
    printed = instrument(hooked("stacks/interpreter.c", "-O2", compiler="clang")).stdout.decode().splitlines()
    counts = Counter(row["name"] for row in traced())
    assert all(counts[name] == int(count) for name, count in map(str.split, printed)) and printed


@pytest.mark.parametrize("compiler", COMPILERS)
def test_timer_signals_interrupt_the_hooks_anywhere(compiler):
    instrument(hooked("stacks/timer.c", "-O2", compiler=compiler))
    found = traced()
    handlers = [row for row in found if row["name"] == "on_tick"]
    assert len(handlers) >= 19 and all("signal" in row["flags"] for row in handlers)
    assert all(re.fullmatch(r"main(;step){0,3}(;leaf)?(;on_tick)?", row["path"]) for row in found)


def test_a_call_from_before_the_attach_ends_in_a_tail_call():
    with serving(scenes()) as server:
        server.ask("linger")
        with attached(server.pid, "--full-execution") as recorder:
            server.ask("")
            recorder.stop()
    assert [row["path"].split(";")[-3:] for row in calls(symbolized(recorder.output))
            if row["name"] == "stall"] == [["serves", "lingers", "stall"]]


def test_a_callback_is_not_inside_a_tail_call_that_has_returned():
    instrument(scenes(), "calls_back")
    assert [row["path"] for row in traced()][2:] == ["main;calls_back;tidies", "main;calls_back;compare"]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_more_threads_come_and_go_than_there_are_rings(compiler):
    instrument(scenes(compiler), "threads", 1500)
    leaves = Counter(row["tid"] for row in traced() if row["path"] == "worker;leaf")
    assert len(leaves) == 1500 and set(leaves.values()) == {10}


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_child_has_a_ring_of_its_own(compiler):
    instrument(scenes(compiler), "forks", scenes(compiler), "calls_back")
    found = traced()
    leaves = Counter((row["pid"], "in_child" in row["path"]) for row in found if row["name"] == "leaf")
    assert sorted((in_child, count) for (_, in_child), count in leaves.items()) == [(False, 6), (True, 7), (True, 7)]
    assert [row["path"] for row in found if row["name"] == "compare"] == ["main;calls_back;compare"] * 2


@pytest.mark.parametrize("compiler, other", [("gcc", "clang"), ("clang", "gcc")])
def test_libraries_that_are_loaded_in_each_others_place(compiler, other):
    first, second = library("first", compiler), library("second", other)
    instrument("sh", "-c", '"$@"; true', "-", scenes(compiler), "loads", first, second, first)
    assert [row["path"] for row in traced() if row["name"] == "leaf"] == [
        f"main;loads;library_entry;{name};leaf" for name in ("first", "second", "first")]


def test_only_a_library_has_hooks():
    run("gcc", "-xc", "-", "-xnone", library("first"), "-o", "plain",
        input=b"int library_entry(int (*)(int)), abs(int); int main(void) { return library_entry(abs) - 3; }")
    messages = run("pt-record", "-o", "trace.ptrec", "--", "./plain").stderr
    assert "the instrument engine is used" in messages
    assert [row["path"].removeprefix("main;") for row in traced()][-2:] == ["library_entry", "library_entry;first"]


def test_a_fiber_that_changes_threads_is_one_call():
    instrument(scenes(), "migrates")
    pieces = [row for row in traced() if row["path"] == "journey;travel"]
    assert [row["flags"] for row in pieces] == [{"parked"}, {"resumed"}] and pieces[0]["tid"] != pieces[1]["tid"]
    report = {row["name"]: row for row in rows(export(symbolized("trace.ptrec"), "-f", "report"))}
    assert report["travel"]["calls"] == "1"


@pytest.mark.parametrize("has_perf, leaves, options", [
    (True, 10, EVERY_CALL), (False, 10, EVERY_CALL), (True, 20000, ("--overhead", "none", "--snapshot-size", "64K"))])
def test_a_thread_on_the_stack_of_one_that_ended_is_no_fiber(has_perf, leaves, options):
    prefix = [] if has_perf else [build_program("hooks/without_perf.c", "-O2")]
    run(*prefix, "pt-record", "run", "--engine", "instrument", *options, "-o", "trace.ptrec", "--", scenes(), "inherits", leaves)
    assert len({row["tid"] for row in traced() if row["name"] == "leaf"}) == 6
    assert "stack" not in {event["kind"] for event in decode("trace.ptrec")}
    assert not any(row["flags"] & {"parked", "resumed"} for row in calls(symbolized("trace.ptrec")))


@pytest.mark.parametrize("options", [(), ("--full-execution",)])
def test_the_last_calls_outlive_a_crash(options):
    instrument(scenes(), "crashes", options=options, status=139)
    assert [row["path"] for row in traced()][-1] == "main;crashes;doomed;leaf"
    text = export(symbolized("trace.ptrec"), "--crash").decode()
    assert "SIGSEGV" in text and re.search(r"doomed.*crashes.*main", text, re.S) and "leaf" in text


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_sample_in_a_hook_has_its_callers(compiler):
    run("pt-record", "run", "--engine", "instrument", "--overhead", "none", "--sample-rate", "4000",
        "-o", "hot.ptrec", "--", hooked("hooks/hot.c", "-O2", compiler=compiler))
    stacks = stacks_through("pt_tools_entry", samples("hot.ptrec"))
    assert {stack.split(";__libc")[0] for stack in stacks} - {"pt_tools_entry;main"} == {"pt_tools_entry;tick;main"}
