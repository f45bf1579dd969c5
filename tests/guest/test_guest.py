"""The real pt-record on a real kernel, with a stand-in PT device. scenarios.sh does the recording."""

import os
import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from guest.machine import HERE, boot
from harness import (BUILD, address_of, build_program, corpus, decode, export, need, record, rows,
                     run, symbolized, test_tool)
from recordings import details, hits, info, items, plugin, script, snapshot_numbers

pytestmark = [pytest.mark.guest, pytest.mark.timeout(1800)]

REAL_TRACE = "841a2b04"
AFTER_LOSS = 2


def untimed(trace, path):
    path.write_bytes(run(test_tool("pt-record/untime"), input=trace).stdout)
    return path


def replay_files(work):
    """Traces for the device to deliver: one from the software engine, and one from a real CPU."""
    program = build_program("../demo/server.c", "-O2", "-static")
    recording = record(program, "20", output=work / "reference.ptrec")
    trace = b"".join(piece["bytes"] for piece in items(recording, "trace"))
    files = {"replay/software": program, "replay/software.pt": untimed(trace, work / "software.pt")}
    hello = Path(os.environ.get("PT_IMAGES", "/nonexistent"), REAL_TRACE, "hello")
    if hello.exists():
        trace = corpus(f"dynamorio/{REAL_TRACE}.pt").read_bytes()
        files |= {"replay/real": hello, "replay/real.pt": untimed(trace, work / "real.pt")}
    return files


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    need("strace")
    work = tmp_path_factory.mktemp("guest")
    (work / "offset-trigger").write_text(f"script+{address_of('W marker', script()):#x}")
    return boot(work, {
        "scenarios.sh": HERE / "scenarios.sh",
        **{f"bin/{tool}": BUILD / "bin" / tool for tool in ("pt-record", "pt-decode", "pt-symbolize")},
        "bin/items": test_tool("pt-record/items"),
        "bin/strace": run("which", "strace").stdout.decode().strip(),
        "bin/script": script(),
        "bin/visitor": build_program("../guest/visitor.c", "-O2", "-pthread", "-D_GNU_SOURCE"),
        "bin/replay": build_program("record/replay.c", "-O2", "-D_GNU_SOURCE", "-fPIE", "-pie"),
        "offset-trigger": work / "offset-trigger",
        "lib/plugin.so": plugin(),
        **replay_files(work),
    })


def text(out, name, file="messages"):
    return (out / name / file).read_text()


def finished(out, name, status=0):
    """The scenario's recording, which must be whole."""
    assert int(text(out, name, "status")) == status, text(out, name)
    run("pt-record", "verify", out / name / "trace.ptrec")
    return out / name / "trace.ptrec"


def refused(out, name, status):
    assert int(text(out, name, "status")) == status
    assert not (out / name / "ran").exists() and not (out / name / "trace.ptrec").exists()
    return text(out, name)


def blocks(recording, *options):
    """The numbers of the decoded blocks by thread. Each must be given to the thread that wrote it."""
    numbers = defaultdict(list)
    for event in decode(*options, recording):
        if event["kind"] == "ptwrite":
            writer, number = divmod(int(details(event)["value"], 0), 1 << 32)
            assert int(event["tid"]) == writer
            numbers[writer].append(number)
    return list(numbers.values())


def instructions(events):
    return [event["from_name"] for event in events if event["kind"] == "insn"]


def visited(recording):
    """The function of each instruction that visitor.c has put into the trace."""
    return instructions(rows(symbolized(recording, ["--insns", "--strict"], ["--text"])))


def counting(*counts):
    return sorted(list(range(count)) for count in counts)


def is_unbroken(numbers):
    return numbers == list(range(numbers[0], numbers[-1] + 1))


def summary(recording, *keys):
    return [tuple(hit.get(key) for key in ("cause", *keys)) for hit in hits(recording)]


def test_the_kernel_had_no_complaint(out):
    assert not re.search(r"BUG|Oops|WARNING", (out / "dmesg").read_text())


def test_a_full_trace_has_every_block_of_every_thread_and_child(out):
    recording = finished(out, "full", status=7)
    assert sorted(blocks(recording)) == counting(2100, 500, 500, 500, 500, 300)
    assert info(recording)["mode"] == ["full execution, by CPU"]
    assert summary(recording) == [("exit",)]


def test_per_thread_rings_leave_out_later_threads(out):
    assert blocks(finished(out, "full-per-thread")) == counting(2000)


def test_a_full_trace_goes_round_a_small_ring(out):
    assert blocks(finished(out, "full-small-ring")) == counting(2700)


