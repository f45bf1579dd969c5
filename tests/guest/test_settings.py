"""What the recorder asks of the kernel, and what it says when it may not."""

import re

import pytest
from guest.reading import blocks, counting, summary
from harness import BUILD, address_of, corpus
from recordings import info


def test_pt_terms_are_applied_and_checked(guest):
    outcome = guest.record("--timer-resolution HIGH --pt-terms mtc_period=6,psb_period=1 --ptwrite -- script blocks=10")
    assert info(outcome.recording())["pt terms"] == [
        "pt,branch,tsc,mtc,mtc_period=6,cyc,cyc_thresh=1,psb_period=1,noretcomp,ptw,fup_on_ptw"]
    refusal = guest.record("--pt-terms mtc_period=1 -- script touch=ran").refusal(2)
    assert "does not have mtc_period=1; it has 0 3 6 9" in refusal


def test_address_filters_reach_the_kernel(guest):
    outcome = guest.record("--address-filter marker --address-filter libc -- script blocks=10")
    assert re.fullmatch(r"filter 0x\w+/0x\w+@/bin/script,filter 0x\w+/0x\w+@/\S+/libc.so.6",
                        info(outcome.recording())["filter"][0])
    outcome = guest.record("--address-filter marker --address-filter timed --address-filter libc -- script touch=ran")
    assert "this CPU has 2" in outcome.refusal(2)


def check(guest, habits):
    """The device traces the three calls that `check` makes, if it is given their addresses."""
    first_address = 0x555555554000
    calls = " ".join(f"{first_address + address_of(f't {name}_probe', BUILD / 'bin/pt-record'):x}"
                     for name in ("first", "second", "third"))
    return guest.run(f"""
        calls="{calls}"; {habits}
        echo 0 > /proc/sys/kernel/randomize_va_space
        pt-record check > report; echo $? > status
        echo 2 > /proc/sys/kernel/randomize_va_space""")


def test_check_proves_a_snapshot_and_describes_the_machine(guest):
    outcome = check(guest, 'device timing; device calls "$calls"')
    report = outcome.text("report")
    assert re.search(r"test trace +yes: .*\n.*mtc_period=3.*rings by CPU.*before the hit", report), report
    assert re.search(rf"system +pt-record \S+ on Linux {guest.kernel}\..*model 0x5e", report)
    assert "psb_periods=3f" in report and "tsc_art_ratio=250:2" in report
    assert f"stops at a hit: {'no' if guest.kernel == '6.1' else 'yes'}" in report
    assert outcome.status == 0


@pytest.mark.parametrize("habits, cause", [
    ("device timing", "do not hold the calls"),
    ('device calls "$calls"', "has not been filled"),
    ("device in_vmx", "virtual machine"),
], ids=["no-branches", "no-wrap", "vmx"])
def test_check_is_not_fooled(guest, habits, cause):
    outcome = check(guest, habits)
    assert re.search(rf"Intel PT +yes.*test trace +no: .*{cause}", outcome.text("report"), re.S)
    assert outcome.status == 1


def at_level(guest, level, arguments):
    return guest.run(f"""echo {level} > /proc/sys/kernel/perf_event_paranoid
        as_user pt-record --embed none -o trace.ptrec {arguments}""")


@pytest.mark.parametrize("level", [3, 2, 1, 0, -1])
def test_an_ordinary_user_at_each_paranoid_level(guest, level):
    outcome = at_level(guest, level, "--trigger marker -- script blocks=10 touch=ran hit=1")
    if level == 3:
        assert "sysctl kernel.perf_event_paranoid=2" in outcome.refusal(125)
    else:
        assert blocks(outcome.recording()) == counting(10) and summary(outcome.recording()) == [("hit",)]


