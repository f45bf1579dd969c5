"""Timing calls of the trigger: hot ones, goroutines, fibers, stuck ones, probes and arguments."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import build_program, decode, export, rows, run, symbolized
from live import attached, await_file, need_check, ordinary_user, recorder_for, started
from postgres import postgres
from recordings import details, hits, info, script

SLOW_NAME = r'"GET /""a""\t<b>"'
on_each_engine = pytest.mark.parametrize("engine", ["software", "sample"])


def program(*flags):
    return build_program("record/timed_calls.c", "-O2", "-pthread", "-D_GNU_SOURCE", *flags)


def recorder(engine, options, *command):
    if engine == "sample":
        need_check("breakpoints")
    return ["pt-record", "--engine", engine, "-o", "t", *options.split(), "--", *command]


def trace(engine, options, *command):
    return run(*recorder(engine, options, *command))


def events(cause, recording="t"):
    """The duration and the shown arguments of each hit."""
    found = (re.fullmatch(r".* dur_ns=(\d+)(?: shown: (.*))?", line)
             for line in info(recording)["event"] if line.startswith(cause))
    return [(int(match[1]), match[2]) for match in found]


def assert_timed_as_by_the_program(durations, done):
    """The program's clock is read outside the call, so on a busy machine it can only say more."""
    own = int(re.search(rb"slow (\d+)", done.stdout)[1])
    assert len(durations) == 1 and 40e6 <= durations[0] <= own, done.stderr


# ---- Hot triggers. A busy machine may make any call slow, so the planted one is known by its name.

HOT = "--trigger handle --slower-than 20ms --multi-snapshot --show-arg 0 --show-arg 1:str"


def assert_only_the_planted_call_is_caught(done, recording="t"):
    slow = events("slow-call", recording)
    assert_timed_as_by_the_program([duration for duration, shown in slow if shown == f"arg0=40 arg1={SLOW_NAME}"], done)
    assert not [shown for _, shown in slow if "over" in shown]


@pytest.mark.parametrize("case, options, flags", [
    ("hot", "", []), ("hot", "--no-uprobes", []), ("hot-then-new-thread", "", ["-fcf-protection"]),
    ("hot-child", "", []),
])
def test_a_slow_call_among_very_many(case, options, flags):
    assert_only_the_planted_call_is_caught(trace("sample", f"{HOT} {options}", program(*flags), case))
    ordinary = [event for event in decode("t") if event["kind"] == "timed-call"
                and int(details(event)["dur_ns"]) < 20e6]
    assert len(ordinary) >= 8


def test_a_trigger_that_is_costly_to_time_brings_one_warning():
    messages = trace("sample", "--trigger handle --slower-than 100s --no-uprobes", program(), "only-calls").stderr
    assert len(re.findall(r"handle is called \d+ times a second.*% of a core.*--trigger \.", messages)) == 1


def test_an_ordinary_user_times_a_hot_trigger():
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
        pytest.skip("kernel.perf_event_paranoid is not 2")
    with ordinary_user() as (folder, identity):
        folder.chmod(0o777)
        _, *words = recorder("sample", HOT, shutil.copy(program(), folder), "hot")
        assert_only_the_planted_call_is_caught(run(folder / "pt-record", *words, **identity), folder / "t")


@pytest.mark.parametrize("moves", [False, True], ids=["same-cpu", "other-cpu"])
def test_a_slow_call_is_caught_after_hits_were_lost(moves):
    """The kernel tells of a loss only with that CPU's next hit, which comes as the slow call begins or while it runs."""
    first, *_, last = sorted(os.sched_getaffinity(0)) * 2
    words = (f"pin={first} touch=started await=go calls=1 sleep=500 touch=placed await=stopped calls=20000 touch=lost "
             f"await=resumed sleep=500 {'{ sleep=400 calls=1 } pin=%d' % last if moves else ''} slow=1000")
    options = "--engine sample --trigger timed --slower-than 900ms".split()
    with recorder_for("root-without-bpf") as account, started(script(), *words.split()) as target:
        await_file("started")
        with attached(target.pid, *options, program=account.command) as watching:
            Path("go").touch()
            for reached, number, answer in (("placed", signal.SIGSTOP, "stopped"), ("lost", signal.SIGCONT, "resumed")):
                await_file(reached)
                watching.process.send_signal(number)
                Path(answer).touch()
            recording = watching.wait()
    assert "came faster than they could be read" in watching.messages
    assert [(hit["cause"], hit.get("arg0")) for hit in hits(recording)] == [("slow-call", 1000)], watching.messages


