"""What one function is: its parts and labels belong to it, and another of its name does not."""

import json
from pathlib import Path

import pytest
from export.reading import words_of
from harness import address_of, export, need, record, rows, run, symbolized

STATIC = """
static __attribute__((noinline)) void flush(int n) { for (volatile int i = 0; i < n; i++); }
void %s(int n) { flush(n); }
"""
MAIN = """
void log_line(int), commit(int);
int main(void)
{
	for (int i = 0; i < 50; i++)
		log_line(10);
	for (int i = 0; i < 5; i++)
		commit(i == 3 ? 50000 : 5000);
}
"""


def statics(*order):
    Path("log.c").write_text(STATIC % "log_line")
    Path("store.c").write_text(STATIC % "commit")
    Path("main.c").write_text(MAIN)
    run("gcc", "-O1", *order, "main.c", "-o", "server")
    return symbolized(record("./server"))


def flushes(table, column):
    return {row["origin"].split(",")[1]: row[column] for row in rows(table) if row["name"] == "flush"}


def test_two_statics_of_one_name():
    stream = statics("log.c", "store.c")
    report = export(stream, "-f", "report")
    assert flushes(report, "calls") == {"log.c": "50", "store.c": "5"}
    assert {row["origin"] for row in rows(report) if row["name"] == "main"} == {"-"}
    assert flushes(export(stream, "-f", "tsv"), "name").keys() == {"log.c", "store.c"}

    origin = f"server+{address_of('t flush', 'server'):#x},log.c"
    for where in (origin, origin.split(",")[0], "log.c"):
        picked = export(stream, "-f", "jsonl", "--only", f"flush@{where}", "--depth", "1").splitlines()
        assert [json.loads(line)["origin"] for line in picked] == [origin] * 50

    words = words_of(stream, "--explain", "flush")
    assert ",store.c: the slowest of 5 calls" in words and "their calls are left out" in words
    assert "several functions" in run("pt-export", "--histogram", "flush", input=stream).stderr
    assert "several functions" not in run("pt-export", "--histogram", "flush@log.c", input=stream).stderr
    assert b"flush 55\n" in export(stream, "-f", "folded", "--weight", "calls", "--only", "flush")

    Path("other.ptev").write_bytes(statics("store.c", "log.c"))
    assert flushes(export(stream, "--diff", "other.ptev"), "other_calls") == {"log.c": "50", "store.c": "5"}


def paths_below_main(program):
    folded = export(symbolized(record(program)), "-f", "folded", "--weight", "calls", "--only", "main")
    return {line for line in folded.decode().splitlines() if "[" not in line}


@pytest.mark.parametrize("flags", ["-fbasic-block-sections=all",
                                   "-fbasic-block-sections=all -funique-basic-block-section-names"])
def test_basic_block_sections(flags):
    need("clang", "ld.lld")
    Path("blocks.c").write_text("""
volatile int sink;
__attribute__((noinline)) void odd(void) { sink++; }
__attribute__((noinline)) void work(int n) { for (int i = 0; i < n; i++) if (sink & 1) sink++; else odd(); sink += 2; }
int main(int argc, char **argv) { work(10 * argc); work(10 * argc); return 0; }
""")
    run("clang", "-O2", *flags.split(), "-fuse-ld=lld", "blocks.c", "-o", "blocks")
    assert b"work.__part." in run("nm", "blocks").stdout
    assert paths_below_main("./blocks") == {"main 1", "main;work 2", "main;work;odd 10"}


@pytest.mark.parametrize("suffix", [".cold", ".cold.1", ".part.0", ".__part.3", ".warm", ".eh", ".row"])
def test_a_part_or_a_label_belongs_to_its_function(suffix):
    typed = "" if suffix == ".row" else f".type work{suffix}, @function"
    Path("parts.s").write_text(f"""
        .globl main, work
        .type main, @function; .type work, @function; .type leaf, @function; {typed}
main:   call work
        call work
        xor %eax, %eax
        ret
        .size main, . - main
work:   mov $3, %ecx
1:      jmp work{suffix}
2:      loop 1b
        ret
        {typed and ".size work, . - work"}
work{suffix}:
        call leaf
        jmp 2b
        {typed and f".size work{suffix}, . - work{suffix}"}
leaf:   ret
        .size leaf, . - leaf
        .section .note.GNU-stack, "", @progbits
""")
    run("gcc", "parts.s", "-o", "parts")
    assert paths_below_main("./parts") == {"main 1", "main;work 2", "main;work;leaf 6"}