@pytest.mark.parametrize("level", [3, 2, 1, 0])
def test_an_ordinary_user_traces_the_kernel_without_its_code(guest, level):
    outcome = at_level(guest, level, "--trace-include-kernel -- script blocks=10\nrm -f trace.ptrec")
    if level >= 2:
        assert "sysctl kernel.perf_event_paranoid=1" in outcome.refusal(125)
    else:
        assert outcome.status == 0 and "/proc/kcore" in outcome.messages


def test_a_set_id_command_is_refused(guest):
    outcome = guest.run("""
        cp /bin/script /tmp/set-id; chown user /tmp/set-id; chmod u+s /tmp/set-id
        record -- /tmp/set-id touch=ran""")
    assert "is set-id" in outcome.refusal(126)


def test_another_users_process_is_refused(guest):
    outcome = guest.run("start_target script touch=started await=end; as_user pt-record attach -p $target -o trace.ptrec")
    assert "belongs to another user" in outcome.refusal(1)


def test_rings_shrink_to_the_locked_memory_limit_unless_a_size_is_given(guest):
    outcome = guest.run("as_user 'ulimit -l 64; pt-record --embed none -o trace.ptrec -- script blocks=10'")
    assert blocks(outcome.recording()) == counting(10)
    assert "rings of only" in outcome.messages
    outcome = guest.run("as_user 'ulimit -l 64; pt-record --snapshot-size 4M -o trace.ptrec -- script touch=ran'")
    assert "ulimit -l" in outcome.refusal(125)


@pytest.mark.parametrize("limit", [0, 1024, 2048, 4096, 8192])
def test_rings_of_trace_leave_room_for_those_of_samples(guest, limit):
    outcome = guest.run(f"""
        echo 2 > /proc/sys/kernel/perf_event_paranoid
        as_user 'ulimit -l {limit}; pt-record --trigger timed --slower-than 200ms --embed none \\
            -o trace.ptrec -- script slow=300'""")
    assert summary(outcome.recording()) == [("slow-call",)]


def our_events(guest, options):
    """What strace saw pt-record open on the target, without the fields that are zero."""
    calls = guest.run(f"""strace -f --seccomp-bpf -v -e trace=perf_event_open -o calls \\
        pt-record --timer-resolution low --embed none {options} -o /dev/null -- script""").text("calls")
    events = []
    for fields in re.findall(r"perf_event_open\(\{(.*)\}, [1-9]", calls):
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


def test_the_kernel_alone_excludes_user_space(guest):
    tracing = next(event for event in our_events(guest, "--full-execution --trace-kernel-only")
                   if "aux_watermark" in event)
    assert "exclude_user" in tracing and "exclude_kernel" not in tracing


# Each field in which we differ from perf. docs/hardware-engine.md gives the reasons.
ALWAYS = {"sample_type", "read_format"}
SIDEBAND = ALWAYS | {"config", "watermark", "wakeup_watermark", "exclude_guest"}


@pytest.mark.parametrize("options, reference, marked_by, differences", [
    ("--full-execution", "full", "aux_watermark", ALWAYS),
    ("--full-execution --trace-include-kernel", "kernel", "aux_watermark", ALWAYS | {"exclude_hv"}),
    ("--per-thread", "snap", "sample_id_all", ALWAYS),
    ("--full-execution", "full", "mmap2", SIDEBAND | {"ksymbol", "bpf_event"}),
    ("--full-execution", "full", "context_switch", SIDEBAND | {"disabled", "enable_on_exec"}),
], ids=["full", "kernel", "snapshot", "mappings", "switches"])
def test_our_attributes_differ_from_perfs_only_where_we_mean_to(guest, options, reference, marked_by, differences):
    perfs = next(event for event in perfs_events(reference) if marked_by in event)
    ours = [event for event in our_events(guest, options) if marked_by in event][-1]
    if reference == "snap":
        perfs["config"] = hex(int(perfs["config"], 16) & ~2)  # it was recorded with cyc
    assert {name for name in ours | perfs if ours.get(name) != perfs.get(name)} == differences
    assert (ours["sample_type"], ours["read_format"]) == ("TID|TIME|CPU|IDENTIFIER", "LOST")
