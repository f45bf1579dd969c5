"""Where the device gives no trace, the recorder says so, and the recording has a gap."""

import re
from collections import defaultdict

import pytest
from guest.reading import blocks, counting, is_unbroken, summary
from harness import decode
from recordings import details, items

BURSTS = 40


def blocks_and_gaps(recording):
    """For each thread that wrote blocks, their numbers, with None for each gap."""
    threads = defaultdict(list)
    for event in decode(recording):
        if event["kind"] in ("ptwrite", "gap"):
            threads[event["tid"]].append(int(details(event)["value"], 0) % (1 << 32)
                                         if event["kind"] == "ptwrite" else None)
    return [seen for seen in threads.values() if any(seen)]


@pytest.mark.parametrize("cpu", [0, 1])
def test_after_an_overflow_every_thread_is_traced_again_or_has_a_gap(guest, cpu):
    """A thread that is switched in on a full ring is disabled by the kernel at a later switch, with
    no record. On CPU 0, the kernel instead forgets to disable the thread that filled the ring."""
    outcome = guest.run(f"""
        start_target script pin={cpu} {{ await=go blocks=100 touch=first await=again bursts={BURSTS} touch=beside await=end }} \\
            touch=started await=first sleep=500 touch=drained await=fill blocks=3000 sleep=300 touch=written \\
            await=again bursts={BURSTS} touch=rewritten await=end
        attach --full-execution --snapshot-size 16K
        touch go; await drained
        kill -STOP $recorder; touch fill; await written; kill -CONT $recorder
        touch again; await beside; await rewritten
        kill -INT $recorder; await_both""")
    threads = blocks_and_gaps(outcome.recording())
    last_blocks = [max(number or 0 for number in seen) for seen in threads]
    assert sorted(last_blocks) == [100 + 10 * BURSTS - 1, 3000 + 10 * BURSTS - 1]
    for seen in threads:
        for before, after in zip(seen, seen[1:]):
            assert None in (before, after) or after == before + 1
    assert "trace was lost" in outcome.messages


@pytest.mark.parametrize("mode", ["", "--full-execution"])
def test_a_cpu_that_cannot_trace_beside_a_virtual_machine_is_named_as_the_cause(guest, mode):
    outcome = guest.run(f"device in_vmx; record {mode} -- script blocks=10")
    assert blocks(outcome.recording()) == []
    assert "virtual machine" in outcome.messages and "ran full" not in outcome.messages


def test_a_ring_that_cannot_be_contiguous_is_not_blamed_on_locked_memory(guest):
    refusal = guest.run("device one_region; record --snapshot-size 8M -- script touch=ran").refusal(125)
    assert "contiguous" in refusal and "--snapshot-size 4M" in refusal and "ulimit" not in refusal


def test_a_recording_without_branches_brings_a_warning(guest):
    outcome = guest.run("device timing; record --address-filter marker -- script blocks=10")
    assert items(outcome.recording(), "trace") and "no branches" in outcome.messages
    assert "no branches" not in guest.record("--address-filter landmark -- visitor visit").messages


def test_a_filter_on_overlayfs_brings_a_warning(guest):
    outcome = guest.run("""
        insmod /overlay.ko; mkdir /tmp/empty /tmp/merged
        mount -t overlay -o lowerdir=/bin:/tmp/empty overlay /tmp/merged
        record --address-filter landmark -- /tmp/merged/visitor visit; umount /tmp/merged""")
    outcome.recording()
    assert "overlayfs" in outcome.messages
    assert ("no branches" in outcome.messages) == (guest.kernel == "6.1")


@pytest.mark.parametrize("name", ["libc", "visitor"])
def test_a_filter_on_a_file_that_is_already_mapped_covers_its_code_alone(guest, name):
    outcome = guest.run(f"""
        start_target visitor touch=started await=go ranges=ranges await=end
        attach --address-filter {name}
        touch go; await ranges; cp /proc/$target/maps maps; kill -INT $recorder; await_both""")
    first, last = (int(address, 16) for address in outcome.text("ranges").split("-"))
    start, end = (int(address, 16) for address in
                  re.search(rf"(\w+)-(\w+) r-xp .*/{name}", outcome.text("maps")).groups())
    assert start <= first <= start + 1 and end - 4096 <= last < end


def test_timing_packets_do_not_push_a_filtered_trace_out(guest):
    outcome = guest.run("""device timing
        record --address-filter libc --snapshot-size 1M -- script pin=0 blocks=10 busy=500""")
    assert blocks(outcome.recording()) == counting(10)


def test_a_baseline_stops_one_ring_only(guest):
    outcome = guest.run("""
        start_target script { pin=1 await=go bursts=50 await=called bursts=50 touch=beside await=end } \\
            pin=0 touch=started await=go calls=2 sleep=200 calls=20 sleep=500 touch=called await=beside \\
            slow=800 await=end
        attach --trigger timed --slower-than 600ms; touch go; await_both""")
    recording = outcome.recording()
    assert summary(recording, "arg0") == [("slow-call", 800)]
    listed = items(recording, "snapshot", "trace")
    second_snapshot = [item["item"] for item in listed].index("snapshot", 1)
    assert {piece["cpu"] for piece in listed[1:second_snapshot]} == {0}
    # A pause from time 0 stands for a ring that the baseline left out.
    assert {pause["cpu"] for pause in items(recording, "pause") if pause["from"]} == {0}
    beside = max(blocks_and_gaps(recording), key=lambda seen: len(seen) - seen.count(None))
    assert None not in beside and is_unbroken(beside) and beside[-1] == 999


def test_a_call_that_overlaps_a_pause_is_not_called_whole(guest):
    outcome = guest.run("""
        start_target script pin=0 touch=started await=go touch=written busy=1500 await=end
        attach --trigger busy --slower-than 1s
        touch go; await written; usleep 500000; kill -USR2 $recorder; await_both""")
    assert summary(outcome.recording()) == [("request",), ("slow-call",)]
    assert "holds the whole call" not in outcome.messages and "earlier snapshot" in outcome.messages
