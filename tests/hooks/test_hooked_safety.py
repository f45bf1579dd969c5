"""What the instrument engine promises a program in production."""

import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest
from harness import BUILD, await_condition, build_program, export, run, symbolized
from hooked import hooked
from hooks.scenes import Server, instrument, library, scenes, serving, traced
from live import attached, ordinary_user, started
from recordings import hits, info, losses, outcome

COMPILERS = ["gcc", "clang"]
TIMING = ("--trigger", "plain", "--slower-than", "20ms")


def ask_until_off(server):
    deadline = time.monotonic() + 30
    while server.sites_that_are_on() and time.monotonic() < deadline:
        server.ask("check")


def catch_a_slow_call(server, **options):
    with attached(server.pid, *TIMING, **options) as recorder:
        for round in (1, 2, 50):
            server.ask(round)
        recorder.wait()
    assert [hit["arg0"] for hit in hits(recorder.output)] == [50]
    assert "stall > spin" in export(symbolized(recorder.output), "--explain", "plain").decode()
    return recorder


def test_the_runtime_needs_only_libc_and_calls_none_of_it_in_a_hook():
    library_file = BUILD / "lib/libpt-tools.so.1"
    assert re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", library_file).stdout.decode()) == ["libc.so.6"]
    assert re.findall(r" U (\w+)", run("nm", "-D", library_file).stdout.decode()) == ["secure_getenv"]
    assert not re.search(r"%[xyz]mm|%st", run("objdump", "-d", library_file).stdout.decode())


def test_hooks_make_no_system_call():
    counts = []
    for rounds in (1, 20):
        instrument("strace", "-fc", "-o", "calls", scenes(), "serves", options=["--overhead", "none"], input=b"1\n" * 1000 * rounds)
        lines = [line.split() for line in Path("calls").read_text().splitlines()[2:-2]]
        counts.append({line[-1]: line[3] for line in lines if line[-1] not in ("read", "write", "futex")})
    assert counts[0] == counts[1] and "shmat" in counts[0]
    assert sum(row["name"] == "plain" for row in traced()) == 20000


@pytest.mark.parametrize("compiler", COMPILERS)
def test_hooks_are_on_only_while_recorded_and_change_no_register(compiler):
    with serving(scenes(compiler)) as server:
        for _ in range(3):
            assert server.sites_that_are_on() == 0
            with attached(server.pid, "--overhead", "none", "--trigger", "mixes", "--slower-than", "10s") as recorder:
                assert server.sites_that_are_on() > 50
                server.ask(1)  # Recording begins once the first hook has attached the rings.
                server.ask("check")
                recorder.stop()
            assert info(recorder.output)["spans"][0].startswith("timed=40000 untimed=0")
        assert len(os.listdir(f"/proc/{server.pid}/task")) == 1 and len(os.listdir(f"/proc/{server.pid}/fd")) == 3
        assert Path(f"/proc/{server.pid}/maps").read_text().count("SYSV") == 1


@pytest.mark.parametrize("compiler", COMPILERS)
def test_threads_run_through_the_sites_while_they_change(compiler):
    with serving(scenes(compiler)) as server:
        print("check\n" * 3000, end="", file=server.process.stdin, flush=True)
        for _ in range(4):
            run("pt-record", "attach", "-p", server.pid, "--duration", "20ms", "--snapshot-size", "64K", "-o", "live.ptrec")
        assert server.process.poll() is None


@pytest.mark.parametrize("has_joined", [True, False])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_hooks_go_off_once_the_recorder_is_killed(compiler, has_joined):
    with serving(scenes(compiler)) as server:
        with attached(server.pid, *TIMING) as recorder:
            if has_joined:
                server.ask("check")
            recorder.process.kill()
        assert server.sites_that_are_on()
        ask_until_off(server)
        assert server.sites_that_are_on() == 0
        server.ask("check")
        catch_a_slow_call(server)


def test_a_recorder_takes_over_at_once_from_one_that_was_killed():
    with serving(scenes()) as server:
        with attached(server.pid, "--trigger", "checks", "--slower-than", "10s"):
            server.ask("check")
        catch_a_slow_call(server)
        assert server.sites_that_are_on() == 0