@pytest.mark.parametrize("name", ["full", "full-small-ring", "churn", "attach", "attach-churn"])
def test_no_trace_comes_after_a_round_that_covers_it(out, name):
    recording = out / name / "trace.ptrec"
    times = {int(details(event)["value"], 0): int(event["time_ns"])
             for event in decode(recording) if event["kind"] == "ptwrite"}
    promised, checked = 0, 0
    for item in items(recording, "round", "trace"):
        promised = item.get("time", promised)
        for payload in re.findall(rb"(?:\x02\x82){8}\x19.{7}\x02\x23\x02\x32(.{8})", item["bytes"], re.DOTALL):
            assert times.get(int.from_bytes(payload, "little"), promised) >= promised
            checked += promised > 0
    assert checked


def test_thread_churn_loses_nothing(out):
    assert blocks(finished(out, "churn")) == counting(*[20] * 240)


def test_a_thread_is_followed_between_cpus(out):
    recording = finished(out, "two-cpus")
    assert blocks(recording) == counting(300)
    run("pt-decode", "--strict", recording)
    assert len({piece["stream"] for piece in items(recording, "trace")}) == 2


def test_a_wrapped_ring_keeps_the_newest_blocks(out):
    assert blocks(finished(out, "wrap")) == [list(range(5000 - 32768 // 40, 5000))]


def test_overlapping_snapshots_repeat_nothing(out):
    recording = finished(out, "overlap")
    assert summary(recording) == [("request",), ("exit",)]
    assert blocks(recording) == counting(1000)
    assert len(items(recording, "pause")) == 1


def test_a_full_ring_is_reported_and_tracing_resumes(out):
    recording = finished(out, "full-ring")
    (numbers,) = blocks(recording)
    kept = 16384 // 40
    assert numbers == [*range(kept), *range(3000, 3100)]
    assert [piece["flags"] for piece in items(recording, "trace")].count(AFTER_LOSS) == 1
    assert [event["kind"] for event in decode(recording)].count("gap") == 1
    assert "trace was lost" in text(out, "full-ring")


def test_lost_hits_are_reported_when_there_is_no_final_snapshot(out):
    assert summary(finished(out, "lost-hits"), "arg0") == [("slow-call", 300)]
    assert "faster than they could be read" in text(out, "lost-hits")


def test_a_crash_keeps_its_history_and_signal(out):
    recording = finished(out, "crash", status=139)
    assert blocks(recording) == counting(100)
    assert summary(recording, "signal") == [("crash", 11)]
    (mark,) = [event for event in decode(recording) if event["kind"] == "trigger"]
    assert int(mark["from"], 16) == hits(recording)[0]["address"] < 1 << 47


def test_an_attached_process_that_is_reaped_at_once_keeps_its_signal(out):
    assert summary(finished(out, "reaped-crash"), "signal") == [("crash", 11)]


@pytest.mark.parametrize("name, status, counts", [
    ("child-crash", 3, [10, 20]), ("child-crash-full", 3, [10, 20]), ("unreaped-crash", 0, [10]),
])
def test_a_childs_crash_is_marked_and_the_recording_goes_on(out, name, status, counts):
    recording = finished(out, name, status)
    assert summary(recording, "signal") == [("crash", 11), ("exit", None)]
    assert blocks(recording) == counting(*counts)
    events = decode(recording)
    # Threads are not in order among themselves.
    _, first_writer = min((int(event["time_ns"]), event["pid"]) for event in events if event["kind"] == "ptwrite")
    assert [event["pid"] for event in events if details(event).get("cause") == "crash"] == [first_writer]


def test_a_fault_that_is_handled_is_no_crash(out):
    assert summary(finished(out, "handled-fault", status=4)) == [("exit",)]


def test_the_first_hit_ends_the_recording_but_not_the_command(out):
    recording = finished(out, "trigger", status=3)
    assert summary(recording, "arg0", "arg1") == [("hit", 41, 42)]
    assert blocks(recording)[0][:100] == list(range(100))


@pytest.mark.parametrize("name, argument", [
    ("exec", 3), ("trigger-plugin", 7), ("trigger-indicator", 5), ("trigger-new-thread", 9),
    ("attach-trigger", 6), ("deleted", 4), ("container", 8), ("forked-early", 6),
    ("trigger-offset", 12),
])
def test_a_trigger_fires(out, name, argument):
    recording = finished(out, name)
    assert summary(recording, "arg0") == [("hit", argument)]
    (hit,) = hits(recording)
    assert (hit["tid"] != hit["pid"]) == (name in ("trigger-new-thread", "attach-trigger"))


def test_a_trigger_in_a_library_is_armed_before_the_program_runs(out):
    assert summary(finished(out, "trigger-library")) == [("hit",)]


def test_a_silent_trigger_says_so(out):
    recording = finished(out, "trigger-silent")
    assert "never fired" in text(out, "trigger-silent")
    assert blocks(recording) == counting(10)


def test_a_hit_that_has_left_the_ring_is_reported(out):
    finished(out, "trigger-left-ring")
    assert re.search(r"already left the ring.*--snapshot-size", text(out, "trigger-left-ring"))


def test_with_per_thread_rings_the_kernel_stops_the_trace_at_the_hit(out):
    assert blocks(finished(out, "trigger-in-kernel")) == counting(50)


@pytest.mark.parametrize("name", ["multi", "multi-in-kernel"])
def test_each_hit_gets_a_snapshot(out, name):
    recording = finished(out, name)
    assert summary(recording, "arg0") == [("hit", 1), ("hit", 2), ("hit", 3)]
    assert blocks(recording) == counting(30)


def test_a_hot_trigger_stops_at_the_limit(out):
    assert snapshot_numbers(finished(out, "hot")) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("name", ["slow", "slow-per-thread"])
def test_a_slow_call_is_caught_beside_a_baseline(out, name):
    recording = finished(out, name)
    assert summary(recording, "arg0") == [("slow-call", 1000)]
    assert hits(recording)[0]["dur_ns"] >= 1e9
    assert snapshot_numbers(recording) == [0, 1]


def test_a_call_whose_start_has_left_another_cpus_ring_is_not_called_whole(out):
    assert summary(finished(out, "slow-migrated"), "arg0") == [("slow-call", 3000)]
    assert "the call began on CPU 0" in text(out, "slow-migrated")
    assert "holds the whole call" in text(out, "slow")


def test_timing_a_hot_function_brings_one_warning(out):
    finished(out, "slow-hot")
    assert "times a second" not in text(out, "slow")
    if float(text(out, "slow-hot", "ended")) - float(text(out, "slow-hot", "began")) > 4:
        pytest.skip("this guest is too slow to make 2,500 timed calls a second")
    assert len(re.findall(r"timed is called \d+ times a second.*--trigger \.", text(out, "slow-hot"))) == 1


def test_tail_calls_are_one_call(out):
    (hit,) = hits(finished(out, "slow-tail"))
    assert (hit["arg0"], hit["arg1"]) == (3, 300) and hit["dur_ns"] >= 1.2e9


def test_the_slowest_calls_are_kept(out):
    assert summary(finished(out, "slowest"), "arg0") == [("slow-call", 1500), ("slow-call", 1000)]


def test_code_without_a_file_is_saved(out):
    recording = finished(out, "generated")
    assert [page["bytes"][:2] for page in items(recording, "memory") if any(page["bytes"])] == \
        [b"\xb8\x03", b"\xb8\x09"]
    names = b"".join(piece["bytes"] for piece in items(recording, "attachment"))
    assert re.findall(rb"generated_\d", names) == [b"generated_3", b"generated_9"]
    assert any(line.endswith(" [vdso]") for line in info(recording)["image"])


def test_a_deleted_program_is_found(out):
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", script()).stdout.decode())[1]
    assert f"{build_id} /tmp/doomed (deleted)" in info(finished(out, "deleted"))["image"]


def test_data_that_takes_the_place_of_code_is_not_saved(out):
    pages = [page["bytes"] for page in items(finished(out, "code-then-data"), "memory")]
    assert pages[-1].startswith(b"\x90\xc3") and not any(b"private" in page for page in pages)


@pytest.mark.parametrize("name, sizes", [
    ("jitdump", [2, 3, 4]), ("jitdump-full", [2, 3, 4]), ("attach-jitdump", [3, 4]),
])
def test_a_jitdump_gives_each_version_of_rewritten_code(out, name, sizes):
    assert visited(finished(out, name)) == [f"dumped_{size}" for size in sizes for _ in range(size)]


def test_a_containers_programs_and_perf_map_are_found(out):
    recording = finished(out, "container")
    assert visited(recording) == ["landmark"] * 4 + ["mapped_3"] * 3
    assert {"/etc/box/inner", "/etc/box/brief"} <= {line.split()[1] for line in info(recording)["image"]}


def test_a_process_whose_main_thread_has_exited(out):
    recording = finished(out, "main-thread-gone")
    assert visited(recording) == ["landmark"] * 2 + ["mapped_3"] * 3
    assert info(recording)["command"][0].startswith("visitor leave-main")


def test_several_processes_are_traced_until_the_last_one_ends(out):
    recording = finished(out, "several")
    assert sorted(blocks(recording)) == counting(10, 20, 30, 30, 30, 30)
    last = next(line.split("/")[0] for line in info(recording)["thread"] if line.endswith(" other"))
    assert summary(recording, "pid") == [("exit", int(last))]
    assert re.fullmatch(r"script .* & \./other .*", info(recording)["command"][0])


@pytest.mark.parametrize("name, hit", [("several-trigger", ("hit", 5)), ("several-slow", ("slow-call", 1000))])
def test_a_trigger_fires_in_the_second_of_several_processes(out, name, hit):
    recording = finished(out, name)
    assert summary(recording, "arg0") == [hit]
    assert list(range(10)) in blocks(recording) and len(blocks(recording)) == 2


def test_pt_terms_are_applied_and_checked(out):
    assert info(finished(out, "terms"))["pt terms"] == [
        "pt,branch,tsc,mtc,mtc_period=6,cyc,cyc_thresh=1,psb_period=1,noretcomp,ptw,fup_on_ptw"]
    assert "does not have mtc_period=1; it has 0 3 6 9" in refused(out, "bad-term", 2)


def test_address_filters_reach_the_kernel(out):
    assert re.fullmatch(r"filter 0x\w+/0x\w+@/bin/script,filter 0x\w+/0x\w+@/\S+/libc.so.6",
                        info(finished(out, "filter"))["filter"][0])
    assert "this CPU has 2" in refused(out, "too-many-filters", 2)


def test_kernel_text_and_symbols_are_embedded(out):
    listing = text(out, "kernel", "listing")
    assert text(out, "kernel") == ""
    pieces = [(int(address), int(size))
              for address, size in re.findall(r'"address": (\d+), "size": (\d+)', listing)]
    assert sum(size for _, size in pieces) > 8 << 20
    assert any(address >= 0xffffffffc0000000 for address, _ in pieces), "the module is missing"
    assert '"attachment", "kind": 3' in listing


def test_the_kernel_alone(out):
    assert text(out, "kernel-only", "status") == "0\n"
    assert re.search(r"^traces: +kernel$.*^event: +hit", text(out, "kernel-only", "description"), re.M | re.S)
    assert instructions(rows((out / "kernel-only/events").read_bytes()))[0] == "__x64_sys_getpid"
    tracing = next(event for event in our_events(out, "kernel-only") if "aux_watermark" in event)
    assert "exclude_user" in tracing and "exclude_kernel" not in tracing


def test_a_software_trace_gives_the_same_calls_through_the_device(out):
    def calls(recording):
        stacks = export(symbolized(recording), "--format", "folded", "--weight", "calls")
        return [stack for stack in stacks.decode().splitlines() if "[" not in stack]

    replayed = calls(finished(out, "replay-software"))
    assert replayed == calls(out.parent / "reference.ptrec")
    assert any(stack.endswith("main;handle_request 20") for stack in replayed)


def test_a_real_cpus_trace_gives_its_calls_through_the_device(out):
    if not (out / "replay-real").exists():
        pytest.skip(f"{REAL_TRACE}/hello is not in PT_IMAGES")
    recording = finished(out, "replay-real")
    kinds = Counter(event["kind"] for event in decode(recording))
    assert (kinds["call"], kinds["return"]) == (232, 228)
    assert b"main" in export(symbolized(recording), "--format", "folded")


def test_attach_follows_old_and_new_threads(out):
    threads = blocks(finished(out, "attach"))
    assert all(map(is_unbroken, threads)) and len(threads) == 6
    assert counting(200, 100, 100, 100, 100) == sorted(t for t in threads if t[0] == 0)
    assert text(out, "attach", "target-status") == "0\n"


def test_attach_amid_churn_repeats_nothing(out):
    recording = finished(out, "attach-churn")
    threads = blocks(recording)
    assert all(map(is_unbroken, threads))
    # Only the four threads alive at each end may be cut short.
    assert len(threads) > 8 and sum(len(thread) != 20 for thread in threads) <= 8
    assert summary(recording) == [("duration",)]


def test_single_thread_leaves_the_others_alone(out):
    assert blocks(finished(out, "attach-single")) == counting(50)


def test_a_killed_target_gets_a_final_snapshot(out):
    recording = finished(out, "killed-target")
    assert blocks(recording) == counting(100)
    # The status is lost if the target's parent reaps it first.
    assert summary(recording, "signal") in ([("crash", 9)], [("exit", None)])


def test_a_killed_recorder_leaves_the_target_and_pt_unharmed(out):
    assert "PT is in use" in text(out, "killed-recorder", "second-messages")
    assert summary(finished(out, "killed-recorder"), "arg0") == [("hit", 1)]
    assert text(out, "killed-recorder", "target-status") == "5\n"


def test_a_closed_output_detaches_quietly(out):
    assert text(out, "closed-output") == ""
    assert text(out, "closed-output", "target-status") == "0\n"


def test_a_stalled_reader_costs_trace_and_not_the_targets_time(out):
    assert "gave up" not in (out.parent / "console").read_text()
    assert text(out, "stalled-reader", "target-status") == "0\n"
    assert "trace was lost" in text(out, "stalled-reader") and ": ok;" in text(out, "stalled-reader", "report")


def test_the_end_of_input_ends_the_recording(out):
    assert summary(finished(out, "stdin-eof")) == [("request",)]


def test_check_is_not_fooled_by_a_device_that_traces_nothing(out):
    assert re.search(r"Intel PT +yes", text(out, "check", "report"))
    assert re.search(r"test trace +no: ", text(out, "check", "report"))
    assert text(out, "check", "status") == "1\n"


@pytest.mark.parametrize("level", [3, 2, 1, 0, -1])
def test_an_ordinary_user_at_each_paranoid_level(out, level):
    if level == 3:
        assert "sysctl kernel.perf_event_paranoid=2" in refused(out, "paranoid3", 125)
    else:
        recording = finished(out, f"paranoid{level}")
        assert blocks(recording) == counting(10) and summary(recording) == [("hit",)]
    name = f"paranoid{level}-kernel"
    if level >= 2:
        assert "sysctl kernel.perf_event_paranoid=1" in refused(out, name, 125)
    else:
        assert text(out, name, "status") == "0\n" and "/proc/kcore" in text(out, name)


def test_a_set_id_command_is_refused(out):
    assert "is set-id" in refused(out, "set-id", 126)


def test_another_users_process_is_refused(out):
    assert "belongs to another user" in refused(out, "other-user", 1)


def test_rings_shrink_to_the_locked_memory_limit_unless_a_size_is_given(out):
    assert blocks(finished(out, "little-memory")) == counting(10)
    assert "rings of only" in text(out, "little-memory")
    assert "ulimit -l" in refused(out, "too-little-memory", 125)


def our_events(out, mode):
    """What strace saw pt-record open on the target, without the fields that are zero."""
    events = []
    for fields in re.findall(r"perf_event_open\(\{(.*)\}, [1-9]", text(out, f"attributes-{mode}", "calls")):
        pairs = (field.split("=") for field in re.sub(r" /\*.*?\*/|PERF_(SAMPLE|FORMAT)_", "", fields).split(", "))
        events.append({name: value for name, value in pairs if value != "0" and name not in ("type", "size")})
    return events


def perfs_events(name):
    events = []
    for listing in re.findall(r"perf_event_attr:\n(.*?)\n---", corpus(f"stand-in/{name}.vv").read_text(), re.DOTALL):
        pairs = (line.replace("{ sample_period, sample_freq }", "sample_period").split(None, 1)
                 for line in listing.splitlines())
        events.append({name: value for name, value in pairs if name not in ("type", "size")})
    return events


# Each field in which we differ from perf. docs/recording.md gives the reasons.
ALWAYS = {"sample_type", "read_format"}
SIDEBAND = ALWAYS | {"config", "watermark", "wakeup_watermark", "exclude_guest"}


@pytest.mark.parametrize("mode, reference, marked_by, differences", [
    ("full", "full", "aux_watermark", ALWAYS),
    ("kernel", "kernel", "aux_watermark", ALWAYS | {"exclude_hv"}),
    ("snapshot", "snap", "sample_id_all", ALWAYS),
    ("full", "full", "mmap2", SIDEBAND | {"ksymbol", "bpf_event"}),
    ("full", "full", "context_switch", SIDEBAND | {"disabled", "enable_on_exec"}),
])
def test_our_attributes_differ_from_perfs_only_where_we_mean_to(out, mode, reference, marked_by, differences):
    ours = [event for event in our_events(out, mode) if marked_by in event][-1]
    perfs = next(event for event in perfs_events(reference) if marked_by in event)
    if mode == "snapshot":
        perfs["config"] = hex(int(perfs["config"], 16) & ~2)  # it was recorded with cyc
    assert {name for name in ours | perfs if ours.get(name) != perfs.get(name)} == differences
    assert (ours["sample_type"], ours["read_format"]) == ("TID|TIME|CPU|IDENTIFIER", "LOST")
