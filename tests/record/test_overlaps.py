"""Snapshots that overlap store each byte of trace once, and are each whole when read."""

import re
import struct
from pathlib import Path

import pytest
from harness import ROOT, decode, record, run
from recordings import script

COUNT = 30


def chunks(path):
    """The type, start and end of each."""
    data, at = Path(path).read_bytes(), 16
    while at < len(data):
        kind, size = struct.unpack_from("<4x4s4xI", data, at)
        yield kind, at, at + 24 + size
        at += 24 + size


def stored_trace(path):
    """The plain size of the packets that the file holds."""
    data, blob_at = Path(path).read_bytes(), {b"AUX ": 52, b"AUXR": 64}
    return sum(struct.unpack_from("<I", data, start + 24 + blob_at[kind])[0]
               for kind, start, _ in chunks(path) if kind in blob_at)


def shown_trace(path):
    return int(re.findall(rb"\((\d+) bytes\)", run("pt-record", "info", path).stdout)[-1])


def branches(*arguments, **options):
    return [(event["time_ns"], event["kind"], event["from"], event["to"])
            for event in decode(*arguments, **options) if event["kind"] in ("call", "return")]


def snapshots(ring, calls):
    return record(script(), *[f"calls={calls}", "hit=1"] * COUNT,
                  options=["--trigger", "marker", "--multi-snapshot", "--snapshot-size", ring])


@pytest.mark.parametrize("ring, calls", [("64K", 300), ("1M", 1000)])
def test_each_byte_is_stored_once_and_each_snapshot_is_whole(ring, calls):
    recording = snapshots(ring, calls)
    assert stored_trace(recording) < shown_trace(recording) / 4
    everything = branches(recording, "--strict")
    for number in (2, COUNT):
        alone = branches(recording, "--strict", "--snapshot", number)
        start = everything.index(alone[0])
        assert len(alone) > 4 * calls and alone[:-1] == everything[start:start + len(alone) - 1]


def test_damage_costs_only_the_snapshots_that_repeat_it():
    recording = snapshots("64K", 1000)
    data = bytearray(recording.read_bytes())
    data[[end for kind, _, end in chunks(recording) if kind == b"AUXR"][2] - 1] ^= 1
    Path("damaged").write_bytes(data)
    assert branches("damaged", "--snapshot", COUNT, status=3) == branches(recording, "--snapshot", COUNT)
    whole, kept = branches(recording), branches("damaged", status=3)
    assert len(whole) * 0.8 < len(kept) < len(whole) and set(kept) <= set(whole)


def test_the_sample_of_overlapping_snapshots():
    sample = ROOT / "tests/samples/overlapping-v1.ptrec"
    assert [kind for kind, _, _ in chunks(sample) if kind.startswith(b"AUX")] == [b"AUX ", b"AUXR", b"AUXR"]
    first, last = (branches(sample, "--strict", "--snapshot", number) for number in (1, 3))
    assert last == branches(sample, "--strict") and first and set(first) < set(last)
