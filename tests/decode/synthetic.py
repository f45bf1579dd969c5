"""Packets, perf.data files and code for traces that no program can be made to give here."""

import re
import struct
from pathlib import Path

from harness import run

PSB, PSBEND, OVF, MODE_64, MODE_32 = b"\x02\x82" * 8, b"\x02\x23", b"\x02\xf3", b"\x99\x01", b"\x99\x02"
TSX_BEGIN, TSX_COMMIT, TSX_ABORT = b"\x99\x21", b"\x99\x20", b"\x99\x22"
KERNEL = 0xFFFFFFFF81000000


def with_address(opcode, address):
    return bytes([opcode]) if address is None else struct.pack("<BQ", opcode | 0xC0, address)


def tip(address):
    return with_address(0x0D, address)


def enable(address):
    return with_address(0x11, address)


def disable(address=None):
    return with_address(0x01, address)


def fup(address):
    return with_address(0x1D, address)


def interrupt(address):
    return fup(address) + disable()


def tnt(outcomes):
    bits = int("1" + outcomes.replace("T", "1").replace("N", "0"), 2)
    return bytes([bits << 1]) if len(outcomes) <= 6 else b"\x02\xa3" + bits.to_bytes(6, "little")


def tsc(value):
    return b"\x19" + (value % 2**56).to_bytes(7, "little")


def tma(crystal, fast_counter=0):
    return struct.pack("<2sHxH", b"\x02\x73", crystal, fast_counter)


def mtc(value):
    return bytes([0x59, value])


def cbr(ratio):
    return bytes([0x02, 0x03, ratio, 0])


def cyc(cycles):
    packet, rest = [(cycles & 31) << 3 | 3 | (cycles > 31) << 2], cycles >> 5
    while rest:
        packet.append((rest & 127) << 1 | (rest > 127))
        rest >>= 7
    return bytes(packet)


def ptwrite(value):
    return b"\x02\x32" + struct.pack("<Q", value)


def psb(time=None, at=None, timing=b"", mode=MODE_64):
    return PSB + (tsc(time) if time else b"") + timing + mode + (fup(at) if at else b"") + PSBEND


class Code:
    """A program linked from assembly. Each label is an attribute; `func NAME` starts a function."""

    def __init__(self, text, name="code", address=0x401000, bits=64):
        head, *functions = re.split(r"^\s*func (\w+)$", text, flags=re.MULTILINE)
        for function, body in zip(functions[::2], functions[1::2]):
            head += f".type {function}, @function\n{function}: {body}\n.size {function}, . - {function}\n"
        Path(f"{name}.s").write_text(head + "hlt\n")
        run("gcc", f"-m{bits}", "-nostdlib", "-static", f"-Wl,-Ttext={address:#x},-e0,--build-id",
            f"{name}.s", "-o", name)
        run("objcopy", "-O", "binary", "-j", ".text", name, f"{name}.bin")
        self.path, self.address = Path(name).resolve(), address
        self.bytes = Path(f"{name}.bin").read_bytes()
        self.offset = self.path.read_bytes().index(self.bytes)
        symbols = [line.split() for line in run("nm", "-n", name).stdout.decode().splitlines()]
        self.labels = {symbol[2]: int(symbol[0], 16) for symbol in symbols if symbol[1] in "tT"}

    def __getattr__(self, label):
        return self.labels[label]


def padded(data):
    return data + bytes(-len(data) % 8)


