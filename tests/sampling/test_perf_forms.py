"""The perf.data of a PMU or of another machine. The tests write these files, and perf reads them too."""

import os
import re
import struct
from pathlib import Path

import pytest
from harness import ROOT, address_of, build_program, decode, export, need, rows, run
from live import need_check
from recordings import info
from sampling.made_perf_data import (BRANCH_STACK, CPU, CYCLES, DEFERRED, GROUP_WITH_IDS, GUEST_MODE, ID, IDENTIFIER,
                                     IN_KERNEL, IN_USER, KERNEL_MODE, LBR_CALL_STACK, MISSES, NO_KERNEL, NO_USER, PERIOD,
                                     READ, REGS_USER, USUAL, Event, MadePerfData, words)
from sampling.perf_reports import compare_with_perf, folded, perf_report, profile
from sampling.profiles import perf_record
from streams import chunks, rewrite

KERNEL_ADDRESS = 0xFFFFFFFF81000100
STEP = 250_000


class Program:
    def __init__(self):
        self.path = build_program("samples/every_option.c", "-O0", "-pthread", "-no-pie", "-Dstatic=")
        self.main, self.serve, self.heavy, self.light = (
            address_of(f"T {name}", self.path) + 8 for name in ("main", "serve", "heavy", "light"))

    def data(self, *events, **options):
        return MadePerfData(self.path, *events, **options)

    def steady(self, *events, **options):
        """Ten samples in `heavy`, at 3 GHz."""
        data = self.data(*events, **options)
        for step in range(1, 11):
            data.sample(step * STEP, 3 * STEP, self.heavy)
        return data


@pytest.fixture(scope="module")
def program():
    need("perf")
    return Program()


def by_leaf(file, *options):
    stream, said = profile(file, *options)
    stacks, caveats = folded(stream)
    return {stack[-1]: weight for stack, weight in stacks.items()}, said + caveats


