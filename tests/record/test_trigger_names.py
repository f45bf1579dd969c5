"""A trigger means the function that the user named: all of its code, or else a notice says what is missing."""

import os
import re
import select
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import PROGRAMS, build_program, decode, export, need, run, symbolized, test_tool
from live import attached, need_check, ordinary_user, started
from recordings import hits, info, losses


def copies(*flags):
    return build_program("record/copies.c", "-O2", *flags)


def instances():
    return build_program("record/instances.cpp", "-O2", "-g")


def trace(program, trigger, *options, engine="software", status=0):
    """Records into ./t, and returns the messages."""
    if engine == "sample":
        need_check("breakpoints")
    command = program if isinstance(program, list) else [program]
    return run("pt-record", "--engine", engine, "-o", "t", "--trigger", trigger, *options, "--", *command,
               status=status).stderr


def shown():
    return [line.partition(" shown: ")[2] for line in info("t")["event"] if line.startswith(("hit", "slow-call"))]


def sites(program, name, *nm_options, symbols_from=None):
    """The symbol that nm has at each site, in the sites' order."""
    found = []
    for line in run(test_tool("pt-record/sites"), name, program).stdout.decode().splitlines():
        file, address = line.split("\t")
        listing = run("nm", *nm_options, symbols_from or file).stdout.decode()
        found.append(min(re.findall(rf"^0*{address} \w (.*)", listing, re.M), key=lambda symbol: symbol[0] == "_"))
    return found


def split_off_debug_file(program):
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, "bare.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=bare.debug", program, "bare")
    return Path("bare").resolve()


# ---- All of the function

@pytest.mark.parametrize("flags, order", [
    ([], ["@@GLIBC_2.3.2", "@GLIBC_2.2.5"]), (["-DOBSOLETE"], ["@GLIBC_2.2.5", "@@GLIBC_2.3.2"]),
])
def test_the_version_that_the_program_is_bound_to_comes_first(flags, order):
    program, name = build_program("record/versions.c", "-O2", "-pthread", *flags), "pthread_cond_timedwait"
    assert sites(program, name, "-D") == [name + version for version in order]
    trace(program, name, "--slower-than", "200ms", engine="sample")
    assert [hit["cause"] for hit in hits("t")] == ["slow-call"]


def test_the_default_version_comes_first_where_nothing_imports_it():
    assert sites(copies(), "pthread_cond_signal", "-D") == \
        ["pthread_cond_signal@@GLIBC_2.3.2", "pthread_cond_signal@GLIBC_2.2.5"]


def test_a_part_is_a_site_after_its_function():
    assert sites(copies(), "split") == ["split", "split.part.0"]
    messages = trace(copies("-g"), "split", "--slower-than", "200ms", "--show-arg", "0")
    assert [hit["cause"] for hit in hits("t")] == ["slow-call"]
    assert shown() == [""] and "clone, split.part.0," in messages


def test_the_parts_of_a_stripped_file_are_found_in_its_debug_file():
    program = copies("-g", "-rdynamic")
    assert sites(split_off_debug_file(program), "split", symbols_from=program) == ["split", "split.part.0"]


def test_each_choice_of_target_clones_is_a_site():
    assert sorted(sites(copies(), "chosen")) == ["chosen.avx2", "chosen.default"]
    assert "indirect" not in trace(copies(), "chosen", "--show-arg", "0")
    assert shown() == ["arg0=5000"]


@pytest.mark.parametrize("name, number, ids", [
    ("shop::charge", 0, [1, 2, 3]), ("shop::Till::Till", 1, [4]), ("shop::label", 1, [5]), ("shop::cloned", 1, [6]),
    ("shop::cloned(int, long)", 1, [6]), ("bank::inlined", 0, [7]),
])
def test_cpp_instances_and_clones_fire_with_no_caveat(name, number, ids):
    messages = trace(instances(), name, "--multi-snapshot", "--show-arg", number)
    assert shown() == [f"arg{number}={value}" for value in ids]
    assert not re.search("shares its code|is inlined|has a clone", messages)


