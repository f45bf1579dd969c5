"""Past each stated limit comes a quick, clear refusal, under a cap on memory and time."""

import os
import struct
from pathlib import Path

import pytest
import streams
from harness import need, run
from robustness.stages import READERS, run_capped, worker

PERF_RECORD_FORK, PERF_RECORD_MMAP = 7, 1
EVENT_CALL = 1


def blob(data):
    need("zstd")
    return struct.pack("<I", len(data)) + run("zstd", "-1", input=data).stdout


def inserted(data, *chunks, before):
    at = next(chunk.start for chunk in streams.chunks(data) if chunk.type == before)
    return data[:at] + b"".join(chunks) + data[at:]


def refusal(tool, data, *options):
    done = run_capped(tool, *options, input=data, status=None)
    assert done.returncode in (1, 3), done.stderr
    assert "limit" in done.stderr, done.stderr
    return done.stderr


@pytest.mark.parametrize("tool", READERS)
def test_chunk_size(sample, tool):
    huge = streams.chunk(b"IDAT", b"", claimed_size=0xFFFFFFF0)
    assert "limit of 64" in refusal(tool, inserted(sample.input_of[tool], huge, before=b"IDAT"))


@pytest.mark.parametrize("tool", READERS)
def test_decompressed_size(sample, tool):
    part = struct.pack("<IIQI4x", 1, 1, 0, 0xFFFFFFF0) + blob(bytes(1 << 20))[4:]
    data = inserted(sample.input_of[tool], streams.chunk(b"IDAT", part), before=b"IDAT")
    assert "unusable 'IDAT' chunk" in run_capped(tool, input=data, status=3).stderr


def test_frame_that_holds_more_than_it_says(sample):
    # 2 GiB of zeros, in run-length blocks of 128 KiB. The frame states no size (RFC 8878).
    block, last = ((128 << 10 << 3 | 2 | is_last).to_bytes(4, "little") for is_last in (0, 1))
    frame = bytes.fromhex("28b52ffd 00 48") + block * 16383 + last
    side = streams.chunk(b"SIDE", struct.pack("<QI", 0, 4096) + frame)
    done = run_capped("pt-decode", input=inserted(sample.recording, side, before=b"AUX "), status=3)
    assert "unusable 'SIDE' chunk" in done.stderr


def sideband(records, per_chunk=1 << 19):
    """Records without trailers."""
    return [streams.chunk(b"SIDE", bytes(8) + blob(b"".join(records[at:at + per_chunk])))
            for at in range(0, len(records), per_chunk)]


def test_mappings(sample):
    pid, _ = streams.table(sample.events, b"THRD", "<II8x")[1]
    mapping = struct.Struct("<IHHIIQQQ8s")
    records = [mapping.pack(PERF_RECORD_MMAP, 2, 48, pid, pid, 1 << 40 | page << 13, 4096, 0, b"/lib.so")
               for page in range(300_000)]
    data = inserted(sample.recording, *sideband(records), before=b"AUX ")
    assert "mappings" in refusal("pt-decode", data)


def test_threads_in_a_recording(sample):
    fork = struct.Struct("<IHHIIIIQ")
    records = [fork.pack(PERF_RECORD_FORK, 0, 32, 7, 7, tid, 7, 0) for tid in range(8, 4_300_000)]
    assert "threads" in refusal("pt-decode", inserted(sample.recording, *sideband(records), before=b"AUX "))


@pytest.mark.parametrize("tool", READERS[1:])
def test_threads_in_an_event_stream(tool):
    count = 1 << 20
    tables = [streams.chunk(b"THRD", struct.pack("<III4x", 1 + n * count, count, 16) + bytes(16 * count))
              for n in range(5)]
    assert "threads" in refusal(tool, streams.event_stream(*tables))


@pytest.mark.parametrize("view", ["perfetto", "report", "tsv"])
def test_stack_depth(view):
    calls = 3_000_000
    batch = struct.pack("<Q6I", 1, 1, 0, 0, 0, calls, 0) + struct.pack("<II", 0, 1) * calls
    events = streams.event_stream(
        streams.table_chunk(b"THRD", "<4I", [(7, 7, 0, 0)]),
        streams.table_chunk(b"FUNC", "<QQ16x", [(0x1000, 0x100)]),
        streams.table_chunk(b"LOCS", "<QQII", [(0x1000, 0x1000, 0, 1), (0x1010, 0x1010, 0, 1)]),
        streams.table_chunk(b"EDGE", "<BB2xII20x", [(EVENT_CALL, 5, 2, 1)]),
        streams.chunk(b"EVTS", batch),
    )
    assert "deep" in refusal("pt-export", events, "--format", view, "-o", os.devnull)


@pytest.mark.parametrize("path", ["../../outside", "/../../outside", "/a/../../../outside", "/link/outside"])
def test_unpack_stays_in_its_folder(sample, path):
    def renamed(chunk):
        if chunk.type != b"IMAG":
            return chunk.payload
        return chunk.payload.replace(bytes(worker()), path.encode())

    data = streams.rewrite(sample.recording, renamed)
    assert data != sample.recording
    Path("cell/unpacked/symfs").mkdir(parents=True)
    Path("cell/unpacked/symfs/link").symlink_to(Path("cell").resolve())
    Path("odd.ptrec").write_bytes(data)
    assert run("pt-record", "unpack", "odd.ptrec", "cell/unpacked", status=None).returncode in (0, 1, 3)
    assert sorted(os.listdir()) == ["cell", "odd.ptrec"] and os.listdir("cell") == ["unpacked"]
