"""JIT runtimes, held against the stacks that they print themselves."""

import re

from export.streams import INDIRECT, JUMP, RETURN, Stream, calls
from export.test_stack_programs import STACKS
from harness import export, need, node_without_inlining, rows, run, shell

JAVA = ["java", "-Xmx64m", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:+UnlockDiagnosticVMOptions",
        "-XX:+DumpPerfMapAtExit", "-Xbatch"]
JAVA_FRAME = r"Interpreter|\S+ \S+\.\w+\(.*\)"
NODE = ["node", "--perf-prof", "--interpreted-frames-native-stack", "--no-concurrent-recompilation"]


def trace(ring_size, *command):
    """The events of the last part of a run, in a file, and the stacks that the program printed."""
    done = run("pt-record", "run", "--engine", "software", "--snapshot-size", ring_size, "-o", "trace.ptrec", "--",
               *command)
    shell("pt-decode trace.ptrec | pt-symbolize -o trace.ptev")
    return "trace.ptev", [line.split(";") for line in done.stdout.decode().splitlines()]


def stacks_at(stream, root, function):
    """The names from `root` down to each call of `function`, without either."""
    # The limit keeps a stack that never unwinds from filling the memory with its paths.
    found = calls(b"", stream, "--only", root, "--depth", "100", "--hide", "*::*", "--hide", "Builtin*",
                  "--hide", "BytecodeHandler:*", "--hide", "*Stub*")
    return [row["path"].split(";")[:-1] for row in found if row["name"].startswith(function)]


def test_jvm():
    need("java", "javac")
    run("javac", "-d", ".", STACKS / "Tiers.java")
    stream, printed = trace("32M", *JAVA, "-XX:-Inline", "Tiers")
    ours = stacks_at(stream, "JavaMain", "Java_java_io_FileOutputStream_writeBytes")
    assert len(ours) == len(printed) > 20
    for names, true_names in zip(ours, printed):
        methods = [re.sub(r".*\.(\w+)\(.*", r"\1", name) for name in names if re.fullmatch(JAVA_FRAME, name)]
        true_names += ["probe", "write", "writeBytes"]
        assert len(methods) == len(true_names)
        assert all(name in (true, "Interpreter") for name, true in zip(methods, true_names))
    assert any("rebuild" in ";".join(names) for names in ours)
    slowest = calls(b"", stream, "--slowest", "1", "Tiers.handle", "--depth", "2")
    assert any("Tiers.rebuild" in row["name"] for row in slowest)


def test_node():
    need("node")
    stream, printed = trace("12M", *NODE, *node_without_inlining(), STACKS / "tiers.js")
    ours = stacks_at(stream, "JS:main *", "JS:probe ")
    assert [[name[3:].split()[0] for name in names] for names in ours] == printed
    report = [row for row in rows(export(b"", stream, "-f", "report")) if row["name"].startswith("JS:handle ")]
    assert len(report) == 1 and 6000 <= int(report[0]["calls"]) <= 6002
    assert "JS:rebuild " in rows(export(b"", stream, "--explain", "handle", "-f", "tsv"))[0]["path"]
    marked = report[0]["name"].replace("JS:", "JS:^")
    flags = {flag for row in calls(b"", stream, "--only", marked, "--depth", "1") for flag in row["flags"]}
    assert "tier=interpreted" in flags and flags & {"tier=optimized", "tier=maglev"}


def test_v8_deoptimises_the_callee_of_a_deoptimised_function():
    def deoptimise():
        thread.call("Builtins_DeoptimizationEntry")
        thread.event(RETURN, thread.place, ("Builtins_InterpreterEnterAtBytecode", 0))
        thread.jump("Builtins_Handler", flags=INDIRECT)

    def finish(target):
        thread.event(RETURN, thread.place, ("Builtins_InterpreterEntryTrampoline", 32))
        thread.event(RETURN, thread.place, target)

    stream = Stream()
    thread = stream.thread().start("main").call("Builtins_outer")
    deoptimise()
    thread.jump("Builtins_inner", flags=INDIRECT)
    deoptimise()
    finish(("Builtins_outer", 64))
    thread.leaf("in_outer").event(RETURN, thread.place, thread.returns[0]).leaf("in_main")
    assert [row["path"] for row in stream.calls() if row["name"].startswith("in_")] == [
        "main;Builtins_outer;in_outer", "main;in_main"]


def test_v8_resumes_a_deoptimised_function_in_the_middle_of_its_interpreter():
    """An outer frame is in the interpreter too, and must not be taken for the jump's target."""
    stream = Stream()
    thread = stream.thread().start("main").call("Builtins_InterpreterEntryTrampoline").call("Builtins_outer")
    thread.call("Builtins_deoptimised").call("Builtins_DeoptimizationEntry")
    thread.event(RETURN, thread.place, ("Builtins_InterpreterEnterAtBytecode", 0))
    thread.event(JUMP, thread.place, ("Builtins_InterpreterEntryTrampoline", 30), flags=INDIRECT)
    thread.leaf("in_interpreter")
    [path] = [row["path"] for row in stream.calls() if row["name"] == "in_interpreter"]
    assert path.startswith("main;Builtins_InterpreterEntryTrampoline;Builtins_outer;Builtins_deoptimised;")


def test_all_of_v8s_marks_name_one_function():
    stream = Stream()
    thread = stream.thread().start("main")
    for mark in ("~", "^", "+", "*", "+'", "*'", "o+", "o*", "o*'"):
        thread.leaf(f"JS:{mark}order a.js:1:1")
    assert {row["name"]: row["calls"] for row in rows(export(stream.bytes(), "-f", "report"))} == {
        "main": "1", "JS:order a.js:1:1": "9"}
