"""Perfetto's own processor and interface read what pt-export writes."""

import fcntl
import gzip
import http.client
import os
import re
import socket
import subprocess
from pathlib import Path

import pytest
from export.streams import COUNTS, FREQUENCY, MODELLED, PREEMPTED, PTWRITE, TRIGGER, Stream, calls
from export.test_limits import repeating
from export.test_stack_rules import random_stream
from harness import CACHE, ROOT, build_program, export, need, record, run, symbolized, test_tool
from perfetto import in_browser, query

SLICES = """select tid, ts, dur, depth, slice.name from slice join thread_track on track_id = thread_track.id
            join thread using (utid) order by utid, slice.id"""


def as_slices(found):
    return [[int(row["tid"]), row["start_ns"], row["dur_ns"], row["depth"], row["name"]] for row in found]


def arguments_of(name):
    return f"""select key, display_value from slice join args using (arg_set_id)
               where slice.name = '{name}' and (key glob 'debug.*' or key glob 'source.*') order by slice.id, key"""


def test_slices_are_the_known_calls():
    stream = symbolized(record(build_program("stacks/calls.c", "-Wl,-z,lazy", "-O2", compiler="gcc")))
    done = run("pt-export", "-o", "t.pftrace", input=stream)
    slices, tail_calls, owners = query("t.pftrace", SLICES, """
        select a.name from slice s, ancestor_slice(s.id) a where s.name = 'tail_c' order by a.depth desc limit 3
        """, "select thread.name, process.name from thread join process using (upid) where tid")
    found = calls(stream)
    assert slices == as_slices(row for row in found if row["depth"] < 512)
    assert f"left out {len(found) - len(slices)} slices that are deeper" in done.stderr
    assert tail_calls == [["tail_b"], ["tail_a"], ["main"]] and owners == [["calls", "calls"]]


