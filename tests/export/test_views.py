"""The text views, the filters, and names that try to be more than text."""

import gzip
import json
import os
import pty
import random
import subprocess
import xml.etree.ElementTree as xml
from contextlib import suppress
from pathlib import Path

import pytest
from export.streams import COUNTS, MODELLED, Stream, calls, outline
from harness import export, need, rows, run


def sample(**options):
    stream = Stream(**options)
    thread = stream.thread().start("main")
    for ns in (100, 900, 300):
        thread.call("handle").leaf("parse", ns).call("reply").leaf("write", 40).ret(2)
    thread.call("fact", "fact", "fact").work(70).ret(3)
    stream.thread(12, name="logger").start("flush").leaf("write", 5)
    return stream


def on_terminal(stream, *options, status=0):
    reader, writer = pty.openpty()
    done = run("pt-export", *options, input=stream, stdout=writer, status=status)
    os.close(writer)
    shown = b""
    # A terminal hands its text over in pieces, and then ends with EIO.
    with open(reader, "rb", buffering=0) as terminal, suppress(OSError):
        while piece := terminal.read(65536):
            shown += piece
    return done.stderr if status else shown.decode().replace("\r\n", "\n")


def report(stream, *options):
    return {row.pop("name"): [int(value) for value in list(row.values())[:-1]]
            for row in rows(export(stream, "--format", "report", *options))}


def test_columns():
    stream = sample().bytes()
    assert export(stream, "-f", "tsv").startswith(
        b"pid\ttid\tstart_ns\tdur_ns\tself_ns\tdepth\tname\tflags\trecording\tsnapshot\torigin\n"
        b"10\t11\t1000\t1790\t40\t0\tmain\tunfinished\tmade.ptrec\t0\t-\n")
    assert json.loads(export(stream, "-f", "jsonl").splitlines()[1]) == {
        "pid": 10, "tid": 11, "start_ns": 1010, "dur_ns": 210, "self_ns": 30, "depth": 1, "name": "handle",
        "flags": "", "recording": "made.ptrec", "snapshot": 0, "origin": None}
    assert export(stream, "-f", "report").startswith(b"name\tcalls\ttotal_ns\tself_ns\tmin_ns\tp50_ns\tp99_ns\tmax_ns\torigin\n")


def test_report():
    found = report(sample().bytes())
    assert found["parse"] == [3, 1330, 1330, 110, 310, 910, 910]
    assert found["fact"] == [3, 120, 120, 80, 100, 120, 120]
    assert list(found)[:3] == ["main", "handle", "parse"]
    assert list(report(sample().bytes(), "--sort", "calls"))[0] == "write"
    assert list(report(sample().bytes(), "--sort", "name")) == sorted(found)


def test_a_call_that_the_trace_cuts_is_no_short_call():
    stream = Stream()
    thread = stream.thread().start("main")
    thread.leaf("handle", 490).leaf("handle", 690).call("handle")
    stream.thread(12).start("main").leaf("flush", 90).call("flush").leaf("write", 4980)
    found = report(stream.bytes())
    assert found["handle"] == [3, 1200, 1200, 500, 500, 700, 700]
    assert found["flush"][3:] == [100, 100, 100, 5000]
    done = run("pt-export", "--histogram", "flush", input=stream.bytes())
    assert [(row["from_ns"], row["calls"]) for row in rows(done.stdout)] == [("100", "1")]
    assert "left out: 1, of which the longest took at least 5.00 us" in done.stderr


def test_counts():
    stream = sample(flags=COUNTS).bytes()
    assert report(stream)["reply"][-2:] == [90, 270]
    assert [row["instructions"] for row in calls(stream, "--min-duration", "1us")] == ["300", "70"]


def test_percentiles_of_many_calls_are_within_one_percent():
    chance, stream = random.Random(1), Stream()
    thread = stream.thread().start("main")
    durations = sorted(int(chance.lognormvariate(9, 2)) + 10 for _ in range(9997)) + [10**9] * 3
    for ns in chance.sample(durations, len(durations)):
        thread.leaf("f", ns - 10)
    count, total, _, least, p50, p99, most = report(stream.bytes())["f"]
    assert (count, total, least, most) == (10000, sum(durations), durations[0], 10**9)
    assert (p50, p99) == pytest.approx((durations[4999], durations[9899]), rel=0.01)
    for row in (buckets := rows(export(stream.bytes(), "--histogram", "f"))):
        assert int(row["calls"]) == sum(int(row["from_ns"]) <= ns < int(row["to_ns"]) for ns in durations)
    assert sum(int(row["calls"]) for row in buckets) == 10000
    assert on_terminal(stream.bytes(), "--histogram", "f").endswith(" 3  #\n")