@pytest.mark.parametrize("name, flags, expected", [
    ("main.Handle", [], ["arg0=1", "arg0=2"]), ("main.Handle[...]", [], ["arg0=1", "arg0=2"]),
    ("main.Handle", ["-ldflags=-s"], ["", ""]), ("main.(*Pool).Take", [], ["", ""]),
])
def test_generic_go_code_never_shows_its_dictionary(name, flags, expected):
    program = build_program("record/generics.go", *flags)
    if flags and b"main.Handle[go.shape." in program.read_bytes():
        expected = ["arg0=1", "arg0=2"]  # newer Go tells the shared code from its wrappers even when stripped
    messages = trace(program, name, "--full-execution", "--show-arg", "0", engine="sample")
    assert shown() == expected
    assert ("has a clone" in messages) == (expected == ["", ""]) and "shares its code" not in messages


@pytest.mark.parametrize("flags", [[], ["-C", "symbol-mangling-version=v0"]])
def test_generic_rust_code(flags):
    need("rustc")
    run("rustc", "-O", *flags, "-o", "generics", PROGRAMS / "record/generics.rs")
    for name in ("generics::handle", "generics::Pool::take"):
        trace("./generics", name, "--multi-snapshot")
        assert [hit["cause"] for hit in hits("t")] == ["hit", "hit"]


# ---- What cannot be watched

@pytest.mark.parametrize("engine", ["software", "sample"])
def test_a_clones_arguments_are_right_or_left_out(engine):
    options = ["--slower-than", "200ms", "--show-arg", "0", "--show-arg", "1", "--show-arg", "2"]
    assert "so arg1 is left out" in trace(copies("-g"), "cloned", *options, engine=engine)
    assert shown() == ["arg0=7 arg2=5015"]
    assert trace(copies(), "cloned", *options, engine=engine).count("has a clone, cloned.constprop") == 1
    assert shown() == [""]
    hit, = hits("t")
    event, = (event for event in decode("t") if "cause=slow-call" in event["detail"])
    assert "dur_ns" in hit and not {"arg0", "arg1"} & hit.keys() and "arg" not in event["detail"], "unknown is not 0"


def test_a_clone_that_is_named_itself_shows_its_registers():
    (clone,) = sites(copies(), "cloned")
    assert "has a clone" not in trace(copies(), clone, "--slower-than", "200ms", "--show-arg", "0")
    assert shown() == ["arg0=300000"]


@pytest.mark.parametrize("engine", ["software", "sample"])
def test_inlined_copies_are_told_of_first_and_once(engine):
    messages = trace(copies("-g"), "inlined", engine=engine)
    assert messages.startswith("pt-record: inlined is inlined in serve, where") and messages.count("is inlined") == 1


@pytest.mark.parametrize("compiler, flags", [("clang", ["-g"]), ("gcc", ["-gdwarf-4", "-gz"]),
                                             ("gcc", ["-g", "-flto", "-rdynamic"])])
def test_inlined_copies_in_other_dwarf(compiler, flags):
    program = build_program("record/copies.c", "-O2", *flags, compiler=compiler)
    assert "inlined is inlined in serve," in trace(program, "inlined")


def test_inlined_copies_are_found_in_a_debug_file():
    assert "inlined is inlined in serve," in trace(split_off_debug_file(copies("-g", "-rdynamic")), "inlined")


def test_inlined_copies_in_dwarf_that_dwz_has_shared():
    need("dwz")
    for name in ("one", "another"):
        shutil.copy(copies("-g"), name)
    run("dwz", "-m", Path("shared.debug").resolve(), "one", "another")
    assert "inlined is inlined in serve," in trace("./one", "inlined")


def test_inlined_copies_of_a_local_cpp_function():
    assert "shop::inlined is inlined in shop::serve," in trace(instances(), "shop::inlined")


def test_inlined_copies_of_a_go_function():
    program = build_program("record/generics.go")
    assert "main.count is inlined in main.main," in trace(program, "main.count", engine="sample", status=2)


