"""--explain must find planted spikes among busier functions that are not to blame."""

import re

import pytest
from export.reading import text_of, verdict_in, words_of
from export.streams import GAP, INTERRUPT, PREEMPTED, RESUME, START, TRIGGER, Stream, calls
from harness import PROGRAMS, build_program, export, record, rows, run, symbolized


def spikes(kind, options=("--full-execution",)):
    return record(build_program("spikes/spikes.c", "-O2", "-g", "-pthread", "-Wl,-z,now"), kind, options=options)


def explain(stream, *options):
    return export(stream, "--explain", *options).decode()


def kinds(text):
    return {name: int(share) for share, name in re.findall(r"(-?\d+)%  ([A-Za-z/ ]+)\n", text.split("by kind")[1])}


@pytest.mark.parametrize("kind, cause, time_kind, remark", [
    ("rare", "handle;lookup;rebuild_index", "compute", r"rebuild_index  <- only in the slow call"),
    ("repeat", "handle;send_reply;retry", "compute", r"500 +2 .* retry  <- 250 times as many calls"),
    ("sleep", "handle;write_log;usleep", "sleep", r"\[syscall\] clock_nanosleep"),
    ("mutex", "handle;update_statistics;pthread_mutex_lock", "lock wait", r"\[syscall\] futex"),
    ("signal", "handle;validate;on_signal", "signal handler", r"on_signal \(signal handler\)\s+<- only in the slow"),
])
def test_planted_spike(kind, cause, time_kind, remark):
    stream = symbolized(spikes(kind))
    table, text = rows(export(stream, "--explain", "handle", "--format", "tsv")), explain(stream, "handle")
    assert re.match(cause, table[0]["path"])
    assert re.search("Largest cause: .* in " + cause.replace(";", " > "), verdict_in(text))
    assert re.search(remark, text) and kinds(text)[time_kind] >= 90
    assert "parse" not in text and "slowest of 60 calls" in text and "modelled" in text

    slowest = max(row["dur_ns"] for row in calls(stream, "--only", "handle", "--depth", "1"))
    assert sum(int(row["slow_ns"]) for row in table) == slowest
    extras = [int(row["extra_ns"]) for row in table]
    assert extras == sorted(extras, reverse=True) == [int(row["slow_ns"]) - int(row["typical_ns"]) for row in table]


def test_first_branch_that_left_the_usual_path():
    text = explain(symbolized(spikes("rare"), ["--branches"], ["--lines"]), "handle")
    line, = re.findall(r"usual path: lookup\+0x\w+ \(\S*spikes.c:(\d+)\) was .* No typical call", " ".join(text.split()))
    assert "looked for" in (PROGRAMS / "spikes/spikes.c").read_text().splitlines()[int(line) - 1]


def test_branch_of_a_loop_that_ran_longer():
    text = explain(symbolized(spikes("repeat"), ["--branches"]), "handle")
    assert re.search(r"usual path:\n  send_reply\+0x.*\n  499 times in the slow call, and at most 1 in", text, re.S)


def test_spike_longer_than_the_ring():
    stream = symbolized(spikes("long", ("--trigger", "handle", "--slower-than", "2ms", "--snapshot-size", "64K")))
    text = explain(stream)
    assert re.search(r"its first .* ms are sampled, and its last .* us traced exactly", text)
    assert re.search(r"Largest cause: .* \(\d+ samples\) in handle > lookup > rebuild_index\n", text)
    assert "rebuild_index  <- only in the slow call" in text


def requests(slow_part, count=10, **options):
    stream = Stream(**options)
    thread = stream.thread().start("main")
    for _ in range(count):
        thread.call("handle").leaf("work", 1000).ret()
    slow_part(thread.call("handle").leaf("work", 1000))
    thread.ret()
    return stream.bytes()


def test_every_kind_of_time():
    def slow_part(thread):
        thread.work(10000).syscall(0, 15000, off_cpu=0).syscall(202, 20000, off_cpu=0)
        thread.syscall(1, 25000, off_cpu=PREEMPTED)
        thread.event(INTERRUPT, ("handle", 4)).work(12000).event(RESUME, None, ("handle", 4))
        thread.event(GAP, ("handle", 4), ("handle", 6), detail=1, values=[18000]).work(18000)

    assert kinds(explain(requests(slow_part), "handle")) == {
        "compute": 10, "wait for I/O": 15, "futex wait": 20, "preempted": 25, "interrupt": 12, "lost trace": 18}


def test_blame_stops_where_the_time_scatters():
    def slow_part(thread):
        thread.call("reload")
        for number in range(30):
            thread.leaf(f"step{number}", 1000)
        thread.ret()

    text = explain(requests(slow_part), "handle")
    assert verdict_in(text).endswith(" in handle > reload") and "step" not in text


def test_single_call():
    text = explain(requests(lambda thread: thread.leaf("rest", 9000), count=0), "handle")
    assert "a single call" in text and verdict_in(text).endswith("in handle > rest")


