"""The clock. Each case dates a PTWRITE, which has a packet of its own and so is not interpolated."""

import pytest
from decode.decoding import assert_times_rise, both_engines, details, raw
from decode.synthetic import Code, PerfData, cbr, cyc, interrupt, mtc, psb, ptwrite, tma, tnt, tsc

NOW = ptwrite(0)


def times(trace, mtc_period=3, reference=1):
    """A tick is a nanosecond, the crystal clock has 40 ticks, and the nominal ratio is 10."""
    data = PerfData(mtc_period=mtc_period)
    data.trace(7, trace, reference)
    return [int(event["time_ns"]) for event in both_engines(data.write())[0] if event["kind"] == "ptwrite"]


def test_mtc_counts_from_the_crystal_edge_that_the_tma_gives():
    # The crystal stood at 0x105 twelve ticks before the TSC; the next MTC is at 0x108.
    assert times(psb(100_012, timing=tma(0x105, 12)) + NOW + mtc(0x21) + NOW + mtc(0x22) + NOW) == [
        100_012, 100_120, 100_440]


def test_mtc_wraps_and_may_be_dropped():
    start = psb(100_000, timing=tma(0xFE << 3))
    assert times(start + mtc(0xFF) + mtc(0) + NOW + mtc(5) + NOW + mtc(5) + NOW) == [
        100_000 + 320 * steps for steps in (2, 7, 7 + 256)]


def test_a_long_mtc_period_has_bits_that_the_tma_lacks():
    assert times(psb(100_000, timing=tma(0xFE00)) + mtc(0x80) + NOW + mtc(0x81) + NOW, mtc_period=9) == [
        100_000 + 512 * 40, 100_000 + 1024 * 40]


def test_mtc_before_a_tma_is_ignored():
    assert times(psb(100_000) + mtc(9) + NOW) == [100_000]


def test_cycles_follow_the_frequency():
    trace = psb(100_000, timing=cbr(20)) + cyc(100) + NOW + cbr(5) + cyc(100) + NOW + cyc(1 << 20) + NOW
    assert times(trace) == [100_050, 100_250, 100_250 + (2 << 20)]


def test_an_estimate_that_overshoots_the_next_stamp_is_pulled_back():
    trace = psb(100_000, timing=tma(0) + cbr(10)) + cyc(900) + NOW + mtc(1) + NOW + tsc(100_300) + NOW
    assert times(trace) == [100_320] * 3


def test_time_does_not_fall_when_a_psb_goes_back():
    assert times(psb(100_000) + NOW + psb(90_000) + NOW + psb(110_000) + NOW) == [100_000, 100_000, 110_000]


def test_the_tsc_has_more_bits_than_its_packet():
    lap = 1 << 56
    assert times(psb(2 * lap - 5) + NOW + psb(2 * lap + 5) + NOW, reference=2 * lap + 100) == [2 * lap - 5, 2 * lap + 5]


@pytest.fixture
def code():
    return Code("func main\ncall leaf\nback: jmp main\nfunc leaf\nret")


def test_time_is_spread_evenly_between_dated_branches(code):
    trace = psb(1000, code.main, cbr(10)) + cyc(10) + tnt("TTTT") + cyc(80) + interrupt(code.back)
    events, _ = raw(code, trace, "--nominal-ratio", "10")
    assert [(event["kind"], int(event["time_ns"])) for event in events[2:]] == [
        ("call", 1005), ("return", 1010), ("call", 1020), ("return", 1030), ("call", 1040), ("return", 1050),
        ("call", 1060), ("return", 1070), ("interrupt", 1090)]


def test_cycles_are_calibrated_when_the_nominal_ratio_is_unknown(code):
    trace = psb(1000, timing=tma(0)) + mtc(1) + cyc(80) + mtc(2) + cyc(10) + NOW
    events, messages = raw(code, trace, "--tsc-ctc", "40:1")
    assert events[-1]["time_ns"] == "1085"
    assert "tsc-ticks" in details(events[-1]) and "times are TSC ticks" in messages


def test_a_trace_with_no_timing_decodes_and_says_so(code):
    events, messages = raw(code, psb(at=code.main) + tnt("TT") + interrupt(code.back))
    assert [event["kind"] for event in events] == ["resume", "call", "return", "call", "return", "interrupt"]
    assert len({event["time_ns"] for event in events}) == len(events)
    assert all("untimed" in details(event) for event in events) and "has no timing packets" in messages


def test_every_reader_counts_cycles_in_a_trace_with_no_time_stamps(code):
    rounds = (cyc(3) + cyc(4) + tnt("TT") + cyc(1 << 14) + tnt("T") + mtc(1)) * 2000
    events, _ = raw(code, psb(at=code.main) + rounds + interrupt(code.back), "--counts")
    assert sum(int(details(event)["cycles"]) for event in events) == 2000 * (7 + (1 << 14))


def test_time_does_not_fall_when_a_damaged_cyc_wraps_the_clock(code):
    rounds = (cyc(10) + tnt("TT")) * 50
    trace = psb(1000, code.main, cbr(10)) + rounds + cyc(1 << 47) + tnt("TTTT") + cyc(1 << 47) + rounds
    assert_times_rise(raw(code, trace, "--nominal-ratio", "10")[0])
