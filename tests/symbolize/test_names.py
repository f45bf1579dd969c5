import os
import re
import shutil
from pathlib import Path

import pytest
import streams
from harness import address_of, build_program, need, rows, run
from symbolize.programs import SOURCES, compile_here, events_of, name, names_in, orders

LINKS = {
    "lazy": ["-Wl,-z,lazy"],
    "now": ["-Wl,-z,now", "-no-pie"],
    "ibt": ["-fcf-protection", "-Wl,-z,ibtplt,-z,lazy"],
    "lld": ["-fuse-ld=lld"],
    "gold": ["-fuse-ld=gold"],
    "mold": ["-fuse-ld=mold"],
}


@pytest.mark.parametrize("link", LINKS)
def test_every_location_of_a_program_is_named(link):
    need(*(f"ld.{flag[9:]}" for flag in LINKS[link] if flag.startswith("-fuse-ld=")))
    program = orders(*LINKS[link])
    events = events_of(program)
    program.unlink()
    text = rows(run("pt-symbolize", "--text", input=events).stdout)
    calls = [row["to_name"] for row in text if (row["kind"], row["from_name"]) == ("call", "main")]
    assert calls == ["malloc@plt", *["handle"] * 40, "bare_label", "qsort@plt", "strlen@plt",
                     "snprintf@plt", "puts@plt", "free@plt"]
    names = names_in(name(events)[0], program)
    assert not [each for each in names if "+0x" in each or ".cold" in each]


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
def test_the_public_alias_is_chosen(flags):
    names = {location.name for location in name(events_of(orders(*flags)))[0]}
    assert {"malloc", "free", "puts", "snprintf", "write", "strlen@plt"} <= names
    assert not names & {"__libc_malloc", "cfree", "_IO_puts", "__write"}
    assert not [each for each in names if "@GLIBC" in each]


def test_a_label_does_not_reach_past_its_function():
    Path("labels.s").write_text("""
        .globl main
main:   .cfi_startproc
        call hidden
        xor %eax, %eax
        ret
        .cfi_endproc
hidden: .cfi_startproc
        ret
        .cfi_endproc
        .section .note.GNU-stack, "", @progbits
""")
    run("gcc", "labels.s", "-o", "labels")
    start = address_of("t hidden", "labels")
    run("strip", "-N", "hidden", "labels")
    text = rows(run("pt-symbolize", "--text", input=events_of("./labels")).stdout)
    calls = [row["to_name"] for row in text if (row["kind"], row["from_name"]) == ("call", "main")]
    assert calls == [f"labels+{start:#x}"]


def test_cpp_names():
    program = build_program("names/index.cpp", "-O0")
    events = events_of(program)
    symbols = sorted(each for each in names_in(name(events, "--no-demangle")[0], program)
                     if "@" not in each)
    wanted = run("c++filt", "--no-verbose", input="\n".join(symbols).encode()).stdout.decode()
    assert len(symbols) > 500
    assert set(wanted.splitlines()) <= names_in(name(events)[0], program)
    short = names_in(name(events, "--short-names")[0], program)
    assert {"text::Index::add", "std::sort", "std::map::operator[]", "operator new@plt"} <= short
    assert not [each for each in short if "<" in re.sub(r"operator<+", "", each)]


@pytest.mark.parametrize("scheme", [[], ["-C", "symbol-mangling-version=v0"]], ids=["default", "v0"])
def test_rust_names(scheme):
    program = compile_here("rustc", "index.rs", "-O", *scheme)
    names = names_in(name(events_of(program), "--short-names")[0], program)
    assert {"index::main", "index::count_words", "core::fmt::write"} <= names
    assert not [each for each in names if each.startswith(("_R", "_ZN"))]


def test_ocaml_names():
    need("ocamlopt")
    run("ocamlopt", shutil.copy(SOURCES / "ledger.ml", "."), "-o", "ledger")
    names = {location.name for location in name(events_of("./ledger"))[0]}
    assert {"Ledger.book", "Stdlib.List.fold_left", "caml_start_program"} <= names


@pytest.mark.parametrize("mode, linker", [("exe", "internal"), ("pie", "internal"), ("pie", "external")])
def test_stripped_go_names(mode, linker):
    need("go")
    run("go", "build", f"-buildmode={mode}", f"-ldflags=-linkmode={linker}", "-o", "ledger",
        SOURCES / "ledger.go")
    run("strip", "ledger")
    events = events_of("./ledger")
    os.remove("ledger")
    text = rows(run("pt-symbolize", "--text", input=events).stdout)
    assert ("call", "main.handle", "main.(*Ledger).Book") in {
        (row["kind"], row["from_name"], row["to_name"]) for row in text
    }


def test_names_of_any_length_and_bytes():
    long_name, odd_name = b"f" * 100_000, b"tab\there\x1b[2J\xff"
    program = orders()
    Path("renames").write_bytes(b"book " + long_name + b"\n")
    run("objcopy", "--redefine-syms=renames", "--redefine-sym", "handle=" + os.fsdecode(odd_name),
        program)
    text = rows(run("pt-symbolize", "--text", input=events_of(program)).stdout)
    assert (r"tab\there\x1b[2J\xff", long_name.decode()) in {
        (row["from_name"], row["to_name"]) for row in text
    }


@pytest.mark.parametrize("log", ["perf-map", "jitdump"])
@pytest.mark.parametrize("mode, engine", [("--full-execution", "fast"), ("--timer-resolution=low", "libipt")])
def test_jit_names_follow_a_reused_address(log, mode, engine):
    done = run("pt-record", "run", "--engine", "software", mode, "-o", "jit.ptrec",
               "--", build_program("names/compiler.c", "-O1"), log)
    os.remove(done.stdout.decode().strip())
    events = run("pt-decode", "--strict", "--engine", engine, "jit.ptrec").stdout
    text = rows(run("pt-symbolize", "--text", input=events).stdout)
    calls = [row for row in text if (row["kind"], row["from_name"]) == ("call", "compile_and_run")
             and "indirect" in row["detail"]]
    assert [row["to_name"] for row in calls] == ["JS:*first script.js:1", "jit::second(int)"]
    assert calls[0]["to"] == calls[1]["to"]


def test_kernel_names_come_from_the_decoder():
    base, kernel = 0xFFFFFFFF81000000, 3
    events = streams.event_stream(
        streams.table_chunk(b"STRS", None, ["[kernel]", "do_exit", "do_exit.cold"]),
        streams.table_chunk(b"IMGS", "<II40x", [(kernel, 1)]),
        streams.table_chunk(b"FUNC", "<QQIII4x", [(base + 16 * n, 16, 1, 0, symbol)
                                                  for n, symbol in enumerate([2, 3, 0])]),
        streams.table_chunk(b"LOCS", "<QQII", [(base + 16 * n + 1,) * 2 + (1, n + 1) for n in range(3)]),
    )
    locations, messages = name(events)
    assert [each.name for each in locations] == ["do_exit", "do_exit", f"[kernel]+{base + 32:#x}"]
    assert "kallsyms" in messages