def test_cycles_weigh_what_their_periods_say(program):
    data, now = program.data(CYCLES), 0
    # The kernel starts at a period of 1, and raises it until it reaches the frequency.
    for period, address in [*((period, program.light) for period in (1, 1, 10, 200, 5000, 60000)),
                            *[(3 * STEP, program.heavy)] * 20]:
        now += max(2000, period // 3)
        data.sample(now, period, address)
    total, _, own, _ = perf_report(data.write(), "cycles")
    run("pt-record", "pack", "perf.data", "-o", "packed.ptrec")
    for file in ("perf.data", "packed.ptrec"):
        weights, said = by_leaf(file)
        assert weights["light"] / sum(weights.values()) == pytest.approx(own["light"] / total, rel=1e-3)
        assert weights["heavy"] == 20 * STEP and "estimates, at the 3.00 GHz" in said


@pytest.mark.parametrize("shows_waits", [True, False])
def test_cycles_of_a_thread_that_sleeps_between_all_its_samples(program, shows_waits):
    data = program.data(CYCLES)
    for start in range(0, 200 * STEP, 20 * STEP):
        data.sample(start + 100, 2 * STEP, program.heavy)
        if shows_waits:
            data.wait(start + STEP, start + 20 * STEP)
    weights, said = by_leaf(data.write())
    assert (weights["heavy"], "not times" in said) == ((10 * STEP, False) if shows_waits else (20 * STEP, True))


def test_cycles_without_periods_are_no_times(program):
    weights, said = by_leaf(program.steady(CYCLES._replace(fields=USUAL & ~PERIOD)).write())
    assert weights == {"heavy": 10} and "each sample counts as 1" in said and "not times" in said


@pytest.mark.parametrize("first, second, are_added", [
    (MISSES._replace(config=4 << 32 | 3), MISSES._replace(config=7 << 32 | 3), True),
    (MISSES._replace(flags=NO_KERNEL), MISSES._replace(flags=NO_USER), True),
    (MISSES, MISSES._replace(flags=NO_KERNEL), False)], ids=["hybrid", "user and kernel", "overlapping"])
def test_two_events_are_added_only_if_they_cannot_count_the_same(program, first, second, are_added):
    data = program.data(first, second)
    data.sample(1, 5, program.heavy)
    data.sample(2, 7, program.light, event=2)
    weights, said = by_leaf(data.write())
    assert (weights, "--event" in said) == (({"heavy": 5, "light": 7}, False) if are_added else ({"heavy": 5}, True))


def test_a_leader_reads_its_group(program):
    data = program.data(*(event._replace(fields=USUAL | READ, read_format=GROUP_WITH_IDS)
                          for event in (Event("instructions", config=1), MISSES._replace(period=0))))
    for time, (address, counters) in enumerate([(program.heavy, (100, 9)), (program.light, (150, 9)), (program.light, (400, 10))]):
        data.sample(time + 1, 1, address, counters=counters)
    assert by_leaf(data.write())[0] == {"heavy": 100, "light": 300}
    compare_with_perf("perf.data", "instructions")
    compare_with_perf("perf.data", "cache-misses", "--event", "cache-misses")
    assert "can be: instructions, cache-misses" in run("pt-decode", "--event", "cache", "perf.data", status=2).stderr


def test_events_of_two_layouts_are_told_apart_by_an_id_in_the_middle(program):
    fields = USUAL & ~IDENTIFIER | ID | REGS_USER
    data = program.data(MISSES._replace(fields=fields, registers=7), Event("branches", config=4, fields=fields, registers=1))
    data.sample(1, 5, program.heavy, registers=[0, 0, 0])
    data.sample(2, 7, program.light, event=2, registers=[0])
    assert by_leaf(data.write(), "--event", "branches")[0] == {"light": 7}


def test_lbr_stacks_are_perfs(program):
    data = program.data(MISSES._replace(fields=USUAL | BRANCH_STACK, branches=LBR_CALL_STACK))
    from_main = [(program.main, program.serve - 8)]
    calls = [(program.serve, program.heavy - 8), *from_main]
    # The kernel also follows what it takes for frame pointers.
    data.sample(1, 5, program.heavy, [IN_USER, program.heavy, program.light], calls=calls)
    data.sample(2, 7, program.serve, calls=from_main)
    data.sample(3, 11, KERNEL_ADDRESS, [IN_KERNEL, KERNEL_ADDRESS, IN_USER, program.heavy], mode=KERNEL_MODE, calls=calls)
    data.sample(4, 13, KERNEL_ADDRESS, [IN_KERNEL, KERNEL_ADDRESS], mode=KERNEL_MODE, calls=calls)
    data.sample(5, 17, program.main)
    run("pt-record", "pack", data.write(), "-o", "packed.ptrec")
    for file in ("perf.data", "packed.ptrec"):
        stream, said = profile(file)
        assert {stack[1:]: weight for stack, weight in folded(stream)[0].items()} == {
            ("main",): 17, ("main", "serve"): 7, ("main", "serve", "heavy"): 5, ("main", "serve", "heavy", "[kernel]"): 24}
        assert "LBR" in said
    script = run("perf", "script", "-i", "perf.data", "-F", "ip,sym").stdout.decode().strip().split("\n\n")
    assert [re.findall("main|serve|heavy|light", stack) for stack in script[:3]] == [
        ["heavy", "serve", "main"], ["serve", "main"], ["heavy", "serve", "main"]]


def test_branches_that_are_no_calls_are_no_stack(program):
    data = program.data(MISSES._replace(fields=USUAL | BRANCH_STACK, branches=8))
    data.sample(1, 5, program.heavy, [IN_USER, program.heavy, program.serve], calls=[(program.light, program.light)])
    assert list(compare_with_perf(data.write(), "cache-misses")[0]) == [("[truncated]", "serve", "heavy")]


def test_a_deferred_call_chain_joins_its_samples(program):
    data = program.data(MISSES)
    for time, cookie in enumerate((8, 8, 9), 1):
        data.sample(time, time, KERNEL_ADDRESS, [IN_KERNEL, KERNEL_ADDRESS, DEFERRED, cookie], mode=KERNEL_MODE)
    data.sideband(22, words(9, 1, program.light), 5)
    data.sideband(22, words(8, 2, program.heavy, program.serve), 5)
    assert folded(profile(data.write())[0])[0] == {("[truncated]", "serve", "heavy", "[kernel]"): 3,
                                                   ("[truncated]", "light", "[kernel]"): 3}


def test_idle_cpus_have_their_share_and_guests_have_none(program):
    data = program.data(MISSES._replace(fields=USUAL | CPU))
    data.sample(1, 5, program.heavy)
    data.sample(2, 7, KERNEL_ADDRESS, [IN_KERNEL, KERNEL_ADDRESS], mode=KERNEL_MODE, tid=0)
    compare_with_perf(data.write(), "cache-misses")
    data.sample(3, 11, program.light, mode=GUEST_MODE)
    weights, said = by_leaf(data.write())
    assert weights == {"heavy": 5, "[kernel]": 7} and "1 samples of a virtual machine" in said


@pytest.mark.parametrize("kind, body, said", [(2, words(1, 6), "dropped 6 records, so shares may be off"),
                                              (13, words(6), "6 samples were lost"), (5, words(0, 1, 1), "throttled")])
def test_losses_are_told(program, kind, body, said):
    data = program.steady(CYCLES)
    data.sideband(kind, body)
    assert said in profile(data.write())[1]


@pytest.mark.parametrize("host", [os.uname().nodename, "elsewhere"], ids=["here", "elsewhere"])
def test_names_for_another_host_are_in_doubt_without_build_ids(program, host):
    said = profile(program.steady(CYCLES, host=host).write("pipe"))[1]
    assert ("has no build ids" in said) == (host == "elsewhere")


def test_a_wait_keeps_its_stack_if_cycles_interrupt_the_switch(program):
    data = program.steady(CYCLES, Event("context-switches", type=1, config=3))
    data.sample(11 * STEP - 2000, 1, program.light, [IN_USER, program.light, program.main], event=2)
    data.sample(11 * STEP, 3 * STEP, program.heavy)
    data.wait(11 * STEP + 1000, 51 * STEP + 1000)
    assert folded(profile(data.write())[0])[0][("[truncated]", "main", "light", "[off-cpu]")] == 40 * STEP


def test_time_between_samples_is_not_taken_for_a_busy_stretch(program):
    data = program.steady(CYCLES)
    assert "record with --switch-events" in run("pt-export", "--explain", input=profile(data.write())[0], status=1).stderr
    data.wait(0, STEP // 2)
    assert "[busy]" in export(profile(data.write())[0], "--explain").decode()


def test_the_stack_copies_of_32_bit_code_are_said_not_to_be_unwound():
    code = build_program("samples/spin_32.c", "-m32", "-O0", "-nostdlib", "-static")
    for stacks, wanted in (("fp", "_start;spin"), ("dwarf", "[truncated];spin")):
        stream, said = profile(perf_record(code, options=("--call-graph", stacks, "--no-bpf-event")))
        weights = folded(stream)[0]
        assert ";".join(max(weights, key=weights.get)).endswith(wanted)
    assert "32-bit code are not unwound" in said


def test_the_samples_of_off_cpu_are_not_taken_for_a_timeline(program):
    data = program.steady(Event("offcpu-time", type=1, config=10))
    assert "samples of offcpu-time cannot be read" in run("pt-decode", data.write(), status=1).stderr


def test_counts_are_never_shown_as_times(program):
    stream, _ = profile(program.steady(MISSES._replace(name="mi<ss>es")).write())
    assert all(re.search(r"cause=count,count=750000$", event["detail"]) for event in decode("perf.data"))
    assert rows(export(stream, "--format", "report"))[-1] == {
        "name": "heavy", "total_count": "7500000", "self_count": "7500000", "samples": "10", "origin": "-"}
    picture = export(stream, "--format", "flamegraph").decode()
    assert "by mi_ss_es" in picture and "heavy (7500000 mi_ss_es" in picture and not re.search(r"\d [num]s\b", picture)
    Path("counts.ptev").write_bytes(stream)
    times, _ = profile(program.steady(CYCLES).write())
    for options in ("-f perfetto", "-f tree", "-f tsv", "-f jsonl", "--explain heavy", "--outliers heavy", "--waits",
                    "--histogram heavy", "--diff counts.ptev", "-f folded --min-duration 1ms"):
        assert "does not tell how long" in run("pt-export", *options.split(), input=stream, status=1).stderr
    assert "does not tell how long" in run("pt-export", "--diff", "counts.ptev", input=times, status=1).stderr
    assert "cannot be added up" in run("pt-export", "-f", "folded", input=times + stream, status=1).stderr
    assert sum(folded(stream + stream)[0].values()) == 15_000_000


@pytest.mark.parametrize("form", ["file", "pipe"])
@pytest.mark.parametrize("architecture", ["aarch64", "armv7l", "riscv64"])
def test_another_architecture_is_refused_by_name(program, form, architecture):
    file = program.steady(CYCLES, architecture=architecture).write(form)
    for command in (["pt-decode"], ["pt-record", "pack"], ["pt-record", "info"]):
        assert f"of the architecture {architecture}" in run(*command, file, status=1).stderr


@pytest.mark.parametrize("count, pc, is_x86", [(33, 32, False), (16, 15, False), (12, 8, True)], ids=["arm64", "arm", "x86"])
def test_registers_tell_where_no_architecture_is_stated(program, count, pc, is_x86):
    data = program.data(MISSES._replace(fields=USUAL | REGS_USER, registers=2**count - 1), architecture=None)
    data.sample(1, 5, program.heavy, registers=[program.heavy * (number == pc) for number in range(count)])
    assert is_x86 != ("registers of another" in run("pt-decode", data.write("pipe"), status=int(not is_x86)).stderr)


@pytest.mark.parametrize("magic, said", [(b"2ELIFREP", "big-endian"), (b"PERFFILE", "record with a later perf")])
def test_other_magic_numbers(magic, said):
    Path("perf.data").write_bytes(magic + struct.pack(">Q", 104) + bytes(200))
    assert said in run("pt-decode", "perf.data", status=1).stderr


def test_a_32_bit_kernel_is_told_from_user_code_and_stays_stated(program):
    data = program.data(MISSES, architecture="i686")
    data.sample(1, 5, 0xC1000100, [IN_KERNEL, 0xC1000100, IN_USER, program.heavy], mode=KERNEL_MODE)
    assert list(folded(profile(data.write())[0])[0]) == [("[truncated]", "heavy", "[kernel]")]
    run("pt-record", "pack", "perf.data", "-o", "packed.ptrec")
    run("pt-record", "unpack", "packed.ptrec", "out")
    assert [info(file)["arch"] for file in ("perf.data", "packed.ptrec", "out/perf.data")] == [["i686"]] * 3


@pytest.mark.parametrize("event, traced", [("cpu-clock", "user and kernel"), ("cpu-clock:u", "user"), ("cpu-clock:k", "kernel")])
def test_info_says_where_perf_took_its_samples(event, traced):
    need("perf")
    need_check("kernel tracing")
    run("perf", "record", "-N", "-o", "perf.data", "-e", event, "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=200000")
    assert info("perf.data")["traces"] == [traced]


def test_code_of_another_architecture_is_not_used(program):
    foreign = Path(f"root{program.path}")
    foreign.parent.mkdir(parents=True)
    code = program.path.read_bytes()
    foreign.write_bytes(code[:18] + struct.pack("<H", 183) + code[20:])
    said = "is not an x86 file: its architecture is aarch64"
    weights, decoded = by_leaf(program.steady(CYCLES).write(), "--symfs", "root")
    assert said in decoded and "their code is missing" in decoded and "heavy" not in weights
    assert said in run("pt-record", "pack", "--symfs", "root", "perf.data").stderr
    Path("trace.pt").write_bytes(b"\x02\x82" * 8)
    assert said in run("pt-decode", "--raw", "trace.pt", "--elf", foreign, status=1).stderr


def test_a_recording_states_its_architecture():
    run("pt-record", "run", "--engine", "sample", "-o", "new.ptrec", "--", "true")
    old = ROOT / "tests/samples/recording-v1.ptrec"
    assert b"architecture\0x86_64\0" in next(chunks(Path("new.ptrec").read_bytes())).payload
    assert b"architecture" not in old.read_bytes() and info(old)["arch"] == ["x86_64"]


def test_a_recording_of_another_architecture_is_refused():
    recording = (ROOT / "tests/samples/cycles-v1.ptrec").read_bytes()
    foreign = rewrite(recording, lambda chunk: chunk.payload.replace(b"architecture\0x86_64", b"architecture\0aarch64"))
    Path("foreign.ptrec").write_bytes(foreign)
    for command in (["pt-decode", "foreign.ptrec"], ["pt-record", "unpack", "foreign.ptrec", "out"]):
        assert "recording of the architecture aarch64" in run(*command, status=1).stderr
