"""Compiled programs that print their own true stacks (tests/programs/stacks/probe.h)."""

import os
import re
import shutil
from itertools import dropwhile
from pathlib import Path

import pytest
from export.streams import calls
from harness import PROGRAMS, build_program, need, record, rows, run, shell, symbolized

STACKS = PROGRAMS / "stacks"


def trace(program, **options):
    """The recording, and the stacks that the program printed."""
    done = run("pt-record", "run", "--engine", "software", "--full-execution", "-o", "trace.ptrec", "--",
               program, **options)
    return "trace.ptrec", done.stdout.decode().splitlines()


def spelled_out(stack):
    parts = [(part + "^1").split("^") for part in stack.split(";")]
    return ";".join(name for names, count, *_ in parts for name in names.split(",") * int(count))


def probed(found, own_name):
    """The stack at each probe, with a run of other functions as "*", from the first of our own."""
    stacks = []
    for row in found:
        if own_name(row["name"]) == "probe":
            names = [own_name(name) or "*" for name in row["path"].split(";")[:-1]]
            stacks.append(re.sub(r"\*(;\*)+", "*", ";".join(names)).removeprefix("*;"))
    return stacks


def check_c_program(source, compiler, flags, stripped):
    program = build_program(f"stacks/{source}", "-Wl,-z,lazy", *flags, compiler=compiler)
    defined = set(re.findall(r"(?:void|int) (\w+)\(.*\n{", (STACKS / source).read_text())) | {"probe"}
    names = {}
    for line in run("nm", "--defined-only", "--demangle", program).stdout.decode().splitlines():
        address, _, name = line.split(maxsplit=2)
        if name.split("(")[0] in defined:
            names[name] = names[f"stripped+{int(address, 16):#x}"] = name.split("(")[0]
    if stripped:
        run("strip", "-o", "stripped", program)
    recording, stacks = trace("./stripped" if stripped else program)
    found = calls(symbolized(recording))
    assert probed(found, names.get) == [spelled_out(stack) for stack in stacks]
    return found


@pytest.mark.parametrize("stripped", [False, True], ids=["named", "stripped"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("source, compiler", [
    ("calls.c", "gcc"), ("calls.c", "clang"), ("jumps.c", "gcc"), ("jumps.c", "clang"),
    ("exceptions.cpp", "g++"), ("exceptions.cpp", "clang++")])
def test_known_stacks(source, compiler, level, stripped):
    found = check_c_program(source, compiler, [level], stripped)
    exits = [row for row in found if row["name"] == "exit"]
    entry_to_main = [row for row in found if row["name"].startswith("__libc_start_main")][0]
    assert len(exits) == 1 and exits[0]["depth"] == entry_to_main["depth"] + 2


@pytest.mark.parametrize("stripped", [False, True], ids=["named", "stripped"])
@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-Wl,-z,now"),
    ("gcc", "-fno-plt"),
    ("gcc", "-fcf-protection -Wl,-z,ibtplt"),
    ("gcc", "-static"),
    ("gcc", "-mindirect-branch=thunk -mfunction-return=thunk -fjump-tables"),
    ("gcc", "-mindirect-branch=thunk-inline -mfunction-return=thunk-inline"),
    ("clang", "-mretpoline"),
    ("clang", "-fuse-ld=lld"),
    ("clang", "-fuse-ld=lld -mretpoline -Wl,-z,retpolineplt"),
])
def test_stubs_are_not_frames(compiler, flags, stripped):
    if "lld" in flags:
        need("ld.lld")
    found = check_c_program("calls.c", compiler, ["-O2", *flags.split()], stripped)
    if not stripped:
        called = {row["name"] for row in found if row["path"].split(";")[-2:-1] == ["probe"]}
        assert {name for name in called if not re.match("_dl_runtime_resolve|ld-linux", name)} == {"puts"}


def test_the_test_program_has_a_cold_part():
    program = build_program("stacks/calls.c", "-Wl,-z,lazy", "-O2", compiler="gcc")
    assert b"has_cold_part.cold" in run("nm", program).stdout