def test_many_threads_in_joined_streams_compressed():
    def recording(name, time):
        stream = Stream(name)
        threads = [stream.thread(tid, pid=tid // 100 * 100, time=time - tid) for tid in range(100, 300)]
        for number, thread in enumerate(threads):
            thread.start("main").call(f"f{number % 150}").work(number << 28)
        for thread in threads:
            thread.leaf("名前").ret()
        return stream.bytes()

    stream = recording("late", 1 << 60) + recording("early", 5000)
    export(stream, "-o", "t.pftrace.gz")
    assert sorted(query("t.pftrace.gz", SLICES)[0]) == sorted(as_slices(calls(stream)))
    assert gzip.decompress(Path("t.pftrace.gz").read_bytes()) == export(stream)


def marked():
    stream = Stream(flags=MODELLED | COUNTS, trigger="handle", wall_clock=1_700_000_000 * 10**9)
    thread = stream.thread().start("main").leaf("handle", 10**7).leaf("wait", 10**7)
    thread.snapshot = 1
    with thread.unrecorded():
        thread.call("handle").leaf("early")
    thread.start().syscall(0, 300000, off_cpu=0).syscall(24, 200000, off_cpu=PREEMPTED)
    thread.event(FREQUENCY, detail=3200).event(PTWRITE, values=[77])
    with thread.overflow():
        thread.work(1000)
    thread.ret().event(TRIGGER, detail=2, values=[5, 6, thread.time - 500000, 500000]).leaf("idle", 20000)
    return stream


def test_markers_and_flags():
    export(marked().bytes(), "-o", "t.pftrace")
    names = ["[syscall]", "[off-cpu]", "handle", "ptwrite", "trigger", "gap", "snapshot 1"]
    *arguments, counters, tracks, wall_clock = query(
        "t.pftrace", *map(arguments_of, names),
        "select name, value from counter join counter_track on track_id = counter_track.id",
        "select track.name, slice.name from slice join track on track_id = track.id where track.name not null",
        "select abs_time_str(ts) from slice where name = 'baseline'")
    found = {name: [f"{key.removeprefix('debug.')}={value}" for key, value in pairs if "cycles" not in key]
             for name, pairs in zip(names, arguments)}
    assert found["[syscall]"] == ["instructions=30", "syscall=read", "instructions=30", "syscall=sched_yield"]
    assert found["[off-cpu]"] == ["blocked=true", "instructions=10", "instructions=10", "preempted=true"]
    assert found["handle"] == ["instructions=10", "gap=true", "inferred=true", "instructions=120"]
    assert found["ptwrite"] == ["value=77"]
    assert {"cause=slow-call", "function=handle", "arg0=5", "dur_ns=500000", "tid=11"} < set(found["trigger"])
    assert {"cause=overflow", "length_ns=1010"} < set(found["gap"])
    assert "wall_clock=2023-11-14 22:13:20.020001080 UTC" in found["snapshot 1"]
    assert counters == [["CPU frequency, CPU 3", 3200]] and wall_clock == [["2023-11-14T22:13:20.000001000"]]
    tracks = [each for each in tracks if each[0] != "State"]
    assert tracks == [["Snapshots (modelled time)", "baseline"], ["Snapshots (modelled time)", "snapshot 1"],
                      ["Triggers and gaps", "gap"], ["Triggers and gaps", "trigger"]]


def test_source_lines_are_in_the_details():
    recording = record(build_program("stacks/inlined.c", "-O2", "-g", compiler="gcc"))
    export(symbolized(recording, [], ["--inline", "--lines"]), "--only", "main", "-o", "t.pftrace")
    real, inner = map(dict, query("t.pftrace", arguments_of("real"), arguments_of("inner")))
    assert real["source.file_name"].endswith("inlined.c") and int(real["source.line_number"]) > 0
    assert re.search(r"inlined\.c:\d+$", real["debug.call_site"]) and inner["debug.inlined"] == "true"


def test_hand_packed_packets_are_what_protobuf_would_write():
    need("protoc-c")
    trace = export(marked().bytes() + repeating(2))
    schema = [f"--proto_path={ROOT / 'pt-export/formats'}", "perfetto.proto"]
    text = run("protoc-c", "--decode=perfetto.Trace", *schema, input=trace).stdout
    assert run("protoc-c", "--encode=perfetto.Trace", *schema, input=text).stdout == trace


def assert_equals_the_slow_writer(stream):
    assert export(stream) == run(test_tool("pt-export/slow_perfetto"), input=stream).stdout


@pytest.mark.parametrize("seed", range(5))
def test_fast_writer_equals_the_slow_one_on_any_events(seed):
    assert_equals_the_slow_writer(random_stream(seed, 0).bytes())


def test_fast_writer_equals_the_slow_one_at_every_delay_and_depth():
    stream = Stream()
    for tid in (1, 2):
        thread = stream.thread(tid).start("main")
        for delay in [(1 << bits) + step for bits in range(4, 40) for step in (-1, 0)]:
            thread.call("f").work(delay - 10).leaf("g", delay - 10).syscall(230).ret()
        for _ in range(2):
            thread.call(*["f"] * 520).ret(520)
    assert_equals_the_slow_writer(stream.bytes() + repeating(20))


def test_fast_writer_equals_the_slow_one_with_lines():
    recording = record(build_program("stacks/inlined.c", "-O2", "-g", compiler="gcc"))
    assert_equals_the_slow_writer(symbolized(recording, [], ["--inline", "--lines"]))


def test_a_filter_that_takes_nothing_changes_no_packet():
    """A filter repeats each call's flags at its end, where `inlined` must not show again."""
    stream = symbolized(record(build_program("stacks/inlined_exit.c", "-O2", "-g")), [], ["--inline"])
    assert {"inlined", "unfinished"} <= [row for row in calls(stream) if row["name"] == "round_of_work"][-1]["flags"]
    assert export(stream, "--time", "+0ns..-0ns", "--max-slices", "1000000") == export(stream)


def test_size_of_a_call():
    assert len(export(repeating(10))) < 23 * 20000


def test_too_many_slices_for_the_viewer():
    assert "--max-slices" not in run("pt-export", "-o", "/dev/null", input=repeating(1)).stderr
    assert "--max-slices" in run("pt-export", "-o", "/dev/null", input=repeating(2501)).stderr


@pytest.fixture
def viewer_port():
    """The viewer's port is fixed, so its tests take turns."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "viewer-port.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        Path("marked.ptev").write_bytes(marked().bytes())
        yield 9001


def test_open_serves_one_secret_path_on_loopback(viewer_port):
    def get(path, method="GET"):
        connection = http.client.HTTPConnection("127.0.0.1", viewer_port)
        connection.request(method, path)
        return connection.getresponse()

    tool = subprocess.Popen(["pt-export", "marked.ptev", "--open"], stderr=subprocess.PIPE,
                            env={**os.environ, "BROWSER": "true"})
    try:
        path, = re.findall(r"https://ui.perfetto.dev/#!/\?url=http://127.0.0.1:9001(/\w{32}/[\w.]+)&visStart",
                           tool.stderr.readline().decode())
        assert f"0100007F:{viewer_port:04X} 00000000:0000" in Path("/proc/net/tcp").read_text()
        assert "9001" in run("pt-export", "marked.ptev", "--open", status=1).stderr
        with socket.create_connection(("127.0.0.1", viewer_port)):  # idle, as a browser's often are
            assert get("/status", "POST").status == get("/trace.pftrace").status == 404
            reply = get(path)
        assert reply.getheader("Access-Control-Allow-Origin") == "https://ui.perfetto.dev"
        assert reply.read() == export(marked().bytes()) and tool.wait() == 0
    finally:
        tool.kill()
        tool.communicate()


@pytest.mark.slow
def test_open_shows_the_trigger_in_a_browser(viewer_port):
    found = in_browser("timeline", "timeline.png", "pt-export", "marked.ptev")
    end = [row["start_ns"] + row["dur_ns"] for row in marked().calls() if row["name"] == "handle"][-1]
    assert found["status"] == 0 and "worker 11" in found["text"]
    assert found["visible"] == pytest.approx([end - 550000, end + 20030], abs=100)


def test_flame_graph_zooms_and_searches_in_a_browser():
    export(marked().bytes(), "-o", "flames.svg")
    found = in_browser("flamegraph", "flames.png", Path("flames.svg").resolve(), "wait")
    assert found == {"errors": [], "widths": pytest.approx([585.3, 1200, 585.3], abs=1), "found": 1}
