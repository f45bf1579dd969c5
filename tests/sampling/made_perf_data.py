"""Writes the perf.data files that only a PMU, or another machine, would give."""

import struct
from collections import namedtuple
from pathlib import Path

IP, TID, TIME, READ, CALLCHAIN, ID, CPU, PERIOD = 1, 2, 4, 16, 32, 64, 128, 256
BRANCH_STACK, REGS_USER, IDENTIFIER = 1 << 11, 1 << 12, 1 << 16
USUAL = IP | TID | TIME | CALLCHAIN | PERIOD | IDENTIFIER
IN_KERNEL, IN_USER, DEFERRED = 2**64 - 128, 2**64 - 512, 2**64 - 640
KERNEL_MODE, USER_MODE, GUEST_MODE = 1, 2, 5
NO_USER, NO_KERNEL, FREQUENCY, SAMPLE_ID_ALL = 1 << 4, 1 << 5, 1 << 10, 1 << 18
LBR_CALL_STACK = 1 | 1 << 11
GROUP_WITH_IDS = 4 | 8
PID, START = 4000, 10**9

Event = namedtuple("Event", "name type config fields flags period read_format branches registers",
                   defaults=(0, 0, USUAL, FREQUENCY, 4000, 0, 0, 0))
CYCLES, MISSES = Event("cycles"), Event("cache-misses", config=3)


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def padded(text):
    return text.encode() + bytes(8 - len(text.encode()) % 8)


def string(text):
    return struct.pack("<I", len(padded(text))) + padded(text)


def attr(event):
    return struct.pack("<IIQQQQQ24xQQ", event.type, 112, event.config, event.period, event.fields, event.read_format,
                       event.flags | SAMPLE_ID_ALL, event.branches, event.registers).ljust(112, b"\0")


def record(kind, body, misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


class MadePerfData:
    """Of one thread of a program that was linked with -no-pie. An event's id is its number, from 1."""

    def __init__(self, program, *events, architecture="x86_64", host=None):
        self.events, self.architecture, self.host, self.records = events, architecture, host, b""
        self.sideband(3, struct.pack("<II", PID, PID) + padded("program"))
        self.sideband(1, struct.pack("<II", PID, PID) + words(0x401000, 0x1000, 0x1000) + padded(str(program)))

    def sideband(self, kind, body, time=0, misc=USER_MODE):
        values = {TID: PID << 32 | PID, TIME: START + time, ID: 1, CPU: 0, IDENTIFIER: 1}
        self.records += record(kind, body + words(*(values[field] for field in values if self.events[0].fields & field)), misc)

    def wait(self, start, end):
        self.sideband(14, b"", start, 1 << 13)
        self.sideband(14, b"", end, 0)

    def sample(self, time, period, ip, chain=None, event=1, mode=USER_MODE, tid=PID, counters=(), calls=(), registers=()):
        chain = [IN_USER, ip] if chain is None else chain
        values = {IDENTIFIER: [event], IP: [ip], TID: [tid << 32 | tid], TIME: [START + time], ID: [event], CPU: [0],
                  PERIOD: [period],
                  READ: [len(counters), *(word for number, value in enumerate(counters, 1) for word in (value, number))],
                  CALLCHAIN: [len(chain), *chain],
                  BRANCH_STACK: [len(calls), *(word for call in calls for word in (*call, 0))], REGS_USER: [2, *registers]}
        fields = self.events[event - 1].fields
        self.records += record(9, b"".join(words(*values[field]) for field in values if fields & field), mode)

    def features(self):
        names = b"".join(attr(event) + struct.pack("<I", 1) + string(event.name) + words(number)
                         for number, event in enumerate(self.events, 1))
        stated = {feature: string(text) for feature, text in {3: self.host, 6: self.architecture}.items() if text}
        return {**stated, 12: struct.pack("<II", len(self.events), 112) + names}

    def as_pipe(self):
        return b"".join([b"PERFILE2", words(16),
                         *(record(64, attr(event) + words(number)) for number, event in enumerate(self.events, 1)),
                         *(record(80, words(feature) + body) for feature, body in self.features().items()), self.records])

    def as_file(self):
        count, features = len(self.events), self.features()
        attrs = b"".join(attr(event) + words(104 + 8 * at, 8) for at, event in enumerate(self.events))
        start = 104 + 8 * count + len(attrs)
        table, at = b"", start + len(self.records) + 16 * len(features)
        for body in features.values():
            table, at = table + words(at, len(body)), at + len(body)
        header = words(104, 128, 104 + 8 * count, len(attrs), start, len(self.records), 0, 0,
                       sum(1 << feature for feature in features), 0, 0, 0)
        return b"".join([b"PERFILE2", header, words(*range(1, count + 1)), attrs, self.records, table, *features.values()])

    def write(self, form="file"):
        Path("perf.data").write_bytes(self.as_pipe() if form == "pipe" else self.as_file())
        return "perf.data"


def every_form(program, address):
    """For the fuzzer to start from."""
    forms = []
    for events in ([CYCLES._replace(fields=USUAL | BRANCH_STACK, branches=LBR_CALL_STACK)],
                   [MISSES._replace(fields=IP | TID | ID | CALLCHAIN)], [MISSES],
                   [event._replace(fields=USUAL | READ, read_format=GROUP_WITH_IDS) for event in (CYCLES, MISSES)],
                   [CYCLES._replace(fields=USUAL | REGS_USER, registers=1 << 8)]):
        data = MadePerfData(program, *events, architecture=None if events[0].registers else "i686")
        data.records += record(78, words(2, 1) + padded("renamed"))
        for step in range(1, 7):
            data.sample(1000 * step, 2000 + step, 0xC1000000, [IN_KERNEL, 0xC1000000, DEFERRED, step], mode=KERNEL_MODE,
                        counters=(2001 * step, step), calls=[(address, address + 5)], registers=[address])
            data.sideband(22, words(step, 2, address, address + 5), 1000 * step + 1)
            data.wait(1000 * step + 100, 1000 * step + 200)
        forms.append(data)
    return [data.as_file() for data in forms] + [forms[0].as_pipe()]
