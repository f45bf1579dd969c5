"""Runs the four tools as a user would. Each test starts in an empty folder of its own."""

import fcntl
import hashlib
import os
import re
import shutil
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("PT_BUILD", ROOT / "build")).resolve()
PROGRAMS = ROOT / "tests" / "programs"
CORPUS = Path(os.environ.get("PT_CORPUS", ROOT.parent / "shared" / "traces")).resolve()
# Third-party test tools that `make deps` and the tests download, kept between builds.
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pt-tools"
# A pattern for the frames through which glibc 2.41 makes a system call that can block.
CANCELLATION_FRAMES = r"(;__(internal_)?syscall_cancel(_arch)?)*"

os.environ["PATH"] = f"{BUILD / 'bin'}{os.pathsep}{os.environ['PATH']}"


def run(*command, status=0, **options):
    """Returns the finished process, with bytes in .stdout and text in .stderr."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("stdout", subprocess.PIPE)
    done = subprocess.run([str(word) for word in command], stderr=subprocess.PIPE, **options)
    done.stderr = done.stderr.decode(errors="replace")
    assert status is None or done.returncode == status, f"{command}: {done.stderr}"
    return done


def shell(script, **options):
    return run("bash", "-o", "pipefail", "-c", script, **options)


def await_condition(holds, process=None):
    """Polls until holds() is true. Fails after a minute, or if the process that should make it so has ended."""
    deadline, pause = time.monotonic() + 60, 0.001
    while True:
        has_ended = process is not None and process.poll() is not None
        if holds():
            return
        assert not has_ended, f"{process.args} has ended"
        assert time.monotonic() < deadline, "the condition did not come to hold"
        time.sleep(pause)
        pause = min(pause * 1.2, 0.05)


def rows(output):
    """Tab-separated output with a header line, as a list of dicts."""
    header, *lines = output.decode().removesuffix("\n").split("\n")
    return [dict(zip(header.split("\t"), line.split("\t"), strict=True)) for line in lines]


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed; run `make deps`")


def python_with_perf_support():
    """Debian 12's Python is too old for -X perf."""
    if shutil.which("python3") and run("python3", "-c", "import sys; sys.exit(sys.hexversion < 0x30c0000)",
                                       status=None).returncode == 0:
        return Path(run("python3", "-c", "import sys; print(sys.executable)").stdout.decode().strip())
    installed = CACHE / "python3.12/bin/python3"
    if sys.version_info >= (3, 12):
        return sys.executable
    if not installed.exists() and shutil.which("micromamba"):
        run("micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix", installed.parents[1],
            "python=3.12")
    found = installed if installed.exists() else shutil.which("python3.12") or shutil.which("python3.13")
    return found or pytest.skip("Python 3.12 is not installed, nor is micromamba")


def node_without_inlining():
    """The flags for that. Each of V8's optimising compilers has its own."""
    known = run("node", "--v8-options").stdout.decode()
    return [f"--no-{flag}" for flag in ("turbo-inlining", "maglev-inlining") if f"--{flag} " in known]


def corpus(name):
    if not (CORPUS / name).exists():
        pytest.skip(f"{name} is not in PT_CORPUS, the folder of traces from real CPUs")
    return CORPUS / name


def test_tool(name):
    """A program built from tests/tools/NAME.c."""
    return BUILD / "tests" / "tools" / name


test_tool.__test__ = False


def build_program(source, *flags, compiler=None, name=None):
    """Compiles tests/programs/SOURCE once for each set of flags. Copy it before changing it."""
    source = PROGRAMS / source
    compiler = compiler or {".cpp": "g++", ".go": "go"}.get(source.suffix, "gcc")
    need(compiler)
    inputs = [source, *sorted(source.parent.glob("*.h"))]
    key = repr((shutil.which(compiler), flags, name, [path.read_bytes() for path in inputs]))
    folder = BUILD / "tests" / "programs" / hashlib.sha256(key.encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    program = folder / (name or source.stem)
    words = ["build", "-o", program, *flags, source] if compiler == "go" else [source, "-o", program, *flags]
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            run(compiler, *words)
    return program


def address_of(symbol, file):
    """The link-time address of a symbol as nm lists it, with its type: "T main"."""
    return int(re.search(rf"^(\w+) {re.escape(symbol)}$", run("nm", file).stdout.decode(), re.M)[1], 16)


def record(*command, options=("--full-execution",), output="trace.ptrec", status=0):
    run("pt-record", "run", "--engine", "software", *options, "-o", output, "--", *command,
        status=status)
    return Path(output).resolve()


def without_build_ids(perf_data):
    """Empties their list in a file from `pt-record unpack`, where it is the first section after the data."""
    data = bytearray(perf_data.read_bytes())
    struct.pack_into("<Q", data, sum(struct.unpack_from("<QQ", data, 40)) + 8, 0)
    perf_data.write_bytes(data)


def decode(*arguments, **options):
    """The events of `pt-decode --text`."""
    return rows(run("pt-decode", "--text", *arguments, **options).stdout)


def symbolized(recording, decode_options=(), symbolize_options=()):
    """The output of pt-symbolize."""
    events = run("pt-decode", *decode_options, recording).stdout
    return run("pt-symbolize", *symbolize_options, input=events).stdout


def export(stream, *options):
    return run("pt-export", *options, input=stream).stdout
