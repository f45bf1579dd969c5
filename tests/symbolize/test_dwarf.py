import os
import random
import shutil
from pathlib import Path

import pytest
from harness import need, rows, run
from symbolize import reference
from symbolize.programs import SOURCES, compile_here, events_of, line_of, name, names_in, orders

BUILDS = {
    "gcc-dwarf4": ("gcc", "orders.c", "-O2", "-gdwarf-4"),
    "gcc-dwarf5": ("gcc", "orders.c", "-O2", "-gdwarf-5", "-no-pie"),
    "gcc-zlib": ("gcc", "orders.c", "-O2", "-g", "-gz=zlib"),
    "gcc-zlib-gnu": ("gcc", "orders.c", "-O2", "-g", "-gz=zlib-gnu"),
    "gcc-lto": ("gcc", "orders.c", "-O2", "-g", "-flto"),
    "clang-dwarf4": ("clang", "orders.c", "-O2", "-gdwarf-4"),
    "clang-dwarf5": ("clang", "orders.c", "-O2", "-gdwarf-5", "-ffunction-sections"),
    "g++": ("g++", "index.cpp", "-O2", "-g"),
    "clang++": ("clang++", "index.cpp", "-O2", "-g"),
    "rustc": ("rustc", "index.rs", "-O", "-g"),
}


@pytest.mark.parametrize("build", BUILDS)
def test_agrees_with_llvm_symbolizer(build):
    need("llvm-symbolizer")
    program = compile_here(*BUILDS[build])
    events = events_of(program, level=["--insns"])
    locations, _ = name(events, "--no-demangle", "--lines", "--inline")
    compared, differences = reference.compare(locations, program)
    assert sum(bool(location.inlined) for location in compared) > 5
    assert len(differences) <= len(compared) // 1000, differences[:3]


def assert_call_to_book_is_placed(locations):
    chain = [("settle", line_of("the call to settle")), ("process", line_of("the call to process"))]
    assert ("handle", line_of("the call to book"), line_of("handle"), chain) in [
        (each.name, each.line, each.function_line, each.inlined) for each in locations
    ]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_split_dwarf(compiler, version):
    need(compiler)
    run(compiler, "-c", "-O2", version, "-gsplit-dwarf", SOURCES / "orders.c")
    run(compiler, "orders.o", "-o", "orders")
    events = events_of("./orders")
    assert_call_to_book_is_placed(name(events, "--lines", "--inline")[0])

    os.remove("orders.dwo")
    os.mkfifo("orders.dwo")
    locations, messages = name(events, "--lines", "--inline", timeout=60)
    assert ".dwo file is missing" in messages
    assert line_of("the call to book") in [location.line for location in locations]


def split_orders(compiler, *flags):
    """With another unit first, so that the one we look at lies at no section's start."""
    need(compiler)
    Path("first.c").write_text("int first(int n) { return n > 9 ? first(n / 2) * first(n / 3) : n; }")
    run(compiler, "-c", "-O2", "-gsplit-dwarf", *flags, "first.c", SOURCES / "orders.c")
    run(compiler, "first.o", "orders.o", "-o", "orders")
    return events_of("./orders")


@pytest.mark.parametrize("compiler, version, packer", [
    ("gcc", "-gdwarf-4", "dwp"), ("clang", "-gdwarf-4", "llvm-dwp"), ("clang", "-gdwarf-5", "llvm-dwp")])
def test_a_dwarf_package_gives_what_its_dwo_files_gave(compiler, version, packer):
    need(packer)
    events = split_orders(compiler, version)
    wanted, _ = name(events, "--lines", "--inline")
    assert_call_to_book_is_placed(wanted)
    run(packer, "first.dwo", "orders.dwo", "-o", "orders.dwp")
    os.remove("first.dwo")
    os.remove("orders.dwo")
    assert name(events, "--lines", "--inline")[0] == wanted

    os.renames("orders.dwp", "kept/orders.dwp")
    assert "no .dwp" in name(events, "--inline")[1]
    assert name(events, "--lines", "--inline", "--debug-dir", "kept")[0] == wanted


def test_a_package_of_rustc():
    program = compile_here("rustc", "index.rs", "-O", "-g", "-Csplit-debuginfo=packed")
    assert Path("program.dwp").exists() and not list(Path().glob("*.dwo"))
    locations, messages = name(events_of(program), "--no-demangle", "--lines", "--inline")
    compared, differences = reference.compare(locations, program)
    assert ".dwo" not in messages and sum(bool(location.inlined) for location in compared) > 5
    assert len(differences) <= len(compared) // 1000, differences[:3]


def test_a_dwo_is_found_when_the_build_folder_is_relative_or_gone():
    events = split_orders("clang", "-g", f"-fdebug-prefix-map={Path.cwd()}=.")

    def inlined(*options):
        return {function for location in name(events, "--inline", *options, cwd="/")[0]
                for function, _ in location.inlined if location.path.endswith("/orders")}

    assert {"settle", "process"} <= inlined()
    os.renames("orders.dwo", "kept/orders.dwo")
    shutil.copy("first.dwo", "orders.dwo")
    assert not inlined()
    assert {"settle", "process"} <= inlined("--debug-dir", Path("kept").resolve())


