"""Each option of perf-record(1) that changes the file, against `perf report`: by counts, periods, names and callers.

Those that watch the whole machine are in tests/guest, and those that need a PMU are in test_perf_forms.py."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import need, run
from sampling.perf_reports import OFF_CPU, compare_with_perf, folded, profile, program

CLOCK, FAULTS = "-e cpu-clock:u", "-e page-faults:u"
IS_COUNT, IS_TIME = "not times", "of CPU time"

# perf's options; the event that we read, which is asked for if it begins with --event=; what we must say.
FORMS = [
    (CLOCK, "cpu-clock", "has no call stacks"),
    ("-e task-clock:u -g -F 9000", "task-clock", "once per 111 us"),
    (f"{CLOCK} -g -c 300000", "cpu-clock", "once per 300 us"),
    (f"{CLOCK} -g -c 300000 --period", "cpu-clock", IS_TIME),
    ("-e cpu-clock -g --all-user", "cpu-clock", IS_TIME),
    (f"{CLOCK} --call-graph fp,2", "cpu-clock", "deeper than the kernel follows"),
    (f"{CLOCK} --call-graph dwarf", "cpu-clock", IS_TIME),
    (f"{CLOCK} --call-graph dwarf,8", "cpu-clock", "deeper than the stack copy"),
    (f"{CLOCK} -g --user-callchains", "cpu-clock", IS_TIME),
    (f"{CLOCK} -g --kernel-callchains", "cpu-clock", "of the kernel only"),
    (f"{CLOCK} --user-regs=ax,ip,sp", "cpu-clock", "has no call stacks"),
    # Fields and records that we pass over.
    (f"{CLOCK} -g --data --data-page-size --code-page-size", "cpu-clock", IS_TIME),
    (f"{CLOCK} -g --weight --transaction --intr-regs --user-regs", "cpu-clock", IS_TIME),
    (f"{CLOCK} -g --raw-samples --sample-cpu --sample-identifier --timestamp-boundary", "cpu-clock", IS_TIME),
    (f"{CLOCK} -g --stat", "cpu-clock", IS_TIME),
    # Time, threads and mappings.
    (f"{CLOCK} -g --clockid monotonic_raw", "cpu-clock", IS_TIME),
    (f"{CLOCK} -g --no-timestamp", "cpu-clock", IS_COUNT),
    (f"{CLOCK} -g --per-thread", "cpu-clock", IS_COUNT),
    (f"{CLOCK} -g --per-thread --timestamp", "cpu-clock", IS_TIME),
    (f"{CLOCK} -g --no-inherit", "cpu-clock", IS_TIME),
    (f"{CLOCK} -g --switch-events", "cpu-clock", IS_TIME),
    (f"{CLOCK} -g --buildid-mmap", "cpu-clock", IS_TIME),
    (f"{CLOCK} -g --no-buildid --synth=no", "cpu-clock", IS_TIME),
    (f"{CLOCK} -g --buildid-all --tail-synthesize", "cpu-clock", IS_TIME),
    # How the file is written.
    (f"{CLOCK} -g --overwrite", "cpu-clock", IS_TIME),
    (f"{CLOCK} -g -z --aio --mmap-flush 48 --no-buffering", "cpu-clock", IS_TIME),
    (f"{CLOCK} -g --threads", "cpu-clock", IS_TIME),
    (f"{CLOCK} --call-graph dwarf --threads=core -z", "cpu-clock", IS_TIME),
    # Events that are no times.
    (f"{FAULTS} -g", "page-faults", "counts of page-faults:u, not times"),
    (f"{FAULTS} -g -c 7", "page-faults", IS_COUNT),
    (f"{FAULTS} -g -c 1 --switch-events", "page-faults", IS_COUNT),
    ("-e page-faults/period=3,name=faults/u -g", "faults", "counts of faults"),
    # Several events.
    (f"{FAULTS} {CLOCK} -g", "cpu-clock", "--event chooses others: page-faults:u"),
    (f"{FAULTS} {CLOCK} -g", "--event=page-faults", IS_COUNT),
    (f"{CLOCK} -e cpu-clock/period=700000/u -g", "cpu-clock:u", "--event chooses others"),
    (f"{CLOCK} -e task-clock/period=400000,call-graph=fp/u", "--event=task-clock", "once per 400 us"),
    ("-e {cpu-clock,page-faults}:u -g", "cpu-clock", IS_TIME),
    ("-e {cpu-clock,page-faults}:Su -g --running-time", "cpu-clock", IS_TIME),
    ("-e {cpu-clock,page-faults}:Su -g", "--event=page-faults", IS_COUNT),
    ("-e {page-faults,cpu-clock}:Su -g", "page-faults", IS_COUNT),
    ("-e cpu-clock:Su -g --running-time --no-inherit", "cpu-clock", IS_TIME),
]

FORMS_WITH_KERNEL = [
    (f"{CLOCK} -g --phys-data --namespaces --all-cgroups", "cpu-clock", IS_TIME),
    ("-e cpu-clock -g", "cpu-clock", IS_TIME),
    ("-e cpu-clock -g --all-kernel -F 20000", "cpu-clock", IS_TIME),
    ("-e cpu-clock:k -g --overwrite -F 20000", "cpu-clock", IS_TIME),
    ("-e context-switches -c 1 -g", "context-switches", IS_COUNT),
    ("-e sched:sched_switch -g", "sched:sched_switch", IS_COUNT),
    ("-e exceptions:page_fault_user --filter error_code==6 -g", "exceptions:page_fault_user", IS_COUNT),
    ("-e cpu-clock -e sched:sched_switch -g", "cpu-clock", "record with --switch-events"),
]


def record(options, output="perf.data", milliseconds=4):
    need("perf")
    # Without times, perf cannot put the records of several CPUs in order.
    on_one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))] * ("--no-timestamp" in options)
    return run(*on_one_cpu, "perf", "record", "-q", "--no-buildid-cache", "--no-bpf-event", *options.split(), "-o", output,
               "--", program(), milliseconds)


def need_kernel():
    need("perf")
    if run("perf", "stat", "-e", "sched:sched_switch", "true", status=None).returncode:
        pytest.skip("sampling the kernel needs root, and its tracepoints need tracefs")


@pytest.mark.parametrize("form", FORMS + FORMS_WITH_KERNEL, ids=lambda form: f"{form[0]} {form[1]}")
def test_the_answer_is_perfs(form):
    options, event, words = form
    if form in FORMS_WITH_KERNEL:
        need_kernel()
    record(options)
    chosen = [event] if event.startswith("--") else []
    stacks, said = compare_with_perf("perf.data", event.removeprefix("--event="), *chosen, is_unwound="dwarf" in options)
    assert not any(stack[-1] == "[kernel]" for stack in stacks), "the kernel has no names"
    assert words in said and (IS_COUNT in said) != (IS_TIME in said)


def test_a_pipe_has_the_names_of_its_events():
    Path("perf.data").write_bytes(record(f"{CLOCK} -e page-faults/period=3,name=faults/u", output="-").stdout)
    assert "counts of faults" in compare_with_perf("perf.data", "faults", "--event", "faults")[1]


def test_a_delayed_start():
    record(f"{CLOCK} -g --delay 5", milliseconds=60)
    compare_with_perf("perf.data", "cpu-clock")


@pytest.mark.parametrize("option", ["--pid", "--tid"])
def test_a_process_that_was_running(option):
    need("perf")
    with subprocess.Popen([program(), "5000"], start_new_session=True) as target:
        try:
            run("perf", "record", "-q", "--no-buildid-cache", "--no-bpf-event", *CLOCK.split(), "-g", "-T", option, target.pid,
                "-o", "perf.data", "--", "sleep", "0.1")
        finally:
            os.killpg(target.pid, signal.SIGKILL)
    stacks, _ = compare_with_perf("perf.data", "cpu-clock")
    assert any(stack[-3:] == ("main", "serve", "heavy") for stack in stacks)


def test_each_file_of_a_series():
    record(f"{CLOCK} -g -m 2 --switch-output=8K", milliseconds=25)
    with_samples = [file for file in sorted(Path().glob("perf.data.*"))
                    if run("perf", "script", "-i", file, "-F", "tid", status=None).stdout]
    assert len(with_samples) > 1
    for file in with_samples[:2]:
        compare_with_perf(file, "cpu-clock")


@pytest.mark.parametrize("options, event", [(f"{FAULTS} -g", "page-faults"), ("-e cpu-clock:Su -g --no-inherit", "cpu-clock"),
                                            (f"{CLOCK} --per-thread", "cpu-clock"), (f"{CLOCK} -g --threads", "cpu-clock")])
def test_pack_and_unpack_keep_the_answer(options, event):
    record(options)
    run("pt-record", "pack", "perf.data", "-o", "packed.ptrec")
    stacks, said = compare_with_perf("perf.data", event, ours="packed.ptrec")
    assert ("no call stacks" in said) == ("-g" not in options)
    run("pt-record", "unpack", "packed.ptrec", "out")
    again, said_again = compare_with_perf("out/perf.data", "task-clock" if IS_TIME in said else event)
    assert again == stacks and (IS_COUNT in said_again) == (IS_COUNT in said)


@pytest.mark.parametrize("events", ["-e sched:sched_switch", f"{CLOCK} -e context-switches -e sched:sched_switch/call-graph=dwarf/"])
def test_waits_have_the_stacks_of_sched_switch(events):
    need_kernel()
    record(f"{events} --switch-events" + " --call-graph dwarf" * (CLOCK not in events))
    stacks, _ = folded(profile("perf.data")[0])
    assert sum(weight for stack, weight in stacks.items() if "nap" in stack and stack[-1] == OFF_CPU) > 3.5e6


def test_a_folder_must_be_whole():
    record(f"{CLOCK} --threads", output="folder")
    assert "`perf record --threads`; name the folder" in run("pt-decode", "folder/data", status=1).stderr
    assert "would replace the input" in run("pt-decode", "folder", "-o", "folder/data.0", status=2).stderr
    for file in sorted(Path("folder").glob("data.*"), key=lambda file: -int(file.suffix[1:])):
        file.rename(f"folder/data.{int(file.suffix[1:]) + 1}")
    assert "are missing from its folder" in run("pt-decode", "folder", status=3).stderr
    for file in Path("folder").glob("data.*"):
        file.unlink()
    assert "data.0 and on are missing" in run("pt-decode", "folder", status=1).stderr


def test_a_ring_that_overwrote_its_mappings():
    need_kernel()
    record("-e cpu-clock -g --overwrite -m 1", milliseconds=20)
    _, said = compare_with_perf("perf.data", "cpu-clock")
    assert "does not say what was mapped" in said and "frame pointers" not in said


def test_a_file_without_samples_is_refused():
    record(f"{CLOCK} --no-samples")
    assert "and no samples" in run("pt-decode", "perf.data", status=1).stderr
