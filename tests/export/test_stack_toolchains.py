"""Ways to leave a function that only some toolchains and libraries have."""

from pathlib import Path

import pytest
from export.streams import calls
from export.test_stack_programs import check_c_program, trace
from harness import build_program, export, need, rows, symbolized


def call_counts(stream, *options):
    return {row["name"]: int(row["calls"]) for row in rows(export(stream, "-f", "report", *options))}


def need_header(path):
    if not Path("/usr/include", path).exists():
        pytest.skip(f"{path} is not installed; run `make deps`")


@pytest.mark.parametrize("stripped", [False, True], ids=["named", "stripped"])
@pytest.mark.parametrize("compiler, flags", [("musl-gcc", "-static"), ("musl-gcc", "-pie"), ("gcc", "-pie")])
def test_setjmp_that_returns_through_a_wrapper(compiler, flags, stripped):
    found = check_c_program("wrapped_setjmp.c", compiler, ["-O2", flags], stripped)
    assert stripped or [row["name"] for row in found].count("main") == 1


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_split_stacks(compiler):
    need("ld.gold")
    found = check_c_program("split_stack.c", compiler, ["-O2", "-fsplit-stack", "-fuse-ld=gold"], False)
    assert any(row["name"] == "__generic_morestack" for row in found)
    assert [row["name"] for row in found].count("big") == 6


def test_boost_fibers_that_end():
    need_header("boost/context/fiber.hpp")
    flags = ["-O2", "-Wl,--no-as-needed", "-lboost_context"]
    found = check_c_program("boost_fibers.cpp", "g++", flags, False)
    assert [row["name"] for row in found if "resumed" not in row["flags"]].count("main") == 1


@pytest.mark.parametrize("linking", ["-Wl,-z,lazy", "-Wl,-z,now"])
def test_resolver_behind_a_retpoline_plt_is_beside_its_function(linking):
    need("ld.lld")
    flags = ["-O2", "-fuse-ld=lld", "-mretpoline", "-Wl,-z,retpolineplt", linking]
    found = calls(symbolized(trace(build_program("stacks/calls.c", *flags, compiler="clang"))[0]))
    assert {row["path"].split(";")[-2] for row in found if row["name"] == "puts"} == {"probe"}


@pytest.mark.parametrize("flags", ["-O2", "-O2 -mretpoline"])
def test_every_entry_of_a_tail_calling_interpreter_counts(flags):
    recording, printed = trace(build_program("stacks/interpreter.c", *flags.split(), compiler="clang"))
    expected = {name: int(count) for name, count in map(str.split, printed)}
    for level in ([], ["--branches"], ["--engine", "libipt"]):
        stream = symbolized(recording, level)
        for style in ("nested", "sibling"):
            counts = call_counts(stream, "--tail-calls", style)
            assert {name: counts[name] for name in expected} == expected
    assert max(row["depth"] for row in calls(stream, "--only", "main") if row["name"] in expected) <= 3


@pytest.mark.parametrize("library", ["-lluajit-5.1", "-l:libluajit-5.1.a -lm"], ids=["stripped", "named"])
def test_luajit(library):
    need_header("luajit-2.1/lauxlib.h")
    found = check_c_program("lua_host.c", "gcc", ["-O2", *library.split()], False)
    assert max(row["depth"] for row in found) < 100
