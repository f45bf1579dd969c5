import os
import pty
import random
import subprocess
from pathlib import Path

import pytest
import streams
from harness import rows, run, shell
from symbolize.programs import events_of, name, orders

OUR_TABLES = (b"NAME", b"INLN", b"PLCE")


@pytest.fixture
def events():
    return events_of(orders())


def test_other_chunks_pass_untouched(events):
    *body, end = streams.chunks(events)
    extended = events[:end.start] + streams.chunk(b"XTRA", b"later", required=False) + events[end.start:]
    named = run("pt-symbolize", input=extended).stdout
    kept = [named[each.start:each.end] for each in streams.chunks(named) if each.type not in OUR_TABLES]
    assert named[:16] + b"".join(kept) == extended


@pytest.mark.parametrize("feed", ["cat in.ptev", "dd if=in.ptev bs=1001 status=none", "gzip -1 < in.ptev"])
@pytest.mark.parametrize("status", [0, 3])
def test_pipes_give_what_files_give(events, feed, status):
    chance, end = random.Random(1), list(streams.chunks(events))[-1]
    sizes = [100_000] * 8 + [3 << 20, 70_000, 16_360, 16_359] + [5000] * 300 + [40_000, 0, 400_000, 520_000, 20_000]
    extra = [streams.chunk(b"XTRA", chance.randbytes(size), required=False) for size in sizes]
    if status:
        extra[2] = extra[2][:50_000] + extra[2][50_001:]
        extra[5] = extra[5][:-4] + b"junk"
    Path("in.ptev").write_bytes(events[:end.start] + b"".join(extra) + events[end.start:] + events)
    run("pt-symbolize", "in.ptev", "-o", "out.ptev", status=status)
    assert shell(f"{feed} | pt-symbolize", status=status).stdout == Path("out.ptev").read_bytes()


def test_a_closed_pipe_ends_it_quietly(events):
    Path("head").write_bytes(events[:list(streams.chunks(events))[-1].start])
    Path("large").write_bytes(streams.chunk(b"XTRA", bytes(100_000), required=False))
    done = shell("{ cat head; while cat large; do :; done; } 2> /dev/null | pt-symbolize | head -c 3000000")
    assert len(done.stdout) == 3000000 and done.stderr == ""


def test_a_second_run_replaces_the_names(events):
    first = run("pt-symbolize", "--no-demangle", "--inline", input=events).stdout
    assert name(first, "--lines")[0] == name(events, "--lines")[0]


def test_text_matches_the_decoder_but_for_names(events):
    def without_names(output):
        return [{**row, "from_name": "", "to_name": ""} for row in rows(output)]

    decoded = run("pt-decode", "--text", Path("trace.ptrec").resolve()).stdout
    assert without_names(run("pt-symbolize", "--text", input=events).stdout) == without_names(decoded)


def test_joined_streams_keep_their_own_names(events):
    other = events_of(orders("-static"))
    Path("a.ptev").write_bytes(events)
    Path("b.ptev").write_bytes(other)
    for options, join in [([], bytes), (["--text"], rows)]:
        first, second = (run("pt-symbolize", *options, input=each).stdout for each in (events, other))
        for together in (run("pt-symbolize", *options, input=events + other),
                         run("pt-symbolize", *options, "a.ptev", "b.ptev")):
            assert join(together.stdout) == join(first) + join(second)


def test_failure_after_a_whole_stream_is_no_clean_end(events):
    done = run("pt-symbolize", "-", "missing.ptev", input=events, status=1)
    assert "missing.ptev" in done.stderr
    assert "cut short" in run("pt-symbolize", input=done.stdout, status=3).stderr


def test_a_live_pipe_holds_nothing_back(events):
    """The input stops in mid-chunk and stays open; the batches before that must come out."""
    named = run("pt-symbolize", input=events).stdout
    wanted = named[:[each for each in streams.chunks(named) if each.type == b"EVTS"][-1].end]
    Path("head").write_bytes(events[:-5])
    read_end, write_end = os.pipe()
    with subprocess.Popen(["pt-symbolize"], stdin=read_end, stdout=subprocess.PIPE) as tool, \
            subprocess.Popen(["cat", "head"], stdout=write_end):
        try:
            assert tool.stdout.read(len(wanted)) == wanted
        finally:
            os.close(read_end)
            os.close(write_end)
        tool.communicate()
    assert tool.returncode == 3


def test_a_terminal_gets_text(events):
    Path("a.ptev").write_bytes(events)
    ours, theirs = pty.openpty()
    with subprocess.Popen(["pt-symbolize", "a.ptev"], stdout=theirs) as tool:
        start = os.read(ours, 7)
        tool.kill()
    os.close(ours)
    os.close(theirs)
    assert start == b"time_ns"
