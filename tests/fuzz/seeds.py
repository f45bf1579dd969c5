"""Writes the starting inputs of each fuzz target into FOLDER/TARGET/."""

import os
import random
import re
import struct
import sys
import tempfile
from pathlib import Path

from decode.synthetic import Code, PerfData, enable, interrupt, jitdump, psb, tnt, tsc
from harness import ROOT, build_program, run, test_tool
from sampling.made_perf_data import every_form
from sampling.sampled_streams import goroutines, requests


def per_cpu_data(code, snapshots):
    data = PerfData(per_cpu=True, snapshots=snapshots, filter_text="filter 0x1000/0x10@/code")
    data.comm(1, 10, "app", executes=True)
    data.load(2, 10, code)
    data.fork(3, 20, 20, 10)
    data.poke(4, 2**64 - 4096, b"", b"\x90\xc3")
    for time, cpu, tid in ((1000, 0, 10), (2000, 1, 20), (3000, 1, 10), (4000, 0, 20)):
        data.switch(time - 100, cpu, tid, tid)
        data.switch(time + 500, cpu, tid, tid, out=True)
        data.trace(cpu, psb(time - 50) + enable(code.main) + tnt("TT") + tsc(time) + interrupt(code.main))
    data.ring_ran_full(4600, 0, 20)
    return data.data


def engine_input(seed):
    run(test_tool("pt-decode/random_trace"), seed, 300, "code.bin", "trace.pt")
    code = Path("code.bin").read_bytes()
    return struct.pack("<H", len(code)) + code + Path("trace.pt").read_bytes()


def scheduler_input():
    def layout(name, number, *fields):
        lines = ["\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n",
                 "\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;\n\n",
                 *(f"\tfield:int {field};\toffset:{4 + 4 * at};\tsize:4;\tsigned:1;\n" for at, field in enumerate(fields))]
        return f"name: {name}\nID: {number}\nformat:\n{''.join(lines)}\nprint fmt: \0".encode()

    def sample(time, number, *fields):
        return struct.pack("<IHHIIQQQQIHHIIII", 9, 0, 72, 2, 2, time, 0, 1, 2**64 - 4000, 20, number, 8, *fields, 0)

    return b"".join([layout("sched_waking", 1, "pid"), layout("sched_switch", 2, "prev_pid", "prev_state", "next_pid"),
                     b"fffffffffffff000 t hrtimer_wakeup\nfffffffffffff100 t other\n\0",
                     sample(10**6, 1, 3, 0, 0), sample(2 * 10**6, 2, 5, 0, 3), sample(3 * 10**6, 2, 4, 1, 5)])


def sampled_data(code):
    """A task-clock event with callchains, %rbp, %rsp, %rip and a stack copy."""
    data = PerfData()
    attr = struct.pack("<IIQQQQQ32xQ", 1, 120, 1, 1000, PerfData.SAMPLE_TYPE | 0x3021, 4, 1 << 18, 0x1C0)
    data.record(64, attr.ljust(120, b"\0") + struct.pack("<Q", 2))
    data.load(2, 10, code)
    for time in range(1000, 9000, 1000):
        chain = [3, 2**64 - 512, code.main, code.main + 5]
        words = [2, code.main, 10 << 32 | 10, time, 0, *chain, 2, 0x7008, 0x7000, code.main, 32,
                 code.main + 5, 0x7018, code.main + 5, 0, 32]
        data.record(9, struct.pack(f"<{len(words)}Q", *words), 2)
    return data.data


def elf_with_stack(program):
    """The file, and then a stack whose words are the return addresses in it."""
    listing = run("objdump", "-d", program).stdout.decode()
    returns = [int(address, 16) for address in re.findall(r"\tcall .*\n +(\w+):", listing)]
    return program.read_bytes() + struct.pack("<64Q", *(returns * 64)[:64])


def seeds():
    code = Code("func main\ncall leaf\njmp main\nfunc leaf\nret")
    sample = ROOT / "tests/samples/recording-v1.ptrec"
    run("pt-record", "unpack", sample, "out")
    perf_data = [per_cpu_data(code, False), per_cpu_data(code, True), Path("out/perf.data").read_bytes()]
    recordings = [sample.read_bytes(), *(run("pt-record", "pack", input=data).stdout for data in perf_data[:2])]
    perf_data.append(sampled_data(code))
    forms = every_form(code.path, code.main)
    perf_data += forms
    recordings += [run("pt-record", "pack", input=data).stdout for data in forms[:3]]
    recordings += [(ROOT / f"tests/samples/{name}-v1.ptrec").read_bytes() for name in ("sampled", "request", "hooks")]
    engine_input(3)
    streams = [run("pt-decode", "--branches", "--counts", input=recording).stdout for recording in recordings]
    streams.append(run("pt-decode", "--raw", "trace.pt", "--image", "code.bin:0x7f0000fff000").stdout)
    streams += [make(random.Random(seed))[0].bytes() for make in (goroutines, requests) for seed in range(4)]
    jit_files = [b"1000 10 first\r\n\n0x1008 0x20 second name\n", b"ffffffff81000000 T start\t[module]\n",
                 jitdump(1, [(5, 0x1000, "first", b"\x90\xc3"), (9, 0x1001, "second", b"\xc3")])]
    with_probes = build_program("record/timed_calls.c", "-Os", "-s", "-pthread", "-D_GNU_SOURCE")
    return {
        "recording": [data + bytes(len(data) % 2) for data in recordings],
        "perf_data": perf_data,
        "event_stream": [(ROOT / "tests/samples/events-v1.ptev").read_bytes(), *streams],
        "engines": [engine_input(seed) for seed in range(1, 9)],
        "jit_files": jit_files,
        "triggers": [with_probes.read_bytes(), *jit_files],
        "scheduler": [scheduler_input()],
        "unwinder": [elf_with_stack(build_program("samples/shapes.c", "-s", "-pthread", *flags))
                     for flags in (["-O2"], ["-O0", "-fno-asynchronous-unwind-tables"])],
        "elf_file": [code.path.read_bytes(), build_program("decode/throws.cpp", "-O2", "-s").read_bytes()],
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for target, inputs in seeds().items():
            (folder / target).mkdir(parents=True, exist_ok=True)
            for number, data in enumerate(inputs):
                (folder / target / f"seed-{number}").write_bytes(data)
