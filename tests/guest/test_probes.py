"""BPF and uprobes on Debian's kernels. 6.1 opens a perf event for each uprobe, and 6.12 one link for many."""

import re

import pytest
from guest.reading import blocks, summary
from harness import decode
from recordings import info

# Each line of `rounds` ends with the code of the function, after half a second of calls.
CALLER = """
    mkfifo input
    start_caller() { $1 sub < input > rounds & target=$!; exec 4> input; round; }
    round() { before=$(wc -l < rounds); echo >&4; while [ "$(wc -l < rounds)" = "$before" ]; do doze; done; }
    touch rounds"""


def patched(outcome):
    return [0xcc in bytes.fromhex(line.split()[1]) for line in outcome.text("rounds").splitlines()]


def test_both_kernels_take_the_programs(guest):
    assert re.search("^BPF +yes", guest.run("pt-record check > report").text("report"), re.M)


@pytest.mark.parametrize("engine, is_patched", [("pt", False), ("sample", True)])
def test_the_code_is_patched_only_where_no_trace_is_decoded(guest, engine, is_patched):
    outcome = guest.run(f"""{CALLER}
        start_caller prologues
        attach --engine {engine} --trigger sub --slower-than 60s --sample-rate 20 4>&-
        round; round; kill -INT $recorder; await_recorder; round; rm input""")
    assert patched(outcome) == [False, is_patched, is_patched, False] and "BPF is not used" not in outcome.messages
    timed, untimed = map(int, re.match(r"timed=(\d+) untimed=(\d+)", info(outcome.recording())["spans"][0]).groups())
    assert timed >= 200 > untimed


@pytest.mark.parametrize("engine", ["pt", "sample"])
def test_the_kernel_times_a_call_while_the_recorder_is_stopped(guest, engine):
    """It stays on one CPU, since a baseline keeps only one CPU's trace from before its time."""
    outcome = guest.run(f"""
        start_target script pin=1 touch=started await=go calls=1 sleep=500 touch=called await=stopped calls=3000 blocks=10 \\
            slow=900 touch=slowed await=end
        attach --engine {engine} --trigger timed --slower-than 800ms --sample-rate 20
        touch go; await called; kill -STOP $recorder; touch stopped; await slowed; kill -CONT $recorder; await_both""")
    assert summary(outcome.recording(), "arg0") == [("slow-call", 900)]
    assert int(re.match(r"timed=(\d+)", info(outcome.recording())["spans"][0])[1]) > 3000
    assert engine == "sample" or blocks(outcome.recording())[0][:3011] == list(range(3011))


def test_a_killed_recorder_leaves_nothing_that_keeps_a_file_system_busy(guest):
    outcome = guest.run(f"""{CALLER}
        mkdir volume; mount -t tmpfs volume volume; cp /bin/prologues volume
        start_caller volume/prologues
        attach --engine sample --trigger sub --slower-than 60s --sample-rate 20 4>&-
        round; kill -KILL $recorder; await_recorder; round; exec 4>&-; wait $target; rm input
        cat /sys/kernel/tracing/uprobe_events > definitions
        for try in 1 2 3 4 5; do umount volume && touch unmounted && break; sleep 1; done""")
    assert patched(outcome) == [False, True, False]
    assert outcome.text("definitions") == outcome.text("unmounted") == ""


def test_both_kernels_tell_what_released_a_goroutine(guest):
    outcome = guest.run("record --engine sample --sample-rate 20 --trigger main.handle --slower-than 300ms -- releases ask")
    causes = {event["detail"].split(",")[0] for event in decode(outcome.recording()) if event["kind"] == "release"}
    assert {"cause=thread", "cause=timer"} <= causes and "BPF is not used" not in outcome.messages
