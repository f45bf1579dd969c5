"""A trace of whole CPUs, as `perf record -a` makes it."""

import struct
from pathlib import Path

import perfetto
import pytest
from decode.decoding import assert_times_rise, both_engines
from decode.synthetic import KERNEL, Code, PerfData, kcore_folder, psb, tnt, tsc
from harness import export, rows, symbolized

SWITCH_CPU_WIDE = 15


@pytest.fixture
def two_idle_cpus():
    """Both CPUs idle at the same time, each for its own length, and then run a kernel thread."""
    kernel = Code("func loop\ncall halt\njmp loop\nfunc halt\nret", name="kernel", address=KERNEL)
    data = PerfData(per_cpu=True, kernel=True)
    for cpu in (0, 1):
        data.comm(1, 20 + cpu, f"worker{cpu}")
        data.sideband(SWITCH_CPU_WIDE, struct.pack("<II", 9, 9), 900, 0, cpu=cpu, misc=0)
    for cpu in (0, 1):
        data.sideband(SWITCH_CPU_WIDE, struct.pack("<II", 20 + cpu, 20 + cpu), 8000 + cpu, 0, cpu=cpu, misc=1 << 13)
        data.sideband(SWITCH_CPU_WIDE, struct.pack("<II", 0, 0), 8100 + cpu, 20 + cpu, cpu=cpu, misc=0)
        data.sideband(SWITCH_CPU_WIDE, struct.pack("<II", 0, 0), 9000, 20 + cpu, cpu=cpu, misc=1 << 13)
    for cpu, end in enumerate((7000, 3000)):
        data.trace(cpu, psb(1000 + cpu, KERNEL) + tsc(end) + tnt("T"))
    return kcore_folder("folder", data, kernel.bytes, {"loop": KERNEL, "halt": kernel.halt})


def test_each_cpus_idle_task_is_a_thread_of_its_own(two_idle_cpus):
    events, _ = both_engines(two_idle_cpus)
    returns = {event["cpu"]: int(event["time_ns"]) for event in events if event["kind"] == "return"}
    assert returns == {"0": 7000, "1": 3000}
    for cpu in "01":
        assert_times_rise([event for event in events if event["cpu"] == cpu])
    calls = rows(export(symbolized(two_idle_cpus), "--format", "tsv"))
    assert sorted(int(call["start_ns"]) + int(call["dur_ns"]) for call in calls
                  if call["name"] == "halt" and "unfinished" not in call["flags"]) == [3000, 7000]


def test_the_timeline_has_a_track_for_each_cpu(two_idle_cpus):
    Path("trace").write_bytes(export(symbolized(two_idle_cpus), "--format", "perfetto"))
    turns, halts = perfetto.query(
        "trace",
        "select t.name as cpu, s.name, ts, dur from slice s join track t on track_id = t.id "
        "where t.name like 'CPU %' order by 1, ts",
        "select distinct t.name from slice s join track t on track_id = t.id where s.name = 'halt' order by 1")
    assert [tuple(turn) for turn in turns] == [
        ("CPU 0", "swapper/0", 900, 7100), ("CPU 0", "worker0", 8100, 900),
        ("CPU 1", "swapper/1", 900, 7101), ("CPU 1", "worker1", 8101, 899)]
    assert [name for name, in halts] == ["swapper/0", "swapper/1"]
