"""Trace reaches the recording whole, through snapshot rings and full traces."""

import re
from collections import Counter

import pytest
from guest.reading import BLOCK_SIZE, blocks, counting, is_unbroken, summary
from harness import decode, export, run, symbolized
from recordings import details, info, items

AFTER_LOSS = 2
FULL = "--full-execution -- script blocks=2000 threads=500 fork=300 blocks=100 exit=7"
SMALL_RING = "--full-execution --snapshot-size 64K -- script blocks=300" + " sleep=300 blocks=600" * 4
CHURN = "--full-execution -- script churn=60"


def test_a_full_trace_has_every_block_of_every_thread_and_child(guest):
    recording = guest.record(FULL).recording(status=7)
    assert sorted(blocks(recording)) == counting(2100, 500, 500, 500, 500, 300)
    assert info(recording)["mode"] == ["full execution, by CPU"]
    assert summary(recording) == [("exit",)]


def test_per_thread_rings_leave_out_later_threads(guest):
    outcome = guest.record("--full-execution --per-thread -- script blocks=2000 threads=100")
    assert blocks(outcome.recording()) == counting(2000)


def test_a_full_trace_goes_round_a_small_ring(guest):
    assert blocks(guest.record(SMALL_RING).recording()) == counting(2700)


def assert_rounds_are_kept(recording):
    """No trace may come after a round that covers it."""
    times = {int(details(event)["value"], 0): int(event["time_ns"])
             for event in decode(recording) if event["kind"] == "ptwrite"}
    promised, checked = 0, 0
    for item in items(recording, "round", "trace"):
        promised = item.get("time", promised)
        for payload in re.findall(rb"\x02\x32(.{8})\x00{15}", item["bytes"], re.DOTALL):
            assert times.get(int.from_bytes(payload, "little"), promised) >= promised
            checked += promised > 0
    assert checked


@pytest.mark.parametrize("arguments", [FULL, SMALL_RING, CHURN], ids=["full", "small-ring", "churn"])
def test_no_trace_comes_after_a_round_that_covers_it(guest, arguments):
    assert_rounds_are_kept(guest.record(arguments).folder / "trace.ptrec")


def test_thread_churn_loses_nothing(guest):
    assert blocks(guest.record(CHURN).recording()) == counting(*[20] * 240)


def test_attach_follows_old_and_new_threads(guest):
    outcome = guest.run("""
        start_target script background touch=started await=go sleep=300 blocks=200 threads=100 touch=written await=end
        attach --full-execution
        touch go; await written
        kill -INT $recorder; await_both""")
    threads = blocks(outcome.recording())
    assert all(map(is_unbroken, threads)) and len(threads) == 6
    assert counting(200, 100, 100, 100, 100) == sorted(t for t in threads if t[0] == 0)
    assert outcome.text("target-status") == "0\n"
    assert_rounds_are_kept(outcome.recording())


def test_attach_amid_churn_repeats_nothing(guest):
    recording = guest.run("""
        start_target script background-churn background-churn touch=started await=end
        attach --full-execution --duration 1s; await_both""").recording()
    threads = blocks(recording)
    assert all(map(is_unbroken, threads))
    # Only the four threads alive at each end may be cut short.
    assert len(threads) > 8 and sum(len(thread) != 20 for thread in threads) <= 8
    assert summary(recording) == [("duration",)]
    assert_rounds_are_kept(recording)


def test_a_thread_is_followed_between_cpus(guest):
    recording = guest.record("-- script pin=0 blocks=100 pin=1 blocks=100 pin=0 blocks=100").recording()
    assert blocks(recording) == counting(300)
    run("pt-decode", "--strict", recording)
    assert len({piece["stream"] for piece in items(recording, "trace")}) == 2


def test_a_wrapped_ring_keeps_the_newest_blocks(guest):
    (numbers,) = blocks(guest.record("--snapshot-size 32K -- script pin=0 blocks=5000").recording())
    assert is_unbroken(numbers) and numbers[-1] == 4999
    assert 0.7 * 32768 < len(numbers) * BLOCK_SIZE <= 32768


def test_overlapping_snapshots_repeat_nothing(guest):
    recording = guest.record(
        "--snapshot-size 64K -- script pin=0 blocks=500 signal-parent=12 sleep=1500 blocks=500").recording()
    assert summary(recording) == [("request",), ("exit",)]
    assert blocks(recording) == counting(1000)
    assert len(items(recording, "pause")) == 2, "one for each ring"


def test_a_full_ring_is_reported_and_tracing_resumes(guest):
    outcome = guest.run("""
        start_target script pin=0 touch=started await=go blocks=3000 touch=written await=again \\
            blocks=200 touch=rewritten await=end
        attach --full-execution --snapshot-size 16K
        kill -STOP $recorder; touch go; await written; kill -CONT $recorder
        sleep 1; touch again; await rewritten
        kill -INT $recorder; await_both""")
    recording = outcome.recording()
    (numbers,) = blocks(recording)
    before, after = [n for n in numbers if n < 3000], [n for n in numbers if n >= 3000]
    assert before == list(range(len(before))) and before
    # Decoding resumes at the next PSB, which a restart does not bring.
    assert is_unbroken(after) and after[-1] == 3199 and len(after) > 200 - 2048 // BLOCK_SIZE - 2
    assert [piece["flags"] for piece in items(recording, "trace")].count(AFTER_LOSS) == 1
    assert [event["kind"] for event in decode(recording)].count("gap") == 1
    assert "trace was lost" in outcome.messages


def calls(recording):
    stacks = export(symbolized(recording), "--format", "folded", "--weight", "calls")
    return [stack for stack in stacks.decode().splitlines() if "[" not in stack]


def replayed(guest, name):
    return guest.record(f"--embed code --full-execution -- replay /replay/{name} /replay/{name}.pt").recording()


def test_a_software_trace_gives_the_same_calls_through_the_device(guest, files):
    found = calls(replayed(guest, "software"))
    assert found == calls(files["replay/software.ptrec"])
    assert any(stack.endswith("main;handle_request 20") for stack in found)


def test_a_real_cpus_trace_gives_its_calls_through_the_device(guest, files):
    if "replay/real" not in files:
        pytest.skip("841a2b04/hello is not in PT_IMAGES")
    recording = replayed(guest, "real")
    kinds = Counter(event["kind"] for event in decode(recording))
    assert (kinds["call"], kinds["return"]) == (232, 228)
    assert b"main" in export(symbolized(recording), "--format", "folded")
