"""A call that parks is one call, from its entry to its return."""

import shutil

import pytest
from export.streams import CALL, COUNTS, GAP, RETURN, STACK, SWITCHES_STACKS, TRIGGER, Stream
from export.test_stack_programs import STACKS
from harness import export, need, record, rows, run, symbolized

SLOW_CALL = 2
PARKS_CALLERS = 32


class Fibers:
    """Fibers that a scheduler runs, on any thread. Its own stack starts afresh each time, as Go's does."""

    def __init__(self, names_stacks=False, **options):
        self.stream = Stream(functions={"switch": SWITCHES_STACKS}, **options)
        self.parked, self.names_stacks = {}, names_stacks

    def thread(self, tid=1, time=1000):
        return self.stream.thread(tid, time=time).start("scheduler")

    def name_stacks(self, thread, *fibers):
        for detail, fiber in enumerate(fibers if self.names_stacks else ()):
            thread.event(STACK, detail=detail, values=[(fiber + 1) << 16])

    def run(self, thread, fiber, at=None):
        """The fiber is a number from 1. It goes on at the time `at`."""
        thread.call("switch")
        self.name_stacks(thread, 0, fiber)
        thread.time = at or thread.time
        thread.returns = self.parked.pop(fiber, [])
        return thread.ret() if thread.returns else thread.event(RETURN, ("switch", 9), ("fiber", 0))

    def park(self, thread, fiber):
        self.parked[fiber] = thread.call("switch").returns
        self.name_stacks(thread, fiber, 0)
        thread.returns = []
        thread.event(CALL, ("switch", 1), ("scheduler", 0), flags=1, size=2)

    def request(self, thread, fiber, wait, resumed_on=None):
        """One call of handle that parks in query. Returns its duration."""
        start = self.run(thread, fiber).time
        self.park(thread.call("handle", "query"), fiber)
        thread = self.run(resumed_on or thread, fiber, thread.time + wait).ret()
        duration = thread.time - start
        self.park(thread.ret(), fiber)
        return duration

    def rows(self, *options):
        return rows(export(self.stream.bytes(), *options))

    def report(self, *options):
        return {row["name"]: row for row in self.rows("-f", "report", *options)}

    def is_uncertain(self):
        return "cannot tell" in run("pt-export", "-f", "report", input=self.stream.bytes()).stderr


@pytest.fixture
def service():
    """Nine quick requests, and a slow one that moves to a thread whose events come first."""
    fibers = Fibers(flags=COUNTS)
    second, first = fibers.thread(2), fibers.thread(1)
    fibers.durations = [fibers.request(first, 1, 100) for _ in range(9)]
    fibers.durations.append(fibers.request(first, 1, 50_000, resumed_on=second))
    return fibers


def test_report_and_histogram_count_whole_calls(service):
    handle = service.report()["handle"]
    assert [int(handle[column]) for column in ("calls", "total_ns", "min_ns", "p50_ns", "max_ns")] == [
        10, sum(service.durations), service.durations[0], service.durations[0], service.durations[-1]]
    assert sum(int(row["calls"]) for row in service.rows("--histogram", "handle")) == 10


def test_instructions_of_other_fibers_are_not_counted(service):
    # The stream gives each event ten, and a call has five: query, switch, the park, and two returns.
    assert service.report()["handle"]["instructions"] == str(10 * 5 * 10)


def test_time_parked_is_charged_to_the_path_that_parked(service):
    top = service.rows("--explain", "handle", "-f", "tsv")[0]
    assert (top["path"], int(top["extra_ns"])) == ("handle;query;[parked]", 49_900)


@pytest.mark.parametrize("options", [("--slowest", "1", "handle"), ("--only", "handle", "--min-duration", "10us")])
def test_filters_keep_every_slice_of_a_slow_call(service, options):
    assert [(row["tid"], row["flags"]) for row in service.stream.calls(*options) if row["name"] == "query"] == [
        ("2", {"resumed"}), ("1", {"parked"})]
    handle = service.report(*options)["handle"]
    assert (handle["calls"], int(handle["total_ns"])) == ("1", service.durations[-1])


def test_time_parked_can_be_hidden_or_left_out(service):
    hidden, on_cpu = service.report("--hide", "[parked]"), service.report("--on-cpu")
    assert "[parked]" not in hidden and int(hidden["query"]["self_ns"]) > 50_000
    assert "[parked]" not in on_cpu and on_cpu["handle"]["min_ns"] == on_cpu["handle"]["max_ns"]


def test_a_call_that_is_never_resumed_has_no_invented_end():
    fibers = Fibers()
    thread = fibers.thread()
    fibers.park(fibers.run(thread, 1).call("handle"), 1)
    thread.leaf("other_work", 9000)
    assert int(fibers.report()["handle"]["max_ns"]) == 20 and "[parked]" not in fibers.report()


