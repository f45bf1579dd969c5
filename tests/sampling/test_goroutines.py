"""The recording says who released a goroutine, and which goroutine a thread worked for off that goroutine's stack."""

import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from harness import address_of, await_condition, build_program, rows, run, symbolized
from live import attached, need_check, recorder_for, started
from recordings import info
from streams import chunks

TRIGGER = ["--engine", "sample", "--trigger", "main.handle", "--slower-than", "200ms"]
RELEASES, SYSTEM_STACK = "samples/releases.go", "samples/system_stack.go"


def events_of(recording):
    """Each has the fields of its detail, and its stack from the outermost frame in."""
    events = rows(run("pt-symbolize", "--text", input=symbolized(recording)).stdout)
    return [event | dict(word.partition("=")[::2] for word in event["detail"].split(","))
            | {"stack": ";".join(reversed(event["text"].split(";")))} for event in events]


def record_releases(*arguments, flags=(), options=(), engine="sample"):
    if engine == "sample":
        need_check("BPF")
    # Go's timers go by the real clock, and on a busy host far less modelled time passes meanwhile.
    trigger = TRIGGER[2:] if engine == "sample" else [*TRIGGER[2:-1], "10ms"]
    run("pt-record", "--engine", engine, *trigger, *options, "-o", "t", "--", build_program(RELEASES, *flags), *arguments)
    return events_of("t")


def slow_call(events):
    return max((event for event in events if event["kind"] == "timed-call"), key=lambda call: int(call["dur_ns"]))


def chain_of_waits(events):
    """From the slow call on: where each goroutine waited, what released it, and where its releaser was then."""
    call = slow_call(events)
    goroutine, start = call["goroutine"], int(call["entry_ns"])
    # One thread's modelled clock may lead another's.
    end = start + int(call["dur_ns"]) + 25_000 * ("modelled" in call)
    while releases := [event for event in events if event["kind"] == "release" and event["goroutine"] == goroutine
                       and start <= int(event["time_ns"]) <= end]:
        release = max(releases, key=lambda event: int(event["time_ns"]))
        stacks = {(event["cause"], event.get("goroutine")): re.findall(r"main\.(\w+)(?=;)", event["stack"])[-1]
                  for event in events if event["kind"] == "sample" and "period_ns" not in event
                  and (event["time_ns"], event["tid"]) == (release["time_ns"], release["tid"])}
        releaser = release.get("by_goroutine")
        yield stacks["parked", goroutine], release["cause"], stacks.get(("release", releaser))
        goroutine, end = releaser, int(release["time_ns"])


@pytest.mark.parametrize("wait, chain", [
    ("timer", [("awaitTimer", "timer", None)]),
    ("nap", [("takeLock", "thread", "hold"), ("nap", "timer", None)]),
    ("query", [("takeLock", "thread", "hold"), ("query", "network", None)]),
    ("ask", [("takeLock", "thread", "hold"), ("ask", "thread", "answer")])])
def test_releases_lead_from_the_slow_call_to_its_cause(wait, chain):
    assert list(chain_of_waits(record_releases(wait))) == chain


@pytest.mark.parametrize("wait, chain", [
    ("nap", [("takeLock", "thread", "hold"), ("nap", "timer", None)]),
    ("query", [("takeLock", "thread", "hold"), ("query", "network", None)])])
def test_the_software_engine_records_releases_too(wait, chain):
    assert list(chain_of_waits(record_releases(wait, engine="software"))) == chain


@pytest.mark.parametrize("engine", ["sample", "software"])
def test_a_goroutine_that_wakes_a_thread_has_its_stack_taken(engine):
    events = record_releases("read", engine=engine)
    wakers = {(event["tid"], event["goroutine"]) for event in events if event.get("cause") == "release" and "main.write" in event["stack"]}
    assert len(wakers) == 1 and slow_call(events)["goroutine"] not in wakers.pop()


@pytest.mark.parametrize("engine", ["sample", "software"])
@pytest.mark.parametrize("start, end, count", [("small", "large", 21), ("large", "small", 20)])
def test_a_span_is_its_goroutines_even_at_a_function_with_no_stack_check(engine, start, end, count):
    run("pt-record", "--engine", engine, "--trigger", f"main.{start}", "--until", f"main.{end}", "--slower-than", "100s",
        "-o", "t", "--", build_program("samples/small_ends.go"), status=None)
    assert f"timed={count} " in info("t")["spans"][0]
    assert all("goroutine" in event for event in events_of("t") if event["kind"] == "timed-call")