class PerfData:
    """The pipe form. A tick of the TSC is a nanosecond; the nominal ratio is 10."""

    PT_TYPE, SAMPLE_TYPE = 8, 0x10086  # TID, TIME, CPU, IDENTIFIER

    def __init__(self, per_cpu=False, snapshots=False, kernel=False, mtc_period=3, filter_text=""):
        self.per_cpu, self.offsets, self.data = per_cpu, {}, b"PERFILE2" + struct.pack("<Q", 16)
        config = 0x2603 | mtc_period << 14
        flags = 1 << 18 | 1 << 26 | (not kernel) << 5  # sample_id_all, context_switch, exclude_kernel
        attr = struct.pack("<IIQQQQQ", self.PT_TYPE, 120, config, 1, self.SAMPLE_TYPE | 1, 4, flags)
        self.record(64, attr.ljust(120, b"\0") + struct.pack("<Q", 1))
        words = [1, self.PT_TYPE, 0, 1, 0, 1, 0x400, 0x800, 2 * per_cpu, snapshots, per_cpu, 0x200,
                 0x3C000, 40, 1, 2, 10, len(filter_text)]
        self.record(70, struct.pack("<18Q", *words) + (padded(filter_text.encode() + b"\0") if filter_text else b""))

    def record(self, kind, body, misc=0):
        self.data += struct.pack("<IHH", kind, misc, 8 + len(body)) + body

    def sideband(self, kind, body, time, pid, tid=None, cpu=0, misc=2):
        self.record(kind, padded(body) + struct.pack("<IIQQQ", pid, tid or pid, time, cpu, 1), misc)

    def mmap(self, time, pid, path, start, size, offset=0):
        body = struct.pack("<IIQQQ24xII", pid, pid, start, size, offset, 5, 2)
        self.sideband(10, body + str(path).encode() + b"\0", time, pid)

    def load(self, time, pid, code):
        self.mmap(time, pid, code.path, code.address, 0x1000, code.offset)

    def comm(self, time, pid, name, executes=False):
        self.sideband(3, struct.pack("<II", pid, pid) + name.encode() + b"\0", time, pid, misc=executes << 13)

    def fork(self, time, pid, tid, parent):
        self.sideband(7, struct.pack("<IIIIQ", pid, parent, tid, parent, time), time, pid, tid)

    def switch(self, time, cpu, pid, tid, out=False, preempted=False):
        self.sideband(14, b"", time, pid, tid, cpu, out << 13 | preempted << 14)

    def poke(self, time, address, old, new):
        self.sideband(20, struct.pack("<QHH", address, len(old), len(new)) + old + new, time, 0)

    def trace(self, ring, data, reference=1):
        """`ring` is a CPU or a tid."""
        offset = self.offsets.get(ring, 0)
        tid, cpu = (-1, ring) if self.per_cpu else (ring, -1)
        index = list({**self.offsets, ring: 0}).index(ring)
        self.record(71, struct.pack("<QQQIiiI", len(padded(data)), offset, reference, index, tid, cpu, 0))
        self.data += padded(data)
        self.offsets[ring] = offset + len(data)

    def ring_ran_full(self, time, ring, pid):
        tid, cpu = (pid, ring) if self.per_cpu else (ring, 0)
        self.sideband(11, struct.pack("<QQQ", 0, self.offsets[ring], 1), time, pid, tid, cpu)

    def write(self, path="perf.data"):
        Path(path).write_bytes(self.data)
        return path


def jitdump(pid, loads):
    """Each load is a TSC value, an address, a name and code."""
    data = struct.pack("<IIIIIIQQ", 0x4A695444, 1, 40, 62, 0, pid, 0, 1)
    for index, (time, address, name, code) in enumerate(loads):
        body = struct.pack("<IIQQQQ", pid, pid, address, address, len(code), index) + name.encode() + b"\0" + code
        data += struct.pack("<IIQ", 0, 16 + len(body), time) + body
    return data


def kcore_folder(folder, perf_data, text, symbols):
    """What `perf record --kcore` leaves, with `text` at KERNEL."""
    kcore = Path(folder) / "kcore_dir"
    kcore.mkdir(parents=True)
    perf_data.write(kcore.parent / "data")
    header = struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\x02\x01\x01", 4, 62, 1, 0, 64, 0, 0, 64, 56, 1, 0, 0, 0)
    segment = struct.pack("<IIQQQQQQ", 1, 7, 120, KERNEL, 0, len(text), len(text), 1)
    (kcore / "kcore").write_bytes(header + segment + text)
    (kcore / "kallsyms").write_text("".join(f"{address:x} T {name}\n" for name, address in symbols.items()))
    return folder