def test_another_function_behind_the_same_pointer_is_not_taken_for_the_trigger():
    trace("sample", HOT, program(), "hot-through-pointer")
    slow = events("slow-call")
    assert [shown for _, shown in slow].count('arg0=41 arg1=""') == 1
    assert not [duration for duration, shown in slow if shown.startswith("arg0=0 ") and duration >= 400e6]


def test_the_code_is_as_it_was_once_the_recorder_is_killed():
    if os.getuid():
        pytest.skip("uprobes need root")
    with subprocess.Popen(recorder("sample", "--trigger handle --slower-than 9s", program(), "patched"),
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        first_byte = process.stdout.readline()
        process.kill()
        process.wait()
        assert (first_byte, process.communicate()[0]) == (b"int3\n", b"restored\n")


# ---- Calls that move

@on_each_engine
def test_a_fiber_that_returns_on_another_thread(engine):
    done = trace(engine, "--trigger parking --slower-than 20ms", program(), "migrate")
    assert_timed_as_by_the_program([duration for duration, _ in events("slow-call")], done)


@on_each_engine
def test_a_go_handler_that_parks_and_whose_stack_moves(engine):
    done = trace(engine, "--trigger main.handle --slower-than 30ms --show-arg 0:str --show-arg 1",
                 build_program("record/parking.go"))
    assert [shown for _, shown in events("slow-call")] == ['arg0="/slow" arg1=5']
    if engine == "sample":  # the program's clock is real, not modelled
        assert_timed_as_by_the_program([duration for duration, _ in events("slow-call")], done)


# ---- Calls that never return

def trace_until_snapshot(engine, options, case):
    """The recorder waits for the command, and passes SIGTERM on to it."""
    with subprocess.Popen(recorder(engine, options, program(), case), stderr=subprocess.PIPE, text=True) as process:
        said = next(line for line in process.stderr if "snapshot 1" in line)
        process.terminate()
        process.stderr.read()
    assert process.returncode == 128 + signal.SIGTERM
    return said


@on_each_engine
def test_a_deadlock_shows_where_each_thread_waits(engine):
    said = trace_until_snapshot(engine, "--trigger transfer --stuck-after 300ms --show-arg 2:str", "deadlock")
    assert "transfer has not returned after" in said
    ((duration, shown),) = events("stuck")
    assert duration >= 300e6 and shown == 'arg2="savings"'
    explanation = " ".join(export(symbolized("t"), "--explain").decode().split())
    for function in ("transfer", "audit"):
        assert re.search(rf"waiting for a lock in [\w >]*{function} > \w*mutex_lock", explanation)


def test_a_stuck_call_that_then_returns_is_explained_as_a_slow_one():
    trace("sample", "--trigger timed --stuck-after 150ms --slower-than 100ms --multi-snapshot", script(), "calls=3", "slow=900")
    assert [hit["cause"] for hit in hits("t")] == ["stuck", "slow-call"]
    assert "the slowest of 4 calls took" in export(symbolized("t"), "--explain").decode()


@on_each_engine
def test_an_endless_loop_is_stuck(engine):
    trace_until_snapshot(engine, "--trigger loop_for_ever --stuck-after 20ms", "loop")
    assert [duration >= 20e6 for duration, _ in events("stuck")] == [True]


@on_each_engine
@pytest.mark.parametrize("function", ["handle", "failing"])
def test_a_call_that_has_ended_unseen_is_not_stuck(engine, function):
    assert "never fired" in trace(engine, f"--trigger {function} --stuck-after 200ms", program(), "leave-and-rest").stderr


# ---- Probes

@on_each_engine
@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_from_one_probe_to_another(engine, flags):
    done = trace(engine, "--trigger shop:order-start --until shop:order__done --slower-than 30ms"
                 " --show-arg 0 --show-arg 1:str --show-arg 2:hex --show-arg 3", program(*flags), "orders")
    assert [shown for _, shown in events("slow-call")] == ['arg0=-4 arg1="pie" arg2=0x5']
    assert "1 of 4 calls of shop:order-start could not be timed" in done.stderr
    assert "left out" in done.stderr
    assert done.stdout == b"semaphores 0\n"


@on_each_engine
def test_a_probe_as_a_plain_trigger(engine):
    trace(engine, "--trigger shop:order-start --show-arg 1:str", program(), "orders")
    assert info("t")["event"][0].endswith(' shown: arg1="tea"')


def test_from_a_function_to_a_probe():
    trace("software", "--trigger order --until shop:order-done --slower-than 30ms --show-arg 1:str", program(), "orders")
    assert [shown for _, shown in events("slow-call")] == ['arg1="pie"']


def test_a_slow_query_of_a_real_postgresql_is_caught_with_its_text():
    """The backend starts after the attach, and inherits the probes from the postmaster."""
    need_check("breakpoints")
    options = ("--engine sample --trigger postgresql:query-start --until postgresql:query-done"
               " --slower-than 250ms --keep-slowest 20 --show-arg 0:str").split()
    with postgres() as server, attached(server.pid, *options) as watching, server.session() as session:
        for number in range(10):
            session.ask(f"select {number}")
        session.ask("select pg_sleep(0.4)")
        session.ask("select 'after'")
        recording = watching.stop()
    (duration,) = [duration for duration, shown in events("slow-call", recording)
                   if shown == 'arg0="select pg_sleep(0.4);"']
    assert duration >= 400e6
    explanation = export(symbolized(recording), "--explain").decode()
    assert 'arg0="select pg_sleep(0.4);"' in explanation and re.search(r"Largest cause: \S+ m?s sleeping in [^:]*?\s>\spg_sleep", explanation.replace("postgresql:", ""))


# ---- Arguments

def test_arguments_reach_every_output_as_text():
    trace("software", "--trigger handle --slower-than 20ms --show-arg 1:str --show-arg 2 --show-arg 0:hex",
          program(), "once")
    shown = f"arg1={SLOW_NAME} arg2=-7 arg0=0x28"
    assert [text for _, text in events("slow-call")] == [shown]
    stream = symbolized("t")
    assert [event["text"] for event in rows(run("pt-symbolize", "--text", input=stream).stdout)
            if event["kind"] == "trigger"] == [shown]
    assert shown in " ".join(export(stream, "--explain").decode().split())
    assert b'arg1="GET /""a""\t<b>"' in export(stream, "--format", "perfetto")


def test_only_strings_that_were_asked_for_are_stored():
    trace("software", "--trigger handle --slower-than 20ms --show-arg 1:hex --embed none", program(), "once")
    assert b"GET /" not in Path("t").read_bytes()


def test_a_string_that_cannot_be_read_is_left_out_and_a_long_one_is_cut():
    done = trace("software", "--trigger handle --multi-snapshot --show-arg 1:str --show-arg 2", program(), "odd-strings")
    assert [line.partition(" shown: ")[2] for line in info("t")["event"]] == \
        ["arg2=-7", f'arg1="{"x" * 200}"... arg2=-7', "arg2=-7"]
    assert "left out" in done.stderr


@pytest.mark.parametrize("options, expected", [
    ("--stuck-after 1s", "name a function with --trigger"), ("--trigger handle --stuck-after 0s", "more than 0"),
    ("--show-arg 0", "needs the function"), ("--trigger handle --show-arg 6", "from 0, the first argument, to 5"),
    ("--trigger handle --show-arg 1:float", ":int, :hex or :str"), ("--trigger handle --show-arg=", "from 0"),
    ("--trigger handle --show-arg 1 --show-arg 1:hex", "twice"), ("--trigger handle --until order", "--until needs"),
    ("--trigger shop:order-start --slower-than 1s", "give the end with --until"),
    ("--trigger shop:order_start", "did you mean shop:order__start"),
    ("--trigger order --until order --slower-than 1s", "another place"),
    ("--trigger order --until ordre --slower-than 1s", "did you mean order"),
])
def test_wrong_usage_is_refused_before_the_command_starts(options, expected):
    assert expected in run(*recorder("software", options, program(), "once"), status=2).stderr
