"""What saves work from one recording to the next, or between copies of JIT code, changes no event."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from harness import address_of, build_program, decode, record, rows, run, symbolized, without_build_ids


def tiny_bytes(version):
    """All but "rebuilt" have one build id. In "patched", the first call of branch() does nothing."""
    program = build_program("decode/tiny.c", "-O0" if version == "rebuilt" else "-O1", "-nostdlib", "-static", "-Wl,--build-id")
    if version == "stripped":
        run("strip", "-o", "stripped", program)
        return Path("stripped").read_bytes()
    data = bytearray(program.read_bytes())
    if version == "patched":
        call = data.index(b"\xe8", address_of("T _start", program) - 0x400000)
        data[call:call + 5] = b"\x90" * 5
    return data


def tiny(output, version="plain"):
    program = Path("tiny").resolve()
    program.write_bytes(tiny_bytes(version))
    program.chmod(0o755)
    return record(program, output=output)


def perf_data(recording, has_build_ids):
    folder = Path(f"{recording}.unpacked")
    run("pt-record", "unpack", recording, folder)
    if not has_build_ids:
        without_build_ids(folder / "perf.data")
    return folder / "perf.data"


def let_files_settle():
    """A file that has only just changed is not kept, which would leave nothing to test."""
    time.sleep(0.05)


def assert_one_run_is_as_many(files, *options):
    let_files_settle()
    apart = {file: run("pt-decode", "--strict", *options, file).stdout for file in set(files)}
    assert run("pt-decode", "--strict", *options, *files).stdout == b"".join(apart[file] for file in files)


def growth(*arguments, **options):
    return record(build_program("decode/growth.c", "-O1", "-fno-optimize-sibling-calls"), *arguments, **options)


def named(recording):
    return rows(symbolized(recording, ["--strict"], ["--text"]))


@pytest.mark.parametrize("options", [["-j", "1"], ["-j", "3", "--insns", "--counts"]])
def test_one_run_gives_what_a_run_for_each_file_does(options):
    plain, patched = tiny("plain"), tiny("patched", "patched")
    assert len(decode(patched)) < len(decode(plain))
    jit, other_jit = growth("jit", 300, output="jit"), growth("reuse", output="reuse")
    assert_one_run_is_as_many([plain, patched, plain, jit, other_jit, patched, jit, plain], *options)


@pytest.mark.parametrize("jobs", ["1", "3"])
@pytest.mark.parametrize("place, has_build_ids", [("path", True), ("path", False), ("symfs", True), ("symfs", False), ("cache", True)])
def test_so_it_does_for_perf_data(place, has_build_ids, jobs, monkeypatch):
    program = Path(shutil.copy(build_program("decode/growth.c", "-O1", "-Wl,--build-id"), "growth")).resolve()
    recordings = [record(program, "calls", count, output=count) for count in ("10", "3000")]
    short, long = (perf_data(recording, has_build_ids) for recording in recordings)
    if place == "cache":
        build_id = run("readelf", "-n", program).stdout.decode().split("Build ID: ")[1].split()[0]
        entry = Path("cache/.build-id", build_id[:2], build_id[2:])
        entry.mkdir(parents=True)
        shutil.copy(program, entry / "elf")
        monkeypatch.setenv("PERF_BUILDID_DIR", "cache")
    if place != "path":
        program.unlink()
    options = ["--symfs", long.parent / "symfs"] if place == "symfs" else []
    assert_one_run_is_as_many([short, long, recordings[0], long, short], "-j", jobs, *options)


def test_a_file_on_disk_is_not_taken_for_an_embedded_one_with_its_build_id():
    plain, patched = tiny("plain"), tiny("patched", "patched")
    on_disk = perf_data(patched, has_build_ids=True)
    assert_one_run_is_as_many([plain, on_disk, plain, on_disk])


@pytest.mark.parametrize("has_build_ids", [True, False])
@pytest.mark.parametrize("in_place", [True, False])
@pytest.mark.parametrize("version", ["rebuilt", "patched", "stripped"])
def test_a_file_that_changes_during_the_run_is_read_again(version, in_place, has_build_ids):
    second = perf_data(tiny("second", version), has_build_ids).read_bytes()
    first = perf_data(tiny("first"), has_build_ids)
    wanted = run("pt-decode", "--strict", first).stdout
    program, before = Path("tiny"), os.stat("tiny")
    os.mkfifo("later")
    let_files_settle()
    with open("events", "wb") as events, subprocess.Popen(["pt-decode", "--strict", first, "later"], stdout=events) as decoder:
        with open("later", "wb") as later:  # which waits until the first input is done
            if not in_place:
                program.unlink()
            program.write_bytes(tiny_bytes(version))
            os.utime(program, ns=(before.st_atime_ns, before.st_mtime_ns))
            let_files_settle()
            later.write(second)
    assert decoder.returncode == 0
    os.unlink("later")
    Path("later").write_bytes(second)
    assert Path("events").read_bytes() == wanted + run("pt-decode", "--strict", "later").stdout


def test_a_page_that_fills_function_by_function():
    events = named(growth("jit", 300))
    callers = [event["from_name"] for event in events if event["kind"] == "call" and event["from_name"].startswith("jit_")]
    assert callers == [f"jit_{number}" for number in range(300)]


def test_a_zero_displacement_that_has_run_is_no_blank():
    events = named(growth("reuse"))
    assert [event["kind"] for event in events if event["from_name"].startswith("stub_0")] == ["return", "jump"]