def test_diff():
    other = Stream()
    other.thread().start("main").leaf("parse", 90).leaf("gone", 20)
    Path("other.ptev").write_bytes(other.bytes())
    found = rows(export(sample().bytes(), "--diff", "other.ptev"))
    assert [found[0][key] for key in ("name", "calls", "other_calls", "self_change_ns")] == ["parse", "3", "1", "1230"]
    assert [row["total_change_ns"] for row in found if row["name"] == "gone"] == ["-30"]


def test_tree_folds_repeats_and_opens_the_slowest():
    stream = sample()
    cycle = stream.thread(13).start("loop")
    for _ in range(4):
        cycle.leaf("lock").leaf("unlock")
    lines = export(stream.bytes(), "--format", "tree").decode().splitlines()
    assert lines[:6] == ["# thread 11 worker, process 10", "   1.79 us  main  (unfinished)",
                         "   1.63 us    handle  x3, slowest 1.01 us", "    910 ns      parse",
                         "     70 ns      reply", "     50 ns        write"]
    assert lines[-2:] == ["     40 ns    lock  x4, slowest 10 ns", "     40 ns    unlock  x4, slowest 10 ns"]


def test_folded():
    stream = sample().bytes()
    assert b"\nmain;handle;parse 1330\n" in export(stream, "--format", "folded")
    assert b"\nmain;handle;parse 3\n" in export(stream, "--format", "folded", "--weight", "calls")
    assert export(stream, "--format", "folded", "--per-thread").endswith(b"\nlogger-12;flush;write 15\n")


def test_terminal_gets_an_aligned_report_and_no_binary_data():
    lines = on_terminal(sample().bytes()).splitlines()
    assert lines[0].split() == ["calls", "total", "self", "min", "p50", "p99", "max", "name"]
    assert lines[1].index("main") == lines[0].index("name") and "1.79 us" in lines[1]
    assert "terminal" in on_terminal(sample().bytes(), "--format", "perfetto", status=2)


@pytest.mark.parametrize("options", [["-f", name] for name in "tree report folded flamegraph tsv jsonl perfetto".split()]
                         + [["--explain", "handle"], ["--histogram", "handle"]], ids=" ".join)
def test_every_view_says_that_time_is_modelled(options):
    done = run("pt-export", *options, input=sample(flags=MODELLED).bytes())
    assert b"modelled" in done.stdout + done.stderr.encode()


def test_output_names():
    stream = sample().bytes()
    export(stream, "-o", "calls.tsv.gz")
    assert gzip.decompress(Path("calls.tsv.gz").read_bytes()) == export(stream, "--format", "tsv")
    export(stream, "-o", "flames.svg")
    assert xml.parse("flames.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize("options, expected", [
    ("--thread 12", ["flush unfinished", "flush;write"]),
    ("--thread log*", ["flush unfinished", "flush;write"]),
    ("--only reply", ["reply", "reply;write"] * 3),
    ("--only fact --depth 2", ["fact", "fact;fact"]),
    ("--slowest 1 handle --hide reply", ["handle", "handle;parse", "handle;write"]),
    ("--slowest 2 fact", ["fact", "fact;fact", "fact;fact;fact"]),
    ("--min-duration 900ns", ["main unfinished", "main;handle", "main;handle;parse"]),
    ("--max-slices 4", ["main unfinished", "main;handle", "main;handle;parse", "main;handle"]),
    ("--time +300ns..+400ns", ["main clipped", "main;handle clipped", "main;handle;parse clipped"]),
    ("--time -30ns.. --depth 2", ["main clipped unfinished", "main;fact clipped"]),
    ("--between reply handle --thread 11 --time ..1500",
     ["main clipped", "main;handle clipped", "main;handle;reply", "main;handle;reply;write"]),
    ("--hide-object made", []),
])
def test_filters(options, expected):
    assert outline(sample().calls(*options.split())) == expected


def test_filters_keep_the_time_of_what_they_drop():
    assert report(sample().bytes(), "--depth", "2")["handle"][1:3] == [1630, 1630]
    assert report(sample().bytes(), "--time", "1300..1400")["parse"][1] == 100
    done = run("pt-export", "-f", "tsv", "--max-slices", "4", input=sample().bytes())
    assert "left out 14 of 410 ns or less" in done.stderr


def test_snapshot_filter_clips_calls_that_span_two():
    stream = Stream()
    thread = stream.thread().start("main")
    for thread.snapshot in (1, 2, 3):
        thread.leaf(f"in{thread.snapshot}")
    assert outline(stream.calls("--snapshot", "2")) == ["main clipped", "main;in2"]


