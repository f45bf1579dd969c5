"""The stacks that pt-decode unwinds, against each program's source and its runtime's own stack."""

import random
import re
import shutil
import struct
from pathlib import Path

import pytest
from harness import PROGRAMS, address_of, need, node_without_inlining, run
from live import recorder_for
from sampling.profiles import our_addresses, perf_record, perf_records, samples, shapes, stacks_through

SOURCES = PROGRAMS / "samples"
START = "main;__libc_start_call_main;__libc_start_main;_start"
RECORD_SAMPLE = 9


def record_samples(*command, options=()):
    done = run("pt-record", "run", "--engine", "sample", "--full-execution", "--sample-rate", "4000", *options,
               "-o", "samples.ptrec", "--", *command)
    return samples("samples.ptrec"), done.stdout.decode()


@pytest.mark.parametrize("flags", [["-fomit-frame-pointer"], ["-fomit-frame-pointer", "-static"],
                                   ["-O0", "-g0", "-fno-asynchronous-unwind-tables"],
                                   ["-fomit-frame-pointer", "-fno-asynchronous-unwind-tables"]], ids=" ".join)
def test_shapes_of_stack_in_scrubbed_copies(flags):
    found, _ = record_samples(shapes(*flags), 8, "plain", "realigned", "interrupted", "thread", "last_call")
    stacks = {re.sub(r"(;main|;start_thread);.*[^?]$", r"\1", stack) for stack in stacks_through("leaf", found)}
    assert stacks == {"leaf;spin;plain;main", "leaf;spin;realigned;main", "leaf;spin;handler;interrupted;main",
                      "leaf;spin;start_thread_here;start_thread", "leaf;spin;never_returns;last_call;main"}


def test_through_the_c_library_and_the_vdso():
    found = samples(perf_record(shapes(), 20, "callback", "vdso"))
    assert stacks_through("callback", found) == {f"callback;{START}"}
    assert stacks_through("vdso", found) == {f"vdso;{START}"}
    assert any(sample.names[0] == "compare" for sample in found)
    assert any(sample.names[:3] == ["clock_gettime", "clock_gettime", "vdso"] for sample in found)
    # Before main, the kernel cannot copy a stack page that is being faulted in.
    assert sum(sample.is_cut for sample in found) <= 3


def test_a_stripped_program_has_the_same_frames():
    run("strip", "-o", "stripped", shapes())
    stacks = [sample.names for sample in samples(perf_record("./stripped", 8, "plain"))]
    wanted = [f"stripped+{address_of(symbol, shapes()):#x}" for symbol in ("t leaf", "t spin", "t plain", "T main")]
    assert [stack[:4] for stack in stacks].count(wanted) > len(stacks) / 2


def test_a_stack_deeper_than_its_copy_is_flagged():
    [stack] = stacks_through("leaf", samples(perf_record(shapes(), 8, "deep")))
    assert re.fullmatch(r"leaf;spin(;recurse){20,40};\?", stack)


def test_code_with_no_tables_and_no_frame_pointers_is_cut_and_not_misread():
    program = shapes("-g0", "-fomit-frame-pointer", "-fno-asynchronous-unwind-tables")
    # Only `realigned` keeps a frame pointer. Following it from `spin` would lead straight to `main`.
    assert stacks_through("spin", samples(perf_record(program, 8, "realigned"))) == {"spin;?"}


@pytest.mark.parametrize("compression", ["none", "zlib", "zlib-gnu", "zstd"])
def test_debug_frame_in_a_recording_and_for_a_perf_data(compression):
    run("objcopy", f"--compress-debug-sections={compression}",
        shapes("-fomit-frame-pointer", "-fno-asynchronous-unwind-tables"), "packed")
    assert stacks_through("leaf", samples(perf_record("./packed", 5, "plain"))) == {f"leaf;spin;plain;{START}"}
    record_samples("./packed", 5, "plain")
    Path("packed").unlink()
    assert stacks_through("leaf", samples("samples.ptrec")) == {f"leaf;spin;plain;{START}"}


