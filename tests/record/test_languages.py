"""Runs the examples of docs/languages.md, and triggers on names that a JIT gives."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import PROGRAMS, ROOT, export, need, python_with_perf_support, run, symbolized
from live import need_check
from recordings import hits

SOURCES = PROGRAMS / "languages"


@pytest.fixture(autouse=True)
def remove_perf_maps():
    yield
    if Path("app.ptrec").exists():
        for hit in hits("app.ptrec"):
            Path(f"/tmp/perf-{hit['pid']}.map").unlink(missing_ok=True)


@pytest.mark.parametrize("language, tool, culprit", [
    ("Python", None, "py::rebuild_index"), ("Node", "node", "rebuildIndex"), ("Java", "javac", "rebuildIndex"),
    ("Go", "go", "main.rebuildIndex"),
])
def test_the_documented_example_blames_the_slow_function(language, tool, culprit):
    need_check("breakpoints")
    shutil.copytree(SOURCES, ".", dirs_exist_ok=True)
    if tool:
        need(tool)
    else:
        os.symlink(python_with_perf_support(), "python3")
    if language == "Java":
        run("javac", "-J-XX:TieredStopAtLevel=1", "App.java")
    example = re.search(rf"## {language}\n.*?```sh\n(.*?)```", (ROOT / "docs/languages.md").read_text(), re.S)[1]
    # In a group of its own, so that nothing outlives a failure.
    with subprocess.Popen(["timeout", "60", "bash", "-e", "-o", "pipefail", "-c", example], stdout=subprocess.PIPE,
                          env=os.environ | {"PATH": f"{Path.cwd()}:{os.environ['PATH']}"}, text=True) as shell:
        explanation = shell.stdout.read()
    assert shell.returncode == 0
    (hit,) = hits("app.ptrec")
    assert hit["cause"] == "slow-call" and hit["dur_ns"] >= 199e6
    assert culprit in explanation


def test_python_stacks_are_whole_without_frame_pointers():
    need_check("breakpoints")
    run("pt-record", "--engine", "sample", "--trigger", "py::handle", "--slower-than", "100ms", "-o", "app.ptrec",
        "--", python_with_perf_support(), "-X", "perf", SOURCES / "app.py")
    folded = export(symbolized("app.ptrec"), "--only-jit", "--format", "folded").decode().splitlines()
    stacks = [line for line in folded if "py::rebuild_index" in line]
    assert stacks and all(re.match(r"py::<module>:[^;]*;py::handle:[^;]*;py::rebuild_index:", line) for line in stacks)


def test_a_python_function_under_the_software_engine():
    Path("app.py").write_text("import time\ndef handle(s): time.sleep(s)\nfor s in (0, 0, 0.3, 0): handle(s)\n")
    run("pt-record", "--engine", "software", "--trigger", "py::handle", "--slower-than", "200ms", "-o", "app.ptrec",
        "--", python_with_perf_support(), "-S", "-X", "perf", "app.py")
    (hit,) = hits("app.ptrec")
    assert hit["cause"] == "slow-call" and hit["dur_ns"] >= 300e6


def test_a_name_from_a_jitdump():
    need("node")
    need_check("breakpoints")
    run("pt-record", "--engine", "sample", "--trigger", "jit:handle", "--slower-than", "100ms", "-o", "app.ptrec",
        "--", "node", "--perf-prof", "--interpreted-frames-native-stack", SOURCES / "app.js")
    assert [hit["cause"] for hit in hits("app.ptrec")] == ["slow-call"]


def test_an_optimised_javascript_function():
    need("node")
    need_check("breakpoints")
    Path("app.js").write_text("""
        function handle(ms) { if (ms) Atomics.wait(cell, 0, 0, ms); }
        const cell = new Int32Array(new SharedArrayBuffer(4));
        %PrepareFunctionForOptimization(handle);
        handle(0); handle(1);
        %OptimizeFunctionOnNextCall(handle);
        setInterval(() => handle(1), 20);
        setTimeout(process.exit, 1500);""")
    run("pt-record", "--engine", "sample", "--trigger", "jit:handle", "-o", "app.ptrec",
        "--", "node", "--perf-basic-prof", "--allow-natives-syntax", "app.js")
    assert [hit["cause"] for hit in hits("app.ptrec")] == ["hit"]


def test_only_jit_keeps_the_native_function_that_python_called():
    need_check("breakpoints")
    run("pt-record", "--engine", "sample", "--full-execution", "-o", "sum.ptrec", "--", python_with_perf_support(),
        "-S", "-X", "perf", "-c", "def work(): return sum(range(3000000))\nwork()")
    folded = export(symbolized("sum.ptrec"), "--only-jit", "--on-cpu", "--format", "folded").decode()
    # Debian strips its Python.
    assert re.search(r"py::work:[^;]*;(builtin_sum|python[\d.]*\+0x)", folded)