def test_inlined_copies_in_a_program_that_starts_later():
    assert "inlined is inlined in serve," in trace(["sh", "-c", copies("-g")], "inlined")


def test_a_function_that_is_inlined_everywhere_is_refused():
    assert "vanished is inlined in serve, and has no symbol" in trace(copies("-g"), "vanished", status=2)


@pytest.mark.parametrize("linker, flags", [("lld", ["-g"]), ("lld", []), ("gold", ["-g"])])
def test_folded_functions_are_named(linker, flags):
    need(f"ld.{linker}")
    program = build_program("record/folded.c", "-O2", "-ffunction-sections", f"-fuse-ld={linker}", "-Wl,--icf=all",
                            *flags)
    others = re.match(r"pt-record: on_get shares its code with (\w+) and (\w+),", trace(program, "on_get"))
    assert sorted(others.groups()) == ["on_delete", "on_get_all"]


@pytest.mark.parametrize("name", ["whole", "second_name", "malloc", "fflush", "write"])
def test_an_alias_is_no_folding(name):
    messages = trace(copies("-g"), name)
    assert f"reached {name}" in messages and "shares its code" not in messages


def test_an_obsolete_version_does_not_pass_for_an_indirect_function():
    program = build_program("record/versions.c", "-O2", "-pthread")
    assert "memcpy is an indirect function" in trace(program, "memcpy", status=2)


# ---- JIT code

@contextmanager
def warm_jvm():
    need("javac", "java", "jcmd")
    need_check("breakpoints")
    run("javac", "-J-XX:TieredStopAtLevel=1", "-d", ".", PROGRAMS / "record/Recompiled.java")
    with started("java", "-Xbatch", "-XX:+UseG1GC", "-XX:CompileCommand=quiet",
                 "-XX:CompileCommand=dontinline,Recompiled::*", "Recompiled", stdout=subprocess.PIPE) as jvm:
        try:
            assert jvm.stdout.readline() == "ready\n"
            yield jvm.pid
        finally:
            Path(f"/tmp/perf-{jvm.pid}.map").unlink(missing_ok=True)


def attach_briefly(pid, trigger):
    return run("pt-record", "attach", "--engine", "sample", "-p", pid, "--trigger", trigger, "--duration", "10ms",
               "-o", "t").stderr


def test_the_live_version_of_a_java_method_is_watched():
    with warm_jvm() as pid:
        run("jcmd", pid, "Compiler.perfmap")
        listed = Path(f"/tmp/perf-{pid}.map").read_text()
        for name in ("Recompiled.handle", "Recompiled.handleStatic"):
            assert listed.count(f" {name}(") > 2
            with attached(pid, "--engine", "sample", "--trigger", name, "--slower-than", "100ms", "--duration",
                          "20s") as recorder:
                assert [hit["cause"] for hit in hits(recorder.wait())] == ["slow-call"]
            assert "older versions" not in recorder.messages and "given up" not in recorder.messages


def test_a_java_method_that_is_given_up_meanwhile_is_a_loss():
    with warm_jvm() as pid:
        run("jcmd", pid, "Compiler.perfmap")
        with attached(pid, "--engine", "sample", "--trigger", "Recompiled.handle", "--slower-than", "10s", "--duration",
                      "2s") as recorder:
            Path("surprise").touch()
            recording = recorder.wait()
    assert f"later calls are not seen; run `jcmd {pid} Compiler.perfmap`" in recorder.messages
    assert "trigger-sites" in {loss["kind"] for loss in losses(recording)}
    assert b"Unsure: some calls of the trigger could not be seen" in b" ".join(export(symbolized(recording), "--explain").split())


def test_a_missing_java_method_gets_its_remedy():
    with warm_jvm() as pid:
        assert re.search("no function named Recompiled.handle; run `jcmd PID Compiler.perfmap`",
                         attach_briefly(pid, "Recompiled.handle"))
        run("jcmd", pid, "Compiler.perfmap")
        assert re.search("map has no live code for Recompiled.absent; .*inlined.*not compiled yet",
                         attach_briefly(pid, "Recompiled.absent"))