def test_function_that_left_by_a_tail_call_before_the_snapshot():
    stream = Stream(trigger="handle")
    thread = stream.thread().start("main").call("handle").leaf("work", 1000).ret()
    thread.snapshot = 1
    with thread.unrecorded():
        entry = thread.time
        thread.call("handle").jump("finish").work(90000).leaf("step")
    thread.start().leaf("step", 10000).ret()
    thread.event(TRIGGER, detail=2, values=[0, 0, entry, thread.time - entry]).leaf("next")
    text = explain(stream.bytes())
    assert "(10%)" in text and verdict_in(text).endswith(
        "in handle > finish > step Unsure: most of the call is not in the trace.")


@pytest.mark.parametrize("trigger", ["0x1280", "server.c:12", "alias_of_handle"])
def test_trigger_that_names_no_frame(trigger, tmp_path):
    def slow_part(thread):
        thread.event(TRIGGER, ("handle", 0), detail=1, values=[0, 0, 0, 0]).leaf("rest", 9000)

    (tmp_path / "spike.ptev").write_bytes(requests(slow_part, trigger=trigger))
    assert verdict_in(run("pt-export", "--explain", "spike.ptev").stdout.decode()).endswith(" in handle > rest")


def test_larger_ring_is_advised_only_where_it_helps():
    stream = Stream()
    stream.thread().event(RESUME, None, ("main", 4), START).call("handle").leaf("work", 1000)
    assert "only partly" in explain(stream.bytes(), "handle")
    assert "--snapshot-size" not in explain(stream.bytes(), "handle")
    assert "--snapshot-size" in explain(stream.bytes(), "main")


def test_what_cannot_be_explained():
    stream = requests(lambda thread: None)
    assert explain(stream).startswith("[busy]")
    assert "did you mean handle?" in run("pt-export", "--explain", "handel", input=stream, status=1).stderr
    assert "no extra time" in explain(stream, "handle")


def test_no_call_stands_out():
    text = explain(requests(lambda thread: thread.work(3)), "handle")
    assert verdict_in(text).endswith("No call stands out, so there is no extra time to explain.") and "%" not in text


def test_chains_fold_and_the_cause_is_a_marked_row():
    def slow_part(thread):
        thread.call("delete_command", *(f"layer_number_{number}" for number in range(6)), "clear_all")
        for _ in range(100):
            thread.call("release").leaf("zfree", 700).work(200).ret()
        thread.ret(8)

    text = text_of(requests(slow_part), "--explain", "handle")
    figure, = re.findall(r"Largest cause: (.*) in delete_command > .* > clear_all, under handle$", verdict_in(text))
    assert re.search(rf"\+{figure} .* \* +clear_all\n", text)
    assert "layer_number_0 > layer_number_1" in text and re.search(r" \* +zfree\n", text)


def test_calls_that_few_typical_ones_make_are_no_tiny_fraction():
    stream = Stream()
    thread = stream.thread().start("main")
    for number in range(3000):
        thread.call("handle").leaf("flush" if number == 7 else "work", 1000).ret()
    thread.call("handle").leaf("flush", 90000).ret()
    assert re.search(r" 1 +<1 \* +flush  <- rare in typical calls", text_of(stream.bytes(), "--explain", "handle"))


def calls_around_a_gap(**options):
    """One call is cut off by a gap of 1 ms, in which another begins. A slow one of 60 us follows."""
    stream = Stream(**options)
    thread = stream.thread(time=10**6).start("main")
    for _ in range(5):
        thread.leaf("handle", 1000)
    thread.call("handle")
    with thread.overflow():
        thread.ret().work(10**6).call("handle")
    entry = thread.ret().time
    thread.call("handle").leaf("flush", 60_000).ret()
    if options:
        thread.event(TRIGGER, ("handle", 0), detail=2, values=[0, 0, entry, thread.time - entry])
    return stream.bytes()


def test_a_call_across_a_gap_is_not_slow_unless_the_recorder_found_it_so():
    stream = calls_around_a_gap(trigger="handle", slower_than=50_000)
    assert verdict_in(explain(stream)).endswith("in handle > flush")
    assert [row["path"] for row in rows(export(stream, "--outliers", "-f", "tsv"))] == ["handle;flush"]


def test_a_call_across_a_gap_that_nothing_timed_may_be_several():
    assert "may be parts of two calls" in words_of(calls_around_a_gap(), "--explain", "handle")


def test_a_longer_call_that_the_recorder_timed_is_pointed_out():
    stream = Stream(trigger="handle")
    thread = stream.thread(time=10**6).start("main")
    for ns in (1000, 1000, 1000, 5000):
        thread.leaf("handle", ns)
    thread.event(TRIGGER, detail=2, values=[0, 0, thread.time - 500_000, 500_000])
    assert "the recorder timed a call of 500 us" in words_of(stream.bytes(), "--explain")
