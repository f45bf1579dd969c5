"""Recordings and event streams that are cut or corrupted anywhere."""

import random
import re
from pathlib import Path

import pytest
import streams
from harness import need, record, rows, run
from robustness.stages import READERS, run_capped, steps, worker


def offsets(data, seed):
    """In the file header, and at the start, header and payload of the chunks of each type."""
    generator = random.Random(seed)
    by_type = {}
    for chunk in streams.chunks(data):
        by_type.setdefault(chunk.type, []).append(chunk)
    chosen = {1, 9, 15, len(data) - 1}
    for chunks in by_type.values():
        chunk = generator.choice(chunks)
        chosen |= {chunk.start, chunk.start + generator.randrange(1, streams.CHUNK_HEADER_SIZE),
                   generator.randrange(chunk.start + streams.CHUNK_HEADER_SIZE, chunk.end)}
    return sorted(chosen)


def flipped(data, offset):
    return data[:offset] + bytes([data[offset] ^ 0x10]) + data[offset + 1:]


def read_damaged(data, *command):
    Path("hurt").write_bytes(data)
    done = run_capped(*command, "hurt", status=3)
    assert re.search(r"hurt: .* at byte \d+", done.stderr), done.stderr
    return done


def assert_later_stages_know(stream, tools):
    for tool in tools:
        done = run_capped(tool, input=stream, status=3 if stream else 1)
        stream = done.stdout
        assert done.stderr


def is_subsequence(part, whole):
    remaining = iter(whole)
    return all(item in remaining for item in part)


def test_cut_recording(sample):
    whole, kept_before = steps(run("pt-decode", "--text", input=sample.recording).stdout), 0
    for offset in offsets(sample.recording, "cut recording"):
        cut = sample.recording[:offset]
        kept = steps(read_damaged(cut, "pt-decode", "--text").stdout)
        assert kept == whole[:len(kept)] and len(kept) >= kept_before, offset
        kept_before = len(kept)
        read_damaged(cut, "pt-record", "verify")
        assert_later_stages_know(read_damaged(cut, "pt-decode").stdout, READERS[1:])
    assert kept == whole


def test_corrupt_recording(sample):
    whole = steps(run("pt-decode", "--text", input=sample.recording).stdout)
    for offset in offsets(sample.recording, "corrupt recording"):
        corrupt = flipped(sample.recording, offset)
        kept = steps(read_damaged(corrupt, "pt-decode", "--text").stdout)
        before = steps(read_damaged(corrupt[:offset], "pt-decode", "--text").stdout)
        assert kept[:len(before)] == before, offset
        calls = [step for step in kept if step[0] == b"call" and step[2] != b"-"]
        assert is_subsequence(calls, whole), offset
        if offset < streams.FILE_HEADER_SIZE:
            assert kept == whole
        read_damaged(corrupt, "pt-record", "verify")
        assert_later_stages_know(read_damaged(corrupt, "pt-decode").stdout, READERS[1:])


@pytest.mark.parametrize("engine", ["fast", "libipt"])
def test_lost_code_gives_a_gap(sample, engine):
    def holds_code(chunk):
        return chunk.type == b"IDAT" and chunk.payload[4] == 2

    damaged = sample.recording
    # With no code at all, the file on disk would be used.
    for code in list(filter(holds_code, streams.chunks(sample.recording)))[1:]:
        damaged = flipped(damaged, code.end - 1)
    done = read_damaged(damaged, "pt-decode", "--text", "--engine", engine)
    kinds = {row["kind"] for row in rows(done.stdout)}
    assert "gap" in kinds and "call" not in kinds


def events_in(stream, keeps):
    """What the batches hold for which keeps(chunk) is true."""
    kept = [stream[chunk.start:chunk.end] for chunk in streams.chunks(stream)
            if chunk.type != b"END " and (chunk.type != b"EVTS" or keeps(chunk))]
    return steps(run("pt-symbolize", "--text", input=streams.event_stream(*kept)).stdout)


def test_cut_event_stream(sample):
    for offset in offsets(sample.named, "cut events"):
        cut = sample.named[:offset]
        wanted = events_in(sample.named, lambda chunk: chunk.end <= offset)
        assert steps(read_damaged(cut, "pt-symbolize", "--text").stdout) == wanted, offset
        assert_later_stages_know(read_damaged(cut, "pt-symbolize").stdout, ["pt-export"])
        table = read_damaged(cut, "pt-export", "--format", "tsv").stdout
        assert (b"\tmain\t" in table) == (len(wanted) > 2000), offset


