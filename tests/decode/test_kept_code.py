"""What saves work from one recording to the next, or between copies of JIT code, changes no event."""

import shutil
from pathlib import Path

import pytest
from harness import address_of, build_program, decode, record, rows, run, symbolized


def tiny(output, patched=False):
    """All have one build id. The patched one's first call of branch() does nothing."""
    program = Path(shutil.copy(build_program("decode/tiny.c", "-O1", "-nostdlib", "-static", "-Wl,--build-id"), "tiny"))
    if patched:
        data = bytearray(program.read_bytes())
        call = data.index(b"\xe8", address_of("T _start", program) - 0x400000)
        data[call:call + 5] = b"\x90" * 5
        program.write_bytes(data)
    return record(program.resolve(), output=output)


def growth(*arguments, **options):
    return record(build_program("decode/growth.c", "-O1", "-fno-optimize-sibling-calls"), *arguments, **options)


def named(recording):
    return rows(symbolized(recording, ["--strict"], ["--text"]))


@pytest.mark.parametrize("options", [["-j", "1"], ["-j", "3", "--insns", "--counts"]])
def test_one_run_gives_what_a_run_for_each_file_does(options):
    plain, patched = tiny("plain"), tiny("patched", patched=True)
    assert len(decode(patched)) < len(decode(plain))
    jit, other_jit = growth("jit", 300, output="jit"), growth("reuse", output="reuse")
    files = [plain, patched, plain, jit, other_jit, patched, jit, plain]
    apart = {file: run("pt-decode", "--strict", *options, file).stdout for file in set(files)}
    assert run("pt-decode", "--strict", *options, *files).stdout == b"".join(apart[file] for file in files)


def test_a_page_that_fills_function_by_function():
    events = named(growth("jit", 300))
    callers = [event["from_name"] for event in events if event["kind"] == "call" and event["from_name"].startswith("jit_")]
    assert callers == [f"jit_{number}" for number in range(300)]


def test_a_zero_displacement_that_has_run_is_no_blank():
    events = named(growth("reuse"))
    assert [event["kind"] for event in events if event["from_name"].startswith("stub_0")] == ["return", "jump"]
