"""Wherever a program keeps a secret, and however it is recorded, the recording does not have it."""

import os
import shutil
from pathlib import Path
from subprocess import PIPE

import pytest
from harness import PROGRAMS, build_program, need, run
from hooked import hooked
from live import attached, need_check, ordinary_user, started
from planted import leaked, make_secrets, plain_bytes, program
from recordings import info, items

SAMPLE = ["--engine", "sample", "--sample-rate", "4000"]
SOFTWARE = ["--engine", "software"]
SLOW_CALLS = ["--trigger", "handle", "--slower-than", "1us"]
LAYOUTS = {"plain": (False, []), "executable stack": (True, []), "all executable": (True, ["all-executable"])}
GENERATED_CALL = b"\x55\x48\x89\xe5\xff\xd7"


@pytest.fixture
def secrets(request):
    need_check("sample engine")
    return make_secrets(request.node.name)


def environment(secrets):
    return os.environ | {"PASSWORD": secrets[-1]}


def by_kind(secrets, printed):
    kinds = printed[:printed.index("ready")]
    assert len(kinds) == 18
    return dict(zip(kinds, secrets)) | {"environment": secrets[-1]}


def run_program(secrets, recorder, layout, *words, status=0):
    executable_stack, more = LAYOUTS[layout]
    done = run(*recorder, "--", program(executable_stack), *words, *more, input="".join(secrets).encode(),
               env=environment(secrets), status=status)
    return by_kind(secrets, done.stdout.decode().splitlines())


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("mode", [
    SAMPLE, [*SAMPLE, "--full-execution", "--embed", "full"], [*SAMPLE, *SLOW_CALLS, "--keep-slowest", "3", "--store", "code"],
    SOFTWARE, [*SOFTWARE, "--full-execution", "--sample-rate", "4000"], [*SOFTWARE, *SLOW_CALLS, "--max-snapshots", "3"],
], ids=lambda words: " ".join(words[1:]))
def test_a_command(secrets, mode, layout):
    planted = run_program(secrets, ["pt-record", "run", *mode, "-o", "t.ptrec"], layout, 400 if mode[1] == "sample" else 10)
    data = plain_bytes(Path("t.ptrec"), *Path().glob("code/*.ptcode"))
    assert leaked(data, planted) == []
    assert any(GENERATED_CALL in page["bytes"] for page in items("t.ptrec", "memory")), "what did run is kept"


@pytest.mark.parametrize("layout", ["plain", "all executable"])
def test_a_program_with_hooks(secrets, layout):
    built = hooked("record/secrets.c", "-O2", "-pthread", "-D_GNU_SOURCE")
    done = run("pt-record", "run", "--engine", "instrument", "--sample-rate", 4000, "-o", "t.ptrec", "--", built, 400,
               *LAYOUTS[layout][1], input="".join(secrets).encode(), env=environment(secrets))
    assert leaked(plain_bytes(Path("t.ptrec")), by_kind(secrets, done.stdout.decode().splitlines())) == []
    assert any(GENERATED_CALL in page["bytes"] for page in items("t.ptrec", "memory")), "what did run is kept"


@pytest.mark.parametrize("mode", [SAMPLE, SOFTWARE], ids=["sample", "software"])
def test_a_crash(secrets, mode):
    planted = run_program(secrets, ["pt-record", "run", *mode, "-o", "t.ptrec"], "executable stack", 10, "crash", status=134)
    assert leaked(plain_bytes(Path("t.ptrec")), planted) == []


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_an_attached_process(secrets, layout, user):
    executable_stack, more = LAYOUTS[layout]
    with ordinary_user() as (folder, identity):
        folder.chmod(0o777)
        options = identity if user == "ordinary" else {}
        with started(shutil.copy(program(executable_stack), folder), 600000, *more, stdin=PIPE, stdout=PIPE,
                     env=environment(secrets), **options) as process:
            print("".join(secrets), file=process.stdin, flush=True)
            planted = by_kind(secrets, [*(line.strip() for line in iter(process.stdout.readline, "ready\n")), "ready"])
            with attached(process.pid, *SAMPLE, "--duration", "400ms", program=[folder / "pt-record"], **options) as recorder:
                recording = recorder.wait()
    assert info(recording)["samples"] and leaked(plain_bytes(recording), planted) == []


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_packed_perf_data(secrets, layout):
    need("perf")
    perf = ["perf", "record", "--no-buildid-cache", "-e", "task-clock:u", "--call-graph", "dwarf,32768", "-o", "perf.data"]
    planted = run_program(secrets, perf, layout, 200)
    assert "stack" in leaked(Path("perf.data").read_bytes(), planted), "the search finds what is there"
    run("pt-record", "pack", "perf.data", "-o", "t.ptrec")
    assert leaked(plain_bytes(Path("t.ptrec")), planted) == []


def runtime(name):
    """Each reads two secrets into its heap, and keeps its compiled code busy with them."""
    sources = PROGRAMS / "secrets"
    if name == "go":
        return [build_program("secrets/holder.go")]
    need(name)
    return {"python3": ["python3", sources / "holder.py"], "node": ["node", "--perf-basic-prof", sources / "holder.js"],
            "java": ["java", "-XX:TieredStopAtLevel=1", sources / "Holder.java"]}[name]


@pytest.mark.parametrize("name", ["python3", "node", "java", "go"])
def test_a_runtime_whose_memory_is_executable(secrets, name):
    """Go's program is static, and stays as it is."""
    library = build_program("secrets/all_executable.c", "-shared", "-fPIC", "-zexecstack", name="all_executable.so")
    planted = {"string": secrets[0], "bytes": secrets[1], "environment": secrets[-1]}
    with started(*runtime(name), stdin=PIPE, stdout=PIPE, env=environment(secrets) | {"LD_PRELOAD": str(library)}) as process:
        print(*secrets[:2], sep="\n", file=process.stdin, flush=True)
        assert process.stdout.readline() == "ready\n"
        assert name == "go" or any(" rwxp " in line and "[stack]" in line for line in open(f"/proc/{process.pid}/maps"))
        for mode in ([], ["--full-execution"]):
            with attached(process.pid, *SAMPLE, *mode, "--duration", "300ms") as recorder:
                recording = recorder.wait()
            assert info(recording)["samples"] and leaked(plain_bytes(recording), planted) == []
    Path(f"/tmp/perf-{process.pid}.map").unlink(missing_ok=True)
