"""A recording of samples has all that its stacks need, and no more."""

import bisect
import os
import re
import shutil
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest
import streams
from harness import build_program, decode, export, need, rows, run, symbolized
from live import attached, await_file, need_check, redis, started
from recordings import attachment, files_with_code, hits, info, items, script

SAMPLE = ["--engine", "sample"]


@pytest.fixture(autouse=True)
def finding():
    return need_check("sample engine")


def names_in(recording):
    return {row["name"] for row in rows(export(symbolized(recording), "--format", "report"))}


def files_in_stacks(recording):
    return {location.path for location in streams.locations(symbolized(recording))} - {"", "[kernel]"}


def lasting(kallsyms):
    """Address, kind and name of each symbol but those of BPF programs, which leave the kernel with their recorder."""
    return {tuple(line.split()[:3]) for line in kallsyms.splitlines() if not line.endswith("[bpf]")}


def kernel_symbols():
    return lasting(Path("/proc/kallsyms").read_text())


def test_a_second_of_redis_is_small_and_has_just_its_kernel_symbols(finding):
    with redis() as server, started(*server.load("-l"), stdout=DEVNULL):
        with attached(server.pid, *SAMPLE, "--duration", "1s") as recorder:
            recording = recorder.wait()
    assert recording.stat().st_size < 3_000_000
    assert not [path for path in files_with_code(recording) if re.search("libssl|libcrypto|libsystemd", path)]
    assert files_in_stacks(recording) <= files_with_code(recording)
    if finding != "yes":
        return
    stored = lasting(attachment(recording, "kallsyms").decode())
    shown = names_in(recording) | {row["name"] for row in rows(export(symbolized(recording), "--format", "tsv"))}
    assert 20 < len(stored) < 2000 and stored <= kernel_symbols()
    assert "do_syscall_64" in {line[2] for line in stored} and any("epoll" in name for name in shown)


def test_kernel_frames_are_named_as_all_of_kallsyms_would_name_them(finding):
    """Each snapshot adds its own symbols to those of the earlier ones."""
    if finding != "yes":
        pytest.skip(f"sampling the kernel needs root: {finding}")
    run("pt-record", "run", *SAMPLE, "--sample-rate", 5000, "--full-execution", "-o", "t.ptrec", "--", "sh", "-c",
        "dd if=/dev/zero of=/dev/null bs=1 count=300000; sleep 0.2; find /proc/self/ /sys/kernel; sleep 0.2; ls -R /etc")
    functions = sorted((int(address, 16), name) for address, kind, name in kernel_symbols() if kind in "tTwW")
    frames = {(int(event["from"], 16), event["from_name"]) for event in rows(symbolized("t.ptrec", [], ["--text"]))
              if event["kind"] == "sample" and event["from"].startswith("0xffff")}
    assert len(frames) > 50 and len(items("t.ptrec", "attachment")) > 1
    for address, name in frames:
        start = functions[bisect.bisect(functions, (address + 1, "")) - 1][0]
        aliases = functions[bisect.bisect(functions, (start, "")):bisect.bisect(functions, (start + 1, ""))]
        assert name in [alias for _, alias in aliases] or address - start > 256 << 10


def test_a_file_is_stored_by_the_first_snapshot_that_needs_it():
    late = Path(shutil.copy(script(), "late")).resolve()
    run("pt-record", "run", *SAMPLE, "-o", "t.ptrec", "--", "sh", "-c",
        f"{script()} busy=100; kill -USR2 $PPID; sleep 0.3; {late} busy=100; rm {late}")
    order = items("t.ptrec", "image", "part", "snapshot")
    (late_id,) = [item["id"] for item in order if item.get("path") == str(late)]
    assert order.index({"item": "snapshot", "number": 1, "bytes": b""}) < [item.get("image") for item in order].index(late_id)
    assert {"busy", "main"} <= names_in("t.ptrec")
    assert str(late) in files_in_stacks("t.ptrec") <= files_with_code("t.ptrec")


def test_a_file_that_no_snapshot_can_need_is_let_go_and_not_stored():
    gone = Path(shutil.copy(script(), "gone")).resolve()
    with (started("sh", "-c", f"read _; {gone} busy=200; rm {gone}; exec {script()} touch=done bursts=99999", stdin=PIPE) as shell,
          attached(shell.pid, *SAMPLE) as recorder):
        print(file=shell.stdin, flush=True)
        await_file("done")
        maps = Path(f"/proc/{recorder.process.pid}/maps")
        time.sleep(5)
        assert str(gone) not in maps.read_text()
        recording = recorder.stop()
    assert str(gone) not in files_with_code(recording) and str(script()) in files_with_code(recording)


def test_a_file_that_is_rewritten_before_the_snapshot_does_not_pass_for_the_old_one():
    large = build_program("record/script.c", "-O2", "-pthread", "-D_GNU_SOURCE", "-static", "-g3")
    Path("program").write_bytes(large.read_bytes() + bytes(1 << 20))
    Path("program").chmod(0o755)
    done = run("pt-record", "run", *SAMPLE, "-o", "t.ptrec", "--", "sh", "-c",
               f"./program busy=400; dd if={script()} of=program conv=notrunc status=none")
    assert "program was truncated or rewritten" in done.stderr
    assert str(Path("program").resolve()) not in files_with_code("t.ptrec") and "busy" not in names_in("t.ptrec")


def test_pack_keeps_only_the_files_that_samples_touch():
    need("perf")
    with started(script(), "busy=600000", env=os.environ | {"LD_PRELOAD": "libm.so.6"}) as process:
        time.sleep(0.2)
        run("perf", "record", "--no-buildid-cache", "-e", "task-clock:u", "-g", "-o", "perf.data", "-p", process.pid, "sleep", 0.3)
    run("pt-record", "pack", "perf.data", "-o", "t.ptrec")
    assert any("libm.so" in line for line in info("t.ptrec")["image"])
    assert not [path for path in files_with_code("t.ptrec") if "libm.so" in path]
    assert export(symbolized("t.ptrec"), "--format", "report") == export(symbolized("perf.data"), "--format", "report")


@pytest.mark.parametrize("mode", [["--multi-snapshot"], ["--keep-slowest", 5]], ids=["multi", "slowest"])
def test_a_long_call_keeps_its_start_when_another_gets_a_snapshot_first(mode, finding):
    need_check("breakpoints")
    program = build_program("record/long_call.c", "-O2", "-pthread")
    run("pt-record", "run", *SAMPLE, "--trigger", "handle", "--slower-than", "500ms", *mode, "-o", "t.ptrec", "--", program)
    *_, short, long = hits("t.ptrec")
    assert short["dur_ns"] < 4e9 < 6e9 <= long["dur_ns"]
    calls = rows(export(symbolized("t.ptrec"), "--format", "tsv"))
    assert sum(int(call["dur_ns"]) for call in calls if call["name"] == "load_index") > 0.9e9
    early = [event["kind"] for event in decode("t.ptrec") if int(event["time_ns"]) < short["time_ns"] - short["dur_ns"] - 3.1e9]
    assert early.count("timed-call") >= 45
    assert early.count("wakeup") >= 45 or "wake-ups" not in info("t.ptrec")


def test_very_many_mappings():
    with started(build_program("record/churn.c", "-O2", "-pthread", "-D_GNU_SOURCE"), "mappings", 60000, stdout=PIPE) as process:
        process.stdout.readline()
        with attached(process.pid, *SAMPLE, "--duration", "50ms") as recorder:
            recording = recorder.wait()
    assert len(items(recording, "sideband")) > 60000 and "pause" in names_in(recording)