def test_timer_signals_make_no_staircase():
    stream = symbolized(record(build_program("stacks/timer.c", "-O2", "-Wl,-z,now")))
    found = calls(stream, "--only", "main", "--hide-object", "libc")
    handlers = [row for row in found if row["name"] == "on_tick"]
    assert b"name=rt_sigreturn" in run("pt-symbolize", "--text", input=stream).stdout
    assert len(handlers) >= 20 and all(row["flags"] == {"signal"} for row in handlers)
    assert all(re.fullmatch(r"main(;step){0,3}(;leaf)?(;on_tick|;\[.*\])?", row["path"]) for row in found)
    assert len({[row["depth"] for row in found if row["name"] == "step"].count(depth) for depth in (1, 2, 3)}) == 1


def test_parked_calls_are_flagged_and_counted_once():
    stream = symbolized(trace(build_program("stacks/jumps.c", "-Wl,-z,lazy", "-O2", compiler="gcc"))[0])
    assert [row["flags"] for row in calls(stream) if row["name"] == "second_fiber"] == [
        {"parked"}, {"parked", "resumed"}, {"parked", "resumed"}, {"resumed"}]
    report = {row["name"]: row["calls"] for row in rows(run("pt-export", "-f", "report", input=stream).stdout)}
    assert (report["second_fiber"], report["waits"], report["main"]) == ("1", "6", "1")


@pytest.mark.parametrize("level", ["--branches", "--insns", "--counts"])
def test_finer_streams_give_the_same_calls(level):
    recording, _ = trace(build_program("stacks/calls.c", "-Wl,-z,lazy", "-O2", compiler="gcc"))
    paths = [[row["path"] for row in calls(symbolized(recording, options))] for options in ([], [level])]
    assert paths[0] == paths[1]


def test_stream_without_names():
    recording, _ = trace(build_program("stacks/calls.c", "-Wl,-z,lazy", "-O2", compiler="gcc"))
    nameless, named = calls(run("pt-decode", recording).stdout), calls(symbolized(recording))
    assert [row["depth"] for row in nameless] == [row["depth"] for row in named]
    assert all(re.fullmatch(r"\S+\+0x[0-9a-f]+|\[.*\]", row["name"]) for row in nameless)


def check_foreign(program, pattern, **options):
    """Frames of the language's runtime are passed over, but their number must not grow."""
    recording, stacks = trace(program, **options)
    found = calls(symbolized(recording))

    def own_name(name):
        match = re.fullmatch(pattern, name)
        return match and match[1]

    probes = [row for row in found if own_name(row["name"]) == "probe" and "resumed" not in row["flags"]]
    probes.sort(key=lambda row: row["start_ns"])
    assert [stack.replace(";*", "") for stack in probed(probes, own_name)] == list(map(spelled_out, stacks))
    paths = {tuple(dropwhile(lambda name: not own_name(name), row["path"].split(";"))) for row in probes}
    assert len(paths) == len(set(stacks))


@pytest.mark.parametrize("level", ["0", "2"])
def test_rust_panics(level):
    need("rustc")
    run("rustc", "-C", f"opt-level={level}", "-o", "panics", STACKS / "panics.rs")
    check_foreign("./panics", "(probe|dive|guarded|catches)")


@pytest.mark.parametrize("flags", [[], ["-ldflags=-s -w"]], ids=["named", "stripped"])
def test_goroutines(flags):
    need("go")
    run("go", "build", *flags, "-o", "goroutines", shutil.copy(STACKS / "goroutines.go", "."))
    check_foreign("./goroutines", r"main\.([a-z]+)", env={**os.environ, "GOMAXPROCS": "1"})


@pytest.mark.parametrize("flags", [[], ["-g"]], ids=["plain", "debug"])
def test_ocaml_exceptions(flags):
    need("ocamlopt")
    run("ocamlopt", *flags, "-o", "raises", shutil.copy(STACKS / "raises.ml", "."))
    check_foreign("./raises", r"Raises\.(probe|dive|passes|reraises|catches)(_\d+)?")