def test_debug_frame_of_a_function_that_the_linker_discarded():
    """Its entry stays, at address 0, and is long enough to cover the program."""
    Path("unused.c").write_text('void unused(void) { __asm__(".skip 65536"); }\n'
                                '__attribute__((constructor)) void used(void) { __asm__("nop"); }')
    run("gcc", "-O2", "-g", "-fno-asynchronous-unwind-tables", "-ffunction-sections", "-Wl,--gc-sections", "-pthread",
        "unused.c", SOURCES / "shapes.c", "-o", "collected")
    assert b"pc=0000000000000000.." in run("readelf", "--debug-dump=frames", "collected").stdout
    assert stacks_through("leaf", samples(perf_record("./collected", 5, "plain"))) == {f"leaf;spin;plain;{START}"}


LARGE = ("large", "large_realigned", "large_callback", "misleading")


@pytest.mark.parametrize("user", ["root", "root-without-bpf"])
def test_frame_pointers_lead_on_where_the_copy_ends(user):
    with recorder_for(user) as account:
        run(*account.command, "run", "--engine", "sample", "--full-execution", "--sample-rate", "4000",
            "-o", "large.ptrec", "--", shapes("-fno-omit-frame-pointer"), 8, *LARGE, "large_wait", "large_thread")
    found = samples("large.ptrec")
    # qsort keeps no frame pointer, and with_rbp has other uses for the register.
    assert {re.sub(r"(compare_at_length);\w+", r"\1", stack) for stack in stacks_through("spin", found)} == {
        "spin;with_large_frame;large;" + callers for callers in (
            "main;__libc_start_call_main", "large_realigned;main;__libc_start_call_main", "compare_at_length;?",
            "with_rbp;?", "start_thread_here;start_thread")}
    assert stacks_through("block", found) == {"block;with_large_frame;large_wait;main;__libc_start_call_main"}
    run("pt-record", "unpack", "large.ptrec", "unpacked")
    assert struct.pack("<Q", 0x5ec2e70000000000 + 8_000_000) not in Path("unpacked/perf.data").read_bytes()


def test_a_callchain_adds_no_callers_to_code_without_frame_pointers():
    found, _ = record_samples(shapes(), 8, *LARGE)
    assert stacks_through("leaf", found) == {"leaf;spin;with_large_frame;?"}
    assert stacks_through("leaf", samples(perf_record(shapes(), 8, *LARGE, options=["-g"]))) == {"leaf;?"}


def test_untouched_pages_do_not_end_a_copy():
    with recorder_for("root"):
        found, _ = record_samples(shapes(), 8, "sparse")
    assert stacks_through("leaf", found) == {f"leaf;spin;sparse;{START}"}


@pytest.mark.parametrize("flags", [["-fomit-frame-pointer"], ["-fno-omit-frame-pointer"], ["-O0"]], ids=" ".join)
def test_a_thread_that_blocked_before_the_recording_has_its_stack(flags, background):
    """/proc tells its instruction and stack pointers, but not its frame pointer."""
    program = background(shapes(*flags), 60000, "nap")
    while not Path(f"/proc/{program.pid}/syscall").read_text().startswith("230 "):
        continue
    run("pt-record", "attach", "--engine", "sample", "-p", program.pid, "--duration", "50ms", "-o", "nap.ptrec")
    assert stacks_through("nap", samples("nap.ptrec")) == {f"nap;{START}"}


def test_return_addresses_have_the_lines_and_inlined_calls_of_their_calls():
    source = (SOURCES / "shapes.c").read_text().splitlines()
    line = 1 + next(number for number, text in enumerate(source) if "line: inlined_step" in text)
    found = samples(perf_record(shapes(), 8, "plain"), "--inline", "--lines")
    stacks = {";".join(re.sub(r"\(/.*/", "(", name) for name in sample.names[2:4])
              for sample in found if sample.names[0].startswith("leaf ")}
    assert stacks == {f"inlined_step (inlined);plain (shapes.c:{line})"}