@pytest.mark.parametrize("command, trigger, remedy", [
    (["node", "-e", "console.log(); process.stdin.resume()"], "handle", "node --perf-basic-prof"),
    (["node", "-e", "console.log(); process.stdin.resume()"], "jit:absent", "node --perf-basic-prof"),
    (["python3", "-uc", "print(); input()"], "handle", "python -X perf"),
    (["python3", "-uc", "print(); input()"], "py::handle", "python -X perf"),
])
def test_a_runtime_that_names_nothing_gets_its_remedy(command, trigger, remedy):
    need(command[0])
    need_check("breakpoints")
    with started(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as runtime:
        runtime.stdout.readline()
        assert f"; start the program with `{remedy}" in attach_briefly(runtime.pid, trigger).split("never fired")[0]


# ---- Workers

def prefork():
    return build_program("record/prefork.c", "-O2", "-D_GNU_SOURCE")


@contextmanager
def server(*words, program=None, **options):
    """The master, and its workers' pids."""
    need_check("breakpoints")
    with started(program or prefork(), *words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as master:
        yield master, [int(master.stdout.readline()) for _ in range(3)]


def end(pid, number):
    handle = os.pidfd_open(pid)
    os.kill(pid, number)
    select.select([handle], [], [])
    os.close(handle)


def test_a_masters_workers_are_traced():
    with server() as (master, workers):
        for pid in workers:
            with attached(master.pid, "--engine", "sample", "--trigger", "handle") as recorder:
                os.kill(pid, signal.SIGUSR1)
                assert [(hit["cause"], hit["pid"]) for hit in hits(recorder.wait())] == [("hit", pid)]
    assert f"also tracing 3 workers of process {master.pid}\n" in recorder.messages
    assert info(recorder.output)["command"] == [str(prefork())]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGABRT])
def test_the_recording_outlives_a_worker_and_ends_with_the_master(number):
    with server() as (master, workers), attached(master.pid, "--engine", "sample") as recorder:
        end(workers[0], number)
        with pytest.raises(subprocess.TimeoutExpired):
            recorder.process.wait(0.5)
        master.stdin.close()
        last = hits(recorder.wait())[-1]
    assert (last["cause"], last["pid"]) == ("exit", master.pid)


def test_workers_that_crash_together_each_bring_a_snapshot():
    need_check("BPF")
    with server() as (master, workers), attached(master.pid, "--engine", "sample") as recorder:
        recorder.process.send_signal(signal.SIGSTOP)
        # A worker's own child would die with it, and so goes first.
        for pid in sorted(workers, key=lambda pid: f"PPid:\t{master.pid}\n" in Path(f"/proc/{pid}/status").read_text()):
            end(pid, signal.SIGABRT)
        recorder.process.send_signal(signal.SIGCONT)
        master.stdin.close()
        assert sorted(hit["pid"] for hit in hits(recorder.wait()) if hit["cause"] == "crash") == sorted(workers)


def test_a_single_thread_has_no_workers():
    with server() as (master, workers), \
            attached(master.pid, "--engine", "sample", "--single-thread", "--trigger", "handle", "--duration",
                     "500ms") as recorder:
        os.kill(workers[0], signal.SIGUSR1)
        assert [hit["cause"] for hit in hits(recorder.wait())] == ["duration"]
    assert "worker" not in recorder.messages


def test_workers_may_vanish_during_the_attach():
    with server("churn") as (master, _):
        for _ in range(5):
            assert "leaving out" not in attach_briefly(master.pid, "handle")
            assert [hit["cause"] for hit in hits("t")] == ["duration"]


def test_a_worker_that_may_not_be_traced_is_left_out():
    with ordinary_user() as (folder, identity), \
            server("guarded", program=shutil.copy(prefork(), folder), **identity) as (master, _), \
            attached(master.pid, "--engine", "sample", program=[folder / "pt-record"], **identity) as recorder:
        recorder.stop()
    assert "also tracing 2 workers" in recorder.messages and "leaving out 1 worker of" in recorder.messages