def test_a_stopped_recorder_loses_nothing_for_a_second_and_is_later_given_up():
    with serving(scenes()) as server, attached(server.pid, *TIMING, "--multi-snapshot") as recorder:
        server.ask(1)
        recorder.process.send_signal(signal.SIGSTOP)
        server.ask(50)
        server.ask("check")
        time.sleep(1)
        recorder.process.send_signal(signal.SIGCONT)
        assert any("plain took" in line for line in recorder.process.stderr)
        recorder.process.send_signal(signal.SIGSTOP)
        ask_until_off(server)
        recorder.process.send_signal(signal.SIGCONT)
        assert "took it for dead" in recorder.process.stderr.read() and recorder.process.wait() == 1
    assert any(row["path"].endswith("plain;stall;spin") for row in traced(recorder.output))
    assert outcome(recorder.output)["spans_ended"] >= 2 and "untraced" in [loss["kind"] for loss in losses(recorder.output)]
    assert "exit" not in [hit["cause"] for hit in hits(recorder.output)]


def test_a_program_whose_code_may_never_be_writable():
    with serving(scenes(), "hardened") as server:
        if server.greeting == "unsupported":
            pytest.skip("kernel.mdwe is not there before Linux 6.3")
        catch_a_slow_call(server)
        assert server.sites_that_are_on() == 0
        with attached(server.pid, *TIMING):
            pass
        server.ask("check")


def test_a_program_that_locks_its_memory_gains_little():
    def resident_mib():
        return int(Path(f"/proc/{server.pid}/statm").read_text().split()[1]) / 256

    with serving(scenes()) as server:
        server.ask("lock")
        before = resident_mib()
        with attached(server.pid, *TIMING):
            server.ask(1)
            assert resident_mib() - before < 200


def test_libraries_and_children_that_come_after_attaching():
    with serving(scenes()) as server, attached(server.pid, "--full-execution") as recorder:
        for line in (library("first"), "fork", library("second")):
            server.ask(line)
        recorder.stop()
    found = traced(recorder.output)
    assert [row["path"].partition("loads;")[2] for row in found if row["name"] == "leaf" and "loads" in row["path"]] == [
        "library_entry;first;leaf", "library_entry;second;leaf"]
    assert sum(row["path"].endswith("in_child;worker;leaf") for row in found) == 14


@pytest.mark.parametrize("rounds", [1, 20])
@pytest.mark.parametrize("owner", ["ours", "ordinary"])
def test_a_child_that_was_forked_before_its_parent_had_hooks(owner, rounds):
    """Each parent runs a program, forks and exits while the recorder is still taking it up. That race is run often."""
    with ordinary_user() as (folder, identity), serving(portable(folder), **identity if owner == "ordinary" else {}) as server:
        with attached(server.pid, "--full-execution") as recorder:
            print("spawn detaches\n" * rounds, end="", file=server.process.stdin, flush=True)
            assert sorted(server.process.stdout.readline() for _ in range(3 * rounds)) == [
                *["detached\n"] * 2 * rounds, *["done\n"] * rounds]
            recorder.stop()
    assert sum(row["path"].endswith("in_child;worker;leaf") for row in traced(recorder.output)) == rounds * 4 * 7


def test_a_child_that_runs_another_program_before_the_recorder_sees_its_ring():
    with ordinary_user() as (folder, identity), serving(portable(folder), **identity) as server:
        with attached(server.pid, "--full-execution") as recorder:
            server.ask(1)
            recorder.process.send_signal(signal.SIGSTOP)
            print("spawn starts_late", file=server.process.stdin, flush=True)
            first = server.process.stdout.readline()
            recorder.process.send_signal(signal.SIGCONT)
            assert [first, *(server.process.stdout.readline() for _ in range(2))] == ["started\n", "started\n", "done\n"]
            recorder.stop()
    assert sum(row["path"].endswith("in_child;worker;leaf") for row in traced(recorder.output)) == 4 * 7


@pytest.mark.parametrize("options", [["--full-execution"], [*TIMING, "--stuck-after", "30ms", "--multi-snapshot"]])
def test_rings_full_of_rubbish_harm_neither_side(options):
    with serving(scenes()) as server, attached(server.pid, "--snapshot-size", "64K", *options) as recorder:
        for line in ["check", "scribble", 50, "check", "scribble", 50]:
            server.ask(line)
        recorder.stop()
    stream = run("pt-decode", recorder.output, status=None)
    assert stream.returncode in (0, 3)
    run("pt-export", "-f", "report", input=run("pt-symbolize", input=stream.stdout, status=stream.returncode).stdout,
        status=stream.returncode)