def test_go_against_its_runtime():
    need("go")
    run("go", "build", "-ldflags=-s -w", "-o", "chain", shutil.copy(SOURCES / "chain.go", "."))
    found, printed = record_samples("./chain")
    # Signal handlers run on a stack of their own, so the samples in them are cut short.
    found = [sample for sample in found if sample.names[0] == "main.(*summer).leaf"]
    # The runtime hides the wrapper that a go statement makes.
    stacks = {re.sub(r";main\.main\.\w+1", "", stack) for stack in stacks_through("main.(*summer).leaf", found)}
    assert stacks == {";".join(["main.(*summer).leaf", *printed.split()])}


def test_node():
    need("node")
    found, _ = record_samples("node", "--perf-basic-prof", "--interpreted-frames-native-stack",
                              *node_without_inlining(), SOURCES / "chain.js")
    stacks = [";".join(re.sub(r"^\w+:\W*(\w*) .*", r"\1", name) for name in sample.names) + ";?" * sample.is_cut
              for sample in found]
    stacks = [stack for stack in stacks if stack.startswith("leaf;")]
    assert sum(bool(re.match(r"leaf;inner;outer;.*;node::Start.*;_start$", stack)) for stack in stacks) > 0.97 * len(stacks)


def test_the_jvm():
    need("java", "javac")
    run("javac", "-J-XX:TieredStopAtLevel=1", "-d", ".", SOURCES / "Chain.java")
    found, _ = record_samples("java", "-XX:+PreserveFramePointer", "-XX:-Inline", "-XX:+UnlockDiagnosticVMOptions",
                              "-XX:+DumpPerfMapAtExit", "-cp", ".", "Chain")
    stacks = [";".join(sample.names) for sample in found if sample.names[0] == "int Chain.leaf(int)"]
    callers = r"int Chain.leaf\(int\);(Interpreter|int Chain.inner\(\));(Interpreter|int Chain.outer\(\));Interpreter;"
    assert sum(bool(re.match(callers + r"(StubRoutines|call_stub).*;JavaMain;.*clone3?$", stack))
               for stack in stacks) > 0.97 * len(stacks)


def is_cut_version_of(damaged, whole):
    return damaged and damaged == whole[:len(damaged)]


def test_a_damaged_stack_copy_costs_that_samples_outer_frames():
    data = bytearray(Path(perf_record(shapes(), 10, "callback")).read_bytes())
    before, rng, damaged_times = our_addresses("perf.data"), random.Random(1), set()
    for at, _, size in [record for record in perf_records(data) if record[1] == RECORD_SAMPLE][::2]:
        # The copy is 8192 bytes, before its used size and the data source.
        data[at + size - 8208 + 64:at + size - 16] = rng.randbytes(8192 - 64)
        damaged_times.add(struct.unpack_from("<Q", data, at + 24)[0])
    Path("damaged.data").write_bytes(data)
    after = our_addresses("damaged.data")
    assert after.keys() == before.keys()
    for sample in samples("damaged.data"):
        if sample.time not in damaged_times:
            assert after[sample.time] == before[sample.time]
        elif after[sample.time] != before[sample.time]:
            assert sample.is_cut and is_cut_version_of(after[sample.time], before[sample.time])
    assert sum(after[time] != before[time] for time in damaged_times) > len(damaged_times) / 2


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_unwind_table_costs_outer_frames_only(seed):
    program = Path(shutil.copy(shapes(), ".")).resolve()
    before = our_addresses(perf_record(program, 5, "plain", "realigned", "callback"))
    section = re.search(r"\.eh_frame +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", program).stdout.decode())
    offset, size, data = int(section[1], 16), int(section[2], 16), bytearray(program.read_bytes())
    skipped = size * seed // 4
    data[offset + skipped:offset + size] = random.Random(seed).randbytes(size - skipped)
    program.write_bytes(data)
    after = our_addresses("perf.data")
    assert after.keys() == before.keys() and after != before
    for sample in samples("perf.data"):
        if after[sample.time] != before[sample.time]:
            assert sample.is_cut and is_cut_version_of(after[sample.time], before[sample.time])