def test_backtrace_is_a_witness():
    need("sqlite3")
    recording, traces = trace(build_program("stacks/witness.c", "-O2", "-Wl,--no-as-needed", "-l:libsqlite3.so.0"))
    stream = symbolized(recording)
    returns = shell("""pt-symbolize --text | cut -f4,6,8 | awk '$1 == "return" && !seen[$2]++ { print $2, $3 }'""",
                    input=stream).stdout.decode().splitlines()
    function_at = dict(line.split(maxsplit=1) for line in returns)
    ours, stack = [], []
    for row in calls(stream, *(f"--hide-object={name}" for name in ("libgcc_s", "libc", "ld-linux*"))):
        stack[row["depth"]:] = [row]
        if row["name"] == "witness":
            # A function that has made a tail call is no longer on the machine's stack.
            names = [frame["name"] for frame, inner in zip(stack, stack[1:]) if "tail-call" not in inner["flags"]]
            ours.append(names[names.index("main"):] + ["witness"])
    theirs = [[function_at.get(address) for address in line.split()] for line in traces]
    assert ours == [names[names.index("main"):] for names in theirs]
    assert len(ours) > 500 and len(set(map(tuple, ours))) > 200


@pytest.mark.parametrize("size", ["16K", "64K"])
def test_snapshot_that_begins_deep_shows_the_tail_of_the_whole_trace(size):
    program = build_program("stacks/witness.c", "-O2", "-Wl,--no-as-needed", "-l:libsqlite3.so.0")
    own = ("--hide", "[syscall]", "--hide", "[off-cpu]", "--hide", "[interrupt]")
    whole = calls(symbolized(record(program, "quiet")), *own)
    part = calls(symbolized(record(program, "quiet", options=("--snapshot-size", size))), *own)
    inferred = [row for row in part if "inferred" in row["flags"]]
    seen = [row for row in part[len(inferred):] if row["name"] == "witness"]
    assert len(inferred) > 3 and part[:len(inferred)] == inferred and seen
    assert {row["start_ns"] for row in inferred} == {part[0]["start_ns"]}
    for late, true in zip(seen[::-1], [row for row in whole if row["name"] == "witness"][::-1]):
        # Only a tail call from before the snapshot is missing.
        remaining = iter(true["path"].split(";"))
        assert all(name in remaining for name in late["path"].split(";")) and ";main;" in late["path"]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_inlined_frames_and_lines(compiler):
    recording, stacks = trace(build_program("stacks/inlined.c", "-O2", "-g", compiler=compiler))
    own = {name: name for name in ["main", "real", "outer", "inner", "probe", "leaf_loop"]}
    found = calls(symbolized(recording, [], ["--inline", "--lines"]), "--only", "main", "--hide-object", "libc")
    assert probed(found, own.get) == stacks
    assert [(row["name"], row["flags"]) for row in found if row["name"] in ("outer", "inner", "leaf_loop")] == [
        ("outer", {"inlined"}), ("inner", {"inlined"})]

    lines = (STACKS / "inlined.c").read_text().splitlines()
    row, = [row for row in found if row["path"] == "main;real;probe"]
    assert (Path(row["file"]).name, Path(row["call_file"]).name) == ("probe.h", "inlined.c")
    assert "looked for" in lines[int(row["call_line"]) - 1]

    found = calls(symbolized(recording, ["--branches"], ["--inline"]), "--only", "main")
    assert probed(found, own.get) == stacks
    assert sum(row["dur_ns"] for row in found if row["path"] == "main;real;leaf_loop") > 0


def test_instruction_counts_of_calls():
    recording, _ = trace(build_program("stacks/calls.c", "-Wl,-z,lazy", "-O2", compiler="gcc"))
    found = calls(symbolized(recording, ["--counts"]))
    executed = [row for row in rows(run("pt-symbolize", "--text", input=run(
        "pt-decode", "--insns", recording).stdout).stdout) if row["kind"] == "insn"]
    inside = [index for index, row in enumerate(executed) if row["from_name"] == "direct"]
    outermost = [row for row in found if row["path"].endswith("main;direct")][0]
    assert int(outermost["instructions"]) == inside[-1] - inside[0] + 1