def test_a_unit_without_ranges_and_a_relative_raw_elf():
    run("gcc", "-nostdlib", "-static", "-Wl,--build-id,-Ttext=0x401000", SOURCES / "no_ranges.s", "-o", "old")
    # PSB, MODE.Exec, PSBEND, TIP.PGE at the entry, the leaf's return, TIP.PGD
    Path("old.pt").write_bytes(bytes.fromhex("0282" * 8 + "9901 0223 71001040000000 06 01"))
    events = run("pt-decode", "--raw", "old.pt", "--elf", "old").stdout
    text = rows(run("pt-symbolize", "--lines", "--text", input=events, cwd="/").stdout)
    assert [(row["from_line"], row["to_line"]) for row in text if row["kind"] == "call"] == [("u.c:7", "u.c:2")]


def test_zstd_sections():
    program = orders()
    if run("objcopy", "--compress-debug-sections=zstd", program, status=None).returncode:
        pytest.skip("this objcopy has no zstd")
    assert_call_to_book_is_placed(name(events_of(program), "--lines", "--inline")[0])


def test_dwz_supplement():
    need("dwz")
    program = orders()
    shutil.copy(program, "twin")
    run("dwz", "-m", "shared.debug", "-M", "shared.debug", program, "twin")
    events = events_of(program)
    assert_call_to_book_is_placed(name(events, "--lines", "--inline")[0])

    os.remove("shared.debug")
    os.mkfifo("shared.debug")
    locations, messages = name(events, "--lines", "--inline", timeout=60)
    assert "shared.debug, which is missing" in messages
    assert "handle" in names_in(locations, program)


def test_embedded_dwarf_outlives_the_program():
    program = orders()
    with_dwarf, without = events_of(program, embed="full"), events_of(program)
    program.unlink()
    assert_call_to_book_is_placed(name(with_dwarf, "--lines", "--inline")[0])
    locations, messages = name(without, "--lines")
    assert "handle" in names_in(locations, program)
    assert "no DWARF for" in messages and "orders" in messages and "--embed full" in messages


def test_text_shows_lines_and_inlined_leaves():
    events = events_of(orders("-O0"), level=["--branches"])
    text = rows(run("pt-symbolize", "--text", "--lines", "--inline", input=events).stdout)
    call = next(row for row in text if row["to_name"] == "book")
    assert call["from_line"] == "%s:%d" % line_of("the call to book")
    assert (call["from_name"], call["from_inlined"]) == ("handle", "settle;process")
    branches = [row for row in text if row["from_inlined"] == "check_limit;process"]
    assert {row["from_line"] for row in branches if "taken" in row["kind"]} == {
        "%s:%d" % line_of("the limit")
    }


def test_each_option_adds_only_its_own_part():
    events = events_of(orders())
    for option, has_lines, has_inlined in [("--lines", True, False), ("--inline", False, True)]:
        locations, _ = name(events, option)
        assert any(location.line[1] for location in locations) == has_lines
        assert any(location.inlined for location in locations) == has_inlined


def test_discarded_code_lends_no_lines():
    """The linker leaves a discarded function's line rows at address 0, over the real code."""
    statements = "".join(f"total += {n};\n" for n in range(2000))
    Path("both.c").write_text(
        "volatile int total;\nint main(void)\n{\nreturn total;\n}\nvoid unused(void)\n{\n"
        + statements + "}\n")
    run("gcc", "-g", "-ffunction-sections", "-Wl,--gc-sections", "both.c", "-o", "both")
    locations, _ = name(events_of("./both", level=["--insns"]), "--lines")
    lines = {location.line[1] for location in locations if location.path.endswith("/both")}
    assert max(lines) <= 5


def change_section(program, section, change):
    run("objcopy", "--dump-section", f"{section}=section", program)
    Path("section").write_bytes(change(bytearray(Path("section").read_bytes())))
    run("objcopy", "--update-section", f"{section}=section", program)


def test_cut_line_table_costs_only_lines():
    program = orders()
    events = events_of(program)
    change_section(program, ".debug_line", lambda data: data[:40])
    locations, messages = name(events, "--lines", "--inline")
    ours = [location for location in locations if location.path == str(program)]
    assert "line table is missing or corrupt" in messages
    assert not any(location.line[1] for location in ours)
    assert ["settle", "process"] in [[name for name, _ in each.inlined] for each in ours]


@pytest.mark.parametrize("section", ["info", "abbrev", "line", "str", "rnglists"])
def test_corrupt_dwarf_costs_no_symbol(section):
    program = orders("-static")
    events = events_of(program)
    wanted = [location.name for location in name(events)[0]]
    generator = random.Random(section)

    def corrupt(data):
        for _ in range(4):
            data[generator.randrange(len(data))] = generator.randrange(256)
        return data

    for _ in range(10):
        change_section(orders("-static"), f".debug_{section}", corrupt)
        locations, _ = name(events, "--lines", "--inline", timeout=60)
        assert [location.name for location in locations] == wanted