def test_the_releaser_is_the_goroutine_of_the_holders_samples():
    events = record_releases("compute", flags=["-buildmode=pie", "-ldflags=-s -w"])
    (holder,) = {event["goroutine"] for event in events if "main.compute" in event["stack"]}
    assert holder in {event.get("by_goroutine") for event in events
                      if event["kind"] == "release" and event["goroutine"] == slow_call(events)["goroutine"]}
    assert b"GREL" in {chunk.type for chunk in chunks(Path("t").read_bytes())}
    assert int(info("t")["releases"][0].split()[0]) == sum(event["kind"] == "release" for event in events)


def test_a_busy_program_is_probed_while_the_slow_call_is_parked():
    assert next(chain_of_waits(record_releases("nap", 8))) == ("takeLock", "thread", "hold")


@pytest.mark.parametrize("option", ["--no-wakeups", "--no-uprobes"])
def test_no_release_is_recorded_with(option):
    assert {"timed-call", "release"} & {event["kind"] for event in record_releases("nap", options=[option])} == {"timed-call"}


def test_the_probes_come_out_of_a_program_that_does_nothing_but_release():
    need_check("BPF")
    program = shutil.copy(build_program(RELEASES), ".")
    with started(program, "storm", stdin=subprocess.PIPE) as target, open(f"/proc/{target.pid}/mem", "rb", 0) as memory:
        def code():
            memory.seek(address_of("T runtime.ready", program))
            return memory.read(512)

        original = code()
        with attached(target.pid, *TRIGGER) as recorder:
            assert code() != original
            print(file=target.stdin, flush=True)
            await_condition(lambda: code() == original)
            assert recorder.process.poll() is None
            recorder.stop()


def samples_of(user, source, *arguments):
    """The timer samples, and the goroutine of the call."""
    with recorder_for(user) as account:
        program = shutil.copy(build_program(source), account.folder)
        run(*account.command, *TRIGGER, "-o", account.folder / "t", "--", program, *arguments, **account.identity)
        events = events_of(account.folder / "t")
    return [event for event in events if event.get("cause") == "timer" and event["kind"] == "sample"], slow_call(events)["goroutine"]


@pytest.mark.parametrize("work, inner, path", [
    ("listCallers", "runtime.callers.func1", "main.listCallers;(runtime.Callers;)?runtime.callers;runtime.systemstack;"),
    ("readClock", "time.now;", "(main.readClock;)?time.Now;"),
    ("callC", "spin_in_c", "main.callC;main._Cfunc_spin_in_c;runtime.cgocall;runtime.asmcgocall;spin_in_c"),
    ("growStack", "runtime.newstack;runtime.copystack", "main.growStack;(main.recurse;)+runtime.morestack;")])
def test_work_off_the_goroutines_stack_is_under_its_caller(work, inner, path):
    samples, goroutine = samples_of("root", SYSTEM_STACK, work)
    found = [sample for sample in samples if inner in sample["stack"] and sample.get("goroutine") == goroutine]
    whole = [sample for sample in found if re.match(f"runtime.goexit;runtime.main;main.main;main.handle;({path})", sample["stack"])]
    # The rest are of other callers.
    assert len(whole) > 0.8 * len([sample for sample in samples if inner in sample["stack"]])


def test_a_signal_handler_has_the_goroutine_that_it_interrupted():
    samples, goroutine = samples_of("root", SYSTEM_STACK, "takeSignal")
    assert {sample.get("goroutine") for sample in samples
            if re.search(r"Syscall6;runtime\.(sigtramp|cgoSigtramp)", sample["stack"])} == {goroutine}


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_sample_of_the_scheduler_has_no_goroutine(user):
    samples, _ = samples_of(user, RELEASES, "compute", 0)
    assert {sample.get("goroutine") for sample in samples if "runtime.schedule;runtime.findRunnable" in sample["stack"]} == {None}
    assert len({sample.get("goroutine") for sample in samples if sample["stack"].endswith("main.compute")} - {None}) == 1


def test_without_bpf_the_system_stack_has_callers_and_no_goroutine():
    samples, _ = samples_of("ordinary", RELEASES, "compute", 0)
    assert {sample.get("goroutine") for sample in samples if re.search("main.chatter.*;runtime.ready", sample["stack"])} == {None}