def test_caller_from_before_the_trace_spans_the_park():
    fibers = Fibers()
    thread = fibers.stream.thread()
    with thread.unrecorded():
        thread.start("outer").call("handle")
    fibers.park(thread.start().call("query"), 1)
    fibers.run(thread, 1, at=9000).ret(2).leaf("after")
    report = fibers.report()
    assert report["outer"]["calls"] == "1" and int(report["outer"]["total_ns"]) > int(report["query"]["total_ns"]) > 7000


def test_slices_of_two_snapshots_are_not_joined():
    fibers = Fibers()
    thread = fibers.thread()
    fibers.park(fibers.run(thread, 1).call("handle"), 1)
    thread.snapshot = 2
    fibers.run(thread.work(1_000_000).start(), 1).ret()
    assert int(fibers.report()["handle"]["max_ns"]) < 100


@pytest.mark.parametrize("has_hole", [False, True])
def test_a_new_thread_resumes_a_call_of_the_snapshot_before_if_the_trace_went_on(has_hole):
    fibers = Fibers()
    thread = fibers.thread()
    fibers.park(fibers.run(thread, 1).call("handle"), 1)
    thread.snapshot = 2
    thread.work(500_000)
    (thread.start() if has_hole else thread).leaf("idle")
    new = fibers.stream.thread(2, time=1_000_000)
    new.snapshot = 2
    fibers.run(new.start("scheduler"), 1).ret()
    assert (int(fibers.report()["handle"]["max_ns"]) < 100) == has_hole


def test_a_trace_that_begins_anew_is_not_on_the_stack_that_the_last_one_ended_on():
    fibers = Fibers()
    thread = fibers.thread()
    fibers.park(fibers.run(thread, 1).call("bystander"), 1)
    fibers.run(thread, 1).leaf("step")
    thread.snapshot, thread.returns = 2, []
    with thread.work(1_000_000).unrecorded():
        thread.start("handle").call("query")
    start = thread.time
    fibers.park(thread.start(), 2)
    end = fibers.run(thread, 2, start + 5000).ret().leaf("after").time
    assert 5000 < int(fibers.report()["handle"]["total_ns"]) <= end - start


def test_a_goroutine_that_is_preempted_at_a_stack_check_goes_on_on_another_thread():
    fibers = Fibers()
    fibers.stream.function_flags["preempt"] = PARKS_CALLERS
    first, second = fibers.thread(), fibers.thread(2)
    start = fibers.run(first, 1).time
    fibers.parked[1] = list(first.call("handle", "morestack").returns)
    first.call("newstack", "preempt", "idle").work(1_000_000)
    end = fibers.run(second, 1, 5000).time
    second.ret()
    assert int(fibers.report()["handle"]["max_ns"]) == end - start


def overlapping_requests(fibers):
    """Fiber 1 waits while 2 and 3 take turns to wait at the same place. Returns its entry and return."""
    thread = fibers.thread()
    entry = fibers.run(thread, 1).time
    fibers.park(thread.call("handle").leaf("before_slow").call("query"), 1)
    for fiber in (2, 3):
        fibers.park(fibers.run(thread, fiber).call("handle", "query"), fiber)
    for fiber in (2, 3) * 10:
        fibers.park(fibers.run(thread.work(1000), fiber).ret(2).call("handle", "query"), fiber)
    end = fibers.run(thread, 1).ret().leaf("after_slow").time
    return thread.ret(), entry, end


def test_named_stacks_tell_fibers_at_one_place_apart():
    fibers = Fibers(names_stacks=True)
    _, entry, end = overlapping_requests(fibers)
    assert int(fibers.report()["handle"]["max_ns"]) == end - entry
    assert not fibers.is_uncertain()


def test_fibers_that_cannot_be_told_apart_are_said_to_be():
    fibers = Fibers()
    overlapping_requests(fibers)
    assert fibers.is_uncertain()


def test_a_gap_while_parked_makes_the_call_uncertain():
    fibers = Fibers()
    thread = fibers.thread()
    fibers.park(fibers.run(thread, 1).call("handle"), 1)
    thread.event(GAP, thread.place, thread.place, detail=1, values=[500]).work(500)
    fibers.run(thread, 1).ret()
    assert fibers.is_uncertain()


def test_slow_call_trigger_tells_which_fiber_it_was():
    fibers = Fibers(trigger="handle")
    thread, entry, end = overlapping_requests(fibers)
    thread.event(TRIGGER, ("handle", 0), detail=SLOW_CALL, values=[0, 0, entry, end - entry])
    assert int(fibers.report()["handle"]["max_ns"]) == end - entry


def test_go_http_server():
    need("go")
    run("go", "build", "-o", "server", shutil.copy(STACKS / "server.go", "."))
    stream = symbolized(record("./server"))
    paths = rows(export(stream, "--explain", "main.handle", "-f", "tsv"))
    assert paths[0]["path"] == "main.handle;main.query;time.Sleep;runtime.gopark;[parked]"
    assert {"main.handle;main.beforeSlow", "main.handle;main.afterSlow"} <= {
        row["path"] for row in paths if row["slow_calls"] == "1"}
    assert sum(int(row["calls"]) for row in rows(export(stream, "--histogram", "main.handle"))) == 24