def test_a_second_recorder_is_refused():
    with serving(scenes()) as server, attached(server.pid, *TIMING):
        refusal = run("pt-record", "attach", "-p", server.pid, "--engine", "instrument", "-o", "second.ptrec", status=1).stderr
        assert "another pt-record" in refusal and not Path("second.ptrec").exists()


def test_a_program_without_hooks_is_told_how_to_get_them():
    with started("sleep", 60) as sleeper:
        assert "pt-tools-gcc" in run("pt-record", "attach", "-p", sleeper.pid, "--engine", "instrument", "-o", "x", status=1).stderr
    assert "pt-tools-gcc" in instrument("true").stderr


def portable(folder):
    """A copy that any user can run."""
    folder.chmod(0o777)
    shutil.copy(BUILD / "lib/libpt-tools.so.1", folder)
    return shutil.copy(scenes("gcc", "-Wl,-rpath,$ORIGIN"), folder)


def need_root():
    if os.getuid():
        pytest.skip("other users and containers need root")


def test_the_owner_needs_no_root_and_no_other_user_may_attach():
    need_root()
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and int(scope.read_text()):
        pytest.skip("kernel.yama.ptrace_scope is not 0")
    with ordinary_user() as (folder, identity), serving(portable(folder), **identity) as server:
        assert "instrument engine" in catch_a_slow_call(server, program=[folder / "pt-record"], **identity).messages
        refusal = run(folder / "pt-record", "attach", "-p", server.pid, "--engine", "instrument", status=1,
                      **identity | {"user": identity["user"] - 1}).stderr
        assert "another user" in refusal and server.sites_that_are_on() == 0


def test_root_shares_the_rings_with_the_owner_only_until_it_has_them():
    need_root()
    with ordinary_user() as (folder, identity), serving(portable(folder), **identity) as server:
        with attached(server.pid, *TIMING) as recorder:
            def owners():
                lines = [line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines()]
                return [(line[7], int(line[2], 8) & 0o777) for line in lines if line[4] == str(recorder.process.pid)]

            assert owners() == [(str(identity["user"]), 0o600)]
            server.ask(1)
            await_condition(lambda: owners() == [("0", 0)])


def test_a_program_in_a_container():
    need_root()
    command = ["--pid", "--ipc", "--fork", "--kill-child", scenes(), "serves"]
    with started("unshare", *command, stdin=-1, stdout=-1) as outer:
        server = Server(outer)
        assert outer.stdout.readline() == "ready\n"
        server.pid = int(run("pgrep", "-P", outer.pid).stdout)
        assert [hit["tid"] for hit in hits(catch_a_slow_call(server).output)] == [server.pid]


def test_a_program_with_a_seccomp_filter_is_hooked_only_on_request():
    with started(build_program("hooks/without_perf.c", "-O2"), scenes(), "serves", stdin=-1, stdout=-1) as process:
        assert process.stdout.readline() == "ready\n"
        server = Server(process)
        with attached(server.pid) as recorder:
            assert server.sites_that_are_on() == 0
            recorder.stop()
        assert "seccomp filter" in recorder.messages and info(recorder.output)["engine"] == ["sample"]
        with attached(server.pid, "--engine", "instrument"):
            assert server.sites_that_are_on()


def test_a_command_that_drops_the_environment_is_found():
    instrument("env", "-i", hooked("hooks/ticks.c", "-O2"), 1, options=[])
    assert any(row["name"] == "on_tick" for row in traced())


def test_without_perf_events_the_calls_are_still_recorded():
    forbid = [build_program("hooks/without_perf.c", "-O2"), "pt-record"]
    with serving(scenes()) as server:
        assert "no samples or waits are recorded" in catch_a_slow_call(server, program=forbid).messages
        assert "without perf events" in run(*forbid, "attach", "-p", server.pid, "--slower-than", "1ms", "-o", "x", status=1).stderr
    run(*forbid, "--full-execution", "-o", "trace.ptrec", "--", scenes(), "loads", library("first"), library("second"))
    assert [row["path"] for row in traced() if row["name"] == "leaf"] == [
        f"main;loads;library_entry;{name};leaf" for name in ("first", "second")]
    run(*forbid, "--full-execution", "-o", "trace.ptrec", "--", scenes(), "forks")
    assert sum(row["path"].endswith("in_child;worker;leaf") for row in traced()) == 14
    run(*forbid, "-o", "trace.ptrec", "--", scenes(), "crashes", status=139)
    assert "doomed" in export(symbolized("trace.ptrec"), "--crash").decode()
