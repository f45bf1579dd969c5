"""Which of the target's files the recorder takes: in a container, of another user, or very large."""

import os
import shutil
import struct
import time
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import pytest
from harness import build_program, export, need, run, symbolized
from live import NOBODY, attached, need_check, ordinary_user, started
from recordings import attachment, script

SAMPLE = ["--engine", "sample", "--duration", "300ms"]


@pytest.fixture(autouse=True)
def finding():
    return need_check("sample engine")


@pytest.fixture
def root():
    if os.getuid():
        pytest.skip("other users and containers need root")


@contextmanager
def jit(*words):
    """Gives the process, the address of its generated code, and the path of its perf map on the host."""
    with started(build_program("record/confined.c", "-O2", "-static", "-D_GNU_SOURCE"), *words, stdout=PIPE) as process:
        names = Path(f"/tmp/perf-{process.pid}.map")
        try:
            yield process, int(process.stdout.readline(), 16), names
        finally:
            names.unlink(missing_ok=True)


def record(process):
    with attached(process.pid, *SAMPLE) as recorder:
        return recorder.wait(), recorder.messages


def report(recording):
    return export(symbolized(recording), "--format", "report").decode()


@pytest.mark.parametrize("tmp", ["missing", "a link to the host's", "a link out of the root", "a link inside"])
def test_a_containers_tmp_never_leads_to_the_hosts(root, tmp):
    Path("root/inner").mkdir(parents=True)
    if tmp != "missing":
        Path("root/tmp").symlink_to({"a link to the host's": "/var/../tmp", "a link inside": "/inner"}.get(tmp, "../" * 12 + "tmp"))
    with jit("root=root") as (process, address, names):
        names.write_text(f"{address:x} 10 of_the_host\n")
        Path("root/inner", names.name).write_text(f"{address:x} 10 of_the_container\n")
        recording, _ = record(process)
    assert attachment(recording, "perf map").split()[2:] == ([b"of_the_container"] if tmp == "a link inside" else [])


@pytest.mark.parametrize("harm, reason", [
    (None, None), ("link", "several links"), ("old", "before the process began"), ("owner", "another user"),
    ("symlink", "not a regular file")])
def test_the_map_of_a_process_that_has_dropped_root(root, harm, reason):
    with jit(f"user={NOBODY}") as (process, address, names):
        written = names.with_suffix(".other") if harm in ("link", "symlink") else names
        written.write_text(f"{address:x} 10 made_as_root\n")
        {"link": lambda: names.hardlink_to(written), "symlink": lambda: names.symlink_to(written),
         "old": lambda: os.utime(names, (0, time.time() - 3600)), "owner": lambda: os.chown(names, 1234, 0),
         None: lambda: None}[harm]()
        recording, messages = record(process)
        written.unlink()
    assert ("made_as_root" in report(recording)) == (not harm)
    assert messages.count("is not used") == bool(harm) and (not harm or reason in messages)


def test_pack_does_not_follow_a_link_in_tmp():
    need("perf")
    Path("private").write_text("root:secret\n")
    with jit() as (process, _, names):
        names.symlink_to(Path("private").resolve())
        run("perf", "record", "--no-buildid-cache", "-e", "task-clock:u", "-o", "perf.data", "-p", process.pid, "sleep", 0.1)
        assert "is a link" in run("pt-record", "pack", "perf.data", "-o", "t.ptrec").stderr
    assert attachment("t.ptrec", "perf map") == b""


def test_of_a_large_map_only_the_names_that_still_hold_are_stored():
    with jit() as (process, address, names):
        superseded = f"{address + 64:x} 10 compiled_again_and_again\n" * 200_000
        unmapped = "".join(f"{0x1000 + 16 * i:x} 10 of_code_that_is_gone\n" for i in range(200_000))
        kept = [f"{address:x} 10 compiled_first\n", f"{address + 64:x} 10 compiled_last\n", f"{address + 128:x} 10 unfini"]
        names.write_text(kept[0] + superseded + unmapped + kept[1] + kept[2])
        with attached(process.pid, "--engine", "sample") as recorder:
            time.sleep(0.2)
            print("shed", file=names.open("a"), flush=True)
            recording = recorder.stop()
    assert attachment(recording, "perf map").decode() == "".join(kept) + "shed\n"
    assert "compiled_first" in report(recording)


def test_so_it_is_for_a_large_jitdump():
    def load(at, name):
        body = struct.pack("<IIQQQQ", 1, 1, at, at, 16, 0) + name + b"\0" + bytes(16)
        return struct.pack("<IIQ", 0, 16 + len(body), 1) + body

    header = struct.pack("<6IQQ", 0x4A695444, 1, 40, 62, 0, 1, 0, 0)
    Path("jit-1.dump").write_bytes(header)
    with jit("keep=jit-1.dump") as (process, address, _), Path("jit-1.dump").open("ab") as dump:
        kept = [load(address + 32, b"first"), load(address + 64, b"last")]
        dump.write(load(address + 64, b"again") + kept[0] + load(address + 64, b"again") * 150_000 + kept[1])
        dump.flush()
        recording, _ = record(process)
    assert attachment(recording, "jitdump") == header + b"".join(kept)


@pytest.mark.parametrize("options", [[], ["--trigger", "marker"]], ids=["plain", "trigger"])
@pytest.mark.parametrize("command, reason", [("capable", "has file capabilities"), ("script", "has file capabilities"),
                                             ("unreadable", "is not readable")])
def test_a_program_that_would_lose_its_events_or_capabilities_is_refused(root, command, reason, options):
    with ordinary_user() as (folder, identity):
        Path(shutil.copy(script(), folder / "unreadable")).chmod(0o711)
        # Revision 2, effective, with CAP_NET_BIND_SERVICE permitted.
        os.setxattr(shutil.copy(script(), folder / "capable"), "security.capability", struct.pack("<5I", 0x2000001, 1 << 10, 0, 0, 0))
        (folder / "script").write_text(f"#! {folder}/capable\n")
        (folder / "script").chmod(0o755)
        done = run(folder / "pt-record", "run", "--engine", "sample", *options, f"./{command}", status=126, **identity)
        assert reason in done.stderr and done.stdout == b""
        run("pt-record", "run", "--engine", "sample", *options, "-o", "as-root", folder / "capable", "hit=1")
