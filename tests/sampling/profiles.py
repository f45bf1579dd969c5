"""Records with perf, and reads the stacks of samples as we and as perf unwind them."""

import re
import struct
from collections import namedtuple

from harness import build_program, need, rows, run, symbolized

Sample = namedtuple("Sample", "time cause is_cut names")
EVERY_250_US = ("-e", "task-clock/period=250000/u")


def shapes(*flags):
    return build_program("samples/shapes.c", "-O2", "-g", "-pthread", *(flags or ["-fomit-frame-pointer"]))


def perf_record(*command, options=("--call-graph", "dwarf"), events=EVERY_250_US, output="perf.data"):
    need("perf")
    run("perf", "record", "-q", "--no-buildid-cache", *events, *options, "-o", output, "--", *command)
    return output


def samples(file, *symbolize_options, decode_options=()):
    """Each with its names innermost first."""
    events = rows(symbolized(file, decode_options, ("--text", *symbolize_options)))
    return [Sample(int(event["time_ns"]), re.search(r"cause=(\w+)", event["detail"])[1],
                   "truncated" in event["detail"], event["text"].split(";"))
            for event in events if event["kind"] == "sample"]


def stacks_through(name, found):
    """The distinct stacks that have this function, without any kernel frames inside it."""
    stacks = {(sample.is_cut, ";".join(sample.names[sample.names.index(name):]))
              for sample in found if name in sample.names}
    return {stack + ";?" * is_cut for is_cut, stack in stacks}


def our_addresses(file, *options):
    """The user addresses of each sample, by time."""
    events = rows(run("pt-decode", "--text", *options, file).stdout)
    stacks = {int(event["time_ns"]): [int(word, 16) for word in event["text"].split(";") if word != "-"]
              for event in events if event["kind"] == "sample"}
    return {time: [address for address in stack if address < 1 << 63] for time, stack in stacks.items()}


def perf_addresses(file, *options):
    """The same from perf, whose older versions give offsets in files."""
    text = run("perf", "script", "-i", file, "--no-inline", "--ns", "--show-mmap-events", "-F", "time,ip,dso",
               *options).stdout.decode()
    mappings, stacks = {}, {}
    for line in text.splitlines():
        if mapping := re.search(r"MMAP2? \S+ \[(\w+)\((\w+)\) @ (\w+) .*\]: r-x. (.*)", line):
            mappings[mapping[4]] = [int(number, 0) for number in mapping.group(1, 2, 3)]
        elif start := re.fullmatch(r" *(\d+)\.(\d{9}): *", line):
            stack = stacks[int(start[1] + start[2])] = []
        elif (frame := re.fullmatch(r"\s+(\w+) \((.*)\)", line)) and frame[2] in mappings and "kernel" not in frame[2]:
            (begin, size, offset), address = mappings[frame[2]], int(frame[1], 16)
            stack.append(address if begin <= address < begin + size else begin - offset + address)
    return stacks


def perf_records(data):
    """The offset, type and size of each record of a perf.data in the file form."""
    start, size = struct.unpack_from("<QQ", data, 40)
    at = start
    while at < start + size:
        kind, _, length = struct.unpack_from("<IHH", data, at)
        yield at, kind, length
        at += length
