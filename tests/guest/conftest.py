"""The real pt-record on real kernels, with a stand-in PT device. Each test sends its own scenario to
a guest that stays up, so `-k` runs only the scenarios that are asked for."""

import os
from pathlib import Path

import planted
import pytest
from guest.machine import HERE, KERNELS, Guest
from harness import BUILD, build_program, corpus, need, record, run, test_tool
from hooks.scenes import scenes
from recordings import answers, items, plugin, script
from sampling import perf_reports

REAL_TRACE = "841a2b04"
MANY_CPUS = 16
EACH_KERNEL = [pytest.param(kernel, marks=pytest.mark.xdist_group(kernel)) for kernel in KERNELS]


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.guest)


def untimed(trace, path):
    path.write_bytes(run(test_tool("pt-record/untime"), input=trace).stdout)
    return path


def replay_files(work):
    """Traces for the device to deliver: one from the software engine, and one from a real CPU."""
    program = build_program("../demo/server.c", "-O2", "-static")
    recording = record(program, "20", output=work / "reference.ptrec")
    trace = b"".join(piece["bytes"] for piece in items(recording, "trace"))
    found = {"replay/software": program, "replay/software.ptrec": recording,
             "replay/software.pt": untimed(trace, work / "software.pt")}
    hello = Path(os.environ.get("PT_IMAGES", "/nonexistent"), REAL_TRACE, "hello")
    if hello.exists():
        trace = corpus(f"dynamorio/{REAL_TRACE}.pt").read_bytes()
        found |= {"replay/real": hello, "replay/real.pt": untimed(trace, work / "real.pt")}
    return found


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """What the guest's file system holds, by its path there."""
    need("strace", "perf")
    return {
        **{f"bin/{tool}": BUILD / "bin" / tool for tool in ("pt-record", "pt-decode", "pt-symbolize")},
        "bin/items": test_tool("pt-record/items"),
        "bin/strace": run("which", "strace").stdout.decode().strip(),
        "bin/perf": run("which", "perf").stdout.decode().strip(),
        "bin/every_option": perf_reports.program(),
        "bin/answers": answers(),
        "bin/script": script(),
        "bin/scenes": scenes(),
        "bin/visitor": build_program(HERE / "visitor.c", "-O2", "-pthread", "-D_GNU_SOURCE"),
        "bin/secrets": planted.program(executable_stack=True),
        "bin/prologues": build_program("record/prologues.c", "-O2"),
        "bin/releases": build_program("samples/releases.go"),
        "bin/confined": build_program("record/confined.c", "-O2", "-static", "-D_GNU_SOURCE"),
        "bin/replay": build_program("record/replay.c", "-O2", "-D_GNU_SOURCE", "-fPIE", "-pie"),
        "lib/old_kernel.so": build_program(HERE / "old_kernel.c", "-O2", "-shared", "-fPIC", "-D_GNU_SOURCE"),
        "lib/plugin.so": plugin(),
        # The build may be in a folder that the guest mounts something over.
        "lib/libpt-tools.so.1": BUILD / "lib/libpt-tools.so.1",
        **replay_files(tmp_path_factory.mktemp("replay")),
    }


@pytest.fixture(scope="session", params=EACH_KERNEL)
def guest(request, files, tmp_path_factory):
    machine = Guest(request.param, tmp_path_factory.mktemp("guest"), files, cpus=2)
    yield machine
    machine.shut_down()


@pytest.fixture(scope="module")
def large_guest(guest, files, tmp_path_factory):
    machine = Guest(guest.kernel, tmp_path_factory.mktemp("guest"), files, cpus=MANY_CPUS)
    yield machine
    machine.shut_down()