def test_functions_are_named_without_parameters_by_symbol_or_by_glob():
    stream = Stream()
    stream.thread().start("main").leaf("ns::f(int)").leaf("ns::f(char)").leaf("ns::far()").leaf("g.isra.0").leaf("g.h")
    for pattern, count in [("ns::f", 2), ("ns::f(int)", 1), ("_ZN2ns1fEi", 1), ("ns::*", 3), ("g", 1)]:
        assert len(stream.calls("--only", pattern)) == count


@pytest.mark.parametrize("options, status, message", [
    ("--only pares", 1, "did you mean parse?"),
    ("--thread 99", 1, "no thread"),
    ("--snapshot 7", 1, "no snapshot 7"),
    ("--time 1..2", 1, "covers 1000..2790"),
    ("--slowest 3", 2, "a number and a function"),
    ("--slowest handle 3", 2, "--slowest"),
    ("--depth 0", 2, "from 1"),
    ("--explain handle --format folded", 2, "tsv"),
    ("--format tsv --open", 2, "perfetto"),
])
def test_requests_that_cannot_be_met(options, status, message):
    assert message in run("pt-export", *options.split(), input=sample().bytes(), status=status).stderr


@pytest.mark.parametrize("view", "tree report folded flamegraph tsv jsonl perfetto".split())
def test_stream_without_events(view):
    stream = Stream()
    assert "no calls" in run("pt-export", "--format", view, "--max-slices", "1", input=stream.bytes()).stderr


def test_joined_streams():
    first, second = sample(name="one").bytes(), sample(name="two").bytes()
    assert [row["recording"] for row in calls(first + second, "--only", "flush")] == ["one", "one", "two", "two"]
    assert report(first + second)["parse"][0] == 6


HOSTILE = ['"quoted', "tab\there", "new\nline", "semi;colon", "<script>alert(1)</script>&]]>", "\x1b[2Jescape",
           "back\\slash", "naïve 函数", "x" * 100000]


def hostile():
    stream = Stream()
    thread = stream.thread(name="\x1b]0;title\x07").start("main")
    for name in [*HOSTILE, b"not\xff\xfeutf8"]:
        thread.leaf(name, 1000)
    return stream.bytes()


def unescaped(text):
    return text.encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def test_names_stay_text():
    stream = hostile()
    assert [json.loads(line)["name"] for line in export(stream, "-f", "jsonl").splitlines()][1:-1] == HOSTILE
    assert [unescaped(row["name"]) for row in calls(stream)][1:-1] == HOSTILE
    paths = [line.rsplit(" ", 1)[0].split(";") for line in export(stream, "-f", "folded").decode().splitlines()]
    assert [unescaped(name) for _, name in paths[1:-1]] == HOSTILE

    picture = xml.fromstring(export(stream, "-f", "flamegraph"))
    titles = {unescaped(title.text.rsplit(" (", 1)[0]) for title in picture.findall(".//{*}title")}
    assert titles > set(HOSTILE) and len(picture.findall(".//{*}script")) == 1
    for options in (["-f", "tree"], ["-f", "report"], ["--explain", "main"], ["-f", "folded", "--per-thread"]):
        assert all(letter.isprintable() or letter in "\t\n" for letter in export(stream, *options).decode())


def test_other_tools_load_the_output_as_it_is():
    need("sqlite3", "jq")
    export(hostile(), "-o", "calls.tsv")
    done = run("sqlite3", ":memory:", ".mode tabs", ".import calls.tsv calls", "select count(*), sum(depth) from calls")
    assert (done.stdout, done.stderr) == (b"11\t10\n", "")
    assert run("jq", "-s", "map(.depth) | add", input=export(hostile(), "-f", "jsonl")).stdout == b"10\n"


def test_flamegraph_pl_reads_folded_output():
    script = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
    if not script.exists():
        pytest.skip("libdevel-nytprof-perl, which has flamegraph.pl, is not installed; run `make deps`")
    done = run("perl", script, input=export(sample().bytes(), "-f", "folded"))
    assert b"parse (1,330 samples" in done.stdout and done.stderr == ""


def test_closed_output_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(["pt-export", "-f", "tsv"], input=hostile(), stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_binary_output_under_a_text_name_is_pointed_out():
    stream = sample().bytes()
    assert "binary" in run("pt-export", "-o", "calls.json", input=stream).stderr
    assert "binary" not in run("pt-export", "-o", "calls.json", "--format", "jsonl", input=stream).stderr