def test_corrupt_event_stream(sample):
    chunks = list(streams.chunks(sample.named))
    for offset in offsets(sample.named, "corrupt events"):
        corrupt = flipped(sample.named, offset)
        text = read_damaged(corrupt, "pt-symbolize", "--text").stdout
        before = events_in(sample.named, lambda chunk: chunk.end <= offset)
        assert steps(text)[:len(before)] == before, offset
        if all(chunk.type == b"EVTS" for chunk in chunks if chunk.start <= offset < chunk.end):
            others = events_in(sample.named, lambda chunk: not chunk.start <= offset < chunk.end)
            assert steps(text) == others, offset
        passed_on = read_damaged(corrupt, "pt-symbolize").stdout
        assert run("pt-symbolize", "--text", input=passed_on, status=3).stdout == text, offset
        assert_later_stages_know(passed_on, ["pt-export"])
        read_damaged(corrupt, "pt-export")


@pytest.mark.parametrize("victim", [b"AUX ", b"EVTS"], ids=["recording", "events"])
def test_reading_resumes_after_a_lost_chunk(victim):
    count, recording = 600_000, record(worker(), "600000").read_bytes()
    data = recording if victim == b"AUX " else run("pt-decode", input=recording).stdout
    candidates = [chunk for chunk in streams.chunks(data) if chunk.type == victim]
    assert len(candidates) >= 3
    data = flipped(data, candidates[len(candidates) // 2].end - 1)
    for tool in READERS[0 if victim == b"AUX " else 1:2]:
        data = run(tool, input=data, status=3).stdout
    report = rows(run("pt-export", "--format", "report", input=data, status=3).stdout)
    calls = {row["name"]: int(row["calls"]) for row in report}
    assert count // 2 < calls["step"] < count
    assert (calls["strtol"], calls["[gap]"], calls["puts"]) == (1, 1, 1)


@pytest.mark.parametrize("tool", READERS)
def test_a_file_joined_to_a_cut_one_is_read_whole(sample, tool):
    data = sample.input_of[tool]
    options = ["--format", "folded", "--weight", "calls"] if tool == "pt-export" else ["--text"]
    assert (run(tool, *options, input=data[:100] + data, status=3).stdout
            == run(tool, *options, input=data).stdout)


COMMANDS = [
    ("pt-decode", "pt-decode"),
    ("pt-decode", "pt-decode --text --engine libipt"),
    ("pt-decode", "pt-record info"),
    ("pt-symbolize", "pt-symbolize --lines --inline --text"),
    ("pt-export", "pt-export"),
    ("pt-export", "pt-export --format report"),
    ("pt-export", "pt-export --explain step"),
]


# Where the zstd frame begins in each type of chunk that has one.
FRAME_OFFSETS = {b"IDAT": 24, b"SIDE": 12, b"AUX ": 56}


def scrambled(data, generator):
    data = bytearray(data)
    for _ in range(generator.choice([1, 1, 4, 16])):
        at = generator.randrange(min(len(data), generator.choice([64, 1 << 30])) // 4) * 4
        data[at:at + 4] = generator.choice([bytes(4), b"\1\0\0\0", b"\xff" * 4, generator.randbytes(4)])
    return bytes(data)


def nonsense(chunk, generator):
    at = FRAME_OFFSETS.get(chunk.type)
    if not at or generator.random() < 0.25:
        return scrambled(chunk.payload, generator)
    plain = run("zstd", "-d", input=chunk.payload[at:]).stdout
    return chunk.payload[:at] + run("zstd", "-1", input=scrambled(plain, generator)).stdout


@pytest.mark.parametrize("stage, command", COMMANDS, ids=[command for _, command in COMMANDS])
def test_nonsense_under_right_checksums(sample, stage, command):
    """As a faulty writer would make it."""
    need("zstd")
    data, generator = sample.input_of[stage], random.Random(command)
    chunks = [chunk for chunk in streams.chunks(data) if len(chunk.payload) >= 8]
    for trial in range(40):
        victim = generator.choice(chunks)
        Path("odd").write_bytes(data[:victim.start] + streams.chunk(victim.type, nonsense(victim, generator))
                                + data[victim.end:])
        done = run_capped(*command.split(), "odd", status=None)
        assert done.returncode in (0, 1, 3), (trial, victim.type, done.stderr)
        assert done.stderr or not done.returncode
        assert "out of memory" not in done.stderr, (trial, victim.type)
