"""Threads, processes and code that change while the trace runs."""

import shutil
from pathlib import Path

import pytest
from decode.decoding import assert_times_rise, both_engines, details, outline
from decode.synthetic import (KERNEL, MODE_64, PSB, PSBEND, Code, PerfData, disable, enable, fup, interrupt,
                              jitdump, kcore_folder, psb, tip, tnt, tsc)
from harness import build_program, export, need, rows, run, symbolized

LOOP = "func main\n{}\nsite: call leaf\nback: jmp main\nfunc leaf\nret"


@pytest.fixture
def code():
    return Code(LOOP.format("nop"))


def calls(code, time, count=1):
    """A visit to user space in which `leaf` is called."""
    return tsc(time) + enable(code.main) + tnt("T") * count + tsc(time + 10) + interrupt(code.main)


def calls_by_thread(events):
    return [(event["tid"], event["cpu"], int(event["time_ns"]) // 1000) for event in events if event["kind"] == "call"]


def migrating(code, pid=10):
    data = PerfData(per_cpu=True)
    data.comm(1, pid, "app", executes=True)
    data.load(2, pid, code)
    data.fork(3, pid, pid + 1, pid)
    visits = [(1000, 0, pid), (2000, 1, pid + 1), (3000, 1, pid), (4000, 0, pid + 1), (5000, 0, pid), (6000, 1, pid)]
    for time, cpu, tid in visits:
        data.switch(time - 100, cpu, pid, tid)
        data.switch(time + 500, cpu, pid, tid, out=True, preempted=time == 1000)
    for ring in (1, 0):
        data.trace(ring, psb(950) + b"".join(calls(code, time) for time, cpu, _ in visits if cpu == ring))
    return data.write(), [(str(tid), str(cpu), time // 1000) for time, cpu, tid in visits]


def test_per_cpu_trace_is_split_into_threads_across_migrations(code):
    path, expected = migrating(code)
    events, messages = both_engines(path)
    assert calls_by_thread(events) == expected and messages == ""
    assert_times_rise(events)
    assert [event["detail"] for event in events if event["tid"] == "10" and event["kind"] == "off-cpu"] == [
        "preempted", "blocked", "blocked", "blocked"]


def test_perf_gives_the_same_threads(code):
    need("perf")
    # No process can have this pid. perf would look for the code in the mount namespace of one that did.
    path, expected = migrating(code, pid=1 << 22)
    lines = run("perf", "script", "-i", "-", "--itrace=ce", "-F", "tid,cpu,flags", input=Path(path).read_bytes()).stdout
    assert [(line.split()[0], str(int(line.split()[1][1:-1]))) for line in lines.decode().splitlines() if "call" in line] == [
        visit[:2] for visit in expected]


def test_a_packed_perf_data_gives_the_same_events_without_its_files(code):
    path, _ = migrating(code)
    before, _ = both_engines(path)
    run("pt-record", "pack", path, "-o", "packed.ptrec")
    code.path.unlink()
    after, _ = both_engines("packed.ptrec")
    assert [{**event, "recording": ""} for event in after] == [{**event, "recording": ""} for event in before]
    run("pt-record", "unpack", "packed.ptrec", "out")
    again, _ = both_engines("out/perf.data", "--symfs", "out/symfs")
    assert [{**event, "recording": ""} for event in again] == [{**event, "recording": ""} for event in before]


def test_trace_with_no_switch_record_has_no_thread_but_still_decodes(code):
    data = PerfData(per_cpu=True)
    data.load(2, 10, code)
    data.trace(3, psb(950) + calls(code, 1000))
    assert calls_by_thread(both_engines(data.write())[0]) == [("-", "3", 1)]


def test_fork_copies_the_code_and_exec_replaces_it(code):
    other = Code(LOOP.format("nop\nnop\nnop"), name="other")
    data = PerfData()
    data.load(2, 10, code)
    data.fork(500, 20, 20, 10)
    data.comm(1500, 20, "other", executes=True)
    data.load(1600, 20, other)
    data.trace(20, psb(950) + calls(code, 1000) + calls(other, 2000))
    data.trace(10, psb(950) + calls(code, 3000))
    events, _ = both_engines(data.write())
    assert sorted((event["tid"], event["kind"], event["from"]) for event in events if event["kind"] in ("call", "exec")) == [
        ("10", "call", hex(code.site)), ("20", "call", hex(code.site)), ("20", "call", hex(other.site)), ("20", "exec", "-")]


def test_another_library_at_the_same_address(code):
    other = Code(LOOP.format("nop\nnop\nnop").replace("leaf", "other_leaf"), name="other")
    data = PerfData()
    for time, loaded in ((2, code), (1500, other), (2500, code)):
        data.load(time, 10, loaded)
    data.trace(10, psb(950) + calls(code, 1000) + calls(other, 2000) + calls(code, 3000))
    both_engines(data.write())
    events = rows(symbolized("perf.data", symbolize_options=["--text"]))
    assert [event["to_name"] for event in events if event["kind"] == "call"] == ["leaf", "other_leaf", "leaf"]


def test_a_missing_file_is_named_with_the_remedy_and_symfs_mends_it(code):
    data = PerfData()
    data.load(2, 10, code)
    data.trace(10, psb(950) + calls(code, 1000))
    moved = Path("root") / code.path.relative_to("/")
    moved.parent.mkdir(parents=True)
    shutil.move(code.path, moved)
    events, messages = both_engines(data.write())
    assert "no-code main>main" in outline(events, code)
    assert f"no code for {code.path}" in messages and "--symfs" in messages
    assert calls_by_thread(both_engines("perf.data", "--symfs", "root")[0]) == [("10", "-", 1)]


def test_a_changed_file_is_refused_by_its_build_id(code):
    data = PerfData()
    data.load(2, 10, code)
    data.trace(10, psb(950) + calls(code, 1000))
    build_id = run("readelf", "-n", code.path).stdout.split()[-1].decode()
    run("pt-record", "pack", data.write(), "--embed", "none", "-o", "bare.ptrec")
    assert len(calls_by_thread(both_engines("bare.ptrec")[0])) == 1
    Code(LOOP.format("nop\nnop"))
    events, messages = both_engines("bare.ptrec")
    assert not calls_by_thread(events) and build_id in messages and "has changed" in messages


def rewritten_jit(with_dump):
    first, second = (Code(LOOP.format(body), name=name, address=0x7000) for name, body in (("a", "nop"), ("b", "nop\nnop")))
    data = PerfData()
    data.mmap(2, 10, "//anon", 0x7000, 0x1000)
    if with_dump:
        data.mmap(3, 10, Path("jit-10.dump").resolve(), 0x9000, 0x1000)
    data.trace(10, psb(950) + calls(first, 1000) + calls(second, 2000))
    return data.write(), first, second, jitdump(10, [(900, 0x7000, "first", first.bytes), (1900, 0x7000, "second", second.bytes)])


def test_jit_code_rewritten_in_place_follows_the_jitdump():
    path, first, second, dump = rewritten_jit(with_dump=True)
    Path("jit-10.dump").write_bytes(dump + dump[40:70])  # and a record that is cut off
    both_engines(path)
    events = rows(symbolized(path, symbolize_options=["--text"]))
    assert [(event["from"], event["from_name"]) for event in events if event["kind"] == "call"] == [
        (hex(first.site), "first"), (hex(second.site), "second")]


def test_jit_code_without_a_jitdump_is_a_reported_gap():
    events, messages = both_engines(rewritten_jit(with_dump=False)[0])
    assert [details(event)["cause"] for event in events if event["kind"] == "gap"] == ["no-code"] * 2
    assert "jitdump" in messages


def test_a_full_ring_is_a_gap_that_lasts_until_the_next_psb(code):
    data = PerfData()
    data.load(2, 10, code)
    data.trace(10, psb(950) + calls(code, 1000) + b"\xcd\x01")
    data.ring_ran_full(1100, 10, 10)
    data.trace(10, tnt("TT") + psb(5000, code.site) + tnt("T"))
    events, messages = both_engines(data.write())
    assert outline(events, code)[-3:] == ["lost ->site", "call site>leaf", "return leaf>back"]
    assert details(events[-3])["length_ns"] == "3990" and "1 lost" in messages


def test_a_packet_may_span_two_pieces_of_a_perf_data(code):
    whole = psb(950) + calls(code, 1000, 3)
    for cut in range(1, len(whole)):
        data = PerfData()
        data.load(2, 10, code)
        data.trace(10, whole[:cut])
        data.trace(10, whole[cut:])
        events = rows(run("pt-decode", "--text", data.write()).stdout)
        assert len(calls_by_thread(events)) == 3 and "gap" not in {event["kind"] for event in events}, cut


def test_a_thread_that_ran_where_the_ring_was_overwritten_has_a_gap(code):
    data = PerfData(per_cpu=True, snapshots=True)
    data.load(2, 10, code)
    for time, cpu in ((1000, 0), (2000, 1), (3000, 0), (4000, 1)):
        data.switch(time - 100, cpu, 10, 10)
        data.switch(time + 500, cpu, 10, 10, out=True)
    data.trace(0, psb(850) + calls(code, 1000) + calls(code, 3000), reference=5000)
    data.trace(1, psb(3850) + calls(code, 4000), reference=5000)
    events, _ = both_engines(data.write())
    assert [event["kind"] for event in events if event["kind"] in ("call", "gap")] == ["call", "gap", "call", "call"]


@pytest.mark.parametrize("timed", [True, False])
def test_overlapping_snapshots_double_nothing(code, timed):
    def stretch(index):
        return [PSB, tsc(1000 * index) if timed else b"", MODE_64, fup(code.main), PSBEND, *[tnt("T")] * index]

    packets = [packet for index in range(1, 8) for packet in stretch(index)]
    whole = b"".join(packets)
    for count in range(len(stretch(1) + stretch(2)), len(packets) + 1):
        first_end = len(b"".join(packets[:count]))
        data = PerfData(snapshots=True)
        data.load(2, 10, code)
        data.trace(10, whole[:first_end])
        data.trace(10, whole[10:])
        events = rows(run("pt-decode", "--text", data.write()).stdout)
        assert [event["kind"] for event in events] == ["resume", *["call", "return"] * sum(range(1, 8))], first_end


def test_snapshots_that_do_not_overlap_start_afresh_and_can_be_picked(code):
    data = PerfData(snapshots=True)
    data.load(2, 10, code)
    for time in (1000, 9000):
        data.trace(10, psb(time - 50) + calls(code, time))
    events, messages = both_engines(data.write())
    assert [(event["snapshot"], event["detail"]) for event in events if event["kind"] == "resume"] == [("1", "start"), ("2", "start")]
    assert messages == "" and calls_by_thread(both_engines("perf.data", "--snapshot", "2")[0]) == [("10", "-", 9)]
    assert "has no snapshot 3" in run("pt-decode", "perf.data", "--snapshot", "3", status=1).stderr


def test_any_number_of_threads_learns_of_a_cpus_holes_at_the_same_point(code):
    data = PerfData(per_cpu=True, snapshots=True)
    data.load(2, 10, code)
    data.switch(3, 0, 10, 10)
    times = range(1000, 40_000, 1000)
    for time in times:
        data.switch(time + 100, 0, 10, 10, out=True)
        data.switch(time + 200, 0, 10, 10)
    for time in times:
        data.trace(0, psb(time - 50) + calls(code, time), reference=time + 500)
    path = data.write()
    assert len({run("pt-decode", "-j", count, path).stdout for count in (1, 2, 8)}) == 1


def test_user_and_kernel_with_a_jump_that_the_kernel_patched():
    user = Code("func main\nsyscall\nback: jmp main")
    kernel = Code("func entry\nkey: .byte 0x66, 0x90\nsite: call helper\nleave_: sysretq\nfunc helper\nret",
                  name="kernel", address=KERNEL)
    skip_call = b"\xeb\x05"
    data = PerfData(kernel=True)
    data.load(2, 10, user)
    data.poke(1500, kernel.key, b"\x66\x90", skip_call)
    data.trace(10, psb(1000, user.main) + tip(KERNEL) + tnt("T") + tip(user.back) + tsc(2000) + tip(KERNEL) + tip(user.back))
    # perf copies the text when it stops, so the copy has the patch already.
    folder = kcore_folder("folder", data, skip_call + kernel.bytes[2:], {"entry": KERNEL, "helper": kernel.helper})
    events, _ = both_engines(folder)
    enter, leave = "syscall main>key", "resume leave_>back"
    assert [line.replace("entry", "key") for line in outline(events, user, kernel)[1:]] == [
        enter, "call site>helper", "return helper>leave_", leave, enter, leave]
    assert "helper" in {event["to_name"] for event in rows(symbolized(folder, symbolize_options=["--text"]))}


def test_a_hole_in_the_kernel_text_is_a_gap():
    user = Code("func main\nsyscall\nback: jmp main")
    data = PerfData(kernel=True)
    data.load(2, 10, user)
    data.trace(10, psb(1000, user.main) + tip(KERNEL + 0x5000) + tnt("T") + tip(user.back) + fup(user.main) + disable())
    events, _ = both_engines(kcore_folder("folder", data, b"\xc3", {"entry": KERNEL}))
    assert outline(events, user)[2:] == [f"no-code {KERNEL + 0x5000:#x}>back", "interrupt main>-"]


def test_address_filters_of_a_perf_data_are_by_file_offset(code):
    data = PerfData(filter_text=f"filter {code.offset:#x}/{code.leaf - code.main:#x}@{code.path}")
    data.load(2, 10, code)
    data.trace(10, psb(1000, code.main) + disable() + enable(code.back) + disable())
    assert outline(both_engines(data.write())[0], code)[1:] == ["call site>leaf", "untraced", "resume ->back", "call site>leaf", "untraced"]


def names_of_late_jit(*arguments):
    program = build_program("decode/late_name.c", "-O1")
    done = run("pt-record", "--engine", "software", "--full-execution", "-o", "jit.ptrec", "--", program, *arguments)
    Path(done.stdout.decode().strip()).unlink()
    return {row["name"] for row in rows(export(symbolized("jit.ptrec"), "--format", "report"))}


def test_a_jit_name_that_is_written_long_after_its_code_ran():
    assert "named_late" in names_of_late_jit()


def test_a_last_line_without_its_end_counts_unless_a_buffer_may_have_cut_it():
    assert "named_late" in names_of_late_jit(4000)
    assert "named_late" not in names_of_late_jit(4096)


def test_the_vdso_of_another_kernel_travels_with_the_recording(code):
    Path("root").mkdir()
    shutil.move(code.path, "root/[vdso]")
    data = PerfData()
    data.mmap(2, 10, "[vdso]", code.address, 0x1000, code.offset)
    data.trace(10, psb(950) + calls(code, 1000))
    run("pt-record", "pack", data.write(), "--symfs", "root", "-o", "packed.ptrec")
    shutil.rmtree("root")
    events = rows(symbolized("packed.ptrec", ["--strict"], ["--text"]))
    assert [event["to_name"] for event in events if event["kind"] == "call"] == ["leaf"]


def test_sideband_that_perf_compressed(code):
    need("zstd")
    data = PerfData()
    start = len(data.data)
    data.load(2, 10, code)
    data.data, packed = data.data[:start], run("zstd", "-c", input=data.data[start:]).stdout
    data.record(81, packed[:20])
    data.record(81, packed[20:])
    data.trace(10, psb(950) + calls(code, 1000))
    assert calls_by_thread(both_engines(data.write())[0]) == [("10", "-", 1)]
